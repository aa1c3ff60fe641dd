package anybolt

import (
	"context"
	"errors"
	"fmt"
	"math/rand"
	"strings"
	"testing"
	"time"
)

type pair struct {
	K any `anybolt:"k"`
	V int `anybolt:"v"`
}

// add sums v by k, and then fails if v is negative.
func add(_ context.Context, in pair, sum *Cell[int]) (pair, error) {
	if sum.Value += in.V; in.V == -1 {
		return pair{}, errors.New("negative")
	} else if in.V == -2 {
		panic("very negative")
	} else if in.V == -3 {
		return pair{K: func() {}}, nil
	} else if in.V == 0 {
		sum.Clear()
	}
	return pair{in.K, sum.Value}, nil
}

func TestABatchGivesOneEmitAndEachKeyOnce(t *testing.T) {
	h := start(t, MapState(add), nil)
	h.expect(h.feed("a", 1, "b", 2, "a", 3),
		"emit columns=[[a b a] [1 2 4]] base=1", "state keys=[a b] values=[4 2]", "step inputs=[1 4]", "ack ranges=[1 4]")
}

func TestAFailedCallLeavesNoTrace(t *testing.T) {
	h := start(t, MapState(add), nil)
	h.expect(h.feed("a", 1, "a", -1, "b", -2, "a", -3, "a", "one", "a", 1),
		"emit columns=[[a a] [1 2]] base=1 parents=[0 5]", "state keys=[a] values=[2]", "step inputs=[1 2 6 7]",
		"ack ranges=[1 2 6 7]",
		"fail ranges=[2 3] kind=retry alone=true reason=negative",
		"fail ranges=[3 4] kind=retry alone=true reason=panic: very negative",
		`fail ranges=[4 5] kind=never alone=true reason=field "k": a func() has no encoding`,
		`fail ranges=[5 6] kind=never alone=true reason=field "v": it is text, not an integer`)
	// The plain error before it has not used up the log's one report a second.
	h.expect(h.reports, "panic: very negative\nanybolt.add\n…")
	if strings.Contains(h.reports[0], "anybolt.serve") {
		t.Errorf("the stack goes on past the hook: %s", h.reports[0])
	}
}

func TestStateFollowsAModelThroughFailuresInSmallFrames(t *testing.T) {
	h := start(t, MapState(add), object{"max_frame_bytes": 1024})
	random, sums := rand.New(rand.NewSource(1)), map[string]int{}
	for range 60 {
		var values []any
		for range 1 + random.Intn(120) {
			key, n := strings.Repeat("k", 1+random.Intn(150)), random.Intn(12)-3
			if values = append(values, key, n); n == 0 {
				delete(sums, key)
			} else if n > 0 {
				sums[key] += n
			}
		}
		if h.feed(values...); fmt.Sprint(h.state) != fmt.Sprint(sums) {
			t.Fatalf("the host has %v, not %v", h.state, sums)
		}
	}
}

func TestKeysGoByTheGrouping(t *testing.T) {
	h := start(t, MapState(add), nil)
	h.expect(h.feed(1, 1, 1.0, 1, true, 1, object{}, 1)[1:], "state keys=[1 true] values=[2 1]", "step…", "ack…",
		`fail ranges=[4 5] kind=never alone=true reason=state: field "k": a map cannot be a state key…`)
	both := object{"in": object{"default": object{"type": "FIELDS", "fields": []string{"v", "k"}}}}
	h = start(t, MapState(add), object{"source->stream->grouping": both})
	h.expect(h.feed("a", 5)[1:2], "state keys=[[5 a]] values=[5]")
}

func TestAKeyIsChangedUnderTheBytesThatTheHostHas(t *testing.T) {
	h := connect(t, MapState(add), nil)
	h.in.Write(frame(object{"type": "state", "task": 2, "keys": encode([]any{1e21}), "values": encode([]any{7})}))
	h.request(object{"type": "start"})
	h.expect(h.feed(1e21, 1)[1:2], "state keys=[1e+21] values=[8]")
	h.expect(h.feed(1e21, 0)[1:2], "state keys=[] values=[] deleted=[1e+21]")
}

func TestWithoutADirectoryStateIsInMemory(t *testing.T) {
	h := start(t, MapState(add), object{"state": false, "steps": false})
	h.feed("a", 1, "a", -1)
	h.expect(h.feed("a", 2), "emit columns=[[a] [3]] base=3", "ack ranges=[3 4]")
}

func TestAValueChangedInPlaceIsSavedOrUndone(t *testing.T) {
	h := start(t, FilterState(func(_ context.Context, in pair, seen *Cell[map[int]bool]) (bool, error) {
		if seen.Value == nil {
			seen.Value = map[int]bool{}
		}
		first := !seen.Value[in.V]
		if seen.Value[in.V] = true; in.V < 0 {
			return false, errors.New("negative")
		}
		return first, nil
	}), nil)
	h.expect(h.feed("a", 1, "a", -1, "a", 2)[1:2], "state keys=[a] values=[[{1 true} {2 true}]]")
	h.expect(h.feed("a", 2), "ack ranges=[4 5]")
}

