package main

import (
	"context"
	"errors"
	"fmt"

	"anybolt"
)

// An entry is [do, value, id].
type entry []any

func (e entry) act(task *anybolt.SpoutTask) error {
	state := anybolt.StateOf[any, any](task)
	switch do, value, id := e[0], e[1], e[2]; do {
	case "emit":
		return task.WithID(id).Emit(value)
	case "direct":
		return task.On("direct").Direct(int(value.(int64))).Emit(value)
	case "print":
		fmt.Println(value)
	case "reject":
		return task.WithID(id).Reject("rejected", value)
	case "get":
		item, _, err := state.Get(value)
		return errors.Join(err, task.Emit(item))
	case "put":
		return put(state, value)
	case "put-and-raise":
		return errors.Join(put(state, value), errors.New("raised after a put"))
	case "wake":
		task.Wake()
	}
	return nil
}

func spout(_ context.Context, task *anybolt.SpoutTask) (anybolt.Spout, error) {
	var queue []entry
	var finite bool
	err := errors.Join(task.Conf("test.steps", &queue), task.Conf("test.finite", &finite))
	return anybolt.Spout{
		Next: func(context.Context) error {
			if len(queue) > 0 {
				first := queue[0]
				queue = queue[1:]
				return first.act(task)
			} else if finite {
				return anybolt.ErrDone
			}
			return nil
		},
		Ack: func(_ context.Context, id any) error {
			queue = append(queue, entry{"emit", []any{"ack", id}, nil})
			return nil
		},
		Fail: func(_ context.Context, id any, _ string) error {
			queue = append(queue, entry{"emit", []any{"fail", id}, id})
			return nil
		},
		Activate:   func(context.Context) error { return nil },
		Deactivate: func(context.Context) error { return nil },
	}, err
}

func bareSpout(ctx context.Context, task *anybolt.SpoutTask) (anybolt.Spout, error) {
	full, err := spout(ctx, task)
	return anybolt.Spout{Next: full.Next}, err
}

func positionSpout(_ context.Context, task *anybolt.SpoutTask) (anybolt.Spout, error) {
	var entries []entry
	err := task.Conf("test.steps", &entries)
	state := anybolt.StateOf[string, int](task)
	act := func(e entry) (err error) {
		switch do, value := e[0], e[1]; do {
		case "emit":
			for _, item := range value.([]any) {
				err = errors.Join(err, task.Emit(item))
			}
			return err
		case "raise":
			return errors.Join(task.Emit(value), errors.New("raised after an emit"))
		case "notify":
			task.WhenSaved(func(context.Context) error {
				task.Logger.Warn(fmt.Sprint(value))
				return nil
			})
			return task.Emit(value)
		}
		return e.act(task)
	}
	return anybolt.Spout{Next: func(context.Context) error {
		at, _, err := state.Get("at")
		if err != nil {
			return err
		} else if at >= len(entries) {
			return anybolt.ErrDone
		} else if err := act(entries[at]); err != nil {
			return err
		}
		return state.Set("at", at+1)
	}}, err
}
