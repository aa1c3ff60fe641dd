package anybolt

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"

	"anybolt/internal/wire"
)

func boltOf(manual bool, process func(ctx context.Context, task *BoltTask, tuple Tuple, in pair) error) Component {
	return NewBolt(func(_ context.Context, task *BoltTask) (Bolt, error) {
		return Bolt{ManualAck: manual, Process: func(ctx context.Context, tuple Tuple) error {
			var in pair
			if err := tuple.Decode(&in); err != nil {
				return err
			}
			return process(ctx, task, tuple, in)
		}}, nil
	})
}

func TestStreamsKeepTheirOrderOnlyWhereTheyMeet(t *testing.T) {
	h := start(t, boltOf(false, func(_ context.Context, task *BoltTask, _ Tuple, in pair) error {
		return errors.Join(task.EmitStruct(&in), task.On(in.K.(string)).Emit(in.V))
	}), nil)
	h.expect(h.feed("far", 1, "far", 2), "emit columns=[[far far] [1 2]] base=1", "emit stream=far columns=[[1 2]] base=1", "ack…")
	h.expect(h.feed("near", 1, "near", 2),
		"emit columns=[[near] [1]] base=3", "emit stream=near columns=[[1]] base=3",
		"emit columns=[[near] [2]] base=4", "emit stream=near columns=[[2]] base=4", "ack…")
}

func TestABadEmitFailsItsInputThoughTheErrorIsDropped(t *testing.T) {
	h := start(t, boltOf(false, func(_ context.Context, task *BoltTask, _ Tuple, in pair) error {
		task.Emit("sent", "only if the call succeeds")
		[]func(){
			func() { task.Emit(1) },
			func() { task.On("nowhere").Emit(1) },
			func() { task.Direct(99).Emit(1, 2) },
			func() { task.Emit(1, strings.Repeat("x", 2000)) },
			func() { task.EmitStruct(1) },
			func() { StateOf[int, string](task).Set(1, strings.Repeat("x", 2000)) },
		}[in.V]()
		return nil
	}), object{"max_frame_bytes": 2000})
	for i, reason := range []string{
		`the output stream "default" has the fields ["k" "v"], but the emit has 1 values`,
		`the output stream "nowhere" is not declared…`, "a direct emit names the task 99…",
		"2020 bytes do not fit…", "EmitStruct takes a struct…", "state: 2003 bytes do not fit…",
	} {
		h.expect(h.feed("a", i), fmt.Sprintf("fail ranges=[%d %d] kind=never alone=true reason=%s", i+1, i+2, reason))
	}
}

// holder holds each tuple, and for a v of 1 emits twice for all of them and acks them.
func holder(then func(task *BoltTask, held []Tuple, v int) error) Component {
	var held []Tuple
	return boltOf(true, func(_ context.Context, task *BoltTask, tuple Tuple, in pair) error {
		if held = append(held, tuple); in.V == 1 {
			task.Anchored(held...).Emit("all", 1)
			task.Anchored(held...).Emit("all", 2)
			task.Ack(held...)
			defer func() { held = nil }()
		}
		return then(task, held, in.V)
	})
}

func TestRowsWithTheSameAnchorsShareOneSet(t *testing.T) {
	h := start(t, holder(func(*BoltTask, []Tuple, int) error { return nil }), nil)
	h.expect(h.feed("a", 0, "b", 0))
	h.expect(h.feed("c", 1), "emit columns=[[all all] [1 2]] base=1 sizes=[3] repeats=[2]", "ack ranges=[1 4]")
}

func TestHeldTuplesFailWithTheCallThatAckedThemAndNoneIsCondemned(t *testing.T) {
	h := start(t, holder(func(_ *BoltTask, _ []Tuple, v int) error { return Never([]error{nil, io.EOF}[v]) }), nil)
	h.expect(h.feed("a", 0, "b", 1), "fail ranges=[1 3] kind=retry reason=EOF")
}

