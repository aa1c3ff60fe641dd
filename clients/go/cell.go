package anybolt

import (
	"bytes"
	"context"
	"fmt"
	"reflect"
	"time"

	"anybolt/internal/value"

	"github.com/tinylib/msgp/msgp"
)

// A Cell is the state of one key, for the length of a call. To test a function, pass it a new Cell.
type Cell[S any] struct {
	// Value is zero for a new key. Change it as you like: it is stored when the call succeeds.
	Value S

	expires float64
	cleared bool
}

// Clear forgets the key, and makes Value zero.
func (c *Cell[S]) Clear() { *c = Cell[S]{cleared: true} }

// Expire forgets the key that long from now. Call it again to renew that.
func (c *Cell[S]) Expire(ttl time.Duration) { c.expires = unixTime(ttl) }

// Persist takes back an expiry.
func (c *Cell[S]) Persist() { c.expires = 0 }

func keyed[In, S, R any](f func(context.Context, In, *Cell[S]) (R, error)) func(*BoltTask) (caller[In, R], error) {
	return func(task *BoltTask) (caller[In, R], error) {
		codec, err := value.For(reflect.TypeFor[S]())
		if err != nil {
			return nil, fmt.Errorf("state: %w", err)
		}
		keys, err := keysOf(task)
		cells := &cells[S]{store: task.store, keys: keys, codec: codec}
		cells.value = reflect.ValueOf(&cells.cell.Value).Elem()
		return func(ctx context.Context, tuple Tuple, in In) (result R, err error) {
			if err := cells.load(tuple); err != nil {
				return result, Never(fmt.Errorf("state: %w", err))
			}
			if result, err = f(ctx, in, &cells.cell); err != nil {
				return result, err
			}
			if err := cells.save(); err != nil {
				return result, Never(fmt.Errorf("state: %w", err))
			}
			return result, nil
		}, err
	}
}

// keysOf returns the columns that each input is grouped by.
func keysOf(task *BoltTask) (*perInput[[]int], error) {
	width := 0
	return forInputs(task, func(in *input) ([]int, error) {
		by := in.grouping.Fields
		if in.grouping.Type != "FIELDS" || len(by) == 0 {
			return nil, fmt.Errorf("a function with state needs `grouping: fields`, which %s lacks", in)
		} else if width != 0 && len(by) != width {
			return nil, fmt.Errorf("a function with state needs each input grouped by as many fields, but %s has %q", in, by)
		}
		width = len(by)
		return in.columns(by)
	})
}

// cells moves a key's value between the store and the one Cell that all calls share.
type cells[S any] struct {
	store *store
	keys  *perInput[[]int]
	codec *value.Codec

	cell         Cell[S]
	value        reflect.Value
	entry        *entry
	live         bool
	key, encoded []byte
}

// load finds the key: the value of the field that the input is grouped by, or the list of several.
func (c *cells[S]) load(tuple Tuple) error {
	columns, err := c.keys.of(tuple)
	if err != nil {
		return err
	}
	key := c.key[:0]
	if len(columns) > 1 {
		key = msgp.AppendArrayHeader(key, uint32(len(columns)))
	}
	for _, column := range columns {
		part, err := tuple.encoded(column)
		if err == nil {
			key, _, err = value.AppendKey(key, part)
		}
		if err != nil {
			return blame(tuple.batch.input.fields, column, err)
		}
	}
	c.key, c.entry, c.cell = key, c.store.entries[string(key)], Cell[S]{}
	if c.live = c.entry.live(); !c.live {
		return nil
	}
	if c.cell.expires = c.entry.expires; !msgp.IsNil(c.entry.value) {
		_, err = c.codec.Read(c.entry.value, c.value)
	}
	return err
}

func (c *cells[S]) save() error {
	// A key that has only been looked at takes no room.
	if (c.cell.cleared || !c.live) && c.cell.expires == 0 && c.value.IsZero() {
		if !c.live {
			return nil
		}
		return c.store.put(c.entry, c.key, nil, 0)
	}
	encoded, err := c.codec.Append(c.encoded[:0], c.value)
	if err != nil {
		return err
	}
	if c.encoded = encoded; c.live && c.entry.expires == c.cell.expires && bytes.Equal(c.entry.value, encoded) {
		return nil
	}
	return c.store.put(c.entry, c.key, encoded, c.cell.expires)
}
