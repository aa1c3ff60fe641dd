package anybolt

// Each benchmark serves batches of 1,000 from memory. An operation is one input tuple.

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand"
	"strings"
	"testing"
)

// words draws by Zipf's law from 50,000, as the reference word count does.
func words(inTuple int) func() string {
	zipf := rand.NewZipf(rand.New(rand.NewSource(1)), 1.01, 1, 50_000)
	return func() string {
		var line []string
		for range inTuple {
			line = append(line, fmt.Sprint("w", zipf.Uint64()))
		}
		return strings.Join(line, " ")
	}
}

func benchmark(b *testing.B, component Component, text func() string, outputs []string, changes object) {
	changes["source->stream->fields"] = object{"in": object{"default": []string{"k"}}}
	changes["stream->outputfields"] = object{"default": outputs}
	input := bytes.NewBuffer(handshake(b, changes))
	if changes["storm"] == nil {
		input.Write(frame(object{"type": "start"}))
	}
	for sent := 0; sent < b.N; {
		if changes["storm"] != nil {
			sent++
			fmt.Fprintf(input, `{"id":"%d","comp":"in","stream":"default","task":1,"tuple":[%q]}`+"\nend\n", sent, text())
			continue
		}
		column := make([]any, min(1000, b.N-sent))
		for i := range column {
			column[i] = text()
		}
		input.Write(frame(tuples(sent+1, column)))
		sent += len(column)
	}
	b.ReportAllocs()
	b.ResetTimer()
	if err := serve(component.define(), input, io.Discard); err != nil {
		b.Fatal(err)
	}
}

func BenchmarkSplitTenWords(b *testing.B) {
	split := FlatMap(func(_ context.Context, line string) ([]string, error) { return strings.Fields(line), nil })
	benchmark(b, split, words(10), []string{"word"}, object{})
}

func BenchmarkCount(b *testing.B) {
	type total struct {
		Word string
		N    int
	}
	count := MapState(func(_ context.Context, word string, n *Cell[int]) (total, error) {
		n.Value++
		return total{word, n.Value}, nil
	})
	for name, changes := range map[string]object{"state": {}, "memory": {"state": false, "steps": false}, "storm": {"storm": true}} {
		b.Run(name, func(b *testing.B) { benchmark(b, count, words(1), []string{"word", "n"}, changes) })
	}
}

func BenchmarkCountAsABolt(b *testing.B) {
	benchmark(b, NewBolt(func(_ context.Context, task *BoltTask) (Bolt, error) {
		totals := StateOf[string, int](task)
		return Bolt{Process: func(_ context.Context, tuple Tuple) error {
			var word string
			tuple.Scan(&word)
			n, _, _ := totals.Get(word)
			totals.Set(word, n+1)
			return task.Emit(word, n+1)
		}}, nil
	}), words(1), []string{"word", "n"}, object{})
}
