// The components of test_runs.py.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"

	"a/noisy"
	"anybolt"
)

// makeNoise emits what it can read from standard input.
func makeNoise(context.Context, string) (string, error) {
	noisy.Print()
	child := exec.Command("sh", "-c", `cat; echo "from a child, with ${ANYBOLT_STDIO:-no} ANYBOLT_STDIO"`)
	child.Stdin, child.Stdout = os.Stdin, os.Stdout
	read, err := io.ReadAll(os.Stdin)
	return string(read), errors.Join(err, child.Run())
}

// wait goes on once the test has sent it TERM, and emits how TERM ends a child.
func wait(context.Context, string) (string, error) {
	firstTime(fmt.Sprint("pid-", os.Getpid()))
	for _, err := os.Stat("go-on"); err != nil; _, err = os.Stat("go-on") {
		time.Sleep(10 * time.Millisecond)
	}
	return fmt.Sprint(exec.Command("sh", "-c", "kill $$").Run()), nil
}

func tally(_ context.Context, _ anybolt.Raw, n *anybolt.Cell[int]) (int, error) {
	n.Value++
	return n.Value, nil
}

func main() {
	anybolt.Main(anybolt.Components{
		"noisy":   anybolt.Map(makeNoise),
		"waiting": anybolt.Map(wait),
		"tally":   anybolt.MapState(tally),
		"numbers": anybolt.NewPositionSpout(numbers),
		"count":   anybolt.NewBolt(count),
		"table":   anybolt.NewSink(table),
	})
}
