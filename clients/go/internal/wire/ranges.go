package wire

import (
	"cmp"
	"slices"
)

// Ranges is serials, as start, stop, start, stop and so on.
type Ranges []uint64

// Add appends a serial.
func (r *Ranges) Add(serial uint64) {
	if last := len(*r) - 1; last > 0 && (*r)[last] == serial {
		(*r)[last]++
	} else {
		*r = append(*r, serial, serial+1)
	}
}

// All yields each serial.
func (r Ranges) All(yield func(uint64) bool) {
	for i := 0; i+1 < len(r); i += 2 {
		for serial := r[i]; serial < r[i+1]; serial++ {
			if !yield(serial) {
				return
			}
		}
	}
}

// Merged returns the same serials in order, each once.
func (r Ranges) Merged() (merged Ranges) {
	pairs := slices.SortedFunc(slices.Chunk(r, 2), func(a, b Ranges) int { return cmp.Compare(a[0], b[0]) })
	for _, pair := range pairs {
		if last := len(merged) - 1; last > 0 && pair[0] <= merged[last] {
			merged[last] = max(merged[last], pair[1])
		} else {
			merged = append(merged, pair...)
		}
	}
	return merged
}
