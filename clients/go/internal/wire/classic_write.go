package wire

import (
	"encoding/json"
	"strconv"

	"anybolt/internal/value"
)

type object = map[string]any

func (*Classic) Measure(encoded []byte) (int, error) {
	spelled, _, err := value.AppendJSON(nil, encoded)
	return len(spelled) + len(","), err
}

func (c *Classic) Append(out []byte, message Message) []byte {
	switch m := message.(type) {
	case Sync:
		return appendClassic(out, object{"command": "sync"})
	case Ack:
		return c.settle(out, m.Ranges, object{"command": "ack"})
	case Fail:
		if !c.extended {
			return c.settle(out, m.Ranges, object{"command": "fail"})
		}
		fail := object{"command": "fail", "reason": m.Reason, "kind": m.Kind, "alone": m.Alone, "inferred": m.Inferred}
		return c.settle(out, m.Ranges, fail)
	case Extend:
		for serial := range m.Ranges.All {
			out = appendClassic(out, object{"command": "extend", "id": c.ids[serial]})
		}
	case Step:
		step, inputs := object{"command": "step"}, []string{}
		for serial := range m.Inputs.All {
			inputs = append(inputs, c.ids[serial])
		}
		if len(inputs) > 0 {
			step["inputs"] = inputs
		}
		if m.Notify {
			step["notify"] = true
		}
		return appendClassic(out, step)
	case State:
		state := object{"command": "state", "keys": spell(m.Keys), "values": spell(m.Values), "deleted": spell(m.Deleted)}
		if m.Expires.Count > 0 {
			state["expires"] = spell(m.Expires)
		}
		return appendClassic(out, state)
	case Done:
		return appendClassic(out, object{"command": "done"})
	case Log:
		return appendClassic(out, object{"command": "log", "msg": m.Text, "level": m.Level})
	case Error:
		return appendClassic(out, object{"command": "error", "msg": m.Text})
	case Metric:
		return appendClassic(out, object{"command": "metrics", "name": m.Name, "params": spell(Values{1, m.Value})[0]})
	case Emit:
		return c.emit(out, &m)
	}
	return out
}

func (c *Classic) settle(out []byte, ranges Ranges, verdict object) []byte {
	for serial := range ranges.All {
		verdict["id"] = c.ids[serial]
		delete(c.ids, serial)
		out = appendClassic(out, verdict)
	}
	return out
}

func (c *Classic) emit(out []byte, m *Emit) []byte {
	emit := struct {
		Command     string            `json:"command"`
		Tuple       []json.RawMessage `json:"tuple"`
		Stream      string            `json:"stream"`
		NeedTaskIDs bool              `json:"need_task_ids"`
		Anchors     []string          `json:"anchors,omitempty"`
		Task        uint32            `json:"task,omitempty"`
		ID          string            `json:"id,omitempty"`
		Reject      string            `json:"reject,omitempty"`
	}{Command: "emit", Tuple: make([]json.RawMessage, len(m.Columns)), Stream: m.Stream, Reject: m.Reject}
	columns := make([][]json.RawMessage, len(m.Columns))
	for i, data := range m.Columns {
		columns[i] = spell(Values{m.Count, data})
	}
	parents, set, rowsInSet := m.Parents, 0, uint32(0)
	for row := range m.Count {
		if len(m.Sizes) > 0 && rowsInSet == 0 {
			emit.Anchors = emit.Anchors[:0]
			for _, serial := range parents[:m.Sizes[set]] {
				emit.Anchors = append(emit.Anchors, c.ids[serial])
			}
			parents, rowsInSet, set = parents[m.Sizes[set]:], m.Repeats[set], set+1
		}
		rowsInSet--
		for i := range columns {
			emit.Tuple[i] = columns[i][row]
		}
		if len(m.Direct) > 0 {
			emit.Task = m.Direct[row]
		}
		if m.First > 0 {
			emit.ID = strconv.FormatUint(m.First+uint64(row), 10)
		}
		out = appendClassic(out, &emit)
	}
	return out
}

func spell(values Values) []json.RawMessage {
	spelled, b := make([]json.RawMessage, values.Count), values.Data
	for i := range spelled {
		var err error
		if spelled[i], b, err = value.AppendJSON(nil, b); err != nil {
			panic(err) // Measure has passed each value.
		}
	}
	return spelled
}

func appendClassic(out []byte, message any) []byte {
	spelled, err := json.Marshal(message)
	if err != nil {
		panic(err) // Messages hold only text, integers and spelled values.
	}
	return append(append(out, spelled...), end...)
}
