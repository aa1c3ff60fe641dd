package value

// Values to and from the json dialect.

import (
	"bytes"
	byteorder "encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tinylib/msgp/msgp"
)

// maxDigits is the longest integer that readers of JSON take.
const maxDigits = 4300

var errDigits = fmt.Errorf("JSON cannot carry an integer of over %d digits", maxDigits)

// surrogates matches an escaped backslash, a pair of surrogates, or in its group, a lone one.
var surrogates = regexp.MustCompile(`(?i)\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)`)

// FromJSON appends the value that source spells. Maps keep their order.
func FromJSON(b, source []byte) ([]byte, error) {
	if !json.Valid(source) {
		return nil, errors.New("it is not JSON")
	}
	// encoding/json would put U+FFFD in place of either of these.
	if !utf8.Valid(source) {
		return nil, errUTF8
	}
	// Most values are a number or plain text, which need no tokenizer.
	source = bytes.TrimSpace(source)
	if first := source[0]; first == '-' || '0' <= first && first <= '9' {
		return fromNumber(b, string(source))
	} else if first == '"' && bytes.IndexByte(source, '\\') < 0 {
		return msgp.AppendStringFromBytes(b, source[1:len(source)-1]), nil
	}
	for _, match := range surrogates.FindAllSubmatchIndex(source, -1) {
		if match[2] >= 0 {
			return nil, errors.New("the text has a lone surrogate, which a Go string cannot hold")
		}
	}
	if source[0] == '"' {
		var s string
		err := json.Unmarshal(source, &s)
		return msgp.AppendString(b, s), err
	}
	tokens := json.NewDecoder(bytes.NewReader(source))
	tokens.UseNumber()
	return fromTokens(b, tokens)
}

func fromTokens(b []byte, tokens *json.Decoder) ([]byte, error) {
	token, err := tokens.Token()
	if err != nil {
		return nil, err
	}
	switch token := token.(type) {
	case json.Number:
		return fromNumber(b, string(token))
	case json.Delim:
		// The size is not known yet, so take the widest header and fill it in afterwards.
		header, tokensInEntry := msgp.AppendArrayHeader, uint32(1)
		if token == '{' {
			header, tokensInEntry = msgp.AppendMapHeader, 2
		}
		b = header(b, math.MaxUint32)
		start, count := len(b), uint32(0)
		for ; tokens.More(); count++ {
			if b, err = fromTokens(b, tokens); err != nil {
				return nil, err
			}
		}
		byteorder.BigEndian.PutUint32(b[start-4:], count/tokensInEntry)
		_, err = tokens.Token()
		return b, err
	}
	return Append(b, token)
}

func fromNumber(b []byte, number string) ([]byte, error) {
	if strings.ContainsAny(number, ".eE") {
		f, err := strconv.ParseFloat(number, 64)
		return msgp.AppendFloat64(b, f), err
	}
	if n, err := strconv.ParseInt(number, 10, 64); err == nil {
		return appendInt(b, n), nil
	}
	if len(strings.TrimPrefix(number, "-")) > maxDigits {
		return nil, errDigits
	}
	n, _ := new(big.Int).SetString(number, 10) // json.Valid has seen the digits.
	return appendBig(b, n), nil
}

// AppendJSON spells the first value of b, or says why JSON cannot carry it.
func AppendJSON(out, b []byte) (_, rest []byte, err error) {
	kind := kindOf(b)
	switch kind {
	case integer:
		if n, rest, err := msgp.ReadInt64Bytes(b); err == nil {
			return strconv.AppendInt(out, n, 10), rest, nil
		}
	case text:
		if s, rest, err := msgp.ReadStringZC(b); err == nil && utf8.Valid(s) {
			return AppendQuoted(out, s), rest, nil
		}
	case list, mapping:
		return containerJSON(out, b, kind)
	case binary, custom:
		return nil, nil, fmt.Errorf("JSON cannot carry %s", kind)
	}
	scalar, rest, err := ReadAny(b)
	if err != nil {
		return nil, nil, err
	}
	spelled, err := json.Marshal(scalar)
	switch {
	case err != nil:
		return nil, nil, fmt.Errorf("JSON cannot carry %v", scalar)
	case kind == integer && len(bytes.TrimPrefix(spelled, []byte("-"))) > maxDigits:
		return nil, nil, errDigits
	case kind == float && !bytes.ContainsAny(spelled, ".e"):
		spelled = append(spelled, ".0"...)
	}
	return append(out, spelled...), rest, nil
}

// AppendQuoted spells text. Bytes that are not UTF-8 become U+FFFD.
func AppendQuoted[Text string | []byte](out []byte, s Text) []byte {
	for _, c := range string(s) {
		if c < ' ' || c == '"' || c == '\\' || c == utf8.RuneError {
			spelled, _ := json.Marshal(string(s)) // Text cannot fail.
			return append(out, spelled...)
		}
	}
	return append(append(append(out, '"'), s...), '"')
}

func containerJSON(out, b []byte, kind kind) (_, rest []byte, err error) {
	brackets := "[]"
	if kind == mapping {
		brackets = "{}"
	}
	size, b, err := readHeader(b, kind)
	out = append(out, brackets[0])
	for i := 0; i < size && err == nil; i++ {
		if i > 0 {
			out = append(out, ',')
		}
		if kind == mapping {
			if kindOf(b) != text {
				return nil, nil, fmt.Errorf("JSON cannot carry a map with %s as a key", kindOf(b))
			}
			if out, b, err = AppendJSON(out, b); err != nil {
				return nil, nil, err
			}
			out = append(out, ':')
		}
		out, b, err = AppendJSON(out, b)
	}
	return append(out, brackets[1]), b, err
}
