package wire

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"unicode/utf8"

	"anybolt/internal/value"

	"github.com/tinylib/msgp/msgp"
)

// Classic is Storm's json dialect. It numbers the tuples that come, as the batch dialect does, and gives
// the serial of a tracked emit as its id.
type Classic struct {
	task     int
	extended bool
	serial   uint64
	// ids has the host's id for each tuple that is not settled.
	ids map[uint64]string
	// parts is kept for its memory.
	parts [][]byte
}

// NewClassic returns the dialect for a task. Unless it is extended, it writes only what Storm knows.
func NewClassic(task int, extended bool) *Classic {
	return &Classic{task: task, extended: extended, ids: map[uint64]string{}}
}

const end = "\nend\n"

// ReadClassic returns the next JSON message, which may be the handshake.
func ReadClassic(in *bufio.Reader) (message []byte, err error) {
	for !bytes.HasSuffix(message, []byte(end)) {
		part, err := in.ReadSlice('\n')
		if err != nil && err != bufio.ErrBufferFull {
			return nil, err
		}
		message = append(message, part...)
	}
	return message[:len(message)-len(end)], nil
}

func (*Classic) Read(in *bufio.Reader) ([]byte, error) { return ReadClassic(in) }

type classicRequest struct {
	Command, Comp, Stream, Reason, ID string
	Task, Count                       int
	Number, After                     int64
	Tuple                             [][]byte
	Keys, Values, Expires, Deleted    []byte
}

// parse picks the keys out itself, since json.Unmarshal would take a third of a tuple's time.
func (c *Classic) parse(message []byte) (m classicRequest, err error) {
	if message = bytes.TrimSpace(message); !json.Valid(message) || message[0] != '{' {
		return m, errors.New("it is not a JSON object")
	}
	c.parts = appendParts(c.parts[:0], message)
	for i, members := 0, c.parts; i < len(members) && err == nil; i += 2 {
		var key string
		if key, err = unquote(members[i]); err != nil || string(members[i+1]) == "null" {
			continue
		}
		switch source := members[i+1]; key {
		case "command":
			m.Command, err = unquote(source)
		case "comp":
			m.Comp, err = unquote(source)
		case "stream":
			m.Stream, err = unquote(source)
		case "reason":
			m.Reason, err = unquote(source)
		case "id":
			if m.ID = string(source); source[0] == '"' {
				m.ID, err = unquote(source)
			}
		case "task":
			m.Task, err = strconv.Atoi(string(source))
		case "count":
			m.Count, err = strconv.Atoi(string(source))
		case "number":
			m.Number, err = strconv.ParseInt(string(source), 10, 64)
		case "after":
			m.After, err = strconv.ParseInt(string(source), 10, 64)
		case "tuple":
			if source[0] != '[' {
				return m, errors.New("its tuple is not a list")
			}
			c.parts = appendParts(c.parts, source)
			m.Tuple = c.parts[len(members):]
		case "keys":
			m.Keys = source
		case "values":
			m.Values = source
		case "expires":
			m.Expires = source
		case "deleted":
			m.Deleted = source
		}
	}
	return m, err
}

// appendParts adds the items of a valid list, or the keys and values of a valid object.
func appendParts(parts [][]byte, source []byte) [][]byte {
	depth, start := 0, 1
	for i := 0; i < len(source); i++ {
		switch source[i] {
		case '"':
			for i++; source[i] != '"'; i++ {
				if source[i] == '\\' {
					i++
				}
			}
		case '[', '{':
			depth++
		case ']', '}':
			depth--
		case ',', ':':
			if depth == 1 {
				parts, start = append(parts, bytes.TrimSpace(source[start:i])), i+1
			}
		}
	}
	if last := bytes.TrimSpace(source[start : len(source)-1]); len(last) > 0 {
		parts = append(parts, last)
	}
	return parts
}

func unquote(source []byte) (string, error) {
	if source[0] == '"' && bytes.IndexByte(source, '\\') < 0 && utf8.Valid(source) {
		return string(source[1 : len(source)-1]), nil
	}
	var text string
	err := json.Unmarshal(source, &text)
	return text, err
}

func (c *Classic) Decode(message []byte) (*Request, error) {
	if bytes.HasPrefix(message, []byte("[")) {
		return &Request{Type: "task_ids"}, nil
	}
	m, err := c.parse(message)
	if err != nil {
		return nil, err
	}
	r := &Request{Type: m.Command, OwesSync: true, Task: c.task, Count: max(1, m.Count), Reason: m.Reason}
	switch m.Command {
	case "":
		c.decodeTuple(r, &m)
	case "ack", "fail":
		serial, err := strconv.ParseUint(m.ID, 10, 64)
		if err != nil {
			return nil, fmt.Errorf("%s of the id %v, which was never emitted", m.Command, m.ID)
		}
		r.Ranges.Add(serial)
	case "state":
		r.OwesSync = false
		err := errors.Join(fromJSON(&r.Keys, m.Keys), fromJSON(&r.Values, m.Values),
			fromJSON(&r.Expires, m.Expires), fromJSON(&r.Deleted, m.Deleted))
		return r, errors.Join(err, r.checkState())
	}
	return r, nil
}

func (c *Classic) decodeTuple(r *Request, m *classicRequest) {
	r.OwesSync = m.Stream == "__heartbeat"
	switch m.Stream {
	case "__heartbeat", "__flush":
		r.Type = m.Stream[2:]
		return
	case "__cleanup":
		r.Type, r.Finished = "cleanup", len(m.Tuple) > 0 && string(m.Tuple[0]) == "true"
		return
	}
	c.serial++
	c.ids[c.serial] = m.ID
	if r.First = c.serial; m.Stream == "__tick" {
		r.Type = "tick"
		return
	}
	r.Type, r.Component, r.Stream, r.Source = "tuples", m.Comp, m.Stream, m.Task
	r.Number, r.After, r.Columns = m.Number, m.After, make([]Column, len(m.Tuple))
	for i, source := range m.Tuple {
		array, err := value.FromJSON(msgp.AppendArrayHeader(make([]byte, 0, len(source)+9), 1), source)
		if err == nil {
			r.Columns[i], err = openColumn(array)
		}
		if err != nil {
			r.Invalid = fmt.Errorf("value %d of the tuple: %w", i, err)
		}
	}
}

// Absorb adds the one tuple of the next request to these, if it follows on from them and there is room.
func (r *Request) Absorb(next *Request) bool {
	const mostTuples, mostBytes = 1000, 1 << 20
	alike := next.Type == r.Type && next.Component == r.Component && next.Stream == r.Stream &&
		next.Source == r.Source && len(next.Columns) == len(r.Columns)
	follows := next.Number == 0 && r.Number == 0 ||
		next.Number == r.Number+int64(r.Count) && next.After == next.Number-1
	size := 0
	for _, column := range r.Columns {
		size += len(column.data)
	}
	if !alike || !follows || r.Invalid != nil || next.Invalid != nil || r.Count == mostTuples || size > mostBytes {
		return false
	}
	for i := range r.Columns {
		column := &r.Columns[i]
		column.data = append(column.data, next.Columns[i].data...)
		column.offsets = append(column.offsets, uint32(len(column.data)))
	}
	r.Count++
	return true
}

// fromJSON leaves the column empty for a list that is absent or null.
func fromJSON(column *Column, source []byte) error {
	if source == nil {
		return nil
	}
	array, err := value.FromJSON(nil, source)
	if err == nil {
		*column, err = openColumn(array)
	}
	return err
}
