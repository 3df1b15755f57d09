package addrlist

import (
	"encoding/binary"
	"math/big"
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

	v4      []uint64 // the first address above the last
	v6      []netipx.IPRange
	merged6 int // the length of v6 when it was last merged
}

// Add adds a valid range.
func (b *Builder) Add(r netipx.IPRange) {
	if r.From().Is4() {
		b.v4 = append(b.v4, uint64(toUint32(r.From()))<<32|uint64(toUint32(r.To())))
		return
	}
	// Repeats are short to write and dear to keep, so they are merged each time that the slice has grown fourfold.
	const fewestToMerge = 1 << 18
	if len(b.v6) >= max(4*b.merged6, fewestToMerge) {
		b.merge6()
	}
	b.v6 = append(b.v6, r)
}

// AddEntry adds a valid range that is written somewhere.
func (b *Builder) AddEntry(r netipx.IPRange, at source.Snippet) {
	b.Add(r)
	if b.Seen != nil {
		b.Seen(r, at)
	}
}

// MemoryForSet is about the most bytes that Without takes for the ranges of b.
func (b *Builder) MemoryForSet() int64 {
	const perRange = 3 * 48 // netipx keeps one in 48 bytes, and copies them as it merges
	return perRange * int64(len(b.v4)+len(b.v6))
}

// Without returns the addresses of b that are not in except.
func (b *Builder) Without(except *Builder) (*netipx.IPSet, error) {
	var set netipx.IPSetBuilder
	b.each(set.AddRange)
	except.each(set.RemoveRange)
	return set.IPSet()
}

// take moves the ranges of another builder into b.
func (b *Builder) take(other *Builder) {
	b.v4, b.v6 = append(other.v4, b.v4...), append(other.v6, b.v6...)
	other.v4, other.v6 = nil, nil
}

// each visits the IPv4 ranges merged and in order, and then the others.
func (b *Builder) each(visit func(netipx.IPRange)) {
	b.merge4()
	for _, r := range b.v4 {
		visit(netipx.IPRangeFrom(fromUint32(uint32(r>>32)), fromUint32(uint32(r))))
	}
	for _, r := range b.v6 {
		visit(r)
	}
}

func (b *Builder) merge4() {
	slices.Sort(b.v4)
	merged := b.v4[:0]
	for i := 0; i < len(b.v4); {
		first, last := b.v4[i]>>32, uint32(b.v4[i])
		for i++; i < len(b.v4) && b.v4[i]>>32 <= uint64(last)+1; i++ {
			last = max(last, uint32(b.v4[i]))
		}
		merged = append(merged, first<<32|uint64(last))
	}
	b.v4 = merged
}

func (b *Builder) merge6() {
	slices.SortFunc(b.v6, func(x, y netipx.IPRange) int { return x.From().Compare(y.From()) })
	merged := b.v6[:0]
	for _, r := range b.v6 {
		if last := len(merged) - 1; last < 0 || merged[last].To().Less(r.From()) {
			merged = append(merged, r)
		} else if merged[last].To().Less(r.To()) {
			merged[last] = netipx.IPRangeFrom(merged[last].From(), r.To())
		}
	}
	b.v6, b.merged6 = merged, len(merged)
}

// count returns how many different addresses b holds of each family.
func (b *Builder) count() (ipv4 uint64, ipv6 *big.Int) {
	b.merge4()
	b.merge6()
	for _, r := range b.v4 {
		ipv4 += uint64(uint32(r)) - r>>32 + 1
	}
	var end big.Int
	ipv6 = big.NewInt(int64(len(b.v6)))
	for _, r := range b.v6 {
		from, to := r.From().As16(), r.To().As16()
		ipv6.Add(ipv6, end.SetBytes(to[:]))
		ipv6.Sub(ipv6, end.SetBytes(from[:]))
	}
	return ipv4, ipv6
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
