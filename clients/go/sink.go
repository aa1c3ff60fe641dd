package anybolt

import (
	"context"
	"errors"
	"fmt"

	"anybolt/internal/wire"
)

// A Sink writes each tuple exactly once, to a store that has transactions. The host numbers each task's
// tuples, the sink stores the last number together with them, and the client skips what is there already.
type Sink struct {
	// Begin starts a transaction for the number that is stored under this name. It must shut out other
	// writers of that name, since a process that was taken for dead may still be running.
	Begin func(ctx context.Context, name string) (Transaction, error)
	// Cleanup is called once, at an orderly end. It is optional.
	Cleanup func(ctx context.Context, finished bool) error
}

// A Transaction ends with Commit or Rollback. A struct that embeds a *sql.Tx has both.
type Transaction interface {
	// StoredNumber reads the number from the store. It is 0 if there is none.
	StoredNumber(ctx context.Context) (int64, error)
	// Store writes the tuples and the number.
	Store(ctx context.Context, batch *Batch, number int64) error
	Commit() error
	Rollback() error
}

// NewSink returns an exact sink, which needs a topology with state. setup is called once for each task.
func NewSink(setup func(ctx context.Context, task *Task) (Sink, error)) Component {
	return definition{role: "bolt", exact: true, instance: func(task *Task) instance {
		s := &sink{setup: setup}
		s.bolt = bolt{task: newBoltTask(task), setup: s.start}
		return s
	}}
}

type sink struct {
	bolt  bolt
	setup func(context.Context, *Task) (Sink, error)
	begin func(context.Context, string) (Transaction, error)
	wire.Sink
	// stored is the highest number that the store is known to have had.
	stored int64
	// delivery is the request that is being served.
	delivery *wire.Request
}

func (s *sink) handle(r *wire.Request) error {
	s.delivery = r
	return s.bolt.handle(r)
}

func (s *sink) start(ctx context.Context, task *BoltTask) (Bolt, error) {
	var offered bool
	if s.Sink, offered = task.process.Sinks[task.ID]; !offered {
		return Bolt{}, Fatal(errors.New("this is an exact sink, so it needs anybolt, with `state: DIRECTORY` in the topology"))
	}
	hooks, err := s.setup(ctx, task.Task)
	if err != nil {
		return Bolt{}, err
	} else if s.begin = hooks.Begin; s.begin == nil {
		return Bolt{}, Fatal(errors.New("a Sink needs Begin"))
	}
	err = s.transact(ctx, func(Transaction) (int64, error) { return 0, nil })
	if err == nil && s.stored > s.Last { // K5
		err = Fatal(fmt.Errorf("the sink %q has stored the number %d, but the state directory has only come to %d: it is an older copy", s.ID, s.stored, s.Last))
	}
	return Bolt{ProcessBatch: s.write, Cleanup: hooks.Cleanup}, err
}

func (s *sink) write(ctx context.Context, batch *Batch) error {
	first, after := s.delivery.Number, s.delivery.After
	last := first + int64(batch.Len()) - 1
	return s.transact(ctx, func(tx Transaction) (int64, error) {
		own := max(s.stored, s.Acked)
		if last <= own { // K2
			return 0, nil
		} else if after > own { // K3
			return 0, mark(fmt.Errorf("the tuple %d has not been written yet", after), errCollateral)
		}
		return last, tx.Store(ctx, batch.from(int(max(0, own+1-first))), last)
	})
}

// transact reads the number again (K4), does the work, and commits if that has stored a number.
func (s *sink) transact(ctx context.Context, work func(Transaction) (number int64, err error)) (err error) {
	tx, err := s.begin(ctx, s.ID)
	if err != nil {
		return err
	}
	ended := false
	defer func() {
		if !ended {
			err = errors.Join(err, tx.Rollback())
		}
	}()
	stored, err := tx.StoredNumber(ctx)
	if err != nil {
		return err
	} else if stored < s.stored {
		return Fatal(fmt.Errorf("the number of the sink %q fell from %d to %d: Store must write it and Commit must "+
			"keep it. If they do, the store is an older copy", s.ID, s.stored, stored))
	} else if stored < s.Written {
		return Fatal(fmt.Errorf("this sink has written tuple %d, but its store has the number %d, so that is an older "+
			"copy or another store. Put back the latest, or write all again with --fresh, or go on without "+
			"those rows by storing the number %[1]d under the name %[3]q", s.Written, stored, s.ID))
	}
	s.stored = stored
	number, err := work(tx)
	if err != nil || number == 0 {
		return err
	}
	ended = true
	if err = tx.Commit(); err == nil {
		s.stored = number
	}
	return err
}
