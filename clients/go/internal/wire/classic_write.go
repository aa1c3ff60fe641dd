package wire

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	"anybolt/internal/value"
)

type object = map[string]any

func (*Classic) Measure(encoded []byte) (int, error) {
	spelled, _, err := value.AppendJSON(make([]byte, 0, len(encoded)+20), encoded)
	return len(spelled) + len(","), err
}

func (c *Classic) Append(out []byte, message Message) []byte {
	switch m := message.(type) {
	case Sync:
		return append(out, `{"command":"sync"}`+end...)
	case Ack:
		return c.settle(out, m.Ranges, `{"command":"ack","id":`)
	case Fail:
		if !c.extended {
			return c.settle(out, m.Ranges, `{"command":"fail","id":`)
		}
		const fail = `{"command":"fail","reason":%s,"kind":%q,"alone":%t,"inferred":%t,"id":`
		return c.settle(out, m.Ranges, fmt.Sprintf(fail, value.AppendQuoted(nil, m.Reason), m.Kind, m.Alone, m.Inferred))
	case Extend:
		for serial := range m.Ranges.All {
			out = appendClassic(out, object{"command": "extend", "id": c.ids[serial]})
		}
	case Step:
		out = c.appendIDs(append(out, `{"command":"step"`...), `,"inputs":[`, slices.Collect(m.Inputs.All))
		if m.Notify {
			out = append(out, `,"notify":true`...)
		}
		return append(out, "}"+end...)
	case State:
		out = appendList(append(out, `{"command":"state"`...), `,"keys":`, m.Keys)
		out = appendList(appendList(out, `,"values":`, m.Values), `,"deleted":`, m.Deleted)
		if m.Expires.Count > 0 {
			out = appendList(out, `,"expires":`, m.Expires)
		}
		return append(out, "}"+end...)
	case Done:
		return appendClassic(out, object{"command": "done"})
	case Log:
		return appendClassic(out, object{"command": "log", "msg": m.Text, "level": m.Level})
	case Error:
		return appendClassic(out, object{"command": "error", "msg": m.Text})
	case Metric:
		params, _ := spell(nil, m.Value)
		return appendClassic(out, object{"command": "metrics", "name": m.Name, "params": json.RawMessage(params)})
	case Emit:
		return c.emit(out, &m)
	}
	return out
}

// settle writes a verdict for each serial. Its start is a message that lacks the id's value and its end.
func (c *Classic) settle(out []byte, ranges Ranges, start string) []byte {
	for serial := range ranges.All {
		out = append(value.AppendQuoted(append(out, start...), c.ids[serial]), "}"+end...)
		delete(c.ids, serial)
	}
	return out
}

func (c *Classic) emit(out []byte, m *Emit) []byte {
	columns := append(make([][]byte, 0, 8), m.Columns...)
	var anchors []uint64
	parents, set, rowsInSet := m.Parents, 0, uint32(0)
	for row := range m.Count {
		if len(m.Sizes) > 0 && rowsInSet == 0 {
			anchors, parents, rowsInSet, set = parents[:m.Sizes[set]], parents[m.Sizes[set]:], m.Repeats[set], set+1
		}
		rowsInSet--
		out = append(out, `{"command":"emit","tuple":[`...)
		for i := range columns {
			out, columns[i] = spell(comma(out, i), columns[i])
		}
		out = append(value.AppendQuoted(append(out, `],"stream":`...), m.Stream), `,"need_task_ids":false`...)
		out = c.appendIDs(out, `,"anchors":[`, anchors)
		if len(m.Direct) > 0 && m.Direct[row] != 0 {
			out = strconv.AppendUint(append(out, `,"task":`...), uint64(m.Direct[row]), 10)
		}
		if m.First > 0 {
			out = append(strconv.AppendUint(append(out, `,"id":"`...), m.First+uint64(row), 10), '"')
		}
		if m.Reject != "" {
			out = value.AppendQuoted(append(out, `,"reject":`...), m.Reject)
		}
		out = append(out, "}"+end...)
	}
	return out
}

// appendIDs adds a list of the host's ids after its start, unless it would be empty.
func (c *Classic) appendIDs(out []byte, start string, serials []uint64) []byte {
	if len(serials) == 0 {
		return out
	}
	out = append(out, start...)
	for i, serial := range serials {
		out = value.AppendQuoted(comma(out, i), c.ids[serial])
	}
	return append(out, ']')
}

func appendList(out []byte, key string, values Values) []byte {
	out = append(append(out, key...), '[')
	for i := range values.Count {
		out, values.Data = spell(comma(out, i), values.Data)
	}
	return append(out, ']')
}

func comma(out []byte, place int) []byte {
	if place == 0 {
		return out
	}
	return append(out, ',')
}

func spell(out, values []byte) (_, rest []byte) {
	out, rest, err := value.AppendJSON(out, values)
	if err != nil {
		panic(err) // Measure has passed each value.
	}
	return out, rest
}

// appendClassic is for rare messages. Those that come for each tuple are spelled without reflection.
func appendClassic(out []byte, message any) []byte {
	spelled, err := json.Marshal(message)
	if err != nil {
		panic(err) // Messages hold only text, integers and spelled values.
	}
	return append(append(out, spelled...), end...)
}
