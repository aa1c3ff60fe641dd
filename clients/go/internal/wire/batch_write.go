package wire

import (
	"encoding/binary"
	"slices"

	"github.com/tinylib/msgp/msgp"
)

func (Batch) Measure(encoded []byte) (int, error) { return len(encoded), nil }

func (Batch) Append(out []byte, message Message) []byte {
	// Room for the length, and for the header of a map of at most 15 keys.
	f := frame{b: append(out, 0, 0, 0, 0, 0)}
	switch m := message.(type) {
	case Sync:
		f.text("type", "sync").number("count", 1)
	case Ack:
		f.text("type", "ack").ranges("ranges", m.Ranges)
	case Extend:
		f.text("type", "extend").ranges("ranges", m.Ranges)
	case Fail:
		f.text("type", "fail").ranges("ranges", m.Ranges).text("reason", m.Reason).text("kind", m.Kind)
		f.flag("alone", m.Alone).flag("inferred", m.Inferred)
	case Step:
		if f.text("type", "step").flag("notify", m.Notify); len(m.Inputs) > 0 {
			f.ranges("inputs", m.Inputs)
		}
	case State:
		f.text("type", "state").number("task", m.Task).key("keys").column(m.Keys).key("values").column(m.Values)
		if m.Expires.Count > 0 {
			f.key("expires").column(m.Expires)
		}
		if m.Deleted.Count > 0 {
			f.key("deleted").column(m.Deleted)
		}
	case Done:
		f.text("type", "done").number("task", m.Task)
	case Wake:
		f.text("type", "wake").number("task", m.Task)
	case Log:
		f.text("type", "log").number("task", m.Task).text("msg", m.Text).number("level", m.Level)
	case Error:
		f.text("type", "error").number("task", m.Task).text("msg", m.Text)
	case Metric:
		f.text("type", "metrics").number("task", m.Task).text("name", m.Name).key("params")
		f.b = append(f.b, m.Value...)
	case Emit:
		f.emit(&m)
	}
	start := len(out)
	binary.BigEndian.PutUint32(f.b[start:], uint32(len(f.b)-start-4))
	msgp.AppendMapHeader(f.b[:start+4], f.keys)
	return f.b
}

func (f *frame) emit(m *Emit) {
	f.text("type", "emit").number("task", m.Task).text("stream", m.Stream).number("count", m.Count).key("columns")
	f.b = msgp.AppendArrayHeader(f.b, uint32(len(m.Columns)))
	for _, data := range m.Columns {
		f.column(Values{m.Count, data})
	}
	if len(m.Direct) > 0 {
		f.u32s("direct", m.Direct)
	}
	if m.First > 0 {
		f.b = msgp.AppendUint64(f.key("first").b, m.First)
	}
	if m.Reject != "" {
		f.text("reject", m.Reject)
	}
	if len(m.Parents) == 0 {
		return
	}
	// What has its default is left out, which spares the host work.
	base := slices.Min(m.Parents)
	f.b = msgp.AppendUint64(f.key("base").b, base)
	offsets, inOrder := make([]uint32, len(m.Parents)), true
	for i, serial := range m.Parents {
		offsets[i] = uint32(serial - base)
		inOrder = inOrder && offsets[i] == uint32(i)
	}
	if !inOrder {
		f.u32s("parents", offsets)
	}
	notOne := func(n uint32) bool { return n != 1 }
	if slices.ContainsFunc(m.Sizes, notOne) {
		f.u32s("sizes", m.Sizes)
	}
	if slices.ContainsFunc(m.Repeats, notOne) {
		f.u32s("repeats", m.Repeats)
	}
}

// A frame is a map that is being written.
type frame struct {
	b    []byte
	keys uint32
}

func (f *frame) key(key string) *frame {
	f.keys++
	f.b = msgp.AppendString(f.b, key)
	return f
}

func (f *frame) text(key, s string) *frame {
	f.b = msgp.AppendString(f.key(key).b, s)
	return f
}

func (f *frame) number(key string, n int) *frame {
	f.b = msgp.AppendInt(f.key(key).b, n)
	return f
}

func (f *frame) flag(key string, set bool) *frame {
	if set {
		f.b = msgp.AppendBool(f.key(key).b, true)
	}
	return f
}

func (f *frame) ranges(key string, ranges Ranges) *frame {
	f.b = msgp.AppendArrayHeader(f.key(key).b, uint32(len(ranges)))
	for _, serial := range ranges {
		f.b = msgp.AppendUint64(f.b, serial)
	}
	return f
}

func (f *frame) u32s(key string, numbers []uint32) {
	f.b = msgp.AppendBytesHeader(f.key(key).b, uint32(4*len(numbers)))
	for _, n := range numbers {
		f.b = binary.LittleEndian.AppendUint32(f.b, n)
	}
}

func (f *frame) column(values Values) *frame {
	header := msgp.AppendArrayHeader(make([]byte, 0, 5), uint32(values.Count))
	f.b = msgp.AppendBytesHeader(f.b, uint32(len(header)+len(values.Data)))
	f.b = append(append(f.b, header...), values.Data...)
	return f
}
