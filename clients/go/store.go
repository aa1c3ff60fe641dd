package anybolt

import (
	"bytes"
	"time"

	"anybolt/internal/value"
	"anybolt/internal/wire"
)

// A store is a task's state. Values are held encoded, so user code can share no memory with them.
type store struct {
	process *process
	task    int
	// entries goes by the canonical bytes of each key.
	entries map[string]*entry
	// unsent is the entries that have changed in this step.
	unsent []*entry
	// spellings has the bytes under which the host has a key, where another client wrote it otherwise.
	spellings map[string]string
	// sinceSweep counts the expiries that have been set since the last sweep.
	sinceSweep int
}

type entry struct {
	key string
	// value is empty if the key has been deleted.
	value []byte
	// expires is a Unix time, or 0 for never.
	expires float64
	unsent  bool
}

func newStore(p *process, task int) *store {
	return &store{process: p, task: task, entries: map[string]*entry{}, spellings: map[string]string{}}
}

func unixTime(after time.Duration) float64 {
	return float64(time.Now().UnixMicro())/1e6 + after.Seconds()
}

// live says whether the entry, which may be nil, has a value now.
func (e *entry) live() bool {
	return e != nil && len(e.value) > 0 && (e.expires == 0 || e.expires > unixTime(0))
}

// put sets a key, or with no value deletes it. e is its entry, if it has one.
func (s *store) put(e *entry, key, encoded []byte, expires float64) error {
	p := s.process
	if len(encoded) > 0 && p.State {
		keySize, err := p.measure(key)
		if err != nil {
			return err
		}
		size, err := p.measure(encoded)
		if err != nil {
			return err
		} else if size += keySize; size+envelope > p.MaxFrameBytes {
			return tooLarge(size, p.MaxFrameBytes)
		}
	}
	if e == nil {
		if len(encoded) == 0 {
			return nil
		}
		e = &entry{key: string(key)}
		s.entries[e.key] = e
	}
	p.journal.record(s, e)
	e.value, e.expires = append(e.value[:0], encoded...), expires
	if expires != 0 {
		s.sinceSweep++
	}
	return nil
}

// restore applies state from the host.
func (s *store) restore(r *wire.Request) (err error) {
	var key []byte
	for row := range r.Keys.Len() {
		if key, _, err = value.AppendKey(key[:0], r.Keys.At(row)); err != nil {
			return err
		}
		e := &entry{key: string(key), value: bytes.Clone(r.Values.At(row))}
		if r.Expires.Len() > 0 {
			var expires *float64
			if err := value.Decode(r.Expires.At(row), &expires); err != nil {
				return err
			} else if expires != nil {
				e.expires = max(*expires, 1)
			}
		}
		if s.entries[e.key] = e; !bytes.Equal(key, r.Keys.At(row)) {
			s.spellings[e.key] = string(r.Keys.At(row))
		}
	}
	for row := range r.Deleted.Len() {
		if key, _, err = value.AppendKey(key[:0], r.Deleted.At(row)); err != nil {
			return err
		}
		s.forget(string(key))
	}
	return nil
}

func (s *store) forget(key string) {
	delete(s.entries, key)
	delete(s.spellings, key)
}

// send queues each changed key once, in messages that fit (D9).
func (s *store) send() {
	p := s.process
	message, size := wire.State{Task: s.task}, envelope
	var key []byte
	for _, e := range s.unsent {
		if p.State { // X6
			key = append(key[:0], e.key...)
			if spelling, ok := s.spellings[e.key]; ok {
				key = append(key[:0], spelling...)
			}
			needed := sizeOf(p.Dialect, key) + sizeOf(p.Dialect, e.value) + expirySize
			if size += needed; size > p.MaxFrameBytes && size > envelope+needed {
				p.link.queue(message)
				message, size = wire.State{Task: s.task}, envelope+needed
			}
			message.Add(key, e.value, e.expires)
		}
		if e.unsent = false; len(e.value) == 0 {
			s.forget(e.key)
		}
	}
	if size > envelope {
		p.link.queue(message)
	}
	clear(s.unsent)
	s.unsent = s.unsent[:0]
	s.sweep()
}

// expirySize is enough for a time in either dialect.
const expirySize = 20

// sizeOf is for values that put has passed.
func sizeOf(dialect wire.Dialect, encoded []byte) (size int) {
	if len(encoded) > 0 {
		size, _ = dialect.Measure(encoded)
	}
	return size
}

// sweep frees expired keys, seldom enough to cost each write a constant. The host drops its own copies.
func (s *store) sweep() {
	if s.sinceSweep <= len(s.entries)/4 {
		return
	}
	s.sinceSweep = 0
	now := unixTime(0)
	for key, e := range s.entries {
		if e.expires != 0 && e.expires <= now {
			s.forget(key)
		}
	}
}
