package anybolt

import (
	"slices"

	"anybolt/internal/wire"
)

// A step gathers the verdicts of the calls that have ended since the process last sent any. Their emits
// are in the outbox, and their changes in the journal.
type step struct {
	// due says that the host must be told where this step ends (E1).
	due    bool
	inputs wire.Ranges
	named  int
	acks   wire.Ranges
	fails  []wire.Fail
	saved  []job
}

func (s *step) name(tuple Tuple) {
	s.inputs.Add(tuple.serial())
	s.named++
}

func (s *step) ack(tuple Tuple) {
	*tuple.status() = wasAcked
	s.acks.Add(tuple.serial())
}

func (s *step) fail(failure failed) {
	for _, tuple := range failure.tuples {
		*tuple.status() = wasFailed
		failure.verdict.Ranges.Add(tuple.serial())
	}
	s.fails = append(s.fails, failure.verdict)
}

// endStep queues all that has gathered. Verdicts go last (D3, X3, E2).
func (p *process) endStep() {
	s := &p.step
	p.outbox.drain(func(emit wire.Emit, ids []any) {
		for i, id := range ids {
			if id != nil {
				p.pending[emit.First+uint64(i)] = tracked{p.byID[emit.Task], id}
			}
		}
		p.link.queue(emit)
	})
	p.journal.drain()
	if s.due && p.Steps {
		p.link.queue(wire.Step{Inputs: s.inputs.Merged(), Notify: len(s.saved) > 0})
	}
	if len(s.saved) > 0 {
		p.unsaved = append(p.unsaved, s.saved)
	}
	for ranges := range slices.Chunk(s.acks, p.maxSerials()) {
		p.link.queue(wire.Ack{Ranges: ranges})
	}
	for _, fail := range s.fails {
		fail.Reason = p.link.fit(fail.Reason)
		for fail.Ranges = range slices.Chunk(fail.Ranges, p.maxSerials()) {
			p.link.queue(fail)
		}
	}
	*s = step{inputs: s.inputs[:0], acks: s.acks[:0]}
}

// maxSerials is an even number of serials that fills about half of a message.
func (p *process) maxSerials() int { return 2 * max(1, p.MaxFrameBytes/36) }
