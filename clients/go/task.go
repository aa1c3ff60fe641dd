package anybolt

import (
	"context"
	"fmt"
	"log/slog"
	"slices"

	"anybolt/internal/value"
	"anybolt/internal/wire"
)

// A Task is one instance of a component. A process may host many.
type Task struct {
	// ID is the task's number in the topology.
	ID int
	// Component is the component's name in the topology.
	Component string
	// Logger writes to the host's log. It has debug lines only if topology.debug is set.
	Logger *slog.Logger

	process  *process
	ctx      context.Context
	instance instance
	store    *store
}

type taskKey struct{}

func newTask(ctx context.Context, p *process, id int) *Task {
	task := &Task{ID: id, Component: p.handshake.Context.Component, process: p, store: newStore(p, id)}
	task.ctx = context.WithValue(ctx, taskKey{}, task)
	task.Logger = newLogger(p.link, id, string(p.handshake.Conf["topology.debug"]) == "true")
	return task
}

// Logger returns the logger of the task whose hook got ctx. Elsewhere, as in a test, it is slog's default.
func Logger(ctx context.Context) *slog.Logger {
	if task, ok := ctx.Value(taskKey{}).(*Task); ok {
		return task.Logger
	}
	return slog.Default()
}

// Conf decodes a key of the topology's config into what target points to. If the key is absent or null,
// the target stays as it is.
func (t *Task) Conf(key string, target any) error {
	source := t.process.handshake.Conf[key]
	if source == nil || string(source) == "null" {
		return nil
	}
	encoded, err := value.FromJSON(nil, source)
	if err == nil {
		err = value.Decode(encoded, target)
	}
	if err != nil {
		return Fatal(fmt.Errorf("config %q: %w", key, err))
	}
	return nil
}

// Tasks returns the ids of a component's tasks, in order.
func (t *Task) Tasks(component string) (ids []int) {
	for id, name := range t.process.handshake.Context.Components {
		if name == component {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}

// Metric reports a value. Any goroutine may call it. Storm needs the name registered in Java.
func (t *Task) Metric(name string, v any) error {
	p := t.process
	encoded, err := value.Append(nil, v)
	if err == nil {
		_, err = p.measure(encoded)
	}
	if err != nil {
		return fmt.Errorf("metric %q: %w", name, err)
	}
	p.link.send(wire.Metric{Task: t.ID, Name: p.link.fit(name), Value: encoded})
	return nil
}

// envelope is enough for all of a message but its values and its text.
const envelope = 200

// measure returns how many bytes a value takes in a message, or why none can carry it.
func (p *process) measure(encoded []byte) (int, error) {
	size, err := p.Dialect.Measure(encoded)
	if err == nil && size+envelope > p.MaxFrameBytes {
		err = tooLarge(size, p.MaxFrameBytes)
	}
	return size, err
}

func tooLarge(size, limit int) error {
	return fmt.Errorf("%d bytes do not fit in a message of %d (topology.max.frame.bytes)", size, limit)
}
