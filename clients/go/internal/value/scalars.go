package value

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"unicode/utf8"

	"github.com/tinylib/msgp/msgp"
)

// bigCode is the extension for an integer outside msgpack's own range.
const bigCode = 1

var errUTF8 = errors.New("the text is not UTF-8: use []byte, or strings.ToValidUTF8")

// appendInt writes the shortest form, as keys need. msgp.AppendInt64 does not for 128 to 255.
func appendInt(b []byte, n int64) []byte {
	if n >= 0 {
		return msgp.AppendUint64(b, uint64(n))
	}
	return msgp.AppendInt64(b, n)
}

func appendText(b []byte, s string) ([]byte, error) {
	if !utf8.ValidString(s) {
		return nil, errUTF8
	}
	return msgp.AppendString(b, s), nil
}

func readText(b []byte) (string, []byte, error) {
	s, rest, err := msgp.ReadStringZC(b)
	if err == nil && !utf8.Valid(s) {
		err = errUTF8
	}
	return string(s), rest, err
}

func appendBig(b []byte, n *big.Int) []byte {
	switch {
	case n.IsInt64():
		return appendInt(b, n.Int64())
	case n.IsUint64():
		return msgp.AppendUint64(b, n.Uint64())
	}
	magnitude := n
	if n.Sign() < 0 {
		magnitude = new(big.Int).Not(n)
	}
	data := magnitude.FillBytes(make([]byte, magnitude.BitLen()/8+1))
	if n.Sign() < 0 {
		for i := range data {
			data[i] = ^data[i]
		}
	}
	return appendExt(b, Ext{bigCode, data})
}

// readWhole reads an integer, or a float that equals one.
func readWhole(b []byte) (*big.Int, []byte, error) {
	if n, rest, err := msgp.ReadInt64Bytes(b); err == nil {
		return big.NewInt(n), rest, nil
	}
	if n, rest, err := msgp.ReadUint64Bytes(b); err == nil {
		return new(big.Int).SetUint64(n), rest, nil
	}
	if f, rest, err := msgp.ReadFloat64Bytes(b); err == nil {
		if f != math.Trunc(f) || math.IsInf(f, 0) {
			return nil, nil, fmt.Errorf("%v is not a whole number", f)
		}
		n, _ := big.NewFloat(f).Int(nil)
		return n, rest, nil
	}
	ext, rest, err := readExt(b)
	if err != nil || ext.Code != bigCode {
		return nil, nil, mismatch(b, integer)
	}
	n := new(big.Int).SetBytes(ext.Data)
	if len(ext.Data) > 0 && ext.Data[0] >= 0x80 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(ext.Data))))
	}
	return n, rest, nil
}

// readFloat reads a float, or an integer that equals one: JavaScript writes 1.0 as 1.
func readFloat(b []byte) (float64, []byte, error) {
	switch kindOf(b) {
	case float:
		return msgp.ReadFloat64Bytes(b)
	case integer:
		n, rest, err := readWhole(b)
		if err != nil {
			return 0, nil, err
		}
		if f, accuracy := n.Float64(); accuracy == big.Exact {
			return f, rest, nil
		}
		return 0, nil, errors.New("the integer has more digits than a float holds")
	}
	return 0, nil, mismatch(b, float)
}

func appendExt(b []byte, ext Ext) []byte {
	b, _ = msgp.AppendExtension(b, &msgp.RawExtension{Type: ext.Code, Data: ext.Data}) // It only copies.
	return b
}

// readExt learns the code from msgp's refusal, since msgp reads only an extension whose code it is told.
func readExt(b []byte) (Ext, []byte, error) {
	raw := msgp.RawExtension{Type: bigCode}
	rest, err := msgp.ReadExtensionBytes(b, &raw)
	if other := (msgp.ExtensionTypeError{}); errors.As(err, &other) {
		raw.Type = other.Got
		rest, err = msgp.ReadExtensionBytes(b, &raw)
	}
	return Ext{raw.Type, raw.Data}, rest, err
}

func mismatch(b []byte, wanted kind) error {
	return fmt.Errorf("it is %s, not %s", kindOf(b), wanted)
}
