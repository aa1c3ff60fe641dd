package wire

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"

	"anybolt/internal/value"

	"github.com/tinylib/msgp/msgp"
)

// Batch is the batch dialect.
type Batch struct{}

func (Batch) Read(in *bufio.Reader) ([]byte, error) {
	var length [4]byte
	if _, err := io.ReadFull(in, length[:]); err != nil {
		return nil, err
	}
	frame := make([]byte, binary.BigEndian.Uint32(length[:]))
	_, err := io.ReadFull(in, frame)
	return frame, err
}

func (Batch) Decode(frame []byte) (*Request, error) {
	size, b, err := msgp.ReadMapHeaderBytes(frame)
	r := new(Request)
	for ; size > 0 && err == nil; size-- {
		var key, item []byte
		if key, b, err = msgp.ReadStringZC(b); err != nil {
			break
		}
		if item, b, err = value.Split(b); err == nil {
			err = r.set(key, item)
		}
	}
	if err != nil {
		return nil, err
	}
	r.OwesSync = r.Type != "state" && r.Type != "task_ids"
	for i, column := range r.Columns {
		if r.Invalid == nil && column.Len() != r.Count { // D5
			r.Invalid = fmt.Errorf("column %d has %d values for %d tuples", i, column.Len(), r.Count)
		}
	}
	return r, r.checkState()
}

func (r *Request) set(key, b []byte) (err error) {
	switch string(key) {
	case "type":
		r.Type, _, err = msgp.ReadStringBytes(b)
	case "comp":
		r.Component, _, err = msgp.ReadStringBytes(b)
	case "stream":
		r.Stream, _, err = msgp.ReadStringBytes(b)
	case "reason":
		r.Reason, _, err = msgp.ReadStringBytes(b)
	case "task":
		r.Task, _, err = msgp.ReadIntBytes(b)
	case "source":
		r.Source, _, err = msgp.ReadIntBytes(b)
	case "count":
		r.Count, _, err = msgp.ReadIntBytes(b)
	case "first":
		r.First, _, err = msgp.ReadUint64Bytes(b)
	case "number":
		r.Number, _, err = msgp.ReadInt64Bytes(b)
	case "after":
		r.After, _, err = msgp.ReadInt64Bytes(b)
	case "finished":
		r.Finished, _, err = msgp.ReadBoolBytes(b)
	case "ranges":
		err = value.Decode(b, &r.Ranges)
	case "columns":
		r.Columns, r.Invalid = readColumns(b)
	case "keys":
		r.Keys, _, err = readColumn(b)
	case "values":
		r.Values, _, err = readColumn(b)
	case "expires":
		r.Expires, _, err = readColumn(b)
	case "deleted":
		r.Deleted, _, err = readColumn(b)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", key, err)
	}
	return nil
}

func readColumns(b []byte) ([]Column, error) {
	size, b, err := msgp.ReadArrayHeaderBytes(b)
	columns := make([]Column, size)
	for i := range columns {
		if columns[i], b, err = readColumn(b); err != nil {
			return nil, fmt.Errorf("column %d: %w", i, err)
		}
	}
	return columns, err
}

func readColumn(b []byte) (Column, []byte, error) {
	array, rest, err := msgp.ReadBytesZC(b)
	if err != nil {
		return Column{}, nil, err
	}
	column, err := openColumn(array)
	return column, rest, err
}
