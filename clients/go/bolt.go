package anybolt

import (
	"context"
	"errors"

	"anybolt/internal/wire"
)

// A Bolt is the hooks of one task. It needs Process or ProcessBatch, and the rest are optional.
//
// A hook's emits are anchored to its input, which is acked when it returns nil. If it returns an error or
// panics, its emits and its changes to state are undone, and its input fails.
type Bolt struct {
	// Process gets each tuple.
	Process func(ctx context.Context, tuple Tuple) error
	// ProcessBatch gets many tuples at once, in place of Process.
	ProcessBatch func(ctx context.Context, batch *Batch) error
	// ManualAck leaves each tuple open until the bolt acks or fails it.
	ManualAck bool

	// Tick is called every topology.tick.tuple.freq.secs.
	Tick func(ctx context.Context) error
	// Flush is called when no more input will come until the bolt settles what it holds.
	Flush func(ctx context.Context) error
	// Cleanup is called once, at an orderly end. finished is false if a later run will go on from here.
	// An error from it ends the process.
	Cleanup func(ctx context.Context, finished bool) error

	// Finish tells a coordinated bolt that it has had all of a request, whose id is the tuple's one value.
	Finish func(ctx context.Context, request Tuple) error
	// Abort tells a coordinated bolt to forget a request.
	Abort func(ctx context.Context, request Tuple) error
}

// NewBolt returns a bolt. setup is called once for each task, after its state has been restored. An error
// from it ends the process.
func NewBolt(setup func(ctx context.Context, task *BoltTask) (Bolt, error)) Component {
	return definition{role: "bolt", steps: true, instance: func(task *Task) instance {
		return &bolt{task: newBoltTask(task), setup: setup}
	}}
}

type bolt struct {
	Bolt
	task  *BoltTask
	setup func(context.Context, *BoltTask) (Bolt, error)
}

func (b *bolt) handle(r *wire.Request) error {
	switch r.Type {
	case "start":
		return b.task.require(b.start)
	case "tuples":
		return b.receive(r)
	case "tick":
		return b.task.survive(inputs{}, b.Tick)
	case "flush":
		return b.task.survive(inputs{}, b.Flush)
	case "cleanup":
		return b.task.cleanUp(b.Cleanup, r.Finished)
	case "next":
		return Fatal(errors.New("this component is a bolt, but the topology has it as a spout"))
	}
	return nil
}

func (b *bolt) start(ctx context.Context) (err error) {
	b.Bolt, err = b.setup(ctx, b.task)
	if err == nil && (b.Process == nil) == (b.ProcessBatch == nil) {
		return Fatal(errors.New("a Bolt needs one of Process and ProcessBatch"))
	}
	return err
}

func (t *Task) cleanUp(hook func(context.Context, bool) error, finished bool) error {
	if hook == nil {
		return nil
	}
	return t.require(func(ctx context.Context) error { return hook(ctx, finished) })
}

func (b *bolt) receive(r *wire.Request) error {
	batch := b.task.process.newBatch(r)
	switch {
	case r.Invalid != nil:
		return b.task.survive(inputs{batch, 0, r.Count, false}, func(context.Context) error { return Never(r.Invalid) })
	case r.Source == -1 && r.Stream == "__finish":
		return b.each(batch, b.Finish, false)
	case r.Source == -1 && r.Stream == "__abort":
		return b.each(batch, b.Abort, false)
	case b.Process != nil:
		return b.each(batch, b.Process, b.ManualAck)
	}
	return b.task.survive(inputs{batch, 0, r.Count, b.ManualAck}, func(ctx context.Context) error {
		return b.ProcessBatch(ctx, batch)
	})
}

func (b *bolt) each(batch *Batch, hook func(context.Context, Tuple) error, manual bool) (err error) {
	if hook == nil {
		hook = func(context.Context, Tuple) error { return nil }
	}
	for row := 0; row < batch.Len() && err == nil; row++ {
		err = b.task.survive(inputs{batch, row, row + 1, manual}, func(ctx context.Context) error {
			return hook(ctx, Tuple{batch, row})
		})
		b.task.process.sendIfDue()
	}
	return err
}
