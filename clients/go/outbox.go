package anybolt

import (
	"slices"

	"anybolt/internal/wire"
)

// maxRows is within the protocol's limit for an emit, with or without columns.
const maxRows = 1_000_000

// The outbox gathers rows into as few emits as it can, and can take back those of the present call.
type outbox struct {
	maxBytes int
	// row is the tuple that is being emitted.
	row struct {
		data []byte
		ends []int
		size int
	}
	// groups is in the order of creation. Those past its length are kept for their memory.
	groups []*group
	// touched is the groups that the present call has added to.
	touched []*group
	// serial is that of the latest tracked row.
	serial uint64
}

// A kind is what the rows of one emit must have in common.
type kind struct {
	task            int
	stream          *stream
	width           int
	direct, tracked bool
	reject          string
}

// A group is an emit that is being filled.
type group struct {
	kind
	emit wire.Emit
	ids  []any
	size int
	// set is the anchors of its last row, if the present call emitted that.
	set     *anchors
	touched bool
	before  extent
}

// An extent is how much a group held before the present call.
type extent struct {
	count, size, sets, parents int
	columns                    []int
}

// add takes o.row.
func (o *outbox) add(kind kind, anchors *anchors, direct int, id any) error {
	// A new set takes 4 bytes for each parent, its size and its repeats. A direct row takes 4 more.
	rowSize, setSize := o.row.size+4, 4*len(anchors.serials)+8
	g := kind.stream.lane.latest
	sameSet := g != nil && g.endsWith(anchors)
	needed := rowSize
	if !sameSet {
		needed += setSize
	}
	if g == nil || g.size+needed > o.maxBytes || g.emit.Count == maxRows || g.kind != kind {
		g, sameSet, needed = o.open(kind), false, rowSize+setSize
		if g.size+needed > o.maxBytes {
			return tooLarge(needed, o.maxBytes)
		}
	}
	if !g.touched {
		g.mark()
		o.touched = append(o.touched, g)
	}
	emit, start := &g.emit, 0
	for column, end := range o.row.ends {
		emit.Columns[column] = append(emit.Columns[column], o.row.data[start:end]...)
		start = end
	}
	if sameSet {
		emit.Repeats[len(emit.Repeats)-1]++
	} else {
		emit.Parents = append(emit.Parents, anchors.serials...)
		emit.Sizes, emit.Repeats = append(emit.Sizes, uint32(len(anchors.serials))), append(emit.Repeats, 1)
	}
	if kind.direct {
		emit.Direct = append(emit.Direct, uint32(direct))
	}
	if kind.tracked {
		g.ids = append(g.ids, id)
	}
	emit.Count++
	g.set, g.size = anchors, g.size+needed
	return nil
}

// endsWith says whether the present call's last row in the group has these anchors.
func (g *group) endsWith(anchors *anchors) bool {
	return g.set == anchors || g.set != nil && slices.Equal(g.set.serials, anchors.serials)
}

func (o *outbox) open(kind kind) *group {
	o.groups = slices.Grow(o.groups, 1)[:len(o.groups)+1]
	last := &o.groups[len(o.groups)-1]
	if *last == nil {
		*last = new(group)
	}
	g := *last
	g.kind, kind.stream.lane.latest = kind, g
	g.emit.Task, g.emit.Stream, g.emit.Reject, g.emit.First = kind.task, kind.stream.name, kind.reject, 0
	g.emit.Columns = slices.Grow(g.emit.Columns[:0], kind.width)[:kind.width]
	g.before = extent{
		size:    envelope + len(kind.stream.name) + len(kind.reject) + 10*kind.width,
		columns: append(g.before.columns[:0], make([]int, kind.width)...),
	}
	g.rewind()
	return g
}

func (g *group) mark() {
	before := &g.before
	before.count, before.size, before.sets, before.parents = g.emit.Count, g.size, len(g.emit.Sizes), len(g.emit.Parents)
	for column, data := range g.emit.Columns {
		before.columns[column] = len(data)
	}
	g.touched = true
}

func (g *group) rewind() {
	emit, before := &g.emit, &g.before
	for column, length := range before.columns {
		emit.Columns[column] = emit.Columns[column][:length]
	}
	emit.Count, g.size = before.count, before.size
	emit.Parents, emit.Sizes, emit.Repeats = emit.Parents[:before.parents], emit.Sizes[:before.sets], emit.Repeats[:before.sets]
	emit.Direct, g.ids = emit.Direct[:min(len(emit.Direct), before.count)], g.ids[:min(len(g.ids), before.count)]
}

func (o *outbox) commit() {
	for _, g := range o.touched {
		g.touched, g.set = false, nil
	}
	o.touched = o.touched[:0]
}

func (o *outbox) undo() {
	for _, g := range o.touched {
		g.rewind()
	}
	o.commit()
}

// drain hands over each emit, with the ids of its rows if they are tracked.
func (o *outbox) drain(send func(emit wire.Emit, ids []any)) {
	for _, g := range o.groups {
		g.stream.lane.latest = nil
		if g.emit.Count == 0 {
			continue
		}
		if g.tracked {
			g.emit.First = o.serial + 1
			o.serial += uint64(g.emit.Count)
		}
		send(g.emit, g.ids)
		clear(g.ids)
	}
	o.groups = o.groups[:0]
}
