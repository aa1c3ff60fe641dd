package anybolt

import (
	"io"
	"strings"
	"sync"

	"anybolt/internal/wire"
)

// A link is the way to the host. Any goroutine may use it.
type link struct {
	dialect wire.Dialect
	// maxText leaves room in a message for JSON's escapes.
	maxText int

	mu     sync.Mutex
	out    io.Writer
	buffer []byte
}

func (l *link) queue(message wire.Message) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.buffer = l.dialect.Append(l.buffer, message)
}

func (l *link) flush() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.buffer) == 0 {
		return
	}
	if _, err := l.out.Write(l.buffer); err != nil {
		l.out = io.Discard // The host has gone, so the input is about to end too.
	}
	l.buffer = l.buffer[:0]
}

// send does not wait for the call or the step to end.
func (l *link) send(message wire.Message) {
	l.queue(message)
	l.flush()
}

func (l *link) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.out = io.Discard
}

// fit makes a reason or a line of the log into text that a message can carry.
func (l *link) fit(text string) string {
	return strings.ToValidUTF8(text[:min(len(text), l.maxText)], "\uFFFD")
}
