// The components of exact.py, in Go.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"anybolt"
)

type Pair struct {
	N   int    `anybolt:"n"`
	Key string `anybolt:"key"`
}

func keys(_ context.Context, task *anybolt.SpoutTask) (anybolt.Spout, error) {
	text, err := os.ReadFile("keys.txt")
	lines := strings.Split(string(text), "\n")
	state := anybolt.StateOf[string, int](task)
	return anybolt.Spout{Next: func(context.Context) error {
		n, _, err := state.Get("next")
		if err != nil {
			return err
		} else if n == len(lines) {
			return anybolt.ErrDone
		}
		return errors.Join(task.Emit(n, lines[n]), state.Set("next", n+1))
	}}, err
}

func count(_ context.Context, pair Pair, state *anybolt.Cell[int]) (Pair, error) {
	state.Value++
	return Pair{state.Value, pair.Key}, nil
}

func countInBolt(_ context.Context, task *anybolt.BoltTask) (anybolt.Bolt, error) {
	state := anybolt.StateOf[string, int](task)
	return anybolt.Bolt{Process: func(_ context.Context, tuple anybolt.Tuple) error {
		var key string
		if err := tuple.Get("key", &key); err != nil {
			return err
		}
		total, _, err := state.Get(key)
		return errors.Join(err, state.Set(key, total+1), task.Emit(total+1, key))
	}}, nil
}

type appender struct {
	file   *os.File
	number int64
}

func (a *appender) StoredNumber(context.Context) (int64, error) { return a.number, nil }
func (*appender) Commit() error                                 { return nil }
func (*appender) Rollback() error                               { return nil }

func (a *appender) Store(_ context.Context, batch *anybolt.Batch, number int64) error {
	numbers, numbersErr := anybolt.Column[int](batch, "n")
	keys, keysErr := anybolt.Column[string](batch, "key")
	if err := errors.Join(numbersErr, keysErr); err != nil {
		return err
	}
	var lines []byte
	for i, key := range keys {
		lines = fmt.Appendf(lines, "%d\t%s\n", numbers[i], key)
	}
	a.number = number
	_, err := a.file.Write(lines)
	return err
}

func appendToFile(context.Context, *anybolt.Task) (anybolt.Sink, error) {
	file, err := os.Create("out")
	store := &appender{file: file}
	return anybolt.Sink{Begin: func(context.Context, string) (anybolt.Transaction, error) {
		return store, nil
	}}, err
}

func main() {
	anybolt.Main(anybolt.Components{
		"Keys":   anybolt.NewPositionSpout(keys),
		"count":  anybolt.MapState(count),
		"Count":  anybolt.NewBolt(countInBolt),
		"Append": anybolt.NewSink(appendToFile),
	})
}
