package anybolt

// The life of a process: the handshake, and then one request after another.

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"syscall"

	"anybolt/internal/wire"
)

// A definition is what the process must know of a component before it answers the handshake.
type definition struct {
	role         string
	steps, exact bool
	instance     func(*Task) instance
}

func (d definition) define() definition { return d }

// An instance is the component in one task. An error from it ends the process.
type instance interface {
	handle(*wire.Request) error
}

func serve(component definition, input io.Reader, output io.Writer) error {
	in := bufio.NewReaderSize(input, 64<<10)
	message, err := wire.ReadClassic(in)
	if err != nil {
		return unlessEnded(err)
	}
	var handshake wire.Handshake
	if err := json.Unmarshal(message, &handshake); err != nil {
		return fmt.Errorf("the handshake: %w", err)
	}
	if offer := handshake.Offer; offer != nil && offer.Role != component.role {
		return Fatal(fmt.Errorf("this component is a %s, but the topology has it as a %s", component.role, offer.Role))
	}
	terms, reply, err := handshake.Answer(os.Getpid(), component.steps, component.exact)
	if err != nil {
		return Fatal(err)
	}
	if terms.Supervised {
		// The host will stop this process in order. Unlike signal.Ignore, this does not reach children.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGTERM)
	}
	// The host only wants this file to find the process, so one that cannot be made stops nothing.
	_ = os.WriteFile(filepath.Join(handshake.PidDir, strconv.Itoa(os.Getpid())), nil, 0o600)
	if _, err := output.Write(reply); err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	p := newProcess(ctx, &handshake, terms, component, output)
	p.waiting = readAhead(ctx, cancel, terms.Dialect, in)
	return p.loop(ctx)
}

// readAhead reads on a goroutine of its own, so that the end of the input cancels a hook that waits.
func readAhead(ctx context.Context, cancel func(error), dialect wire.Dialect, in *bufio.Reader) <-chan []byte {
	messages := make(chan []byte, 1024)
	go func() {
		defer close(messages)
		for {
			message, err := dialect.Read(in)
			if err != nil {
				cancel(err)
				return
			}
			select {
			case messages <- message:
			case <-ctx.Done():
				return
			}
		}
	}()
	return messages
}

func (p *process) loop(ctx context.Context) (err error) {
	// Storm sends neither start nor cleanup.
	if !p.Extended {
		err = p.handle(&wire.Request{Type: "start"})
	}
	for err == nil {
		select {
		case <-p.jobs.ready:
			err = p.runJobs()
		case message, open := <-p.waiting:
			if !open {
				return errors.Join(unlessEnded(context.Cause(ctx)), p.end())
			}
			err = p.receive(message)
		}
	}
	return err
}

func (p *process) receive(message []byte) error {
	request, err := p.Dialect.Decode(message)
	for err == nil && len(p.waiting) > 0 && p.gathers(request) {
		var next *wire.Request
		if next, err = p.Dialect.Decode(<-p.waiting); err == nil && !request.Absorb(next) {
			if err := p.handle(request); err != nil {
				return err
			}
			return p.handle(next)
		}
	}
	if err != nil {
		return fmt.Errorf("a message from the host: %w", err)
	}
	return p.handle(request)
}

// gathers says whether tuples that came one by one in json should share a step, or a sink's transaction.
// A ProcessBatch still gets them singly, since each of its emits would have to list them all as anchors.
func (p *process) gathers(request *wire.Request) bool {
	if !p.Extended || request.Type != "tuples" || request.OwesSync {
		return false
	}
	bolt, isBolt := p.tasks[0].instance.(*bolt)
	return !isBolt || bolt.Process != nil
}

// end cleans up under Storm, where the end of the input is the only sign of a stop.
func (p *process) end() error {
	if p.Extended {
		return nil
	}
	p.link.close()
	for _, task := range p.tasks {
		task.ctx = context.WithoutCancel(task.ctx)
	}
	return p.handle(&wire.Request{Type: "cleanup"})
}

func unlessEnded(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil
	}
	return err
}
