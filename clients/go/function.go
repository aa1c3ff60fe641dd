package anybolt

import (
	"context"
	"fmt"
	"reflect"
	"strings"
)

// A Function is a bolt that is made of a plain function.
//
// The function's argument is a struct, whose fields are filled by their `anybolt:"name"` tags, or else
// the only value of the input. Its result is emitted on the stream default in the same way. An error or a
// panic fails that one tuple.
type Function struct {
	bind func(*BoltTask) (process func(context.Context, Tuple) error, err error)
}

// Map emits one tuple for each input.
func Map[In, Out any](f func(context.Context, In) (Out, error)) Function {
	return function(stateless(f), emitOne[Out])
}

// FlatMap emits any number of tuples for each input.
func FlatMap[In, Out any](f func(context.Context, In) ([]Out, error)) Function {
	return function(stateless(f), emitAll[Out])
}

// Filter passes on the inputs for which f is true. Each output field is the input's field of that name.
func Filter[In any](f func(context.Context, In) (bool, error)) Function {
	return function(stateless(f), emitInput)
}

// Each emits nothing. What f does may happen more than once.
func Each[In any](f func(context.Context, In) error) Function {
	nothing := func(ctx context.Context, in In) (struct{}, error) { return struct{}{}, f(ctx, in) }
	return function(stateless(nothing), emitNothing[struct{}])
}

// MapState is [Map] with the state of the tuple's key. Each input must have a fields grouping.
func MapState[In, S, Out any](f func(context.Context, In, *Cell[S]) (Out, error)) Function {
	return function(keyed(f), emitOne[Out])
}

// FlatMapState is [FlatMap] with the state of the tuple's key.
func FlatMapState[In, S, Out any](f func(context.Context, In, *Cell[S]) ([]Out, error)) Function {
	return function(keyed(f), emitAll[Out])
}

// FilterState is [Filter] with the state of the tuple's key.
func FilterState[In, S any](f func(context.Context, In, *Cell[S]) (bool, error)) Function {
	return function(keyed(f), emitInput)
}

// NewFunction returns a function that needs setting up, as with options or a connection. setup is called
// once for each task.
func NewFunction(setup func(ctx context.Context, task *Task) (Function, error)) Component {
	return NewBolt(func(ctx context.Context, task *BoltTask) (Bolt, error) {
		function, err := setup(ctx, task.Task)
		if err != nil {
			return Bolt{}, err
		}
		process, err := function.bind(task)
		return Bolt{Process: process}, Fatal(err)
	})
}

func (f Function) define() definition {
	return NewFunction(func(context.Context, *Task) (Function, error) { return f, nil }).define()
}

// A function has two halves. Each is bound to a task, and checked against its streams, at the start.
type (
	caller[In, R any] func(context.Context, Tuple, In) (R, error)
	sender[R any]     func(Tuple, R) error
)

func function[In, R any](bindCall func(*BoltTask) (caller[In, R], error), bindSend func(*BoltTask) (sender[R], error)) Function {
	return Function{func(task *BoltTask) (func(context.Context, Tuple) error, error) {
		layouts, err := forInputs(task, func(in *input) (layout, error) { return in.layout(reflect.TypeFor[In]()) })
		if err != nil {
			return nil, err
		}
		call, err := bindCall(task)
		if err != nil {
			return nil, err
		}
		send, err := bindSend(task)
		in := new(In)
		target := reflect.ValueOf(in).Elem()
		return func(ctx context.Context, tuple Tuple) error {
			*in = *new(In)
			layout, err := layouts.of(tuple)
			if err == nil {
				err = layout.read(tuple, target)
			}
			if err != nil {
				return Never(err)
			}
			result, err := call(ctx, tuple, *in)
			if err != nil {
				return err
			}
			return send(tuple, result)
		}, err
	}}
}

// perInput has a plan for each input, and remembers the latest, since a batch has only one.
type perInput[T any] struct {
	compile func(*input) (T, error)
	input   *input
	plan    T
}

// forInputs checks that every stream that the bolt subscribes to has a plan.
func forInputs[T any](task *BoltTask, compile func(*input) (T, error)) (*perInput[T], error) {
	for _, in := range task.process.inputs {
		// The handshake has the fields of all of a source's streams, but a grouping only for those that come.
		if in.grouping.Type == "" || strings.HasPrefix(in.stream, "__") {
			continue
		}
		if _, err := compile(in); err != nil {
			return nil, err
		}
	}
	return &perInput[T]{compile: compile}, nil
}

func (p *perInput[T]) of(tuple Tuple) (T, error) {
	if in := tuple.batch.input; in != p.input {
		plan, err := p.compile(in)
		if err != nil {
			return plan, err
		}
		p.input, p.plan = in, plan
	}
	return p.plan, nil
}

func stateless[In, R any](f func(context.Context, In) (R, error)) func(*BoltTask) (caller[In, R], error) {
	return func(*BoltTask) (caller[In, R], error) {
		return func(ctx context.Context, _ Tuple, in In) (R, error) { return f(ctx, in) }, nil
	}
}

func emitNothing[R any](*BoltTask) (sender[R], error) {
	return func(Tuple, R) error { return nil }, nil
}

// emitOne drops the result if the bolt declares no fields, since it is then there for its effects.
func emitOne[Out any](task *BoltTask) (sender[Out], error) {
	if len(task.stream.fields) == 0 {
		return emitNothing[Out](task)
	}
	layout, err := task.stream.layout(reflect.TypeFor[Out]())
	out := new(Out)
	source := reflect.ValueOf(out).Elem()
	return func(_ Tuple, result Out) error {
		*out = result
		return task.emitAs(layout, source)
	}, err
}

func emitAll[Out any](task *BoltTask) (sender[[]Out], error) {
	send, err := emitOne[Out](task)
	return func(tuple Tuple, results []Out) (err error) {
		for i := 0; i < len(results) && err == nil; i++ {
			err = send(tuple, results[i])
		}
		return err
	}, err
}

// emitInput copies values without decoding them.
func emitInput(task *BoltTask) (sender[bool], error) {
	fields := task.stream.fields
	if len(fields) == 0 {
		return emitNothing[bool](task)
	}
	plans, err := forInputs(task, func(in *input) ([]int, error) {
		columns, err := in.columns(fields)
		if err != nil {
			err = fmt.Errorf("a filter emits fields of its input, but %w", err)
		}
		return columns, err
	})
	return func(tuple Tuple, keep bool) error {
		columns, err := plans.of(tuple)
		if err != nil || !keep {
			return Never(err)
		}
		return task.emit(len(columns), func(b []byte, i int) ([]byte, error) {
			encoded, err := tuple.encoded(columns[i])
			return append(b, encoded...), err
		})
	}, err
}
