// Package value turns Go values into the protocol's values and back, without altering any.
//
// The rest of the client holds values as msgpack, in either dialect. A function that reads takes bytes
// that start with one whole value, as msgp.Skip has checked, and returns what follows it.
package value

import (
	"fmt"

	"github.com/tinylib/msgp/msgp"
)

// MaxDepth is how deeply the protocol lets lists and maps nest.
const MaxDepth = 200

var errDeep = fmt.Errorf("the value nests more than %d deep, or holds itself", MaxDepth)

// Ext is a value of a custom type.
type Ext struct {
	Code int8
	Data []byte
}

// Pairs is a map that keeps its order, and may have keys of any type.
type Pairs []Pair

// Pair is an entry of a map.
type Pair struct{ Key, Value any }

// Raw is a value that has not been decoded. The zero Raw is null.
type Raw struct{ encoded string }

type kind string

const (
	null    kind = "null"
	boolean kind = "a boolean"
	integer kind = "an integer"
	float   kind = "a float"
	text    kind = "text"
	binary  kind = "bytes"
	list    kind = "a list"
	mapping kind = "a map"
	custom  kind = "a custom type"
)

func kindOf(b []byte) kind {
	switch msgp.NextType(b) {
	case msgp.NilType:
		return null
	case msgp.BoolType:
		return boolean
	case msgp.IntType, msgp.UintType:
		return integer
	case msgp.Float32Type, msgp.Float64Type:
		return float
	case msgp.StrType:
		return text
	case msgp.BinType:
		return binary
	case msgp.ArrayType:
		return list
	case msgp.MapType:
		return mapping
	}
	if ext, _, err := readExt(b); err == nil && ext.Code == bigCode {
		return integer
	}
	return custom
}

// Split returns the first value of b, and the rest. It is the one reader that takes any bytes.
func Split(b []byte) (first, rest []byte, err error) {
	if rest, err = msgp.Skip(b); err != nil {
		return nil, nil, err
	}
	return b[:len(b)-len(rest)], rest, nil
}
