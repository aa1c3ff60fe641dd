package anybolt

import (
	"fmt"
	"slices"
	"sync"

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

func (in *input) columns(names []string) (_ []int, err error) {
	columns := make([]int, len(names))
	for i := 0; i < len(names) && err == nil; i++ {
		columns[i], err = in.column(names[i])
	}
	return columns, err
}
