package host

import (
	"cmp"
	"maps"
	"math"
	"net/netip"
	"slices"

	"go4.org/netipx"

	"github.com/baleen-xdp/baleen/internal/service/reply"
)

// The MSS of the kernel's SYN-ACK comes from the route back to the client. No helper of eBPF tells it, so it is worked
// out here for every address. Which table and which route of a prefix the kernel takes can depend on marks, ports,
// users and the health of gateways. So an address gets the lowest MSS of all the routes that could serve it.

// noLimit is the MSS of a route that allows as much as a cookie and the interface do.
const noLimit = math.MaxUint16

// maxRoutes bounds the limiting routes of a family that are kept, and likewise the exceptions to them.
const maxRoutes = 10_000

// A choice is one of the routes of a prefix.
type choice struct {
	table uint32
	mss   uint16
	// conditional is set if the kernel may pass it over for a shorter prefix.
	conditional bool
}

// mssRoutes are the routes of one family that bear on the MSS.
type mssRoutes struct {
	// limiting routes have an MSS. Exceptions have none, and lie within the prefix of one that has.
	limiting, exceptions map[netip.Prefix][]choice
	// tooManyLimiting and tooManyExceptions are set if that map is incomplete.
	tooManyLimiting, tooManyExceptions bool
	lowest                             uint16
}

func newMSSRoutes() *mssRoutes {
	return &mssRoutes{limiting: map[netip.Prefix][]choice{}, exceptions: map[netip.Prefix][]choice{}, lowest: noLimit}
}

func (m *mssRoutes) add(prefix netip.Prefix, c choice) {
	kept, tooMany := m.limiting, &m.tooManyLimiting
	if c.mss == noLimit {
		kept, tooMany = m.exceptions, &m.tooManyExceptions
	}
	m.lowest = min(m.lowest, c.mss)
	if *tooMany = *tooMany || len(kept) == maxRoutes; !*tooMany {
		kept[prefix] = append(kept[prefix], c)
	}
}

// covered returns the addresses for which an exception would matter.
func (m *mssRoutes) covered() *netipx.IPSet {
	var set netipx.IPSetBuilder
	if !m.tooManyLimiting && !m.tooManyExceptions {
		for prefix := range m.limiting {
			set.AddPrefix(prefix)
		}
	}
	covered, _ := set.IPSet() // the prefixes are valid
	return covered
}

// A tableUse says that a rule may send addresses to a table.
type tableUse struct {
	table uint32 // or anyTable
	to    netip.Prefix
}

const anyTable = 0

// limits returns the ranges of addresses that have an MSS. If the exact ones are too many for a program,
// it returns fewer, which give no address a higher MSS.
func (m *mssRoutes) limits(everything netip.Prefix, uses []tableUse) (limits []reply.Range, exact bool) {
	if !m.tooManyLimiting {
		if !m.tooManyExceptions {
			if limits = flatten(uses, m.limiting, m.exceptions); len(limits) <= reply.MaxAddresses {
				return limits, true
			}
		}
		if limits = flatten(uses, m.limiting, nil); len(limits) <= reply.MaxAddresses {
			return limits, false
		}
	}
	return []reply.Range{{IPRange: netipx.RangeOfPrefix(everything), Value: m.lowest}}, false
}

// flatten looks up the first address after each edge of a prefix, since the answer changes nowhere else.
func flatten(uses []tableUse, limiting, exceptions map[netip.Prefix][]choice) (limits []reply.Range) {
	if len(limiting) == 0 {
		return nil
	}
	prefixes, reached := slices.AppendSeq(slices.Collect(maps.Keys(limiting)), maps.Keys(exceptions)), map[tableUse]bool{}
	for _, use := range uses {
		prefixes, reached[use] = append(prefixes, use.to), true
	}
	var edges []netip.Addr
	var lengths []int
	for _, prefix := range prefixes {
		edges, lengths = append(edges, prefix.Addr(), netipx.PrefixLastIP(prefix).Next()), append(lengths, prefix.Bits())
	}
	edges = slices.DeleteFunc(edges, func(edge netip.Addr) bool { return !edge.IsValid() })
	slices.SortFunc(edges, netip.Addr.Compare)
	slices.SortFunc(lengths, func(a, b int) int { return cmp.Compare(b, a) })
	edges, lengths = slices.Compact(edges), slices.Compact(lengths)

	for i, first := range edges {
		last := netipx.PrefixLastIP(netip.PrefixFrom(first, 0))
		if i+1 < len(edges) {
			last = edges[i+1].Prev()
		}
		var holders []netip.Prefix
		for _, length := range lengths {
			holders = append(holders, netip.PrefixFrom(first, length).Masked())
		}
		switch mss, n := lowestMSS(holders, reached, limiting, exceptions), len(limits); {
		case mss == noLimit:
		case n > 0 && limits[n-1].Value == mss && limits[n-1].To().Next() == first:
			limits[n-1].IPRange = netipx.IPRangeFrom(limits[n-1].From(), last)
		default:
			limits = append(limits, reply.Range{IPRange: netipx.IPRangeFrom(first, last), Value: mss})
		}
	}
	return limits
}

// lowestMSS takes the prefixes that hold an address, longest first.
func lowestMSS(holders []netip.Prefix, reached map[tableUse]bool, limiting, exceptions map[netip.Prefix][]choice) uint16 {
	lowest, settled := uint16(noLimit), map[uint32]bool{}
	for _, prefix := range holders {
		for _, c := range limiting[prefix] {
			leadsThere := func(to netip.Prefix) bool { return reached[tableUse{c.table, to}] || reached[tableUse{anyTable, to}] }
			if c.mss < lowest && !settled[c.table] && slices.ContainsFunc(holders, leadsThere) {
				lowest = c.mss
			}
		}
		for _, c := range slices.Concat(limiting[prefix], exceptions[prefix]) {
			settled[c.table] = settled[c.table] || !c.conditional
		}
	}
	return lowest
}
