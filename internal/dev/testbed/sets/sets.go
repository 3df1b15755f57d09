// Package sets makes random sets of addresses for tests.
package sets

import (
	"math/rand/v2"
	"net/netip"
	"slices"

	"go4.org/netipx"
)

// Random returns a set of up to count prefixes of one family, clustered as real ones are, and the addresses
// that are most telling to look up: those at and next to the ends of each prefix, and some near them.
func Random(rng *rand.Rand, ip6 bool, count int) (*netipx.IPSet, []netip.Addr) {
	first := netip.MustParseAddr("10.0.0.0")
	if ip6 {
		first = netip.MustParseAddr("2001:db8::")
	}
	var prefixes []netip.Prefix
	probes := []netip.Addr{first}
	for range count {
		address, changedFrom := mutate(rng, probes[rng.IntN(len(probes))])
		prefix := netip.PrefixFrom(address, min(changedFrom+4+rng.IntN(address.BitLen()), address.BitLen())).Masked()
		prefixes = append(prefixes, prefix)
		span := netipx.RangeOfPrefix(prefix)
		near, _ := mutate(rng, address)
		for _, probe := range []netip.Addr{address, near, span.From(), span.From().Prev(), span.To(), span.To().Next()} {
			if probe.IsValid() {
				probes = append(probes, probe)
			}
		}
	}
	return Union(prefixes), probes
}

// Union returns the set of the prefixes' addresses.
func Union(prefixes []netip.Prefix) *netipx.IPSet {
	var builder netipx.IPSetBuilder
	for _, p := range prefixes {
		builder.AddPrefix(p)
	}
	set, err := builder.IPSet()
	if err != nil {
		panic(err)
	}
	return set
}

// Large is Random for a set that gets every part of a table.Prefixes: sieves, and for IPv4 buckets, some of which spill.
func Large(rng *rand.Rand, ip6 bool) (*netipx.IPSet, []netip.Addr) {
	lists := Lists()
	prefixes := lists[3].Draw(rng, 25_000)
	if !ip6 {
		prefixes = append(lists[0].Draw(rng, 180_000), lists[1].Draw(rng, 50_000)...)
	}
	var probes []netip.Addr
	for range 2000 {
		p := prefixes[rng.IntN(len(prefixes))]
		if rng.IntN(8) == 0 {
			p = prefixes[rng.IntN(len(prefixes))/oddEvery*oddEvery]
		}
		span := netipx.RangeOfPrefix(p)
		near, _ := mutate(rng, p.Addr())
		probes = append(probes, Within(rng, p), near, span.From(), span.From().Prev(), span.To(), span.To().Next())
	}
	return Union(prefixes), slices.DeleteFunc(probes, func(a netip.Addr) bool { return !a.IsValid() })
}

// mutate flips a few bits, none before the one that it returns.
func mutate(rng *rand.Rand, address netip.Addr) (netip.Addr, int) {
	bytes, from := address.AsSlice(), 3+rng.IntN(address.BitLen()-3)
	for range 1 + rng.IntN(4) {
		bit := from + rng.IntN(address.BitLen()-from)
		bytes[bit/8] ^= 0x80 >> (bit % 8)
	}
	mutated, _ := netip.AddrFromSlice(bytes)
	return mutated, from
}
