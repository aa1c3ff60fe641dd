package value

// The codecs of Go's basic kinds.

import (
	"fmt"
	"math"
	"reflect"

	"github.com/tinylib/msgp/msgp"
)

func writeBool(b []byte, v reflect.Value, _ int) ([]byte, error) {
	return msgp.AppendBool(b, v.Bool()), nil
}

func readBool(b []byte, v reflect.Value) ([]byte, error) {
	truth, rest, err := msgp.ReadBoolBytes(b)
	if err != nil {
		return nil, mismatch(b, boolean)
	}
	v.SetBool(truth)
	return rest, nil
}

func writeSigned(b []byte, v reflect.Value, _ int) ([]byte, error) {
	return appendInt(b, v.Int()), nil
}

func readSigned(b []byte, v reflect.Value) ([]byte, error) {
	n, rest, err := msgp.ReadInt64Bytes(b)
	if err != nil {
		whole, after, err := readWhole(b)
		if err != nil {
			return nil, err
		} else if !whole.IsInt64() {
			return nil, misfit(v)
		}
		n, rest = whole.Int64(), after
	}
	if v.OverflowInt(n) {
		return nil, misfit(v)
	}
	v.SetInt(n)
	return rest, nil
}

func writeUnsigned(b []byte, v reflect.Value, _ int) ([]byte, error) {
	return msgp.AppendUint64(b, v.Uint()), nil
}

func readUnsigned(b []byte, v reflect.Value) ([]byte, error) {
	n, rest, err := msgp.ReadUint64Bytes(b)
	if err != nil {
		whole, after, err := readWhole(b)
		if err != nil {
			return nil, err
		} else if !whole.IsUint64() {
			return nil, misfit(v)
		}
		n, rest = whole.Uint64(), after
	}
	if v.OverflowUint(n) {
		return nil, misfit(v)
	}
	v.SetUint(n)
	return rest, nil
}

func writeReal(b []byte, v reflect.Value, _ int) ([]byte, error) {
	return msgp.AppendFloat64(b, v.Float()), nil
}

func readReal(b []byte, v reflect.Value) ([]byte, error) {
	f, rest, err := readFloat(b)
	if err != nil {
		return nil, err
	}
	if v.SetFloat(f); v.Float() != f && !math.IsNaN(f) {
		return nil, misfit(v)
	}
	return rest, nil
}

func misfit(v reflect.Value) error {
	return fmt.Errorf("the number does not fit in %s", v.Type())
}

func writeString(b []byte, v reflect.Value, _ int) ([]byte, error) {
	return appendText(b, v.String())
}

func readString(b []byte, v reflect.Value) ([]byte, error) {
	s, rest, err := readText(b)
	if err != nil && err != errUTF8 {
		err = mismatch(b, text)
	}
	v.SetString(s)
	return rest, err
}

func writeBytes(b []byte, v reflect.Value, _ int) ([]byte, error) {
	if v.Kind() == reflect.Array {
		v = addressable(v)
	}
	return msgp.AppendBytes(b, v.Bytes()), nil
}

func readBytes(b []byte, v reflect.Value) ([]byte, error) {
	data, rest, err := msgp.ReadBytesZC(b)
	if err != nil {
		return nil, mismatch(b, binary)
	}
	if err := resize(v, len(data)); err != nil {
		return nil, err
	}
	copy(v.Bytes(), data)
	return rest, nil
}

func writeInterface(b []byte, v reflect.Value, depth int) ([]byte, error) {
	return appendAny(b, v.Interface(), depth)
}

func readInterface(b []byte, v reflect.Value) ([]byte, error) {
	if v.NumMethod() > 0 {
		return nil, fmt.Errorf("cannot decode into the interface %s", v.Type())
	}
	decoded, rest, err := ReadAny(b)
	v.Set(reflect.ValueOf(&decoded).Elem())
	return rest, err
}

func addressable(v reflect.Value) reflect.Value {
	if v.CanAddr() {
		return v
	}
	copied := reflect.New(v.Type()).Elem()
	copied.Set(v)
	return copied
}
