package main

// A spout, a bolt and a sink, each of which dies on the way.

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"syscall"

	"anybolt"
)

func firstTime(name string) bool {
	file, err := os.OpenFile(name, os.O_CREATE|os.O_EXCL, 0o600)
	return err == nil && file.Close() == nil
}

func dieOnce(now bool, name string) {
	if now && firstTime("did-"+name) {
		syscall.Kill(os.Getpid(), syscall.SIGKILL)
		select {}
	}
}

func numbers(_ context.Context, task *anybolt.SpoutTask) (anybolt.Spout, error) {
	var count int
	state, err := anybolt.StateOf[string, int](task), task.Conf("count", &count)
	return anybolt.Spout{Next: func(context.Context) error {
		n, _, _ := state.Get("next")
		if n == count {
			return anybolt.ErrDone
		}
		task.Emit(n)
		dieOnce(n == 250, "spout")
		return state.Set("next", n+1)
	}}, err
}

func count(_ context.Context, task *anybolt.BoltTask) (anybolt.Bolt, error) {
	totals := anybolt.StateOf[int, int](task)
	return anybolt.Bolt{Process: func(_ context.Context, tuple anybolt.Tuple) error {
		var n int
		err := tuple.Decode(&n)
		key, out := n%7, task.BoltEmitter
		if key%2 == 1 {
			out = task.Anchored()
		}
		total, _, _ := totals.Get(key)
		totals.Set(key, total+1)
		out.Emit(key, total+1)
		if n%100 == 50 && firstTime(fmt.Sprint("did-fail-", n)) {
			panic("planned")
		}
		dieOnce(n == 300, "counter")
		return err
	}}, nil
}

// A draft is the table, which Commit replaces whole.
type draft struct {
	Number int64
	Rows   [][2]int
}

func table(context.Context, *anybolt.Task) (anybolt.Sink, error) {
	return anybolt.Sink{Begin: func(context.Context, string) (anybolt.Transaction, error) {
		// A process of the killed run may still be writing.
		lock, err := os.Open(".")
		if err != nil {
			return nil, err
		}
		tx := &transaction{lock: lock}
		locked := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX)
		data, err := os.ReadFile("table.json")
		return tx, errors.Join(locked, err, json.Unmarshal(data, &tx.draft))
	}}, nil
}

type transaction struct {
	draft
	lock *os.File
}

func (t *transaction) StoredNumber(context.Context) (int64, error) { return t.Number, nil }

func (t *transaction) Store(_ context.Context, batch *anybolt.Batch, number int64) (err error) {
	for tuple := range batch.All() {
		var row [2]int
		err = errors.Join(err, tuple.Scan(&row[0], &row[1]))
		t.Rows, t.Number = append(t.Rows, row), number
	}
	dieOnce(len(t.Rows) > 400, "before-commit")
	return err
}

func (t *transaction) Commit() error {
	data, err := json.Marshal(t.draft)
	err = errors.Join(err, os.WriteFile("draft.json", data, 0o600), os.Rename("draft.json", "table.json"))
	dieOnce(len(t.Rows) > 100, "after-commit")
	return errors.Join(err, t.lock.Close())
}

func (t *transaction) Rollback() error { return t.lock.Close() }
