package wire

import (
	"encoding/json"
	"fmt"
	"slices"
)

// Handshake is the host's first message.
type Handshake struct {
	PidDir  string                     `json:"pidDir"`
	Conf    map[string]json.RawMessage `json:"conf"`
	Context Context                    `json:"context"`
	// Offer is nil under Storm.
	Offer *Offer `json:"anybolt"`
}

// Context is the component's place in the topology.
type Context struct {
	Task       int                            `json:"taskid"`
	Component  string                         `json:"componentid"`
	Components map[int]string                 `json:"task->component"`
	Outputs    map[string][]string            `json:"stream->outputfields"`
	Targets    map[string]map[string]Grouping `json:"stream->target->grouping"`
	Groupings  map[string]map[string]Grouping `json:"source->stream->grouping"`
	Inputs     map[string]map[string][]string `json:"source->stream->fields"`
}

type Grouping struct {
	Type   string   `json:"type"`
	Fields []string `json:"fields"`
}

// Offer is the extensions that the host has.
type Offer struct {
	Role          string       `json:"role"`
	Dialects      []string     `json:"dialects"`
	Tasks         []int        `json:"tasks"`
	State         bool         `json:"state"`
	MaxFrameBytes int          `json:"max_frame_bytes"`
	Steps         bool         `json:"steps"`
	Wake          bool         `json:"wake"`
	Supervised    bool         `json:"supervised"`
	Directory     *struct{}    `json:"directory"`
	Sinks         map[int]Sink `json:"sinks"`
}

// Sink is how far a task has come as an exact sink.
type Sink struct {
	ID    string `json:"id"`
	Acked int64  `json:"acked"`
	Last  int64  `json:"last"`
	// Written is the last tuple that the sink has acked itself. Any from there to Acked are dead letters.
	Written int64 `json:"written"`
}

// Acceptance is the extensions that the client takes.
type Acceptance struct {
	Version int    `json:"version"`
	Dialect string `json:"dialect"`
	Steps   bool   `json:"steps,omitempty"`
	Exact   bool   `json:"exact,omitempty"`
}

// Terms is what a handshake has settled.
type Terms struct {
	// Offer has the tasks that this process hosts, and only the features that it has accepted.
	Offer
	// Extended is false under Storm.
	Extended bool
	Dialect  Dialect
}

// Answer returns the terms, and the reply that accepts them. steps and exact are what the component wants.
func (h *Handshake) Answer(pid int, steps, exact bool) (Terms, []byte, error) {
	reply := struct {
		Pid        int         `json:"pid"`
		Acceptance *Acceptance `json:"anybolt,omitempty"`
	}{Pid: pid}
	own := []int{h.Context.Task}
	if h.Offer == nil {
		offer := Offer{Tasks: own, MaxFrameBytes: 64 << 20}
		return Terms{offer, false, NewClassic(h.Context.Task, false)}, appendClassic(nil, reply), nil
	}
	terms := Terms{Offer: *h.Offer, Extended: true}
	terms.Steps = terms.Steps && steps
	if !exact {
		terms.Sinks = nil
	}
	best := slices.IndexFunc(terms.Dialects, func(it string) bool { return it == "batch" || it == "json" })
	if best < 0 {
		return terms, nil, fmt.Errorf("the host offers the dialects %q, and Go has batch and json", terms.Dialects)
	}
	if terms.Dialect = (Batch{}); terms.Dialects[best] == "json" {
		terms.Dialect, terms.Tasks, terms.Wake = NewClassic(h.Context.Task, true), own, false
	}
	reply.Acceptance = &Acceptance{1, terms.Dialects[best], terms.Steps, terms.Sinks != nil}
	return terms, appendClassic(nil, reply), nil
}
