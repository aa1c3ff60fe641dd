package anybolt

import (
	"context"
	"sync"
)

// A job is a call that user code has asked for.
type job struct {
	task *Task
	hook func(context.Context) error
}

// jobs is how other goroutines get work onto the one that calls the hooks.
type jobs struct {
	mu      sync.Mutex
	waiting []job
	ready   chan struct{}
}

func (j *jobs) add(next job) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.waiting = append(j.waiting, next)
	select {
	case j.ready <- struct{}{}:
	default:
	}
}

func (j *jobs) take() (taken []job) {
	j.mu.Lock()
	defer j.mu.Unlock()
	taken, j.waiting = j.waiting, nil
	return taken
}

func (p *process) runJobs() error {
	defer p.link.flush()
	defer p.endStep()
	p.restartTimer()
	for _, job := range p.jobs.take() {
		if err := job.task.survive(inputs{}, job.hook); err != nil {
			return err
		}
		p.sendIfDue()
	}
	return nil
}
