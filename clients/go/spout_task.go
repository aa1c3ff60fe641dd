package anybolt

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"

	"anybolt/internal/wire"
)

// A SpoutTask is what a spout's hooks emit with. Its emits go on the stream default.
type SpoutTask struct {
	*Task
	SpoutEmitter

	// woken says that the host has been woken since the last turn began.
	woken atomic.Bool
	// rejected has, under Storm, the ids that are owed an ack.
	rejected []any
}

func newSpoutTask(task *Task) *SpoutTask {
	t := &SpoutTask{Task: task}
	t.SpoutEmitter = SpoutEmitter{emitter{task: task, stream: task.process.stream("default")}, t}
	return t
}

// Wake says that the spout has tuples, so that Next is called without the pause that follows an empty
// turn. Any goroutine may use it. A spout that uses it should do so for all of its tuples.
func (t *SpoutTask) Wake() {
	if t.process.Wake && !t.woken.Swap(true) {
		t.process.link.send(wire.Wake{Task: t.ID})
	}
}

// WhenSaved calls hook once the position as of the end of this call counts, so that nothing before it can
// be needed again. A crash may skip the call. It is for a spout from [NewPositionSpout].
func (t *SpoutTask) WhenSaved(hook func(ctx context.Context) error) {
	if c := t.process.current(); t.process.Steps {
		c.saved = append(c.saved, job{t.Task, hook})
	} else {
		c.defect = Fatal(errors.New("WhenSaved is for a spout from NewPositionSpout"))
	}
}

// A SpoutEmitter emits for a spout. On, Direct and WithID return a changed copy.
type SpoutEmitter struct {
	emitter
	spout *SpoutTask
}

// On emits on this stream.
func (e SpoutEmitter) On(stream string) SpoutEmitter {
	e.stream = e.task.process.stream(stream)
	return e
}

// Direct emits to this task, for a direct grouping.
func (e SpoutEmitter) Direct(task int) SpoutEmitter {
	e.direct, e.isDirect = task, true
	return e
}

// WithID tracks the tuple: the spout's Ack or Fail will get this id, which may be anything but nil.
func (e SpoutEmitter) WithID(id any) SpoutEmitter {
	e.id = id
	return e
}

// Reject makes a dead letter of any values, and then acks its id. Under Storm it logs them as an error.
func (e SpoutEmitter) Reject(reason string, values ...any) error {
	p := e.task.process
	if p.current(); p.Extended {
		e.reject = cmp.Or(p.link.fit(reason), "rejected")
		return e.Emit(values...)
	}
	e.task.Logger.Error("rejected a tuple: "+reason, "values", values)
	if e.id != nil {
		e.spout.rejected = append(e.spout.rejected, e.id)
	}
	return nil
}
