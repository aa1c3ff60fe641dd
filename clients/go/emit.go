package anybolt

import (
	"errors"
	"fmt"
	"math"
	"reflect"

	"anybolt/internal/value"
)

// An emitter is what BoltEmitter and SpoutEmitter share.
type emitter struct {
	task   *Task
	stream *stream
	// direct is the task to emit to, if isDirect.
	direct   int
	isDirect bool
	// anchors is nil for the call's inputs.
	anchors *anchors
	id      any
	reject  string
}

// Emit emits a tuple, with a value for each of the stream's fields. The values are copied.
//
// A tuple that cannot be emitted fails the call as [Never] does, even if the error is dropped.
func (e emitter) Emit(values ...any) error {
	return e.emit(len(values), func(b []byte, column int) ([]byte, error) {
		return value.Append(b, values[column])
	})
}

// EmitStruct is like Emit, but takes each value from the struct's field with that tag.
func (e emitter) EmitStruct(v any) error {
	record := reflect.Indirect(reflect.ValueOf(v))
	if !record.IsValid() || !value.IsRecord(record.Type()) {
		return e.refuse(fmt.Errorf("EmitStruct takes a struct, not this %T", v))
	}
	if !e.stream.declared {
		return e.refuse(e.stream.check(0))
	}
	layout, err := e.stream.layout(record.Type())
	if err != nil {
		return e.refuse(err)
	}
	return e.emitAs(layout, record)
}

func (e *emitter) emitAs(layout layout, v reflect.Value) error {
	return e.emit(len(layout), func(b []byte, column int) ([]byte, error) {
		slot := &layout[column]
		return slot.codec.Append(b, slot.of(v))
	})
}

func (e *emitter) emit(width int, encode func(b []byte, column int) ([]byte, error)) error {
	p := e.task.process
	c, row := p.current(), &p.outbox.row
	if err := e.stream.check(width); err != nil && e.reject == "" {
		return e.refuse(err)
	}
	if e.isDirect && p.handshake.Context.Components[e.direct] == "" {
		return e.refuse(fmt.Errorf("a direct emit names the task %d, which the topology does not have", e.direct))
	}
	row.data, row.ends, row.size = row.data[:0], row.ends[:0], 0
	for column := range width {
		data, err := encode(row.data, column)
		var size int
		if err == nil {
			size, err = p.Dialect.Measure(data[len(row.data):])
		}
		if err != nil {
			return e.refuse(blame(e.stream.fields, column, err))
		}
		row.data, row.ends, row.size = data, append(row.ends, len(data)), row.size+size
	}
	anchors := e.anchorsIn(c)
	err := anchors.resolve(p)
	if err == nil {
		kind := kind{e.task.ID, e.stream, width, e.isDirect, e.id != nil || e.reject != "", e.reject}
		err = p.outbox.add(kind, anchors, e.direct, e.id)
	}
	if err != nil {
		return e.refuse(err)
	}
	c.emits++
	c.unanchored = c.unanchored || len(anchors.serials) == 0
	return nil
}

func (e *emitter) anchorsIn(c *call) *anchors {
	if e.anchors != nil {
		return e.anchors
	}
	return &c.anchors
}

// refuse fails the call, and the tuples behind the emit.
func (e *emitter) refuse(err error) error {
	c := e.task.process.current()
	if c.defect == nil {
		c.behindDefect = e.anchorsIn(c).tuples
	}
	return c.refuse(Never(err))
}

// anchors is a set of tuples that emits are anchored to.
type anchors struct {
	tuples []Tuple
	// serials is those that were not settled when the call with this number began.
	serials []uint64
	call    uint64
}

// resolve works once in a call, so that M emits anchored to N tuples cost M + N.
func (a *anchors) resolve(p *process) error {
	if a.call == p.call.number {
		return nil
	}
	a.serials = a.serials[:0]
	for _, tuple := range a.tuples {
		switch *tuple.status() {
		case wasAcked: // B5
		case wasFailed:
			p.call.stale = p.call.stale || p.Steps
		default:
			if p.newest-tuple.serial() > math.MaxUint32 {
				return errors.New("an anchor has been held for over four billion tuples")
			}
			a.serials = append(a.serials, tuple.serial())
		}
	}
	if a.call = p.call.number; a != &p.call.anchors {
		p.call.used = append(p.call.used, a)
	}
	return nil
}
