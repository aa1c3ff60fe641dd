package anybolt

import (
	"context"
	"errors"
	"fmt"

	"anybolt/internal/wire"
)

// A Spout is the hooks of one task. It needs Next, and the rest are optional. An error or a panic in any
// of them ends the process, which the host starts again.
type Spout struct {
	// Next emits a tuple or a few, or returns [ErrDone] if none are left. If none are ready, it returns
	// nil at once: while it waits, earlier tuples are not sent and no verdict is heard.
	Next func(ctx context.Context) error
	// Ack and Fail give the verdict on a tuple that had an id. To replay a tuple, emit it again.
	Ack  func(ctx context.Context, id any) error
	Fail func(ctx context.Context, id any, reason string) error
	// Activate and Deactivate say that the host starts or stops calling Next.
	Activate   func(ctx context.Context) error
	Deactivate func(ctx context.Context) error
	// Cleanup is called once, at an orderly end.
	Cleanup func(ctx context.Context) error
}

// NewSpout returns a spout. setup is called once for each task, after its state has been restored.
func NewSpout(setup func(ctx context.Context, task *SpoutTask) (Spout, error)) Component {
	return newSpout(setup, false)
}

// NewPositionSpout returns a spout whose state is its position: whenever a hook returns, the state covers
// exactly the tuples emitted so far. The host then retries its tuples, so it needs no ids, Ack or Fail.
func NewPositionSpout(setup func(ctx context.Context, task *SpoutTask) (Spout, error)) Component {
	return newSpout(setup, true)
}

func newSpout(setup func(context.Context, *SpoutTask) (Spout, error), position bool) Component {
	return definition{role: "spout", steps: position, instance: func(task *Task) instance {
		return &spout{task: newSpoutTask(task), setup: setup, position: position}
	}}
}

type spout struct {
	Spout
	task     *SpoutTask
	setup    func(context.Context, *SpoutTask) (Spout, error)
	position bool
}

func (s *spout) handle(r *wire.Request) error {
	switch r.Type {
	case "start":
		return s.task.require(s.start)
	case "next":
		return s.turn(r.Count)
	case "activate":
		return s.task.require(s.Activate)
	case "deactivate":
		return s.task.require(s.Deactivate)
	case "cleanup":
		return s.task.require(s.Cleanup)
	case "tuples":
		return Fatal(errors.New("this component is a spout, but the topology has it as a bolt"))
	}
	return nil
}

func (s *spout) start(ctx context.Context) (err error) {
	if s.position && !s.task.process.Steps {
		return Fatal(errors.New("this spout keeps a position, which needs anybolt as the host"))
	}
	if s.Spout, err = s.setup(ctx, s.task); err == nil && s.Next == nil {
		return Fatal(errors.New("a Spout needs Next"))
	}
	return err
}

// turn calls Next until the host has enough, a call emits nothing, or patience runs out.
func (s *spout) turn(wanted int) error {
	p, done := s.task.process, false
	s.task.woken.Store(false)
	next := func(ctx context.Context) error {
		err := s.Next(ctx)
		if done = errors.Is(err, ErrDone); done {
			return nil
		}
		return err
	}
	for {
		if err := s.task.require(next); err != nil {
			return err
		}
		if wanted -= p.call.emits; done || wanted <= 0 || p.call.emits == 0 || p.due.Load() {
			break
		}
	}
	if done && p.Extended {
		p.endStep() // E1
		p.link.queue(wire.Done{Task: s.task.ID})
	}
	return s.ackRejected()
}

// ackRejected does for rejected tuples under Storm what anybolt does once it has made them dead letters.
func (s *spout) ackRejected() (err error) {
	for rejected := &s.task.rejected; len(*rejected) > 0 && err == nil; *rejected = (*rejected)[1:] {
		err = s.hear(&wire.Request{Type: "ack"}, (*rejected)[0])
	}
	return err
}

func (s *spout) hear(verdict *wire.Request, id any) error {
	switch {
	case verdict.Type == "ack" && s.Ack != nil:
		return s.task.require(func(ctx context.Context) error { return s.Ack(ctx, id) })
	case verdict.Type == "fail" && s.Fail != nil:
		return s.task.require(func(ctx context.Context) error { return s.Fail(ctx, id, verdict.Reason) })
	}
	return nil
}

// tracked is an emit that had an id.
type tracked struct {
	task *Task
	id   any
}

func (p *process) deliverVerdicts(r *wire.Request) error {
	for serial := range r.Ranges.All {
		// A tuple that was rejected without an id has a serial too.
		if emit, ok := p.pending[serial]; ok {
			delete(p.pending, serial)
			if err := emit.task.instance.(*spout).hear(r, emit.id); err != nil {
				return err
			}
			p.sendIfDue()
		}
	}
	return nil
}

func (p *process) deliverSaved(steps int) error {
	if steps > len(p.unsaved) {
		return fmt.Errorf("the host has saved %d steps, but only %d asked to hear that", steps, len(p.unsaved))
	}
	saved := p.unsaved[:steps]
	p.unsaved = p.unsaved[steps:]
	for _, jobs := range saved {
		for _, job := range jobs {
			if err := job.task.require(job.hook); err != nil {
				return err
			}
		}
	}
	return nil
}
