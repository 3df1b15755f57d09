package addrlist

import (
	"encoding/binary"
	"net/netip"
	"slices"

	"go4.org/netipx"

	"github.com/baleen-xdp/baleen/internal/source"
)

// A Builder gathers ranges, which may repeat and overlap, into a set. The zero Builder is empty.
//
// Large lists are nearly all IPv4. Those ranges are kept as integers, which take a sixth of the memory
// and sort several times as fast as netipx's own.
type Builder struct {
	// Seen, if not nil, is told of each entry that AddEntry gets.
	Seen func(netipx.IPRange, source.Snippet)

	v4 []uint64 // the first address above the last
	v6 []netipx.IPRange
}

// Add adds a valid range.
func (b *Builder) Add(r netipx.IPRange) {
	if r.From().Is4() {
		b.v4 = append(b.v4, uint64(toUint32(r.From()))<<32|uint64(toUint32(r.To())))
	} else {
		b.v6 = append(b.v6, r)
	}
}

// AddEntry adds a valid range that is written somewhere.
func (b *Builder) AddEntry(r netipx.IPRange, at source.Snippet) {
	b.Add(r)
	if b.Seen != nil {
		b.Seen(r, at)
	}
}

// Without returns the addresses of b that are not in except.
func (b *Builder) Without(except *Builder) (*netipx.IPSet, error) {
	var set netipx.IPSetBuilder
	b.each(set.AddRange)
	except.each(set.RemoveRange)
	return set.IPSet()
}

// each visits the IPv4 ranges merged and in order, and then the others.
func (b *Builder) each(visit func(netipx.IPRange)) {
	slices.Sort(b.v4)
	for i := 0; i < len(b.v4); {
		first, last := uint32(b.v4[i]>>32), uint32(b.v4[i])
		for i++; i < len(b.v4) && b.v4[i]>>32 <= uint64(last)+1; i++ {
			last = max(last, uint32(b.v4[i]))
		}
		visit(netipx.IPRangeFrom(fromUint32(first), fromUint32(last)))
	}
	for _, r := range b.v6 {
		visit(r)
	}
}

func toUint32(addr netip.Addr) uint32 {
	bytes := addr.As4()
	return binary.BigEndian.Uint32(bytes[:])
}

func fromUint32(value uint32) netip.Addr {
	var bytes [4]byte
	binary.BigEndian.PutUint32(bytes[:], value)
	return netip.AddrFrom4(bytes)
}
