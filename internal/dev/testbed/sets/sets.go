// Package sets makes random sets of addresses for tests.
package sets

import (
	"math/rand/v2"
	"net/netip"

	"go4.org/netipx"
)

// Random returns a set of up to count prefixes of one family, clustered as real ones are, and the addresses
// that are most telling to look up: those at and next to the ends of each prefix, and some near them.
func Random(rng *rand.Rand, ip6 bool, count int) (*netipx.IPSet, []netip.Addr) {
	first := netip.MustParseAddr("10.0.0.0")
	if ip6 {
		first = netip.MustParseAddr("2001:db8::")
	}
	var builder netipx.IPSetBuilder
	probes := []netip.Addr{first}
	for range count {
		address, changedFrom := mutate(rng, probes[rng.IntN(len(probes))])
		prefix := netip.PrefixFrom(address, min(changedFrom+4+rng.IntN(address.BitLen()), address.BitLen())).Masked()
		builder.AddPrefix(prefix)
		span := netipx.RangeOfPrefix(prefix)
		near, _ := mutate(rng, address)
		for _, probe := range []netip.Addr{address, near, span.From(), span.From().Prev(), span.To(), span.To().Next()} {
			if probe.IsValid() {
				probes = append(probes, probe)
			}
		}
	}
	set, err := builder.IPSet()
	if err != nil {
		panic(err)
	}
	return set, probes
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
