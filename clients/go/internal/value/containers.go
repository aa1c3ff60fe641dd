package value

// The codecs of pointers, lists and maps.

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/tinylib/msgp/msgp"
)

func (c compiler) pointer(t reflect.Type) (Codec, error) {
	// Such a pointer can lead back to itself without any nesting, which MaxDepth would not stop.
	if kind := t.Elem().Kind(); kind == reflect.Interface || kind == reflect.Pointer {
		return Codec{}, fmt.Errorf("a %s has no encoding: use what it points to", t)
	}
	target, err := c.compile(t.Elem())
	write := func(b []byte, v reflect.Value, depth int) ([]byte, error) {
		if v.IsNil() {
			return msgp.AppendNil(b), nil
		}
		return target.write(b, v.Elem(), depth)
	}
	read := func(b []byte, v reflect.Value) ([]byte, error) {
		if msgp.IsNil(b) {
			v.SetZero()
			return b[1:], nil
		}
		v.Set(reflect.New(t.Elem()))
		return target.read(b, v.Elem())
	}
	return Codec{write, read}, err
}

func (c compiler) list(t reflect.Type) (Codec, error) {
	item, err := c.compile(t.Elem())
	write := func(b []byte, v reflect.Value, depth int) (_ []byte, err error) {
		if depth == MaxDepth {
			return nil, errDeep
		}
		b = msgp.AppendArrayHeader(b, uint32(v.Len()))
		for i := 0; i < v.Len() && err == nil; i++ {
			b, err = item.write(b, v.Index(i), depth+1)
		}
		return b, err
	}
	read := func(b []byte, v reflect.Value) ([]byte, error) {
		size, b, err := readHeader(b, list)
		if err == nil {
			err = resize(v, size)
		}
		for i := 0; i < size && err == nil; i++ {
			if b, err = item.read(b, v.Index(i)); err != nil {
				err = fmt.Errorf("item %d: %w", i, err)
			}
		}
		return b, err
	}
	return Codec{write, read}, err
}

// resize gives a slice new room. An array must have that size already.
func resize(v reflect.Value, size int) error {
	if v.Kind() == reflect.Slice {
		v.Set(reflect.MakeSlice(v.Type(), size, size))
	} else if v.Len() != size {
		return fmt.Errorf("its length is %d, which does not suit %s", size, v.Type())
	}
	return nil
}

func (c compiler) mapping(t reflect.Type) (Codec, error) {
	key, keyErr := c.compile(t.Key())
	item, itemErr := c.compile(t.Elem())
	write := func(b []byte, v reflect.Value, depth int) (_ []byte, err error) {
		if depth == MaxDepth {
			return nil, errDeep
		}
		// Go's order is random. Sorted, equal maps have equal bytes.
		type entry struct {
			key  []byte
			item reflect.Value
		}
		entries := make([]entry, 0, v.Len())
		for k, it := range v.Seq2() {
			encoded, err := key.write(nil, k, depth+1)
			if err != nil {
				return nil, err
			}
			entries = append(entries, entry{encoded, it})
		}
		slices.SortFunc(entries, func(a, b entry) int { return bytes.Compare(sortable(a.key), sortable(b.key)) })
		b = msgp.AppendMapHeader(b, uint32(len(entries)))
		for i := 0; i < len(entries) && err == nil; i++ {
			b, err = item.write(append(b, entries[i].key...), entries[i].item, depth+1)
		}
		return b, err
	}
	read := func(b []byte, v reflect.Value) ([]byte, error) {
		size, b, err := readHeader(b, mapping)
		v.Set(reflect.MakeMapWithSize(t, size))
		k, it := reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()
		for range size {
			if b, err = key.read(b, k); err != nil {
				return nil, fmt.Errorf("a key: %w", err)
			} else if !k.Comparable() {
				return nil, errors.New("a Go map cannot have one of its keys: use anybolt.Pairs")
			}
			if b, err = item.read(b, it); err != nil {
				return nil, fmt.Errorf("key %v: %w", k, err)
			}
			v.SetMapIndex(k, it)
		}
		return b, err
	}
	return Codec{write, read}, errors.Join(keyErr, itemErr)
}

// sortable strips the length from text, so that text sorts as a reader expects.
func sortable(key []byte) []byte {
	if s, _, err := msgp.ReadStringZC(key); err == nil {
		return s
	}
	return key
}
