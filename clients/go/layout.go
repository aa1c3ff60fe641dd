package anybolt

// How a Go type stands for a whole tuple: a struct field by field, and any other type as the only value.

import (
	"fmt"
	"reflect"
	"slices"

	"anybolt/internal/value"
)

// A layout is compiled once for a type and a stream.
type layout []slot

type slot struct {
	column int
	// index leads to a field of the struct. It is nil for a bare value.
	index []int
	codec *value.Codec
}

func (s *slot) of(v reflect.Value) reflect.Value {
	if s.index == nil {
		return v
	}
	return v.FieldByIndex(s.index)
}

func (l layout) read(tuple Tuple, v reflect.Value) error {
	for i := range l {
		slot := &l[i]
		encoded, err := tuple.encoded(slot.column)
		if err == nil {
			_, err = slot.codec.Read(encoded, slot.of(v))
		}
		if err != nil {
			return blame(tuple.batch.input.fields, slot.column, err)
		}
	}
	return nil
}

// layout returns how to read tuples into t. Each of its fields must be there, unless it is optional.
func (in *input) layout(t reflect.Type) (layout, error) {
	if known, ok := in.layouts.Load(t); ok {
		return known.(layout), nil
	}
	slots, fields, err := match(t, in, in.fields)
	for _, field := range fields {
		filled := slices.ContainsFunc(slots, func(it slot) bool { return slices.Equal(it.index, field.Index) })
		if !filled && !field.Optional {
			return nil, fmt.Errorf("%s reads the field %q, but %s has only %q", t, field.Name, in, in.fields)
		}
	}
	if err == nil {
		in.layouts.Store(t, slots)
	}
	return slots, err
}

// layout returns how to emit a t, with a slot for each of the stream's fields. It may have more fields.
func (s *stream) layout(t reflect.Type) (layout, error) {
	if known, ok := s.layouts[t]; ok {
		return known, nil
	}
	slots, _, err := match(t, s, s.fields)
	if err != nil {
		return nil, err
	}
	for column, name := range s.fields {
		if column >= len(slots) || slots[column].column != column {
			return nil, fmt.Errorf("%s has the field %q, but %s has none tagged `anybolt:%[2]q`", s, name, t)
		}
	}
	s.layouts[t] = slots
	return slots, nil
}

// match returns a slot for each of the names that t has, and t's fields.
func match(t reflect.Type, stream fmt.Stringer, names []string) (slots layout, fields []value.Field, err error) {
	if t.Kind() == reflect.Pointer && value.IsRecord(t.Elem()) {
		return nil, nil, fmt.Errorf("a tuple cannot be a %s: use the struct itself", t)
	}
	if !value.IsRecord(t) {
		if len(names) != 1 {
			return nil, nil, fmt.Errorf("a %s is one value, but %s has the fields %q: use a struct", t, stream, names)
		}
		codec, err := value.For(t)
		return layout{{codec: codec}}, nil, err
	}
	fields, err = value.Fields(t)
	for column, name := range names {
		// Of the names "id" and "ID", a field ID takes only its own.
		field := value.Find(fields, name)
		if field != nil && (field.Name == name || !slices.Contains(names, field.Name)) {
			slots = append(slots, slot{column, field.Index, field.Codec})
		}
	}
	return slots, fields, err
}
