package anybolt

import (
	"fmt"
	"iter"
	"reflect"
	"slices"
	"sync"

	"anybolt/internal/value"
	"anybolt/internal/wire"
)

type source struct{ component, stream string }

// An input is a stream that the bolt reads.
type input struct {
	source
	fields   []string
	grouping wire.Grouping
	// layouts has a layout for each type that its tuples have been decoded into.
	layouts sync.Map
}

func declaredInputs(context *wire.Context) map[source]*input {
	inputs := map[source]*input{}
	for component, streams := range context.Inputs {
		for stream, fields := range streams {
			from := source{component, stream}
			inputs[from] = &input{source: from, fields: fields, grouping: context.Groupings[component][stream]}
		}
	}
	return inputs
}

func (in *input) String() string { return fmt.Sprintf("the stream %q of %q", in.stream, in.component) }

func (in *input) column(name string) (int, error) {
	column := slices.Index(in.fields, name)
	if column < 0 {
		return 0, fmt.Errorf("%s has no field %q, only %q", in, name, in.fields)
	}
	return column, nil
}

// A status is how far a tuple has come. Verdicts wait until their call has ended.
type status uint8

const (
	open status = iota
	acking
	failing
	wasAcked
	wasFailed
)

// A Batch is consecutive tuples from one task and stream.
type Batch struct {
	input    *input
	source   int
	first    uint64
	columns  []wire.Column
	statuses []status
}

func (p *process) newBatch(r *wire.Request) *Batch {
	from := source{r.Component, r.Stream}
	if p.inputs[from] == nil {
		p.inputs[from] = &input{source: from} // The system's streams are not declared.
	}
	p.newest = r.First + uint64(r.Count) - 1
	return &Batch{p.inputs[from], r.Source, r.First, r.Columns, make([]status, r.Count)}
}

// Len is the number of tuples.
func (b *Batch) Len() int { return len(b.statuses) }

// At returns a tuple.
func (b *Batch) At(row int) Tuple { return Tuple{b, row} }

// All yields each tuple.
func (b *Batch) All() iter.Seq[Tuple] {
	return func(yield func(Tuple) bool) {
		for row := 0; row < b.Len() && yield(Tuple{b, row}); row++ {
		}
	}
}

// from returns the batch without its first rows.
func (b *Batch) from(row int) *Batch {
	rest := &Batch{b.input, b.source, b.first + uint64(row), nil, b.statuses[row:]}
	for _, column := range b.columns {
		rest.columns = append(rest.columns, column.From(row))
	}
	return rest
}

// Column decodes one field of all the tuples.
func Column[T any](b *Batch, name string) ([]T, error) {
	column, err := b.input.column(name)
	if err != nil {
		return nil, Never(err)
	}
	codec, err := value.For(reflect.TypeFor[T]())
	values := make([]T, b.Len())
	slice, only := reflect.ValueOf(values), layout{{column: column, codec: codec}}
	for row := 0; row < len(values) && err == nil; row++ {
		err = only.read(Tuple{b, row}, slice.Index(row))
	}
	if err != nil {
		return nil, Never(err)
	}
	return values, nil
}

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
