package wire

import (
	"fmt"

	"github.com/tinylib/msgp/msgp"
)

// A Column is the encoded values of one field, each of which is known to be whole.
type Column struct {
	data    []byte
	offsets []uint32
}

// openColumn finds the values of a msgpack array.
func openColumn(b []byte) (Column, error) {
	size, data, err := msgp.ReadArrayHeaderBytes(b)
	if err != nil {
		return Column{}, err
	} else if int(size) > len(data) {
		return Column{}, msgp.ErrShortBytes
	}
	offsets, rest := make([]uint32, size+1), data
	for i := range size {
		if rest, err = msgp.Skip(rest); err != nil {
			return Column{}, err
		}
		offsets[i+1] = uint32(len(data) - len(rest))
	}
	if len(rest) > 0 {
		return Column{}, fmt.Errorf("%d bytes follow its last value", len(rest))
	}
	return Column{data, offsets}, nil
}

func (c Column) Len() int { return max(0, len(c.offsets)-1) }

func (c *Column) At(row int) []byte { return c.data[c.offsets[row]:c.offsets[row+1]] }

// From returns the column without its first rows.
func (c Column) From(row int) Column { return Column{c.data, c.offsets[row:]} }

// Values is a column that is being written.
type Values struct {
	Count int
	Data  []byte
}

// Add appends an encoded value.
func (v *Values) Add(encoded []byte) {
	v.Count++
	v.Data = append(v.Data, encoded...)
}

// Add sets a key, or with no value deletes it. expires is a Unix time, or 0 for never.
func (s *State) Add(key, value []byte, expires float64) {
	if len(value) == 0 {
		s.Deleted.Add(key)
		return
	}
	if expires != 0 || s.Expires.Count > 0 {
		for ; s.Expires.Count < s.Keys.Count; s.Expires.Count++ {
			s.Expires.Data = msgp.AppendNil(s.Expires.Data)
		}
		if s.Expires.Count++; expires == 0 {
			s.Expires.Data = msgp.AppendNil(s.Expires.Data)
		} else {
			s.Expires.Data = msgp.AppendFloat64(s.Expires.Data, expires)
		}
	}
	s.Keys.Add(key)
	s.Values.Add(value)
}
