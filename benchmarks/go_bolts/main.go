// The reference workload's bolts, and one that passes each tuple on.
package main

import (
	"context"
	"encoding/json"
	"os"
	"strings"

	"anybolt"
)

type Total struct {
	Word  string `anybolt:"word"`
	Count int    `anybolt:"count"`
}

func split(_ context.Context, line string) ([]string, error) {
	return strings.Fields(line), nil
}

// With pointers, a word costs one look-up.
type tally map[string]*int

func (t tally) of(word string) *int {
	n := t[word]
	if n == nil {
		n = new(int)
		t[word] = n
	}
	return n
}

var counts = tally{}

func count(_ context.Context, word string) (Total, error) {
	n := counts.of(word)
	*n++
	return Total{word, *n}, nil
}

func countInState(_ context.Context, word string, state *anybolt.Cell[int]) (Total, error) {
	state.Value++
	return Total{word, state.Value}, nil
}

func report(_ context.Context, task *anybolt.BoltTask) (anybolt.Bolt, error) {
	var output string
	var total Total
	totals := tally{}
	return anybolt.Bolt{
		Process: func(_ context.Context, tuple anybolt.Tuple) error {
			err := tuple.Decode(&total)
			*totals.of(total.Word) = total.Count
			return err
		},
		Cleanup: func(context.Context, bool) error {
			text, err := json.Marshal(totals)
			if err != nil {
				return err
			}
			return os.WriteFile(output, text, 0o644)
		},
	}, task.Conf("bench.output", &output)
}

type Plain struct {
	N   int    `anybolt:"n"`
	Key string `anybolt:"key"`
}

func relay(_ context.Context, tuple Plain) (Plain, error) {
	return tuple, nil
}

func main() {
	anybolt.Main(anybolt.Components{
		"split":  anybolt.FlatMap(split),
		"count":  anybolt.Map(count),
		"state":  anybolt.MapState(countInState),
		"report": anybolt.NewBolt(report),
		"relay":  anybolt.Map(relay),
	})
}
