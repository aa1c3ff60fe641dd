package anybolt

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
)

func next(task, count int) object { return object{"type": "next", "task": task, "count": count} }

func TestVerdictsReachTheTaskThatEmitted(t *testing.T) {
	h := start(t, NewSpout(func(_ context.Context, task *SpoutTask) (Spout, error) {
		n := 0
		return Spout{
			Next: func(context.Context) error {
				n++
				return task.On("far").WithID(&pair{task.ID, n}).Emit(n)
			},
			Fail: func(_ context.Context, id any, reason string) error {
				return task.WithID(id).Reject(reason, task.ID, id.(*pair).K, id.(*pair).V)
			},
		}, nil
	}), object{"role": "spout"})
	h.expect(h.request(next(2, 2)), "emit stream=far columns=[[1 2]] first=1")
	h.expect(h.request(next(3, 1)), "emit stream=far columns=[[1]] first=3")
	h.expect(h.request(object{"type": "fail", "ranges": []int{2, 4}, "reason": "why"}),
		"emit columns=[[2] [2] [2]] first=4 reject=why", "emit columns=[[3] [3] [1]] first=5 reject=why")
}

func TestWakeIsSentOnceBetweenTurns(t *testing.T) {
	var spout *SpoutTask
	h := start(t, NewSpout(func(_ context.Context, task *SpoutTask) (Spout, error) {
		spout = task
		return Spout{Next: func(context.Context) error { return nil }}, nil
	}), object{"role": "spout", "tasks": []int{2}, "wake": true})
	for range 2 {
		woken := make(chan struct{})
		go func() { spout.Wake(); spout.Wake(); close(woken) }()
		h.expect([]string{h.read()}, "wake")
		<-woken
		h.expect(h.request(next(2, 1)))
	}
}

func TestAPositionCoversTheCallsBeforeAnError(t *testing.T) {
	h := start(t, NewPositionSpout(func(_ context.Context, task *SpoutTask) (Spout, error) {
		state := StateOf[string, int](task)
		return Spout{Next: func(context.Context) error {
			at, _, err := state.Get("at")
			return errors.Join(err, state.Set("at", at+1), task.On("far").Emit([]string{"a", "b", "\xff"}[at]))
		}}, nil
	}), object{"role": "spout"})
	h.expect(h.request(next(2, 9)), "emit stream=far columns=[[a b]]", "state keys=[at] values=[2]", "step")
	if err := <-h.ended; err == nil || !strings.Contains(err.Error(), "not UTF-8") {
		t.Fatal(err)
	}
}

func TestUnderStormARejectedTupleIsLoggedAndAcked(t *testing.T) {
	h := connect(t, NewSpout(func(_ context.Context, task *SpoutTask) (Spout, error) {
		return Spout{
			Next: func(context.Context) error { return errors.Join(task.WithID(7).Reject("torn", "a"), ErrDone) },
			Ack:  func(_ context.Context, id any) error { task.Logger.Info(fmt.Sprint("acked ", id)); return nil },
		}, nil
	}), object{"storm": true})
	io.WriteString(h.in, `{"command":"next","id":""}`+"\nend\n")
	h.in.Close()
	output, _ := io.ReadAll(h.out)
	h.expect(strings.Split(string(output), "\nend\n"), `{"command":"log","level":4,"msg":"rejected a tuple: torn values=[a]"}`,
		`{"command":"log","level":2,"msg":"acked 7"}`, `{"command":"sync"}`, "")
}
