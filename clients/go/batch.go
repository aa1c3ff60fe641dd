package anybolt

import (
	"iter"
	"reflect"

	"anybolt/internal/value"
	"anybolt/internal/wire"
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
