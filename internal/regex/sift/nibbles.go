package sift

import (
	"math"
	"math/bits"
	"slices"

	"github.com/baleen-xdp/baleen/internal/regex/prefilter"
	"github.com/baleen-xdp/baleen/internal/regex/syntax"
)

const (
	vector   = 32 // bytes in a register
	groups   = 8  // bits in a byte
	minWidth = 2
	maxWidth = 4
	// With more factors than this, those in one group raise more false alarms together than probing does.
	maxWindows = 2 * groups
	// From this stride on, probing reads so little that it is the quicker.
	sparseStride = 12
)

// windows looks for the rarest few bytes of each factor. A shuffle looks up 32 nibbles at once in a table of 16,
// which has a bit for each group of factors that allows the nibble at that place of its window.
type windows struct {
	width   int
	nibbles [maxWidth][2][16]byte // by place, for the low and the high nibble
	exact   [maxWidth][256]uint16 // by place and byte, a bit for each of members
	members []window
	deepest int // the largest offset
}

type window struct {
	factor uint32
	offset int // in the factor
}

func newWindows(filter *prefilter.Filter, factorOf func(uint32) prefilter.Factor) *windows {
	if filter.Stride >= sparseStride {
		return nil
	}
	w := &windows{width: maxWidth}
	var factors []prefilter.Factor
	for _, e := range filter.Entries {
		if slices.Contains(w.members, window{factor: e.Factor}) {
			continue
		}
		if len(w.members) == maxWindows {
			return nil
		}
		factor := factorOf(e.Factor)
		w.members, factors = append(w.members, window{factor: e.Factor}), append(factors, factor)
		if w.width = min(w.width, len(factor)); w.width < minWidth {
			return nil
		}
	}
	for i, factor := range factors {
		offset := rarest(factor, w.width)
		w.members[i].offset, w.deepest = offset, max(w.deepest, offset)
		for place, set := range factor[offset:][:w.width] {
			for b := range set.All() {
				w.nibbles[place][0][b&15] |= 1 << (i % groups)
				w.nibbles[place][1][b>>4] |= 1 << (i % groups)
				w.exact[place][b] |= 1 << i
			}
		}
	}
	return w
}

// rarest returns the offset of the window that is least likely in traffic.
func rarest(factor prefilter.Factor, width int) (offset int) {
	const repeated = 16 // how much likelier a byte is after one of its kind: floods and padding are runs
	lowest := math.Inf(1)
	for at := 0; at+width <= len(factor); at++ {
		odds := 1.0
		for i, set := range factor[at : at+width] {
			chance := prefilter.Chance(byNibbles(set))
			if i > 0 && set == factor[at+i-1] {
				chance = min(chance*repeated, 1)
			}
			odds *= chance
		}
		if odds < lowest {
			lowest, offset = odds, at
		}
	}
	return offset
}

// byNibbles returns the bytes that two tables of nibbles cannot tell from those of set.
func byNibbles(set syntax.ByteSet) (wider syntax.ByteSet) {
	var low, high uint16
	for b := range set.All() {
		low, high = low|1<<(b&15), high|1<<(b>>4)
	}
	for b := range 256 {
		if low>>(b&15)&(high>>(b>>4))&1 != 0 {
			wider.Add(byte(b))
		}
	}
	return wider
}

// sift needs a whole vector of windows in data from offset from on.
func (w *windows) sift(data []byte, from, to int, sink Sink) bool {
	limit := min(max(to+w.deepest, from+vector), len(data)-w.width+1) // no window starts here or later
	for block := from; block < limit; block += vector {
		var hits uint32
		for block, hits = w.next(data, block, limit); hits != 0; hits &= hits - 1 {
			start, found := block+bits.TrailingZeros32(hits), ^uint16(0)
			for place, b := range data[start : start+w.width] {
				found &= w.exact[place][b]
			}
			for ; found != 0; found &= found - 1 {
				member := w.members[bits.TrailingZeros16(found)]
				if at := start - member.offset; from <= at && at < to && !sink.Hit(member.factor, at) {
					return false
				}
			}
		}
	}
	return true
}
