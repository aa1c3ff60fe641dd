package anybolt

import (
	"fmt"
	"reflect"
	"slices"

	"anybolt/internal/value"
)

// A status is how far a tuple has come. Verdicts wait until their call has ended.
type status uint8

const (
	open status = iota
	acking
	failing
	wasAcked
	wasFailed
)

// A Tuple is one input. It may be copied and kept, and any goroutine may read it.
//
// An error from reading it is marked with [Never], since the same values would fail again.
type Tuple struct {
	batch *Batch
	row   int
}

// Component is the name of the component that emitted the tuple.
func (t Tuple) Component() string { return t.batch.input.component }

// Stream is the stream that the tuple came on.
func (t Tuple) Stream() string { return t.batch.input.stream }

// SourceTask is the task that emitted the tuple.
func (t Tuple) SourceTask() int { return t.batch.source }

// Fields returns the names of the tuple's values.
func (t Tuple) Fields() []string { return slices.Clone(t.batch.input.fields) }

// Settled says whether the tuple has been acked or failed. Only a hook may ask.
func (t Tuple) Settled() bool { return *t.status() != open }

// Decode fills the struct that target points to, by its tags. Any other type takes a tuple's only value.
func (t Tuple) Decode(target any) error {
	pointer := reflect.ValueOf(target)
	if pointer.Kind() != reflect.Pointer || pointer.IsNil() {
		return Never(fmt.Errorf("cannot decode into %T, which points to nothing", target))
	}
	layout, err := t.batch.input.layout(pointer.Type().Elem())
	if err == nil {
		err = layout.read(t, pointer.Elem())
	}
	return Never(err)
}

// Get decodes the field with this name into what target points to.
func (t Tuple) Get(name string, target any) error {
	column, err := t.batch.input.column(name)
	if err != nil {
		return Never(err)
	}
	return t.decode(column, target)
}

// Scan decodes the first values, in order, into what the targets point to. A nil target skips one.
func (t Tuple) Scan(targets ...any) (err error) {
	for column := 0; column < len(targets) && err == nil; column++ {
		if targets[column] != nil {
			err = t.decode(column, targets[column])
		}
	}
	return err
}

func (t Tuple) decode(column int, target any) error {
	encoded, err := t.encoded(column)
	if err == nil {
		err = value.Decode(encoded, target)
	}
	return Never(blame(t.batch.input.fields, column, err))
}

func (t Tuple) encoded(column int) ([]byte, error) {
	if column >= len(t.batch.columns) {
		return nil, fmt.Errorf("the tuple has only %d values", len(t.batch.columns))
	}
	return t.batch.columns[column].At(t.row), nil
}

// blame names the field that an error is about.
func blame(fields []string, column int, err error) error {
	switch {
	case err == nil:
		return nil
	case column < len(fields):
		return fmt.Errorf("field %q: %w", fields[column], err)
	}
	return fmt.Errorf("value %d: %w", column, err)
}

func (t Tuple) serial() uint64 { return t.batch.first + uint64(t.row) }

func (t Tuple) status() *status { return &t.batch.statuses[t.row] }
