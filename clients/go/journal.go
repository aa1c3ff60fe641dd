package anybolt

import "slices"

// The journal knows what the present call has changed in state, and which stores the step has changed.
type journal struct {
	changes []change
	// values holds what the changes replaced.
	values []byte
	stores []*store
}

type change struct {
	store      *store
	entry      *entry
	start, end int
	expires    float64
}

// record comes before each change.
func (j *journal) record(s *store, e *entry) {
	start := len(j.values)
	j.values = append(j.values, e.value...)
	j.changes = append(j.changes, change{s, e, start, len(j.values), e.expires})
}

func (j *journal) changed() bool { return len(j.changes) > 0 }

func (j *journal) commit() {
	for i := range j.changes {
		if s, e := j.changes[i].store, j.changes[i].entry; !e.unsent {
			if len(s.unsent) == 0 {
				j.stores = append(j.stores, s)
			}
			e.unsent, s.unsent = true, append(s.unsent, e)
		}
	}
	j.changes, j.values = j.changes[:0], j.values[:0]
}

func (j *journal) undo() {
	for _, change := range slices.Backward(j.changes) {
		e := change.entry
		e.value, e.expires = append(e.value[:0], j.values[change.start:change.end]...), change.expires
	}
	for _, change := range j.changes {
		if e := change.entry; len(e.value) == 0 && !e.unsent {
			change.store.forget(e.key)
		}
	}
	j.changes, j.values = j.changes[:0], j.values[:0]
}

// drain queues the step's changes.
func (j *journal) drain() {
	for _, s := range j.stores {
		s.send()
	}
	j.stores = j.stores[:0]
}
