package value

// The codecs of types that do not go by their kind.

import (
	"encoding"
	"fmt"
	"math/big"
	"reflect"

	"github.com/tinylib/msgp/msgp"
)

func special(t reflect.Type) (Codec, bool) {
	switch t {
	case reflect.TypeFor[big.Int]():
		return typed(writeBig, readBig), true
	case reflect.TypeFor[Ext]():
		return typed(writeCustom, readCustom), true
	case reflect.TypeFor[Pairs]():
		return typed(appendPairs, readPairs), true
	case reflect.TypeFor[Raw]():
		return typed(writeRaw, readRaw), true
	}
	return Codec{writeAsText, readAsText}, reflect.PointerTo(t).Implements(reflect.TypeFor[textual]())
}

func typed[T any](write func([]byte, T, int) ([]byte, error), read func([]byte) (T, []byte, error)) Codec {
	return Codec{
		func(b []byte, v reflect.Value, depth int) ([]byte, error) {
			return write(b, v.Interface().(T), depth)
		},
		func(b []byte, v reflect.Value) (rest []byte, err error) {
			*v.Addr().Interface().(*T), rest, err = read(b)
			return rest, err
		},
	}
}

func writeBig(b []byte, n big.Int, _ int) ([]byte, error) { return appendBig(b, &n), nil }

func readBig(b []byte) (big.Int, []byte, error) {
	n, rest, err := readWhole(b)
	if err != nil {
		return big.Int{}, nil, err
	}
	return *n, rest, nil
}

func writeCustom(b []byte, ext Ext, _ int) ([]byte, error) {
	if ext.Code == bigCode {
		return nil, fmt.Errorf("the code %d is for integers: use a big.Int", bigCode)
	}
	return appendExt(b, ext), nil
}

func readCustom(b []byte) (Ext, []byte, error) {
	if kindOf(b) != custom {
		return Ext{}, nil, mismatch(b, custom)
	}
	return readExt(b)
}

func writeRaw(b []byte, raw Raw, _ int) ([]byte, error) {
	if raw.encoded == "" {
		return msgp.AppendNil(b), nil
	}
	return append(b, raw.encoded...), nil
}

func readRaw(b []byte) (Raw, []byte, error) {
	first, rest, err := Split(b)
	return Raw{string(first)}, rest, err
}

// A textual type, such as time.Time, travels as text.
type textual interface {
	encoding.TextMarshaler
	encoding.TextUnmarshaler
}

func writeAsText(b []byte, v reflect.Value, _ int) ([]byte, error) {
	s, err := addressable(v).Addr().Interface().(textual).MarshalText()
	if err != nil {
		return nil, err
	}
	return appendText(b, string(s))
}

func readAsText(b []byte, v reflect.Value) ([]byte, error) {
	s, rest, err := msgp.ReadStringAsBytes(b, nil)
	if err != nil {
		return nil, mismatch(b, text)
	}
	v.SetZero()
	return rest, v.Addr().Interface().(textual).UnmarshalText(s)
}
