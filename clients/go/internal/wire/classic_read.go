package wire

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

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
	Command, Comp, Stream, Reason  string
	ID                             any
	Task, Count                    int
	Number, After                  int64
	Tuple                          []json.RawMessage
	Keys, Values, Expires, Deleted json.RawMessage
}

func (c *Classic) Decode(message []byte) (*Request, error) {
	if bytes.HasPrefix(message, []byte("[")) {
		return &Request{Type: "task_ids"}, nil
	}
	var m classicRequest
	if err := json.Unmarshal(message, &m); err != nil {
		return nil, err
	}
	id, _ := m.ID.(string)
	r := &Request{Type: m.Command, OwesSync: true, Task: c.task, Count: max(1, m.Count), Reason: m.Reason}
	switch m.Command {
	case "":
		c.decodeTuple(r, &m, id)
	case "ack", "fail":
		serial, err := strconv.ParseUint(id, 10, 64)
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

func (c *Classic) decodeTuple(r *Request, m *classicRequest, id string) {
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
	c.ids[c.serial] = id
	if r.First = c.serial; m.Stream == "__tick" {
		r.Type = "tick"
		return
	}
	r.Type, r.Component, r.Stream, r.Source = "tuples", m.Comp, m.Stream, m.Task
	r.Number, r.After, r.Columns = m.Number, m.After, make([]Column, len(m.Tuple))
	for i, source := range m.Tuple {
		array, err := value.FromJSON(msgp.AppendArrayHeader(nil, 1), source)
		if err == nil {
			r.Columns[i], err = openColumn(array)
		}
		if err != nil {
			r.Invalid = fmt.Errorf("value %d of the tuple: %w", i, err)
		}
	}
}

// fromJSON leaves the column empty for a list that is absent or null.
func fromJSON(column *Column, source json.RawMessage) error {
	if source == nil || string(source) == "null" {
		return nil
	}
	array, err := value.FromJSON(nil, source)
	if err == nil {
		*column, err = openColumn(array)
	}
	return err
}