func TestAnEmitForAFailedTupleIsDroppedOnlyWhereTheHostIsExact(t *testing.T) {
	failing := func(_ *BoltTask, _ []Tuple, v int) error { return []error{nil, nil, io.EOF}[v] }
	h := start(t, holder(failing), nil)
	h.expect(h.feed("a", 2, "b", 1), "fail ranges=[1 2]…", "fail ranges=[2 3] kind=retry reason=an emit was anchored to a tuple that had failed…")
	h = start(t, holder(failing), object{"steps": false})
	h.expect(h.feed("a", 2, "b", 1), "emit columns=[[all all] [1 2]] base=2 repeats=[2]", "ack ranges=[2 3]", "fail ranges=[1 2]…")
}

func TestAnEmitWithoutAnchorsOutlivesAFailOnlyIfNoRetryRepeatsIt(t *testing.T) {
	component := boltOf(false, func(_ context.Context, task *BoltTask, tuple Tuple, in pair) error {
		task.Fail([]error{io.EOF, Never(io.EOF)}[in.V], tuple)
		return task.Anchored().On("far").Emit(tuple.Settled())
	})
	h := start(t, component, nil)
	h.expect(h.feed("a", 0), "fail…")
	h.expect(h.feed("a", 1), "emit stream=far columns=[[true]]", "step", "fail…")
	h = start(t, component, object{"steps": false})
	h.expect(h.feed("a", 0), "emit…", "fail…")
}

func TestAnErrorWithNoInputIsReported(t *testing.T) {
	h := start(t, NewBolt(func(_ context.Context, task *BoltTask) (Bolt, error) {
		return Bolt{
			Process: func(context.Context, Tuple) error { return nil },
			Tick:    func(context.Context) error { return errors.Join(task.Emit(1, 2), io.EOF) },
		}, nil
	}), object{"tasks": []int{2}})
	h.expect(h.request(object{"type": "tick"}))
	h.expect(h.reports, "EOF")
}

func TestColumns(t *testing.T) {
	h := start(t, NewBolt(func(_ context.Context, task *BoltTask) (Bolt, error) {
		return Bolt{ProcessBatch: func(_ context.Context, batch *Batch) error {
			counts, err := Column[int](batch, "v")
			return errors.Join(err, task.On("far").EmitColumns(batch, counts, []string{"x", "y", "z"}), task.Emit("all", batch.Len()))
		}}, nil
	}), nil)
	h.expect(h.feed("a", 2, "b", 0, "c", 1),
		"emit stream=far columns=[[x y z]] base=1 parents=[0 2] repeats=[2 1]", "emit columns=[[all] [3]] base=1 sizes=[3]", "ack ranges=[1 4]")
	h.expect(h.feed("a", 2), `fail ranges=[4 5] kind=never alone=true reason=field "x": the column must be a slice of 2 values`)
}

func TestStateCanBeWalkedAndChanged(t *testing.T) {
	h := start(t, boltOf(false, func(_ context.Context, task *BoltTask, _ Tuple, in pair) error {
		state := StateOf[[2]string, int](task)
		if in.V > 0 {
			return state.Set([2]string{"n", in.K.(string)}, in.V)
		}
		return state.Each(func(key [2]string, v int) error {
			if v == 1 {
				return state.Delete(key)
			}
			return task.Emit(key[1], v)
		})
	}), nil)
	h.expect(h.feed("a", 1, "b", 2, "walk", 0)[:2], "emit columns=[[b] [2]] base=3", "state keys=[[n b]] values=[2] deleted=[[n a]]")
}

func TestStateWithoutADirectoryEndsTheRun(t *testing.T) {
	h := start(t, boltOf(false, func(_ context.Context, task *BoltTask, _ Tuple, _ pair) error {
		StateOf[int, int](task).Get(1)
		return nil
	}), object{"state": false})
	h.feed("a", 1)
	if err := <-h.ended; !errors.Is(err, ErrFatal) || !strings.Contains(err.Error(), "state: DIRECTORY") {
		t.Fatal(err)
	}
}

