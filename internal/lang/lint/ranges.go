package lint

import (
	"cmp"
	"encoding/binary"
	"math"
	"math/bits"
	"net/netip"
	"slices"
	"sort"
)

// A number is the value of a field, the widest of which is an IPv6 address.
type number struct{ high, low uint64 }

func small(n uint64) number { return number{low: n} }

// ones returns the largest number of the given width in bits.
func ones(width int) number { return number{math.MaxUint64, math.MaxUint64}.shiftedRight(128 - width) }

func numberOf(addr netip.Addr) number {
	if addr.Is4() {
		return small(uint64(binary.BigEndian.Uint32(addr.AsSlice())))
	}
	b := addr.As16()
	return number{binary.BigEndian.Uint64(b[:8]), binary.BigEndian.Uint64(b[8:])}
}

func (n number) less(m number) bool {
	return cmp.Or(cmp.Compare(n.high, m.high), cmp.Compare(n.low, m.low)) < 0
}

func (n number) next() number {
	low, carry := bits.Add64(n.low, 1, 0)
	return number{n.high + carry, low}
}

func (n number) previous() number {
	low, borrow := bits.Sub64(n.low, 1, 0)
	return number{n.high - borrow, low}
}

func (n number) shiftedRight(by int) number {
	if by >= 64 {
		return small(n.high >> (by - 64))
	}
	return number{n.high >> by, n.low>>by | n.high<<(64-by)}
}

// An interval includes both its ends.
type interval struct{ first, last number }

// freeBits is the number of low bits that are not the same throughout the interval.
func (i interval) freeBits() int {
	if differ := i.first.high ^ i.last.high; differ != 0 {
		return 64 + bits.Len64(differ)
	}
	return bits.Len64(i.first.low ^ i.last.low)
}

// ranges is a set of numbers, as disjoint intervals in order. It is never changed once made.
type ranges []interval

func between(first, last uint64) ranges { return ranges{{small(first), small(last)}} }

// oneOf takes its values in order.
func oneOf(values ...uint64) ranges {
	set := make(ranges, len(values))
	for i, v := range values {
		set[i] = interval{small(v), small(v)}
	}
	return set
}

// from drops the intervals that end before n.
func (r ranges) from(n number) ranges {
	return r[sort.Search(len(r), func(i int) bool { return !r[i].last.less(n) }):]
}

func (r ranges) overlapsInterval(i interval) bool {
	rest := r.from(i.first)
	return len(rest) > 0 && !i.last.less(rest[0].first)
}

// overlaps, like intersect, searches the longer set for each interval of the shorter.
func (r ranges) overlaps(other ranges) bool {
	if len(other) < len(r) {
		r, other = other, r
	}
	for _, i := range r {
		if other.overlapsInterval(i) {
			return true
		}
	}
	return false
}

func (r ranges) intersect(other ranges) ranges {
	if len(other) < len(r) {
		r, other = other, r
	}
	var both ranges
	for _, i := range r {
		for _, j := range other.from(i.first) {
			if i.last.less(j.first) {
				break
			}
			if j.first.less(i.first) {
				j.first = i.first
			}
			if i.last.less(j.last) {
				j.last = i.last
			}
			both = append(both, j)
		}
	}
	return both
}

// complement returns the numbers of the given width that r lacks.
func (r ranges) complement(width int) ranges {
	var (
		gaps  ranges
		start number
	)
	largest := ones(width)
	for _, i := range r {
		if start.less(i.first) {
			gaps = append(gaps, interval{start, i.first.previous()})
		}
		if i.last == largest {
			return gaps
		}
		start = i.last.next()
	}
	return append(gaps, interval{start, largest})
}

// minus subtracts n from each of some 32-bit numbers, which wrap around.
func (r ranges) minus(n uint32) ranges {
	var moved ranges
	for _, i := range r {
		first, last := uint64(uint32(i.first.low)-n), uint64(uint32(i.last.low)-n)
		if first > last {
			moved, first = append(moved, between(first, math.MaxUint32)...), 0
		}
		moved = append(moved, between(first, last)...)
	}
	slices.SortFunc(moved, func(x, y interval) int { return cmp.Compare(x.first.low, y.first.low) })
	return moved
}
