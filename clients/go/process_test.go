package anybolt

import (
	"bytes"
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
)

func TestJSONTuplesThatCameTogetherAreAnsweredTogetherUnlessThatIsSlow(t *testing.T) {
	input, output := bytes.NewBuffer(handshake(t, object{"storm": true})), new(bytes.Buffer)
	const count = 4
	for id := range count {
		fmt.Fprintf(input, `{"id":"%d","comp":"in","stream":"default","task":1,"tuple":["a",1]}`+"\nend\n", id)
	}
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
