package anybolt

import (
	"fmt"
	"reflect"

	"anybolt/internal/wire"
)

// A stream is one that the component emits on.
type stream struct {
	name     string
	declared bool
	fields   []string
	layouts  map[reflect.Type]layout
	lane     *lane
}

// A lane is the streams that can reach the same task, and so must keep their order (D4). Emits in other
// lanes do not break up its batches.
type lane struct{ latest *group }

func declaredStreams(context *wire.Context) map[string]*stream {
	streams, reaching := map[string]*stream{}, map[string]*stream{}
	for name, fields := range context.Outputs {
		streams[name] = &stream{name, true, fields, map[reflect.Type]layout{}, new(lane)}
		for target := range context.Targets[name] {
			if other := reaching[target]; other != nil {
				joined := other.lane
				for _, it := range streams {
					if it.lane == joined {
						it.lane = streams[name].lane
					}
				}
			}
			reaching[target] = streams[name]
		}
	}
	return streams
}

// stream also returns one that is not declared, which fails when it is used.
func (p *process) stream(name string) *stream {
	if declared := p.streams[name]; declared != nil {
		return declared
	}
	return &stream{name: name, lane: new(lane)}
}

func (s *stream) String() string { return fmt.Sprintf("the output stream %q", s.name) }

// check returns an error unless the stream takes this many values (M2).
func (s *stream) check(width int) error {
	if !s.declared {
		return fmt.Errorf("%s is not declared: give it in the component's `fields` or `streams`", s)
	} else if width != len(s.fields) {
		return fmt.Errorf("%s has the fields %q, but the emit has %d values", s, s.fields, width)
	}
	return nil
}
