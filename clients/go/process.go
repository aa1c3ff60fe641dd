package anybolt

import (
	"context"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"anybolt/internal/wire"
)

// patience is how long finished work may wait for the rest of its batch or turn (D8).
var patience = 50 * time.Millisecond

// A process hosts the tasks of one component.
type process struct {
	wire.Terms
	handshake *wire.Handshake
	link      *link
	tasks     []*Task
	byID      map[int]*Task
	inputs    map[source]*input
	streams   map[string]*stream
	jobs      jobs

	call    call
	step    step
	outbox  outbox
	journal journal
	// newest is the serial of the latest tuple that came.
	newest uint64
	// pending has the tracked emits that await a verdict, by serial.
	pending map[uint64]tracked
	// unsaved has, for each step that asked to be notified, what to call then.
	unsaved [][]job

	// waiting has the messages that have been read ahead. While holding, results wait for the next of them.
	waiting <-chan []byte
	holding bool

	timer *time.Timer
	// due is set once patience has run out. Reading it is far cheaper than reading the clock.
	due      atomic.Bool
	reported time.Time
}

func newProcess(ctx context.Context, h *wire.Handshake, terms wire.Terms, component definition, out io.Writer) *process {
	p := &process{
		Terms:     terms,
		handshake: h,
		link:      &link{dialect: terms.Dialect, out: out, maxText: terms.MaxFrameBytes / 8},
		byID:      map[int]*Task{},
		inputs:    declaredInputs(&h.Context),
		streams:   declaredStreams(&h.Context),
		jobs:      jobs{ready: make(chan struct{}, 1)},
		outbox:    outbox{maxBytes: terms.MaxFrameBytes},
		pending:   map[uint64]tracked{},
	}
	p.timer = time.AfterFunc(patience, func() {
		p.due.Store(true)
		p.link.flush() // What is being held does not wait for a slow call.
	})
	for _, id := range terms.Tasks {
		task := newTask(ctx, p, id)
		task.instance = component.instance(task)
		p.tasks, p.byID[id] = append(p.tasks, task), task
	}
	return p
}

// handle serves a request, and sends all that came of it. Calls before one that ends the process count.
func (p *process) handle(request *wire.Request) error {
	if !p.holding {
		p.restartTimer()
	}
	err := p.dispatch(request)
	p.endStep()
	// In json each tuple is a request. Those that came together are answered in one write.
	p.holding = err == nil && request.Type == "tuples" && !request.OwesSync && len(p.waiting) > 0
	if p.holding {
		p.sendIfDue()
		return nil
	}
	if err == nil && request.OwesSync {
		p.link.queue(wire.Sync{})
	}
	p.link.flush()
	return err
}

func (p *process) dispatch(request *wire.Request) error {
	switch request.Type {
	case "state", "tuples", "next":
		task := p.byID[request.Task]
		if task == nil {
			return fmt.Errorf("the host sent %s for task %d, which is not in this process", request.Type, request.Task)
		} else if request.Type == "state" {
			return task.store.restore(request)
		}
		return task.instance.handle(request)
	case "ack", "fail":
		return p.deliverVerdicts(request)
	case "saved":
		return p.deliverSaved(request.Count)
	case "tick":
		// In json a tick is a tuple, which Storm keeps until it is acked.
		if request.First > 0 {
			p.step.acks.Add(request.First)
		}
		fallthrough
	case "start", "flush", "cleanup", "activate", "deactivate":
		for _, task := range p.tasks {
			if err := task.instance.handle(request); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *process) restartTimer() {
	p.timer.Reset(patience)
	p.due.Store(false)
}

// sendIfDue comes between two calls. It also keeps a step's inputs within one message.
func (p *process) sendIfDue() {
	if p.due.Load() || p.step.named > p.MaxFrameBytes/64 {
		p.endStep()
		p.link.flush()
		p.restartTimer()
	}
}

// report shows an error in the host's log, at most once a second, since every tuple may have one.
func (p *process) report(task *Task, err error) {
	if now := time.Now(); now.Sub(p.reported) >= time.Second {
		p.reported = now
		p.link.queue(wire.Error{Task: task.ID, Text: p.link.fit(describe(err))})
	}
}
