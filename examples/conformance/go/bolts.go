package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"os"
	"strings"
	"syscall"
	"time"

	"anybolt"
)

func read(tuple anybolt.Tuple) (do string, value any, err error) {
	var action any
	err = tuple.Scan(&action, &value)
	do, _ = action.(string)
	return do, value, err
}

func put(state anybolt.State[any, any], value any) error {
	pair := value.([]any)
	return state.Set(pair[0], pair[1])
}

func bolt(_ context.Context, task *anybolt.BoltTask) (anybolt.Bolt, error) {
	state := anybolt.StateOf[any, any](task)
	var count int
	var boot any
	var readBoot bool
	err := task.Conf("test.boot", &readBoot)
	if readBoot {
		boot, _, err = state.Get("boot")
	}

	process := func(_ context.Context, tuple anybolt.Tuple) error {
		do, value, err := read(tuple)
		if err != nil {
			return err
		}
		switch do {
		case "echo":
			return task.Emit(value)
		case "describe":
			return task.Emit([]any{tuple.Component(), tuple.Stream(), tuple.SourceTask()})
		case "stream":
			return task.On(value.(string)).Emit(value)
		case "direct":
			return task.On("direct").Direct(int(value.(int64))).Emit(value)
		case "ack":
			task.Ack(tuple)
		case "fail":
			task.Fail(fmt.Errorf("%v", value), tuple)
		case "raise":
			return fmt.Errorf("%v", value)
		case "print":
			fmt.Println(value)
		case "log":
			task.Logger.Warn(fmt.Sprint(value))
		case "metric":
			return task.Metric("seen", value)
		case "unencodable":
			return task.Emit(make(chan int))
		case "nan":
			return task.Emit(math.NaN())
		case "bytes":
			return task.Emit([]byte{0x00, 0xFF})
		case "fail-as":
			kinds := map[any]error{"retry": errors.New("retry"), "never": anybolt.ErrNever, "unavailable": anybolt.ErrUnavailable}
			task.Fail(kinds[value], tuple)
		case "pad":
			return task.Emit(strings.Repeat("x", int(value.(int64))))
		case "twice":
			return errors.Join(task.Emit(value), task.Emit(value))
		case "count":
			count++
			return task.Emit([]int{task.ID, count})
		case "slow":
			if _, err := os.Stat(value.(string)); err != nil {
				time.Sleep(100 * time.Millisecond)
			}
		case "get":
			item, _, err := state.Get(value)
			return errors.Join(err, task.Emit(item))
		case "delete":
			return state.Delete(value)
		case "put":
			return put(state, value)
		case "put-and-raise":
			return errors.Join(put(state, value), errors.New("raised after a put"))
		case "append":
			pair, lists := value.([]any), anybolt.StateOf[any, []any](task)
			list, _, err := lists.Get(pair[0])
			return errors.Join(err, lists.Set(pair[0], append(list, pair[1])))
		case "boot":
			return task.Emit(boot)
		case "put-for-an-hour":
			pair := value.([]any)
			return state.SetFor(pair[0], pair[1], time.Hour)
		case "unanchored", "root":
			return task.Anchored().Emit(value)
		case "refused":
			return &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}
		default:
			return task.Emit(tuple.Stream())
		}
		return nil
	}
	return anybolt.Bolt{
		Process: process,
		Cleanup: func(context.Context, bool) error { return task.Emit("cleanup") },
		Finish: func(_ context.Context, request anybolt.Tuple) error {
			var id any
			if err := request.Scan(&id); err != nil {
				return err
			} else if id == "raise" {
				return errors.New("told to raise")
			}
			return task.Emit([]any{"finish", id})
		},
		Abort: func(_ context.Context, request anybolt.Tuple) error {
			var id any
			err := request.Scan(&id)
			task.Logger.Warn(fmt.Sprint(id))
			return err
		},
	}, err
}

func manualBolt(_ context.Context, task *anybolt.BoltTask) (anybolt.Bolt, error) {
	state := anybolt.StateOf[any, any](task)
	var held []anybolt.Tuple
	release := func() (tuples []anybolt.Tuple) {
		tuples, held = held, nil
		return tuples
	}
	join := func(value any) error {
		err := task.Anchored(held...).Emit(value)
		task.Ack(release()...)
		return err
	}
	process := func(_ context.Context, tuple anybolt.Tuple) error {
		held = append(held, tuple)
		do, value, err := read(tuple)
		switch do {
		case "join":
			return join(value)
		case "drop":
			task.Fail(errors.New("dropped"), release()...)
		case "extend":
			task.Extend(tuple)
		case "put":
			return put(state, value)
		case "ack-and-put":
			task.Ack(release()...)
			return put(state, value)
		}
		return err
	}
	flush := func(context.Context) error { return join("flush") }
	return anybolt.Bolt{ManualAck: true, Process: process, Flush: flush}, nil
}

func columnBolt(_ context.Context, task *anybolt.BoltTask) (anybolt.Bolt, error) {
	state := anybolt.StateOf[any, []any](task)
	return anybolt.Bolt{ProcessBatch: func(_ context.Context, batch *anybolt.Batch) error {
		fields := batch.At(0).Fields()
		actions, actionsErr := anybolt.Column[string](batch, fields[0])
		values, valuesErr := anybolt.Column[any](batch, fields[1])
		if err := errors.Join(actionsErr, valuesErr); err != nil {
			return err
		}
		err := state.Set(values[0], values)
		for row, do := range actions {
			if do == "fail" {
				task.Fail(errors.New("told to fail"), batch.At(row))
			}
		}
		return err
	}}, nil
}
