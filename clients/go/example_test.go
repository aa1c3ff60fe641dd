package anybolt_test

import (
	"context"
	"fmt"
	"strings"

	"anybolt"
)

func split(_ context.Context, line string) ([]string, error) {
	return strings.Fields(line), nil
}

type Total struct {
	Word string `anybolt:"word"`
	N    int    `anybolt:"n"`
}

func count(_ context.Context, word string, state *anybolt.Cell[int]) (Total, error) {
	state.Value++
	return Total{word, state.Value}, nil
}

// The main of a word count. The topology picks a component with `go: ./words:split`.
func Example() {
	anybolt.Main(anybolt.Components{
		"split": anybolt.FlatMap(split),
		"count": anybolt.MapState(count),
	})
}

// A function needs no host to be tested.
func ExampleCell() {
	state := new(anybolt.Cell[int])
	for range 2 {
		fmt.Println(count(context.Background(), "be", state))
	}
	// Output:
	// {be 1} <nil>
	// {be 2} <nil>
}
