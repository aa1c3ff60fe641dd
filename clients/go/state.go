package anybolt

import (
	"errors"
	"fmt"
	"reflect"
	"time"

	"anybolt/internal/value"
)

// State is a task's state, seen as a map from K to V. Values are copied in and out, so Set what you change.
//
// A key is text, bytes, a number, a boolean, nil, or a slice or an array of those. A key or a value that
// cannot be stored fails the call as [Never] does, even if the error is dropped.
type State[K, V any] struct{ store *store }

// StateOf returns a view of a task's state. All views of one task share its keys.
func StateOf[K, V any](task interface{ state() *store }) State[K, V] {
	return State[K, V]{task.state()}
}

func (t *Task) state() *store { return t.store }

// Get returns a key's value, and whether it has one.
func (s State[K, V]) Get(key K) (v V, found bool, err error) {
	err = s.use(key, func(e *entry, _ []byte) error {
		if found = e.live(); !found {
			return nil
		}
		return value.Decode(e.value, &v)
	})
	return v, found, err
}

// Set gives a key a value that does not expire.
func (s State[K, V]) Set(key K, v V) error { return s.set(key, v, 0) }

// SetFor gives a key a value, and forgets it after that long.
func (s State[K, V]) SetFor(key K, v V, ttl time.Duration) error {
	return s.set(key, v, unixTime(ttl))
}

func (s State[K, V]) set(key K, v V, expires float64) error {
	return s.use(key, func(e *entry, key []byte) error {
		encoded, err := value.Append(nil, v)
		if err != nil {
			return err
		}
		return s.store.put(e, key, encoded, expires)
	})
}

// Delete forgets a key.
func (s State[K, V]) Delete(key K) error {
	return s.use(key, func(e *entry, key []byte) error { return s.store.put(e, key, nil, 0) })
}

// Each calls visit for each key, in no set order, until it returns an error. It may set and delete keys.
func (s State[K, V]) Each(visit func(K, V) error) error {
	c, err := s.store.enter()
	if err != nil {
		return err
	}
	for _, e := range s.store.entries {
		if !e.live() {
			continue
		}
		var key K
		var v V
		if err := errors.Join(value.Decode([]byte(e.key), &key), value.Decode(e.value, &v)); err != nil {
			return c.refuse(Never(fmt.Errorf("state as a %s: %w", reflect.TypeOf(s), err)))
		}
		if err := visit(key, v); err != nil {
			return err
		}
	}
	return nil
}

func (s State[K, V]) use(key K, action func(e *entry, key []byte) error) error {
	c, err := s.store.enter()
	if err != nil {
		return err
	}
	encoded, err := value.Append(nil, key)
	if err == nil {
		encoded, _, err = value.AppendKey(make([]byte, 0, len(encoded)), encoded)
	}
	if err == nil {
		err = action(s.store.entries[string(encoded)], encoded)
	}
	if err != nil {
		return c.refuse(Never(fmt.Errorf("state: %w", err)))
	}
	return nil
}

// enter returns the present call, unless the component may keep no state.
func (s *store) enter() (*call, error) {
	c := s.process.current()
	if !s.process.State {
		c.defect = Fatal(errors.New("this component keeps state, so it needs anybolt, with `state: DIRECTORY` in the topology"))
		return nil, c.defect
	}
	return c, nil
}
