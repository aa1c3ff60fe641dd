package main

import (
	"context"
	"strings"

	"anybolt"
)

// Each word becomes a tuple. An error or a panic fails this line alone.
func split(_ context.Context, line string) ([]string, error) {
	return strings.Fields(strings.ToLower(line)), nil
}

// Total has a tag for each of the bolt's fields in topology.yaml.
type Total struct {
	Word  string `anybolt:"word"`
	Count int    `anybolt:"count"`
}

// The input is grouped by word, so state is this word's own.
func count(_ context.Context, word string, state *anybolt.Cell[int]) (Total, error) {
	state.Value++
	return Total{word, state.Value}, nil
}

func main() {
	anybolt.Main(anybolt.Components{
		"split": anybolt.FlatMap(split),
		"count": anybolt.MapState(count),
	})
}
