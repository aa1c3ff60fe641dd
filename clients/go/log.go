package anybolt

import (
	"context"
	"log/slog"
	"strings"
	"sync"

	"anybolt/internal/wire"
)

// hostHandler sends a record as its message, followed by its attributes as slog's text handler has them.
type hostHandler struct {
	slog.Handler
	*hostLog
}

type hostLog struct {
	link *link
	task int

	mu         sync.Mutex
	attributes strings.Builder
}

func newLogger(link *link, task int, debug bool) *slog.Logger {
	log := &hostLog{link: link, task: task}
	options := &slog.HandlerOptions{ReplaceAttr: log.withoutBuiltIns}
	if debug {
		options.Level = slog.LevelDebug
	}
	return slog.New(hostHandler{slog.NewTextHandler(&log.attributes, options), log})
}

// withoutBuiltIns drops the level and the empty message that Handle leaves in a record.
func (*hostLog) withoutBuiltIns(groups []string, attr slog.Attr) slog.Attr {
	_, isLevel := attr.Value.Any().(slog.Level)
	if len(groups) == 0 && (attr.Key == slog.LevelKey && isLevel || attr.Equal(slog.String(slog.MessageKey, ""))) {
		return slog.Attr{}
	}
	return attr
}

func (h hostHandler) Handle(ctx context.Context, record slog.Record) error {
	var bare slog.Record
	record.Attrs(func(attr slog.Attr) bool { bare.AddAttrs(attr); return true })
	h.mu.Lock()
	defer h.mu.Unlock()
	h.attributes.Reset()
	err := h.Handler.Handle(ctx, bare)
	text := record.Message
	if attributes := strings.TrimSpace(h.attributes.String()); attributes != "" {
		text += " " + attributes
	}
	// slog's levels are 4 apart, with info at 0. The protocol's are 0 to 4, with info at 2.
	level := min(max(int(record.Level+8)/4, 0), 4)
	h.link.send(wire.Log{Task: h.task, Level: level, Text: h.link.fit(text)})
	return err
}

func (h hostHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return hostHandler{h.Handler.WithAttrs(attrs), h.hostLog}
}

func (h hostHandler) WithGroup(name string) slog.Handler {
	return hostHandler{h.Handler.WithGroup(name), h.hostLog}
}
