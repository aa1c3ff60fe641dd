package wire

import (
	"bufio"
	"bytes"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"anybolt/internal/vectors"
)

func receive(t *testing.T, dialect Dialect, stream []byte) *Request {
	message, err := dialect.Read(bufio.NewReaderSize(iotest.OneByteReader(bytes.NewReader(stream)), 16))
	if err != nil {
		t.Fatal(err)
	}
	request, err := dialect.Decode(message)
	if err != nil {
		t.Fatal(err)
	}
	return request
}

func TestTheHostsBatchVectorsAreRead(t *testing.T) {
	for _, vector := range vectors.Load(t, "batch.json", "messages") {
		if vector.Sender != "host" {
			continue
		}
		type scalars struct {
			Type, Comp, Stream, Reason string
			Task, Source, Count        int
			First                      uint64
			Number, After              int64
			Finished                   bool
			Ranges                     Ranges
		}
		var want struct {
			scalars
			Columns, Keys, Expires, Deleted []any
		}
		if err := json.Unmarshal(vector.Message, &want); err != nil {
			t.Fatal(err)
		}
		r := receive(t, Batch{}, vectors.Hex(t, *vector.Batch))
		got := scalars{r.Type, r.Component, r.Stream, r.Reason, r.Task, r.Source, r.Count, r.First, r.Number, r.After, r.Finished, r.Ranges}
		sizes := []int{len(r.Columns), r.Keys.Len(), r.Expires.Len(), r.Deleted.Len()}
		if !reflect.DeepEqual(got, want.scalars) || r.Invalid != nil ||
			!slices.Equal(sizes, []int{len(want.Columns), len(want.Keys), len(want.Expires), len(want.Deleted)}) {
			t.Errorf("%s: %+v", vector.Name, r)
		}
	}
}

func TestAShortColumnIsInvalid(t *testing.T) {
	invalid := vectors.Load(t, "batch.json", "invalid")
	short := invalid[slices.IndexFunc(invalid, func(it vectors.Vector) bool { return it.Name == "tuples with a short column" })]
	if r := receive(t, Batch{}, vectors.Hex(t, *short.Batch)); r.Invalid == nil {
		t.Fatalf("%+v", r)
	}
}

func TestTheHostsClassicVectorsAreRead(t *testing.T) {
	types := map[string]string{
		"__heartbeat": "heartbeat", "__tick": "tick", "__flush": "flush", "__cleanup": "cleanup",
	}
	for _, vector := range vectors.Load(t, "classic.json", "messages") {
		var want struct {
			Command, Stream string
			ID              any
			Tuple           []any
		}
		if vector.Sender != "host" || json.Unmarshal(vector.Message, &want) != nil {
			continue
		}
		if strings.HasPrefix(vector.Name, "handshake") {
			var h Handshake
			if err := json.NewDecoder(strings.NewReader(*vector.JSON)).Decode(&h); err != nil || h.Context.Components[h.Context.Task] != h.Context.Component {
				t.Errorf("%s: %+v, %v", vector.Name, h, err)
			}
			continue
		}
		if _, isText := want.ID.(string); want.ID != nil && !isText {
			continue // This client gives only text as an id.
		}
		r := receive(t, NewClassic(3, true), []byte(*vector.JSON))
		if data := want.Command == "" && types[want.Stream] == ""; data {
			if r.Type != "tuples" || r.Stream != want.Stream || len(r.Columns) != len(want.Tuple) || r.Invalid != nil {
				t.Errorf("%s: %+v", vector.Name, r)
			}
		} else if r.Type != want.Command+types[want.Stream] {
			t.Errorf("%s: %+v", vector.Name, r)
		}
	}
}

func TestRangesMerge(t *testing.T) {
	if merged := (Ranges{7, 9, 1, 4, 2, 3, 4, 5, 8, 9}).Merged(); !slices.Equal(merged, Ranges{1, 5, 7, 9}) {
		t.Fatal(merged)
	}
}

// FuzzDecode starts from each vector, cut short or with one byte changed.
func FuzzDecode(f *testing.F) {
	for _, vector := range vectors.Load(f, "batch.json", "messages") {
		if frame := vectors.Hex(f, *vector.Batch)[4:]; vector.Sender == "host" {
			for i := len(frame) - 1; i >= 0; i -= 5 {
				changed := bytes.Clone(frame)
				changed[i] += byte(1 + 37*i)
				f.Add(changed)
				f.Add(frame[:i+1])
			}
		}
	}
	f.Fuzz(func(t *testing.T, frame []byte) {
		r, err := Batch{}.Decode(frame)
		if err != nil || r.Invalid != nil {
			return
		}
		for _, column := range r.Columns {
			for row := range r.Count {
				if len(column.At(row)) == 0 {
					t.Fatalf("row %d has no value", row)
				}
			}
		}
	})
}
