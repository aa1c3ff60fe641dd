package anybolt

// A scripted host for the tests, in the batch dialect.

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"strings"
	"testing"

	"anybolt/internal/value"
	"anybolt/internal/wire"
)

type object = map[string]any

type host struct {
	testing.TB
	in      *io.PipeWriter
	out     *bufio.Reader
	ended   chan error
	serial  int
	limit   int
	reports []string
	// state is what the client has sent, with keys and values as fmt prints them.
	state map[string]string
}

// handshake is for the tasks 2 and 3, which read k and v grouped by k. Changes may replace a key of its
// context or its offer.
func handshake(t testing.TB, changes object) []byte {
	byKey := object{"in": object{"default": object{"type": "FIELDS", "fields": []string{"k"}}}}
	all := object{"type": "ALL"}
	context := object{
		"taskid": 2, "componentid": "me", "task->component": object{"1": "in", "2": "me", "3": "me", "4": "a", "5": "b"},
		"stream->outputfields":     object{"default": []string{"k", "v"}, "near": []string{"x"}, "far": []string{"x"}},
		"stream->target->grouping": object{"default": object{"a": all}, "near": object{"a": all}, "far": object{"b": all}},
		"source->stream->grouping": byKey,
		"source->stream->fields":   object{"in": object{"default": []string{"k", "v"}}},
	}
	offer := object{"role": "bolt", "dialects": []string{"batch"}, "tasks": []int{2, 3}, "state": true, "steps": true, "max_frame_bytes": 1 << 26}
	maps.Copy(context, changes)
	maps.Copy(offer, changes)
	message := object{"pidDir": t.TempDir(), "conf": object{"limit": 3}, "context": context, "anybolt": offer}
	if changes["storm"] != nil {
		delete(message, "anybolt")
	}
	spelled, _ := json.Marshal(message)
	return append(spelled, "\nend\n"...)
}

func connect(t testing.TB, component Component, changes object) *host {
	clientIn, in := io.Pipe()
	out, clientOut := io.Pipe()
	h := &host{TB: t, in: in, out: bufio.NewReader(out), ended: make(chan error, 1), serial: 1, state: map[string]string{}}
	h.limit, _ = changes["max_frame_bytes"].(int)
	go func() {
		err := serve(component.define(), clientIn, clientOut)
		clientOut.Close()
		clientIn.Close()
		h.ended <- err
	}()
	t.Cleanup(func() { in.Close(); out.Close() })
	in.Write(handshake(t, changes))
	wire.ReadClassic(h.out)
	return h
}

func start(t testing.TB, component Component, changes object) *host {
	h := connect(t, component, changes)
	h.expect(h.request(object{"type": "start"}))
	return h
}

// refusal returns the error with which a component ends at its start.
func refusal(t testing.TB, component Component, changes object) error {
	h := connect(t, component, changes)
	h.request(object{"type": "start"})
	h.in.Close()
	return <-h.ended
}

func encode(v any) []byte {
	b, err := value.Append(nil, v)
	if err != nil {
		panic(err)
	}
	return b
}

func frame(message object) []byte {
	body := encode(message)
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...)
}

func tuples(first int, columns ...[]any) object {
	var encoded [][]byte
	for _, column := range columns {
		encoded = append(encoded, encode(column))
	}
	return object{
		"type": "tuples", "task": 2, "comp": "in", "stream": "default", "source": 1,
		"first": first, "count": len(columns[0]), "columns": encoded,
	}
}

// feed sends one batch, of k, v, k, v and so on.
func (h *host) feed(values ...any) []string {
	var keys, items []any
	for i := 0; i < len(values); i += 2 {
		keys, items = append(keys, values[i]), append(items, values[i+1])
	}
	h.serial += len(keys)
	return h.request(tuples(h.serial-len(keys), keys, items))
}

// request returns the messages up to the sync, or to the end of the output.
func (h *host) request(message object) (lines []string) {
	h.in.Write(frame(message))
	for line := h.read(); line != "sync count=1" && line != ""; line = h.read() {
		if report, isReport := strings.CutPrefix(line, "error msg="); isReport {
			h.reports = append(h.reports, report)
		} else {
			lines = append(lines, line)
		}
	}
	return lines
}

// read returns a message as one line, with its columns opened.
func (h *host) read() string {
	frame, err := wire.Batch{}.Read(h.out)
	if err != nil {
		return ""
	} else if h.limit > 0 && len(frame) > h.limit {
		h.Fatalf("a frame has %d bytes", len(frame))
	}
	var m object
	if err := value.Decode(frame, &m); err != nil {
		h.Fatal(err)
	}
	line := m["type"].(string)
	for _, key := range strings.Fields("stream columns base parents sizes repeats direct first reject keys values deleted inputs notify ranges kind alone inferred reason level msg") {
		if m[key] != nil && m[key] != "default" {
			line += fmt.Sprintf(" %s=%v", key, opened(key, m[key]))
		}
	}
	if m["type"] == "state" {
		values := opened("values", m["values"]).([]any)
		for i, key := range opened("keys", m["keys"]).([]any) {
			h.state[fmt.Sprint(key)] = fmt.Sprint(values[i])
		}
		deleted, _ := opened("deleted", m["deleted"]).([]any)
		for _, key := range deleted {
			delete(h.state, fmt.Sprint(key))
		}
	} else if m["type"] == "sync" {
		line += fmt.Sprint(" count=", m["count"])
	}
	if m["expires"] != nil {
		line += " expires="
		for _, expires := range opened("expires", m["expires"]).([]any) {
			line += map[bool]string{true: "-", false: "T"}[expires == nil]
		}
	}
	return line
}

func opened(key string, v any) any {
	data, isBytes := v.([]byte)
	switch {
	case key == "columns":
		var columns []any
		for _, column := range v.([]any) {
			columns = append(columns, opened("values", column))
		}
		return columns
	case isBytes && strings.Contains("parents sizes repeats direct", key):
		numbers := make([]uint32, len(data)/4)
		binary.Decode(data, binary.LittleEndian, numbers)
		return numbers
	case isBytes:
		v, _, _ = value.ReadAny(data)
	}
	return v
}

// expect compares messages. A wanted line that ends in … is a prefix.
func (h *host) expect(got []string, want ...string) {
	h.Helper()
	same := len(got) == len(want)
	for i := 0; same && i < len(got); i++ {
		prefix, cut := strings.CutSuffix(want[i], "…")
		same = got[i] == want[i] || cut && strings.HasPrefix(got[i], prefix)
	}
	if !same {
		h.Fatalf("got\n  %s\nnot\n  %s", strings.Join(got, "\n  "), strings.Join(want, "\n  "))
	}
}
