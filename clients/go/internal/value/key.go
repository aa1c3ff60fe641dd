package value

import (
	"errors"
	"fmt"
	"math"

	"github.com/tinylib/msgp/msgp"
)

// AppendKey writes the first value of b as a state key. Equal keys get equal bytes (X5): each part has
// its shortest form, and a whole float is the integer that it equals.
func AppendKey(key, b []byte) (_, rest []byte, err error) {
	switch kind := kindOf(b); kind {
	case text:
		s, rest, err := msgp.ReadStringZC(b)
		return msgp.AppendStringFromBytes(key, s), rest, err
	case binary:
		data, rest, err := msgp.ReadBytesZC(b)
		return msgp.AppendBytes(key, data), rest, err
	case null, boolean:
		return append(key, b[0]), b[1:], nil
	case integer:
		if n, rest, err := msgp.ReadInt64Bytes(b); err == nil {
			return appendInt(key, n), rest, nil
		}
	case float:
		f, rest, err := msgp.ReadFloat64Bytes(b)
		if math.IsNaN(f) {
			return nil, nil, errors.New("NaN cannot be a state key, since it equals nothing")
		} else if f != math.Trunc(f) || math.IsInf(f, 0) {
			return msgp.AppendFloat64(key, f), rest, err
		}
	case list:
		size, b, err := msgp.ReadArrayHeaderBytes(b)
		key = msgp.AppendArrayHeader(key, size)
		for ; size > 0 && err == nil; size-- {
			key, b, err = AppendKey(key, b)
		}
		return key, b, err
	default:
		return nil, nil, fmt.Errorf("%s cannot be a state key, or part of one: use text, a number or a list", kind)
	}
	whole, rest, err := readWhole(b)
	if err != nil {
		return nil, nil, err
	}
	return appendBig(key, whole), rest, nil
}
