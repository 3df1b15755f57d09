// Package table builds the flat lookup structures that compiled programs read.
package table

import (
	"encoding/binary"
	"math/bits"
	"net/netip"
)

// Prefixes is a set of prefixes of one family, as a trie that is compressed both ways: a node skips the bits
// that its prefixes share, and branches on as many bits as it has prefixes to tell apart. The walk ends at the one prefix
// that can hold the key, which is then compared. Memory is linear in the prefixes, and a lookup takes a few loads.
//
// In a large set each of those loads would miss the cache. So its Occupancy, its Buckets and then its Sieves answer first if they can.
//
// A key is two 64-bit halves; an IPv4 address is the top of the first.
type Prefixes struct {
	Root Entry
	// Entries holds the buckets and their occupancy (IPv4) or the addresses of leaves (IPv6), the children of every node, and the sieves.
	Entries   []Entry
	Buckets   Buckets
	Occupancy Occupancy
	Sieves    []Sieve
	// Depth is the largest number of nodes on the way to a leaf.
	Depth int
	Wide  bool // IPv6
}

// An Entry is a node or a leaf. Generated code reads this layout, from the low bits up:
//
//	node: NodeFlag | LowHalfFlag | shift:6, 64-width:8, unused:16, index of the first child:32
//	leaf: 32-length (IPv4) or length-1 (IPv6):7, unused:25, address (IPv4) or its index (IPv6):32
//
// A node picks child (half << shift) >> (64-width). No slot is empty: one that no prefix covers holds a
// leaf from elsewhere, which its keys cannot match.
type Entry uint64

// The flags in an entry's low byte.
const (
	NodeFlag    = 0x80
	LowHalfFlag = 0x40
)

// maxWidth bounds the bits that a node reads.
const maxWidth = 24

type prefix struct {
	half   [2]uint64
	length int
}

// NewPrefixes takes one or more prefixes of one family, sorted, masked, disjoint and none of length 0.
func NewPrefixes(sorted []netip.Prefix) *Prefixes {
	t := &Prefixes{Wide: sorted[0].Addr().Is6()}
	prefixes := make([]prefix, len(sorted))
	if t.Wide {
		t.Entries = make([]Entry, 0, (2+entriesPerPrefix)*len(sorted))
	}
	for i, p := range sorted {
		bytes := p.Addr().As16()
		high, low := binary.BigEndian.Uint64(bytes[:]), binary.BigEndian.Uint64(bytes[8:])
		if t.Wide {
			t.Entries = append(t.Entries, Entry(high), Entry(low))
		} else {
			high, low = low<<32, 0
		}
		prefixes[i] = prefix{[2]uint64{high, low}, p.Bits()}
	}
	if !t.Wide {
		prefixes = t.fillBuckets(prefixes)
	}
	t.Root = t.build(prefixes, 0, len(prefixes), 0)
	t.addSieves(prefixes)
	return t
}

func (t *Prefixes) leaf(prefixes []prefix, i int) Entry {
	if t.Wide {
		return Entry(2*i)<<32 | Entry(prefixes[i].length-1)
	}
	return Entry(prefixes[i].half[0]) | Entry(32-prefixes[i].length)
}

// build returns the entry for prefixes[from:to].
func (t *Prefixes) build(prefixes []prefix, from, to, depth int) Entry {
	if to-from == 1 {
		t.Depth = max(t.Depth, depth)
		return t.leaf(prefixes, from)
	}
	first, last, half := prefixes[from].half, prefixes[to-1].half, 0
	if first[0] == last[0] {
		half = 1
	}
	shift := bits.LeadingZeros64(first[half] ^ last[half])
	width := min(bits.Len(uint(to-from)), maxWidth, 64-shift)
	if to-from == 2 {
		width = 1
	}
	slotOf := func(i int) int { return int(prefixes[i].half[half] << shift >> (64 - width)) }

	base := len(t.Entries)
	for range 1 << width {
		t.Entries = append(t.Entries, t.leaf(prefixes, from))
	}
	for i := from; i < to; {
		slot, end := slotOf(i), i+1
		for end < to && slotOf(end) == slot {
			end++
		}
		child := t.build(prefixes, i, end, depth+1)
		for covered := range 1 << max(0, 64*half+shift+width-prefixes[i].length) {
			t.Entries[base+slot+covered] = child
		}
		i = end
	}
	return Entry(base)<<32 | Entry(64-width)<<8 | NodeFlag | Entry(half*LowHalfFlag|shift)
}

// IsNode reports whether the entry has children.
func (e Entry) IsNode() bool { return e&NodeFlag != 0 }

func (t *Prefixes) descend(high, low uint64) Entry {
	e := t.Root
	for e.IsNode() {
		half := high
		if e&LowHalfFlag != 0 {
			half = low
		}
		e = t.Entries[uint64(e>>32)+half<<(e&63)>>(e>>8&63)]
	}
	return e
}

// Contains32 looks up an IPv4 address.
func (t *Prefixes) Contains32(address uint32) bool {
	if !t.isOccupied(address) {
		return false
	}
	if t.Buckets.Width > 0 {
		if found, spilled := t.searchBucket(address); found || !spilled {
			return found
		}
	}
	if !t.sift(uint64(address)<<32, 0) {
		return false
	}
	leaf := t.descend(uint64(address)<<32, 0)
	return (address^uint32(leaf>>32))>>(leaf&63) == 0
}

// Contains128 looks up the IPv6 address in the first 16 bytes.
func (t *Prefixes) Contains128(address []byte) bool {
	high, low := binary.BigEndian.Uint64(address), binary.BigEndian.Uint64(address[8:])
	if !t.sift(high, low) {
		return false
	}
	leaf := t.descend(high, low)
	high, low = high^uint64(t.Entries[leaf>>32]), low^uint64(t.Entries[leaf>>32+1])
	if leaf&LowHalfFlag == 0 {
		return high>>(^leaf&63) == 0
	}
	return high|low>>(^leaf&63) == 0
}
