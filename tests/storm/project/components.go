package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"anybolt"
)

func lines(_ context.Context, task *anybolt.SpoutTask) (anybolt.Spout, error) {
	var out string
	todo := []string{"go", "é😀 or"}
	record := func(verdict string, id any) error {
		file, err := os.OpenFile(out+"/verdicts", os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o644)
		if err != nil {
			return err
		}
		defer file.Close()
		_, err = fmt.Fprintf(file, "[%q, %q]\n", verdict, id)
		return err
	}
	return anybolt.Spout{
		Next: func(context.Context) error {
			if len(todo) == 0 {
				return anybolt.ErrDone
			}
			line := todo[0]
			todo = todo[1:]
			return task.WithID(line).Emit(line)
		},
		Ack: func(_ context.Context, id any) error { return record("ack", id) },
		Fail: func(_ context.Context, id any, _ string) error {
			todo = append(todo, id.(string))
			return record("fail", id)
		},
	}, task.Conf("out", &out)
}

var doomed = "go"

func relay(_ context.Context, word string) (string, error) {
	fmt.Println("end") // It must not reach the protocol.
	if word == doomed {
		doomed = ""
		return "", errors.New("once")
	}
	return word, nil
}

func main() {
	anybolt.Main(anybolt.Components{"spout": anybolt.NewSpout(lines), "bolt": anybolt.Map(relay)})
}
