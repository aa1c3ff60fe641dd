package anybolt

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"runtime"
	"syscall"

	"anybolt/internal/wire"
)

// These match, through [errors.Is], what [Never], [Unavailable] and [Fatal] return.
var (
	ErrNever       = errors.New("the tuple can never succeed")
	ErrUnavailable = errors.New("a service is unavailable")
	ErrFatal       = errors.New("the run cannot go on")
)

// ErrDone is what a spout's Next returns when it has nothing left. It is no failure.
var ErrDone = errors.New("the spout is done")

// errCollateral fails a tuple that is not to blame, so that no retry is counted.
var errCollateral = errors.New("it shared a call with a tuple that failed")

var errStale = mark(errors.New("an emit was anchored to a tuple that had failed, so its call was undone: "+
	"let go of the tuples that are Settled"), errCollateral)

// Never marks an error that no retry would mend: the tuple becomes a dead letter at once. For nil it
// returns nil, as Unavailable and Fatal do.
func Never(err error) error { return mark(err, ErrNever) }

// Unavailable marks an outage: the bolt is paused, and no retry is counted.
func Unavailable(err error) error { return mark(err, ErrUnavailable) }

// Fatal marks an error that ends the whole run.
func Fatal(err error) error { return mark(err, ErrFatal) }

type marked struct {
	error
	kind error
}

func (m *marked) Unwrap() []error { return []error{m.error, m.kind} }

func mark(err, kind error) error {
	if err == nil {
		return nil
	}
	return &marked{err, kind}
}

// failure is the verdict that an error gives on some number of tuples.
func failure(err error, tuples int) wire.Fail {
	fail := wire.Fail{Reason: fmt.Sprint(err), Kind: "retry", Alone: tuples == 1 && !errors.Is(err, errCollateral)}
	switch {
	case errors.Is(err, ErrNever):
		fail.Kind = "never"
	case errors.Is(err, ErrUnavailable):
		fail.Kind = "unavailable"
	case isOutage(err):
		fail.Kind, fail.Inferred = "unavailable", true
	}
	return fail
}

var outages = []error{
	context.DeadlineExceeded, os.ErrDeadlineExceeded, syscall.ECONNREFUSED, syscall.ECONNRESET,
	syscall.ECONNABORTED, syscall.ETIMEDOUT, syscall.EHOSTUNREACH, syscall.ENETUNREACH,
}

// isOutage says whether a connection failed or timed out.
func isOutage(err error) bool {
	for _, outage := range outages {
		if errors.Is(err, outage) {
			return true
		}
	}
	if request := (*url.Error)(nil); errors.As(err, &request) {
		if request.Timeout() || errors.Is(request, io.EOF) || errors.Is(request, io.ErrUnexpectedEOF) {
			return true
		}
	}
	return errors.As(err, new(*net.OpError)) || errors.As(err, new(*net.DNSError))
}

type panicked struct {
	value any
	// stack is turned into text only if it is shown.
	stack []uintptr
}

func (p *panicked) Error() string { return fmt.Sprint("panic: ", p.value) }

// protect turns a panic into an error.
func protect(ctx context.Context, hook func(context.Context) error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			stack := make([]uintptr, 64)
			// The first three are Callers, this function and the panic itself.
			err = &panicked{value, stack[:runtime.Callers(3, stack)]}
		}
	}()
	return hook(ctx)
}

// describe adds to a panic the calls that led from the hook to it.
func describe(err error) string {
	text := fmt.Sprint(err)
	if p := (*panicked)(nil); errors.As(err, &p) {
		frames := runtime.CallersFrames(p.stack)
		for frame, _ := frames.Next(); frame.PC != 0 && frame.Function != "anybolt.protect"; frame, _ = frames.Next() {
			text += fmt.Sprintf("\n%s\n\t%s:%d", frame.Function, frame.File, frame.Line)
		}
	}
	return text
}
