package anybolt

// A call is one run of user code. It counts whole, or is undone.

import (
	"context"
	"errors"
	"slices"

	"anybolt/internal/wire"
)

// inputs is the rows of a batch that a call is for.
type inputs struct {
	batch    *Batch
	from, to int
	// manual leaves the ack to user code.
	manual bool
}

type call struct {
	// number tells this call from earlier ones.
	number uint64
	active bool
	inputs
	// anchors is the inputs, for emits that name no others.
	anchors anchors
	// used is the other sets that its emits have been anchored to.
	used []*anchors

	acked    []Tuple
	failures []failed
	// defect is the first misuse, which fails the call even if user code drops the error (V2).
	defect error
	// behindDefect is the anchors of an emit that could not be made.
	behindDefect []Tuple
	emits        int
	unanchored   bool
	// stale says that an emit had an anchor that had failed. It would repeat what the retry emits.
	stale bool
	saved []job
}

type failed struct {
	tuples  []Tuple
	verdict wire.Fail
}

// run makes a call, and returns its error once it has been undone.
func (t *Task) run(in inputs, hook func(context.Context) error) error {
	p, c := t.process, &t.process.call
	c.begin(in)
	err := protect(t.ctx, hook)
	c.active = false
	unaware := err == nil
	if c.defect != nil && !errors.Is(err, ErrFatal) && !errors.Is(err, c.defect) {
		err = c.defect
	}
	switch {
	case err != nil:
		p.undo(err)
	case c.stale:
		p.undo(errStale)
	case len(c.failures) > 0 && p.wouldRepeat():
		p.undo(errCollateral)
	default:
		p.commit()
		return nil
	}
	if unaware {
		p.failAnchors()
	}
	return err
}

// survive makes a call whose error does not end the process, unless it is fatal.
func (t *Task) survive(in inputs, hook func(context.Context) error) error {
	if hook == nil {
		return nil
	}
	err := t.run(in, hook)
	if err == nil || errors.Is(err, ErrFatal) {
		return err
	}
	// anybolt logs the reason of a fail by itself.
	if !t.process.Extended || in.batch == nil || errors.As(err, new(*panicked)) {
		t.process.report(t, err)
	}
	return nil
}

// require makes a call whose error ends the process.
func (t *Task) require(hook func(context.Context) error) error {
	if hook == nil {
		return nil
	}
	return t.run(inputs{}, hook)
}

func (c *call) begin(in inputs) {
	c.number++
	c.active, c.inputs = true, in
	c.emits, c.unanchored, c.stale, c.defect = 0, false, false, nil
	if len(c.acked)+len(c.failures)+len(c.behindDefect)+len(c.saved) > 0 {
		c.acked, c.failures, c.behindDefect, c.saved = nil, nil, nil, nil
	}
	clear(c.used)
	c.used, c.anchors.tuples = c.used[:0], c.anchors.tuples[:0]
	for row := in.from; row < in.to; row++ {
		c.anchors.tuples = append(c.anchors.tuples, Tuple{in.batch, row})
	}
}

// current returns the call that is under way.
func (p *process) current() *call {
	if !p.call.active {
		panic("anybolt: only a hook may emit, settle a tuple or use state. From a goroutine, use Do or Wake")
	}
	return &p.call
}

// refuse records a misuse, and returns it.
func (c *call) refuse(err error) error {
	if c.defect == nil {
		c.defect = err
	}
	return err
}

// wouldRepeat says whether retrying the tuples that a call failed would repeat its effects (X4, E4).
// An emit without anchors may stay if its inputs are all dead letters, since those do not come again.
func (p *process) wouldRepeat() bool {
	c := &p.call
	if p.journal.changed() {
		return true
	}
	retried := func(it failed) bool { return it.verdict.Kind != "never" }
	spared := func(it Tuple) bool { return *it.status() != failing }
	return p.Steps && c.unanchored &&
		(len(c.acked) > 0 || slices.ContainsFunc(c.failures, retried) || slices.ContainsFunc(c.anchors.tuples, spared))
}

func (p *process) commit() {
	c, s := &p.call, &p.step
	marked := c.unanchored || p.journal.changed() || len(c.saved) > 0
	s.due, s.saved = s.due || marked, append(s.saved, c.saved...)
	p.journal.commit()
	p.outbox.commit()
	for _, input := range c.anchors.tuples {
		if *input.status() != open {
			continue // It is among those below.
		}
		if marked {
			s.name(input)
		}
		if !c.manual {
			s.ack(input)
		}
	}
	for _, tuple := range c.acked {
		if marked {
			s.name(tuple)
		}
		s.ack(tuple)
	}
	for _, failure := range c.failures {
		s.fail(failure)
	}
}

// undo drops a call's emits and changes, and fails all that it had not failed itself.
func (p *process) undo(err error) {
	c := &p.call
	p.journal.undo()
	p.outbox.undo()
	tuples := c.acked
	for _, tuple := range slices.Concat(c.anchors.tuples, c.behindDefect) {
		if *tuple.status() == open {
			*tuple.status() = failing
			tuples = append(tuples, tuple)
		}
	}
	verdict := failure(err, len(tuples))
	if verdict.Kind == "never" && len(tuples) > 1 {
		verdict.Kind = "retry" // The host sends them apart, to find the bad one.
	}
	for _, failure := range append(c.failures, failed{tuples, verdict}) {
		p.step.fail(failure)
	}
}

// failAnchors fails the held tuples behind the emits of a call that was undone though its hook returned
// nil. User code takes those emits for made, so it would go on to ack their anchors.
func (p *process) failAnchors() {
	var tuples []Tuple
	for _, set := range p.call.used {
		tuples = appendOpen(tuples, set.tuples, failing)
	}
	reason := errCollateral
	if p.call.stale {
		reason = errStale
	}
	p.step.fail(failed{tuples, failure(reason, len(tuples))})
}
