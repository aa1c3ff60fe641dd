package anybolt

import (
	"bytes"
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
)

func jsonTuples(t *testing.T, count int) *bytes.Buffer {
	input := bytes.NewBuffer(handshake(t, object{"storm": true}))
	for id := range count {
		fmt.Fprintf(input, `{"id":"%d","comp":"in","stream":"default","task":1,"tuple":["a",1]}`+"\nend\n", id)
	}
	return input
}

type writes chan string

func (w writes) Write(b []byte) (int, error) {
	w <- string(b)
	return len(b), nil
}

func TestAnAckIsSentWhileTheNextJSONTupleIsSlow(t *testing.T) {
	output, calls := make(writes, 10), 0
	bolt := NewBolt(func(_ context.Context, task *BoltTask) (Bolt, error) {
		for len(task.process.waiting) < 2 {
			runtime.Gosched()
		}
		return Bolt{Process: func(context.Context, Tuple) error {
			if calls++; calls == 1 {
				return nil
			}
			task.process.timer.Reset(0)
			for deadline := time.After(time.Minute); ; {
				select {
				case written := <-output:
					if strings.Contains(written, `"ack"`) {
						return nil
					}
				case <-deadline:
					return Fatal(fmt.Errorf("the first ack was not sent"))
				}
			}
		}}, nil
	})
	if err := serve(bolt.define(), jsonTuples(t, 2), output); err != nil || calls != 2 {
		t.Fatal(err, calls)
	}
}

func TestJSONTuplesThatCameTogetherAreAnsweredTogetherUnlessThatIsSlow(t *testing.T) {
	const count = 4
	input, output := jsonTuples(t, count), new(bytes.Buffer)
	acks := func() int { return strings.Count(output.String(), `"ack"`) }
	var sentBefore []int
	bolt := NewBolt(func(_ context.Context, task *BoltTask) (Bolt, error) {
		for len(task.process.waiting) < count {
			runtime.Gosched()
		}
		return Bolt{ProcessBatch: func(context.Context, *Batch) error {
			sentBefore = append(sentBefore, acks())
			task.process.due.Store(len(sentBefore) == 2)
			return nil
		}}, nil
	})
	if err := serve(bolt.define(), input, output); err != nil {
		t.Fatal(err)
	}
	if !slices.Equal(sentBefore, []int{0, 0, 2, 2}) || acks() != count {
		t.Fatalf("the acks sent before each call were %v, and %d in all", sentBefore, acks())
	}
}
