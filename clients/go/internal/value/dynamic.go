package value

import (
	"reflect"

	"github.com/tinylib/msgp/msgp"
)

// Append encodes any value.
func Append(b []byte, v any) ([]byte, error) { return appendAny(b, v, 0) }

func appendAny(b []byte, v any, depth int) ([]byte, error) {
	switch v := v.(type) {
	case nil:
		return msgp.AppendNil(b), nil
	case string:
		return appendText(b, v)
	case int:
		return appendInt(b, int64(v)), nil
	}
	codec, err := For(reflect.TypeOf(v))
	if err != nil {
		return nil, err
	}
	return codec.write(b, reflect.ValueOf(v), depth)
}

// ReadAny decodes a value as nil, bool, int64, *big.Int, float64, string, []byte, []any, map[string]any,
// Pairs or Ext.
func ReadAny(b []byte) (any, []byte, error) {
	switch kindOf(b) {
	case null:
		return nil, b[1:], nil
	case boolean:
		return msgp.ReadBoolBytes(b)
	case integer:
		if n, rest, err := msgp.ReadInt64Bytes(b); err == nil {
			return n, rest, nil
		}
		n, rest, err := readWhole(b)
		if err == nil && n.IsInt64() {
			return n.Int64(), rest, nil
		}
		return n, rest, err
	case float:
		return msgp.ReadFloat64Bytes(b)
	case text:
		return readText(b)
	case binary:
		return msgp.ReadBytesBytes(b, []byte{})
	case list:
		return readList(b)
	case mapping:
		pairs, rest, err := readPairs(b)
		return pairs.simplest(), rest, err
	}
	return readExt(b)
}

func readList(b []byte) ([]any, []byte, error) {
	size, b, err := msgp.ReadArrayHeaderBytes(b)
	items := make([]any, size)
	for i := 0; i < len(items) && err == nil; i++ {
		items[i], b, err = ReadAny(b)
	}
	return items, b, err
}

func readPairs(b []byte) (Pairs, []byte, error) {
	size, b, err := readHeader(b, mapping)
	pairs := make(Pairs, size)
	for i := 0; i < len(pairs) && err == nil; i++ {
		if pairs[i].Key, b, err = ReadAny(b); err == nil {
			pairs[i].Value, b, err = ReadAny(b)
		}
	}
	return pairs, b, err
}

// simplest returns a Go map if all keys are text.
func (pairs Pairs) simplest() any {
	byName := make(map[string]any, len(pairs))
	for _, pair := range pairs {
		name, ok := pair.Key.(string)
		if !ok {
			return pairs
		}
		byName[name] = pair.Value
	}
	return byName
}

func appendPairs(b []byte, pairs Pairs, depth int) (_ []byte, err error) {
	if depth == MaxDepth {
		return nil, errDeep
	}
	b = msgp.AppendMapHeader(b, uint32(len(pairs)))
	for i := 0; i < len(pairs) && err == nil; i++ {
		if b, err = appendAny(b, pairs[i].Key, depth+1); err == nil {
			b, err = appendAny(b, pairs[i].Value, depth+1)
		}
	}
	return b, err
}

// readHeader opens a list or a map.
func readHeader(b []byte, wanted kind) (int, []byte, error) {
	read := msgp.ReadArrayHeaderBytes
	if wanted == mapping {
		read = msgp.ReadMapHeaderBytes
	}
	size, rest, err := read(b)
	if err != nil {
		return 0, nil, mismatch(b, wanted)
	}
	return int(size), rest, nil
}
