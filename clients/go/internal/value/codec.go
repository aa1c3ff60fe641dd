package value

import (
	"fmt"
	"reflect"
	"sync"
)

// A Codec is the plan for one Go type.
type Codec struct {
	write func(b []byte, v reflect.Value, depth int) ([]byte, error)
	read  func(b []byte, v reflect.Value) ([]byte, error)
}

// Append encodes v, which has the codec's type.
func (c *Codec) Append(b []byte, v reflect.Value) ([]byte, error) { return c.write(b, v, 0) }

// Read replaces v, which is settable. The result shares no memory with b, or with what v held.
func (c *Codec) Read(b []byte, v reflect.Value) ([]byte, error) { return c.read(b, v) }

var codecs sync.Map

// For returns the codec of a type, which it compiles once.
func For(t reflect.Type) (*Codec, error) {
	if known, ok := codecs.Load(t); ok {
		return known.(*Codec), nil
	}
	codec, err := compiler{}.compile(t)
	if err == nil {
		codecs.Store(t, codec)
	}
	return codec, err
}

// Decode reads a value into what target points to.
func Decode(b []byte, target any) error {
	pointer := reflect.ValueOf(target)
	if pointer.Kind() != reflect.Pointer || pointer.IsNil() {
		return fmt.Errorf("cannot decode into %T, which points to nothing", target)
	}
	codec, err := For(pointer.Type().Elem())
	if err == nil {
		_, err = codec.read(b, pointer.Elem())
	}
	return err
}

// A compiler holds the codecs that are under way, so that a type can refer to itself.
type compiler map[reflect.Type]*Codec

func (c compiler) compile(t reflect.Type) (_ *Codec, err error) {
	if c[t] == nil {
		c[t] = new(Codec)
		*c[t], err = c.build(t)
	}
	return c[t], err
}

func (c compiler) build(t reflect.Type) (Codec, error) {
	if codec, ok := special(t); ok {
		return codec, nil
	}
	switch t.Kind() {
	case reflect.Bool:
		return Codec{writeBool, readBool}, nil
	case reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64:
		return Codec{writeSigned, readSigned}, nil
	case reflect.Uint, reflect.Uint8, reflect.Uint16, reflect.Uint32, reflect.Uint64:
		return Codec{writeUnsigned, readUnsigned}, nil
	case reflect.Float32, reflect.Float64:
		return Codec{writeReal, readReal}, nil
	case reflect.String:
		return Codec{writeString, readString}, nil
	case reflect.Interface:
		return Codec{writeInterface, readInterface}, nil
	case reflect.Pointer:
		return c.pointer(t)
	case reflect.Slice, reflect.Array:
		if t.Elem().Kind() == reflect.Uint8 {
			return Codec{writeBytes, readBytes}, nil
		}
		return c.list(t)
	case reflect.Map:
		return c.mapping(t)
	case reflect.Struct:
		return c.record(t)
	}
	return Codec{}, fmt.Errorf("a %s has no encoding", t)
}
