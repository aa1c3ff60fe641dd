// Package wire turns messages into the bytes of a dialect and back. It does no I/O but to cut its input
// into messages. Messages have the shape of the batch dialect, which the json dialect imitates.
package wire

import (
	"bufio"
	"fmt"
)

// A Dialect speaks for one process.
type Dialect interface {
	// Read returns the bytes of the next message. It shares nothing with the other methods.
	Read(in *bufio.Reader) ([]byte, error)
	// Decode keeps the bytes that it is given.
	Decode(message []byte) (*Request, error)
	// Append adds a message, whose values Measure has passed. It may add several, or none.
	Append(out []byte, message Message) []byte
	// Measure returns how many bytes a value takes, or why the dialect cannot carry it.
	Measure(encoded []byte) (int, error)
}

// A Request is any message from the host. Type has the names of the batch dialect.
type Request struct {
	Type     string
	OwesSync bool
	Task     int
	Count    int
	Finished bool
	Ranges   Ranges
	Reason   string

	// Of tuples:
	Component, Stream string
	Source            int
	First             uint64
	Number, After     int64
	Columns           []Column
	// Invalid says why the tuples cannot be read.
	Invalid error

	// Of state:
	Keys, Values, Expires, Deleted Column
}

// A Message is what a client sends: one of the types below.
type Message interface{ message() }

type (
	Sync   struct{}
	Ack    struct{ Ranges Ranges }
	Extend struct{ Ranges Ranges }
	Fail   struct {
		Ranges          Ranges
		Reason, Kind    string
		Alone, Inferred bool
	}
	Step struct {
		Inputs Ranges
		Notify bool
	}
	// State has no Expires, or one for each key.
	State struct {
		Task                           int
		Keys, Values, Expires, Deleted Values
	}
	Done struct{ Task int }
	Wake struct{ Task int }
	Log  struct {
		Task, Level int
		Text        string
	}
	Error struct {
		Task int
		Text string
	}
	Metric struct {
		Task  int
		Name  string
		Value []byte
	}
	Emit struct {
		Task   int
		Stream string
		Count  int
		// Each column is Count values, with no header.
		Columns [][]byte
		// Anchor set j is the next Sizes[j] of Parents, and anchors the next Repeats[j] rows.
		Parents        []uint64
		Sizes, Repeats []uint32
		// Direct is empty, or has a task for each row.
		Direct []uint32
		// First is the serial of the first row, or 0 if the rows are not tracked.
		First uint64
		// Reject is why the rows are dead letters, if they are.
		Reject string
	}
)

func (Sync) message()   {}
func (Ack) message()    {}
func (Extend) message() {}
func (Fail) message()   {}
func (Step) message()   {}
func (State) message()  {}
func (Done) message()   {}
func (Wake) message()   {}
func (Log) message()    {}
func (Error) message()  {}
func (Metric) message() {}
func (Emit) message()   {}

// checkState returns an error unless a restored state has a value, and perhaps an expiry, for each key.
func (r *Request) checkState() error {
	if keys := r.Keys.Len(); r.Values.Len() != keys || r.Expires.Len() != 0 && r.Expires.Len() != keys {
		return fmt.Errorf("state has %d keys, %d values and %d expiries", keys, r.Values.Len(), r.Expires.Len())
	}
	return nil
}
