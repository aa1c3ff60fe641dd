package value

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/tinylib/msgp/msgp"
)

// A Field is a field of a struct, with what its tag says.
type Field struct {
	Name     string
	Optional bool
	Index    []int
	Codec    *Codec
	tagged   bool
}

// IsRecord says whether t is a struct that goes field by field, as against one such as time.Time.
func IsRecord(t reflect.Type) bool {
	_, whole := special(t)
	return t.Kind() == reflect.Struct && !whole
}

// Fields lists a record's fields, with those of the structs that it embeds.
func Fields(t reflect.Type) ([]Field, error) { return compiler{}.fields(t, nil, nil) }

func (c compiler) fields(t reflect.Type, path []int, fields []Field) (_ []Field, err error) {
	for i := range t.NumField() {
		field, index := t.Field(i), append(slices.Clone(path), i)
		tag := field.Tag.Get("anybolt")
		name, optional := strings.CutSuffix(tag, ",optional")
		found := Field{Name: cmp.Or(name, field.Name), Optional: optional, Index: index, tagged: name != ""}
		switch {
		case tag == "-":
		case field.Anonymous && tag == "" && IsRecord(field.Type):
			fields, err = c.fields(field.Type, index, fields)
		case !field.IsExported():
			err = errors.New("it is not exported, so it would be lost: export it, or tag it `anybolt:\"-\"`")
		case slices.ContainsFunc(fields, func(it Field) bool { return it.Name == found.Name }):
			err = fmt.Errorf("another field also has the name %q", found.Name)
		default:
			found.Codec, err = c.compile(field.Type)
			fields = append(fields, found)
		}
		if err != nil {
			return nil, fmt.Errorf("%s.%s: %w", t, field.Name, err)
		}
	}
	return fields, nil
}

// record is the codec of a struct inside a value, where it is a map. As in encoding/json, keys that it
// lacks are skipped, and fields that the map lacks are zero.
func (c compiler) record(t reflect.Type) (Codec, error) {
	fields, err := c.fields(t, nil, nil)
	write := func(b []byte, v reflect.Value, depth int) (_ []byte, err error) {
		if depth == MaxDepth {
			return nil, errDeep
		}
		b = msgp.AppendMapHeader(b, uint32(len(fields)))
		for i := 0; i < len(fields) && err == nil; i++ {
			field := &fields[i]
			b, err = field.Codec.write(msgp.AppendString(b, field.Name), v.FieldByIndex(field.Index), depth+1)
		}
		return b, err
	}
	read := func(b []byte, v reflect.Value) ([]byte, error) {
		size, b, err := readHeader(b, mapping)
		v.SetZero()
		for range size {
			name, rest, err := msgp.ReadStringZC(b)
			if err != nil {
				return nil, fmt.Errorf("a key: %w", mismatch(b, text))
			}
			if field := Find(fields, string(name)); field != nil {
				b, err = field.Codec.read(rest, v.FieldByIndex(field.Index))
			} else {
				b, err = msgp.Skip(rest)
			}
			if err != nil {
				return nil, fmt.Errorf("key %s: %w", name, err)
			}
		}
		return b, err
	}
	return Codec{write, read}, err
}

// Find returns the field that goes by this name, or nil. Without a tag, any case will do, if no other
// field has the very name.
func Find(fields []Field, name string) (found *Field) {
	for i := range fields {
		if field := &fields[i]; field.Name == name {
			return field
		} else if found == nil && !field.tagged && strings.EqualFold(name, field.Name) {
			found = field
		}
	}
	return found
}
