package anybolt

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"anybolt/internal/value"
	"anybolt/internal/wire"
)

// A BoltTask is what a bolt's hooks emit and settle tuples with. Its emits go on the stream default.
type BoltTask struct {
	*Task
	BoltEmitter
}

func newBoltTask(task *Task) *BoltTask {
	return &BoltTask{task, BoltEmitter{emitter{task: task, stream: task.process.stream("default")}}}
}

// Ack acks tuples, once the call has succeeded. The first verdict on a tuple stands.
func (t *BoltTask) Ack(tuples ...Tuple) {
	c := t.process.current()
	c.acked = appendOpen(c.acked, tuples, acking)
}

// Fail fails tuples, with err as the reason and the kind. The call's changes to state are then undone, and
// its other tuples come again.
func (t *BoltTask) Fail(err error, tuples ...Tuple) {
	c := t.process.current()
	if err == nil {
		err = errors.New("the bolt gave no reason")
	} else if errors.Is(err, ErrFatal) {
		c.defect = err
	}
	if tuples = appendOpen(nil, tuples, failing); len(tuples) > 0 {
		c.failures = append(c.failures, failed{tuples, failure(err, len(tuples))})
	}
}

func appendOpen(settled, tuples []Tuple, verdict status) []Tuple {
	for _, tuple := range tuples {
		if *tuple.status() == open {
			*tuple.status() = verdict
			settled = append(settled, tuple)
		}
	}
	return settled
}

// Extend starts the time-out of these tuples again, at once. Under Storm it does nothing.
func (t *BoltTask) Extend(tuples ...Tuple) {
	p := t.process
	p.current()
	var held wire.Ranges
	for _, tuple := range tuples {
		if p.Extended && *tuple.status() == open {
			held.Add(tuple.serial())
		}
	}
	for ranges := range slices.Chunk(held, p.maxSerials()) {
		p.link.send(wire.Extend{Ranges: ranges})
	}
}

// Do calls hook soon, like any other hook but with no input. Any goroutine may use it, and it never blocks.
func (t *BoltTask) Do(hook func(ctx context.Context) error) { t.process.jobs.add(job{t.Task, hook}) }

// A BoltEmitter emits for a bolt. On, Direct and Anchored return a changed copy, which may be kept.
type BoltEmitter struct{ emitter }

// On emits on this stream.
func (e BoltEmitter) On(stream string) BoltEmitter {
	e.stream = e.task.process.stream(stream)
	return e
}

// Direct emits to this task, for a direct grouping.
func (e BoltEmitter) Direct(task int) BoltEmitter {
	e.direct, e.isDirect = task, true
	return e
}

// Anchored anchors to these tuples, which may be none, in place of the call's input.
func (e BoltEmitter) Anchored(tuples ...Tuple) BoltEmitter {
	e.anchors = &anchors{tuples: slices.Clone(tuples)}
	return e
}

// EmitColumns emits rows from a slice for each field. Tuple i of the batch anchors the next repeats[i]
// rows, or one row if repeats is nil.
func (e BoltEmitter) EmitColumns(batch *Batch, repeats []int, columns ...any) error {
	e = e.Anchored(slices.Collect(batch.All())...)
	if repeats == nil {
		repeats = slices.Repeat([]int{1}, batch.Len())
	} else if len(repeats) != batch.Len() || slices.Min(repeats) < 0 {
		return e.refuse(fmt.Errorf("repeats must have a count for each of the batch's %d tuples", batch.Len()))
	}
	rows := 0
	for _, count := range repeats {
		rows += count
	}
	slots, values := make(layout, len(columns)), make([]reflect.Value, len(columns))
	for i, column := range columns {
		err := fmt.Errorf("the column must be a slice of %d values", rows)
		if values[i] = reflect.ValueOf(column); values[i].Kind() == reflect.Slice && values[i].Len() == rows {
			slots[i].codec, err = value.For(values[i].Type().Elem())
		}
		if err != nil {
			return e.refuse(blame(e.stream.fields, i, err))
		}
	}
	row := 0
	encode := func(b []byte, i int) ([]byte, error) { return slots[i].codec.Append(b, values[i].Index(row)) }
	sets, tuples := make([]anchors, batch.Len()), e.anchors.tuples
	serials := make([]uint64, batch.Len())
	for i, count := range repeats {
		sets[i] = anchors{tuples: tuples[i : i+1], serials: serials[i:i]}
		e.anchors = &sets[i]
		for end := row + count; row < end; row++ {
			if err := e.emit(len(columns), encode); err != nil {
				return err
			}
		}
	}
	return nil
}
