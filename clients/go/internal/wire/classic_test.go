package wire

import (
	"bytes"
	"encoding/json"
	"math/rand"
	"reflect"
	"testing"

	"anybolt/internal/value"
)

func awkwardText(r *rand.Rand) string {
	pieces := []string{`"`, `\`, ",", ":", "[", "]", "{", "}", " ", "\nend\n", "é", "🙂", "a", "\x00"}
	var text string
	for range r.Intn(5) {
		text += pieces[r.Intn(len(pieces))]
	}
	return text
}

func awkwardValue(r *rand.Rand, depth int) any {
	switch r.Intn(3 + 2*min(depth, 1)) {
	case 0:
		return awkwardText(r)
	case 1:
		return float64(r.Intn(2000) - 1000)
	case 2:
		return nil
	case 3:
		return map[string]any{awkwardText(r): awkwardValue(r, depth-1)}
	}
	return []any{awkwardValue(r, depth-1), []any{}}
}

func TestATupleIsReadAndWrittenAsEncodingJSONWould(t *testing.T) {
	r := rand.New(rand.NewSource(1))
	for range 2000 {
		id, stream, tuple := awkwardText(r), awkwardText(r), []any{}
		for range r.Intn(4) {
			tuple = append(tuple, awkwardValue(r, 2))
		}
		sent := object{"id": id, "comp": "in", "stream": stream, "task": 7, "tuple": tuple, "new": awkwardValue(r, 2)}
		message, _ := json.Marshal(sent)
		if r.Intn(2) == 0 {
			message, _ = json.MarshalIndent(sent, " ", "\t")
		}
		dialect := NewClassic(1, true)
		request, err := dialect.Decode(message)
		if err != nil || request.Invalid != nil || request.Source != 7 {
			t.Fatalf("%s gave %+v, %v", message, request, err)
		}
		emit := Emit{Stream: request.Stream, Count: 1, Parents: []uint64{request.First}, Sizes: []uint32{1}, Repeats: []uint32{1}}
		for _, column := range request.Columns {
			emit.Columns = append(emit.Columns, column.At(0))
		}
		var got object
		written, _, _ := bytes.Cut(dialect.Append(nil, emit), []byte(end))
		wanted := object{"command": "emit", "tuple": tuple, "stream": stream, "need_task_ids": false, "anchors": []any{id}}
		if err := json.Unmarshal(written, &got); err != nil || !reflect.DeepEqual(got, wanted) {
			t.Fatalf("%s came back as %s, %v", message, written, err)
		}
	}
}

func TestOnlyTuplesThatFollowOnAreGathered(t *testing.T) {
	const first = `{"id":"a","comp":"in","stream":"s","task":1,"number":5,"after":2,"tuple":["x"]}`
	for rest, wanted := range map[string]bool{
		`"comp":"in","stream":"s","task":1,"number":6,"after":5,"tuple":[7]`:        true,
		`"comp":"in","stream":"s","task":1,"number":7,"after":5,"tuple":[7]`:        false,
		`"comp":"in","stream":"s","task":1,"number":6,"after":4,"tuple":[7]`:        false,
		`"comp":"in","stream":"t","task":1,"number":6,"after":5,"tuple":[7]`:        false,
		`"comp":"in","stream":"s","task":2,"number":6,"after":5,"tuple":[7]`:        false,
		`"comp":"in","stream":"s","task":1,"number":6,"after":5,"tuple":[7,8]`:      false,
		`"comp":"in","stream":"s","task":1,"number":6,"after":5,"tuple":["\ud800"]`: false,
		`"comp":"in","stream":"__heartbeat","task":-1,"tuple":[]`:                   false,
	} {
		dialect := NewClassic(1, true)
		request, _ := dialect.Decode([]byte(first))
		next, _ := dialect.Decode([]byte(`{"id":"b",` + rest + "}"))
		if request.Absorb(next) != wanted || request.Count != request.Columns[0].Len() {
			t.Errorf("with %s it is %+v", rest, request)
		} else if wanted && string(request.Columns[0].At(0))+string(request.Columns[0].At(1)) != "\xa1x\x07" {
			t.Errorf("the values are %+v", request.Columns)
		}
	}
}

func TestWhatIsNoRequestIsRefused(t *testing.T) {
	for _, message := range []string{"", "7", `"a"`, `{"id":"1"`, `{"task":"1"}`, `{"tuple":{}}`, `{"stream":1}`} {
		if _, err := NewClassic(1, true).Decode([]byte(message)); err == nil {
			t.Errorf("%q passes", message)
		}
	}
}

func TestTextThatIsNotUTF8NeverReachesTheHost(t *testing.T) {
	if spelled := value.AppendQuoted(nil, "a\xff"); string(spelled) != `"a\ufffd"` {
		t.Errorf("it is spelled %q", spelled)
	}
}