func TestExpiry(t *testing.T) {
	var store *store
	h := start(t, NewFunction(func(_ context.Context, task *Task) (Function, error) {
		if task.ID == 2 {
			store = task.store
		}
		return MapState(func(_ context.Context, in pair, calls *Cell[int]) (pair, error) {
			if calls.Value++; in.V == 9 {
				calls.Persist()
			} else if in.V != 0 {
				calls.Expire(time.Duration(in.V) * time.Hour)
			}
			return pair{in.K, calls.Value}, nil
		}), nil
	}), nil)
	h.expect(h.feed("never", 0, "later", 1, "past", -1, "past", -1, "kept", 1, "kept", 9)[:2],
		"emit columns=[[never later past past kept kept] [1 1 1 1 1 2]] base=1",
		"state keys=[never later past kept] values=[1 1 1 2] expires=-TT-")
	if len(store.entries) != 3 {
		t.Errorf("memory holds %d keys", len(store.entries))
	}
	h.expect(h.feed("later", 0)[1:2], "state keys=[later] values=[2] expires=T")
}

func TestFlatMapAnchorsRunsOfRows(t *testing.T) {
	h := start(t, FlatMap(func(_ context.Context, in pair) (out []pair, _ error) {
		for i := range in.V {
			out = append(out, pair{in.K, i})
		}
		return out, nil
	}), nil)
	h.expect(h.feed("a", 2, "b", 0, "c", 1), "emit columns=[[a a c] [0 1 0]] base=1 parents=[0 2] repeats=[2 1]", "ack ranges=[1 4]")
}

func TestFilterPassesOnFieldsThatItDoesNotRead(t *testing.T) {
	type small struct {
		V       int
		Missing string `anybolt:"missing,optional"`
	}
	h := start(t, NewFunction(func(_ context.Context, task *Task) (Function, error) {
		limit, other := 100, 100
		err := errors.Join(task.Conf("limit", &limit), task.Conf("absent", &other))
		return Filter(func(_ context.Context, in small) (bool, error) { return in.V < min(limit, other), nil }), err
	}), nil)
	h.expect(h.feed(Pairs{{Key: 2, Value: 1}}, 2, "b", 3), "emit columns=[[[{2 1}]] [2]] base=1", "ack ranges=[1 3]")
}

func TestAFunctionThatDoesNotFitItsStreamsEndsTheRunAtItsStart(t *testing.T) {
	type word struct{ Word string }
	shuffle := object{"source->stream->grouping": object{"in": object{"default": object{"type": "SHUFFLE"}}}}
	for _, it := range []struct {
		component Component
		changes   object
		want      string
	}{
		{Each(func(context.Context, word) error { return nil }), nil, `reads the field "Word", but the stream "default" of "in" has only ["k" "v"]`},
		{Each(func(context.Context, string) error { return nil }), nil, "use a struct"},
		{Each(func(context.Context, *pair) error { return nil }), nil, "use the struct itself"},
		{Map(func(context.Context, pair) (word, error) { return word{}, nil }), nil, "has none tagged `anybolt:\"k\"`"},
		{Filter(func(context.Context, pair) (bool, error) { return true, nil }), object{"stream->outputfields": object{"default": []string{"z"}}}, `no field "z"`},
		{MapState(add), shuffle, "needs `grouping: fields`"},
		{MapState(add), object{"role": "spout"}, "has it as a spout"},
		{MapState(add), object{"dialects": []string{"msgpack"}}, "Go has batch and json"},
	} {
		if err := refusal(t, it.component, it.changes); !errors.Is(err, ErrFatal) || !strings.Contains(err.Error(), it.want) {
			t.Errorf("the error is %v, not one with %s", err, it.want)
		}
	}
}

func TestAFunctionTakesAnyTextAsAFieldName(t *testing.T) {
	for _, name := range []string{"from", "user-id", "a b", "1st", "名前", `q"$x`, "a,optional", "-"} {
		h := start(t, Filter(func(_ context.Context, word string) (bool, error) { return word == "a", nil }), object{
			"source->stream->fields": object{"in": object{"default": []string{name}}},
			"stream->outputfields":   object{"default": []string{name}},
		})
		h.expect(h.request(tuples(1, []any{"a", "b"})), "emit columns=[[a]] base=1", "ack ranges=[1 3]")
	}
}

func TestAFunctionNeedNotFitItsSourcesOtherStreams(t *testing.T) {
	streams := object{"source->stream->fields": object{"in": object{"default": []string{"k", "v"}, "errors": []string{"why"}}}}
	h := start(t, FilterState(func(context.Context, pair, *Cell[int]) (bool, error) { return true, nil }), streams)
	h.expect(h.feed("a", 1), "emit columns=[[a] [1]] base=1", "ack ranges=[1 2]")
}