func TestAGoroutineFinishesATupleThroughDo(t *testing.T) {
	release := make(chan struct{})
	h := start(t, boltOf(true, func(ctx context.Context, task *BoltTask, tuple Tuple, _ pair) error {
		go func() {
			<-release
			var key string
			err := tuple.Get("k", &key)
			Logger(ctx).With("task", task.ID).Debug("hidden")
			Logger(ctx).With("task", task.ID).Warn("fetched \xff", "level", "a b")
			task.Do(func(context.Context) error {
				task.Ack(tuple)
				return errors.Join(err, task.Anchored(tuple).Emit(key, 1), StateOf[string, int](task).Set(key, 1))
			})
		}()
		return nil
	}), nil)
	h.expect(h.feed("a", 0))
	close(release)
	h.expect([]string{h.read(), h.read(), h.read(), h.read(), h.read()}, "log level=3 msg=fetched \uFFFD task=2 level=\"a b\"",
		"emit columns=[[a] [1]] base=1", "state keys=[a] values=[1]", "step inputs=[1 2]", "ack ranges=[1 2]")
}

func TestTheEndOfTheInputCancelsAHookThatWaits(t *testing.T) {
	waiting := make(chan struct{})
	h := start(t, Each(func(ctx context.Context, _ pair) error {
		close(waiting)
		<-ctx.Done()
		return nil
	}), nil)
	h.in.Write(frame(tuples(1, []any{"a"}, []any{1})))
	<-waiting
	h.in.Close()
	io.Copy(io.Discard, h.out)
	if err := <-h.ended; err != nil {
		t.Fatal(err)
	}
}

func TestUnderStormTicksAreAckedAndCleanupComesAtTheEnd(t *testing.T) {
	cleanedUp := errors.New("not yet")
	h := connect(t, NewBolt(func(_ context.Context, task *BoltTask) (Bolt, error) {
		return Bolt{
			Process: func(context.Context, Tuple) error { return Never(io.EOF) },
			Tick:    func(context.Context) error { return task.On("far").Emit(1.0) },
			Cleanup: func(ctx context.Context, _ bool) error { cleanedUp = ctx.Err(); return task.Emit(1, 2) },
		}, nil
	}), object{"storm": true})
	io.WriteString(h.in, `{"id":"t","comp":"__system","stream":"__tick","task":-1,"tuple":[1]}`+"\nend\n"+
		`{"id":"d","comp":"in","stream":"default","task":1,"tuple":["\ud800",1]}`+"\nend\n")
	h.in.Close()
	output, _ := io.ReadAll(h.out)
	h.expect(strings.Split(string(output), "\nend\n"),
		`{"command":"emit","tuple":[1.0],"stream":"far","need_task_ids":false}`, `{"command":"ack","id":"t"}`,
		`{"command":"error","msg":"value 0 of the tuple: the text has a lone surrogate…`, `{"command":"fail","id":"d"}`, "")
	if err := errors.Join(<-h.ended, cleanedUp); err != nil {
		t.Fatal(err)
	}
}

func TestNetworkErrorsAreInferredOutages(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer server.Close()
	_, cutShort := server.Client().Get(server.URL)
	_, badScheme := server.Client().Get("nothing:")
	_, noFile := os.Open(t.TempDir() + "/absent")
	outage, plain := wire.Fail{Kind: "unavailable", Inferred: true}, wire.Fail{Kind: "retry"}
	for err, want := range map[error]wire.Fail{
		cutShort: outage, &net.DNSError{}: outage, fmt.Errorf("query: %w", context.DeadlineExceeded): outage,
		badScheme: plain, noFile: plain, io.ErrUnexpectedEOF: plain,
		Unavailable(cutShort): {Kind: "unavailable"}, Never(cutShort): {Kind: "never"},
	} {
		if got := failure(err, 1); got.Kind != want.Kind || got.Inferred != want.Inferred {
			t.Errorf("%v gives %+v", err, got)
		}
	}
}

// ledger is a store with one transaction at a time.
type ledger struct {
	number, pending int64
	rows, ends      []string
}

func (l *ledger) StoredNumber(context.Context) (int64, error) { return l.number, nil }
func (l *ledger) Rollback() error                             { l.ends = append(l.ends, "rollback"); return nil }
func (l *ledger) Commit() error {
	l.number, l.ends = l.pending, append(l.ends, "commit")
	return nil
}

func (l *ledger) Store(_ context.Context, batch *Batch, number int64) error {
	keys, err := Column[string](batch, "k")
	if slices.Contains(keys, "panic") {
		panic("in Store")
	}
	l.rows, l.pending = append(l.rows, keys...), number
	return err
}

