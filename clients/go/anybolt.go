// Package anybolt runs spouts and bolts under anybolt or Apache Storm.
//
// Most bolts are a plain function, given to [Map], [Filter], [FlatMap] or [Each], or with state to
// [MapState], [FilterState] or [FlatMapState]. [NewBolt], [NewSpout] and [NewSink] make the rest. A
// program's main hands its components to [Main] or [Run].
//
// All hooks are called on one goroutine, one at a time. Only they may emit, settle tuples or use state.
// Other goroutines may log, read tuples, and call [BoltTask.Do] or [SpoutTask.Wake].
package anybolt

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"anybolt/internal/stdio"
	"anybolt/internal/value"
)

// A Component is a spout or a bolt.
type Component interface{ define() definition }

// Components is the components of a program, by name.
type Components map[string]Component

// Main runs the component that the program's first argument names, and then exits. If there is only
// one, it needs no argument.
func Main(components Components) {
	names := slices.Sorted(maps.Keys(components))
	switch {
	case len(os.Args) > 1 && components[os.Args[1]] != nil:
		Run(components[os.Args[1]])
	case len(os.Args) > 1:
		exit(Fatal(fmt.Errorf("this program has no component %q, only %q", os.Args[1], names)))
	case len(names) == 1:
		Run(components[names[0]])
	default:
		exit(Fatal(fmt.Errorf("name one of this program's components as its argument: %q", names)))
	}
}

// Run serves the host on standard input and output until the input ends, and then exits.
func Run(component Component) {
	if os.Getenv("ANYBOLT_ENDPOINT") != "" {
		exit(Fatal(errors.New("the Go client has only stdio: remove `transport: zmq` or `attach`")))
	}
	if os.Getenv("ANYBOLT_DIALECT") == "msgpack" {
		exit(Fatal(errors.New("the Go client has the batch and json dialects: remove `dialect: msgpack`")))
	}
	ballast = make([]byte, 16<<20)
	in, out, err := stdio.Take()
	if err == nil {
		err = serve(component.define(), os.NewFile(uintptr(in), "input"), os.NewFile(uintptr(out), "output"))
	}
	exit(err)
}

// ballast is never touched, so it takes no memory. Go collects garbage whenever the heap has doubled, which
// a bolt that keeps little would otherwise do every few batches.
var ballast []byte

// endsTheRun is the exit status after which the host does not start the process again.
const endsTheRun = 78

func exit(err error) {
	if err == nil {
		os.Exit(0)
	}
	fmt.Fprintln(os.Stderr, describe(err))
	if errors.Is(err, ErrFatal) {
		os.Exit(endsTheRun)
	}
	os.Exit(1)
}

// Ext is a value of a custom type, with its Code and Data.
type Ext = value.Ext

// Pairs is a map that keeps its order, and may have keys of any type.
type Pairs = value.Pairs

// Pair is an entry of [Pairs], with its Key and Value.
type Pair = value.Pair

// Raw takes any value without decoding it, and can be emitted or stored as it came.
type Raw = value.Raw