func TestASinkEndsEachTransactionAndNoticesAnOlderStore(t *testing.T) {
	store := &ledger{number: 1}
	h := start(t, NewSink(func(context.Context, *Task) (Sink, error) {
		return Sink{Begin: func(context.Context, string) (Transaction, error) { return store, nil }}, nil
	}), object{"tasks": []int{2}, "sinks": object{"2": object{"id": "s", "acked": 0, "last": 1}}})
	deliver := func(number int, keys ...any) []string {
		message := tuples(h.serial, keys, keys)
		h.serial, message["number"], message["after"] = h.serial+len(keys), number, number-1
		return h.request(message)
	}
	h.expect(deliver(1, "a", "panic"), "fail ranges=[1 3] kind=retry reason=panic: in Store")
	h.expect(deliver(1, "a", "b"), "ack ranges=[3 5]")
	h.expect(append(store.rows, store.ends...), "b", "rollback", "rollback", "commit")
	store.number = 1
	deliver(3, "c")
	if err := <-h.ended; !errors.Is(err, ErrFatal) || !strings.Contains(err.Error(), "fell from 2 to 1") {
		t.Fatal(err)
	}
}

func TestASinkStartsOnlyIfItsStoreHasAllThatItWrote(t *testing.T) {
	// The tuples 6 and 7 are dead letters, which the store never had.
	offer := object{"tasks": []int{2}, "sinks": object{"2": object{"id": "s", "written": 5, "acked": 7, "last": 9}}}
	for stored, want := range map[int64]string{
		0: "has written tuple 5, but its store has the number 0", 4: `the number 5 under the name "s"`,
		5: "", 9: "", 10: "has only come to 9",
	} {
		err := refusal(t, NewSink(func(context.Context, *Task) (Sink, error) {
			return Sink{Begin: func(context.Context, string) (Transaction, error) { return &ledger{number: stored}, nil }}, nil
		}), offer)
		if want == "" && err != nil || want != "" && !(errors.Is(err, ErrFatal) && strings.Contains(err.Error(), want)) {
			t.Errorf("with the number %d, the error is %v", stored, err)
		}
	}
}

func TestAnEmitThatIsUndoneBehindTheHooksBackFailsItsAnchors(t *testing.T) {
	// Left open, the tuple 2 could be acked by a later call, with nothing emitted for it.
	for name, it := range map[string]struct {
		tick func(task *BoltTask, held []Tuple) error
		want []string
	}{
		"beside a failed anchor": {func(task *BoltTask, held []Tuple) error {
			return task.Anchored(held[:2]...).Emit("both", 1)
		}, []string{"fail ranges=[2 3] kind=retry reason=an emit was anchored to a tuple that had failed…"}},
		"beside a fail and a change": {func(task *BoltTask, held []Tuple) error {
			task.Fail(io.EOF, held[2])
			return errors.Join(task.Anchored(held[1]).Emit("b", 1), StateOf[int, int](task).Set(1, 1))
		}, []string{"fail ranges=[3 4] kind=retry alone=true reason=EOF", "fail ranges=[2 3] kind=retry reason=it shared a call…"}},
		"beside an error that is dropped": {func(task *BoltTask, held []Tuple) error {
			task.Anchored(held[2]).Emit("too few")
			return task.Anchored(held[1]).Emit("b", 1)
		}, []string{"fail ranges=[3 4] kind=never alone=true…", "fail ranges=[2 3] kind=retry reason=it shared a call…"}},
		"unless the hook knows": {func(task *BoltTask, held []Tuple) error {
			return errors.Join(task.Anchored(held[1]).Emit("b", 1), io.EOF)
		}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			h := start(t, NewBolt(func(_ context.Context, task *BoltTask) (Bolt, error) {
				var held []Tuple
				process := func(_ context.Context, tuple Tuple) error {
					if held = append(held, tuple); len(held) == 1 {
						return io.EOF
					}
					return nil
				}
				return Bolt{ManualAck: true, Process: process, Tick: func(context.Context) error { return it.tick(task, held) }}, nil
			}), object{"tasks": []int{2}})
			h.expect(h.feed("a", 0, "b", 0, "c", 0), "fail ranges=[1 2]…")
			h.expect(h.request(object{"type": "tick"}), it.want...)
		})
	}
}
