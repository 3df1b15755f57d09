package sets

import (
	"encoding/binary"
	"math/rand/v2"
	"net/netip"
)

// A List is a kind of large list, and of the flood that it meets.
type List struct {
	Name string
	// Draw returns prefixes, which may overlap.
	Draw func(rng *rand.Rand, count int) []netip.Prefix
	// A forged source keeps so many bits of a listed one. It keeps NearBits if its sender aims at the list.
	ForgedBits, NearBits int
}

// Lists returns those of docs/performance.md.
func Lists() []List {
	ip4, ip6 := netip.MustParsePrefix("0.0.0.0/0"), netip.MustParsePrefix("2000::/3")
	list := func(all netip.Prefix, nesting []nest, lengths ...int) func(*rand.Rand, int) []netip.Prefix {
		return func(rng *rand.Rand, count int) []netip.Prefix { return draw(rng, count, all, nesting, lengths) }
	}
	return []List{
		{"IPv4, scattered", list(ip4, nil, 32, 32, 32, 24), 0, 24},
		{"IPv4, clustered", list(ip4, []nest{{16, 100}, {24, 8}}, 32), 0, 24},
		{"IPv6, hosts", list(ip6, []nest{{32, 50_000}, {48, 100}, {64, 10}}, 128), 32, 64},
		{"IPv6, mixed", list(ip6, []nest{{32, 50_000}, {40, 100}}, 48, 56, 64, 64, 64, 64, 128, 128, 128, 128), 32, 40},
	}
}

// Real lists have a few networks of any size, anywhere.
const oddEvery = 2000

// A nest is a length of network, and about how many prefixes each such network holds.
type nest struct{ bits, holds int }

func draw(rng *rand.Rand, count int, all netip.Prefix, nesting []nest, lengths []int) []netip.Prefix {
	within := func(networks []netip.Prefix, bits int) netip.Prefix {
		return netip.PrefixFrom(Within(rng, networks[rng.IntN(len(networks))]), bits).Masked()
	}
	networks := []netip.Prefix{all}
	for _, n := range nesting {
		inner := make([]netip.Prefix, 1+count/n.holds)
		for i := range inner {
			inner[i] = within(networks, n.bits)
		}
		networks = inner
	}
	prefixes := make([]netip.Prefix, count)
	for i := range prefixes {
		prefixes[i] = within(networks, lengths[rng.IntN(len(lengths))])
		if i%oddEvery == 0 {
			shortest := all.Addr().BitLen()/8 + 12
			length := shortest + rng.IntN(all.Addr().BitLen()-shortest+1)
			prefixes[i] = within([]netip.Prefix{all}, length)
		}
	}
	return prefixes
}

// Within returns a random address of a prefix, whose own address need not be masked.
func Within(rng *rand.Rand, p netip.Prefix) netip.Addr {
	bytes := p.Addr().AsSlice()
	for at := 0; at < len(bytes); at += 4 {
		open := ^uint32(0) >> min(max(p.Bits()-8*at, 0), 32)
		binary.BigEndian.PutUint32(bytes[at:], binary.BigEndian.Uint32(bytes[at:])^rng.Uint32()&open)
	}
	address, _ := netip.AddrFromSlice(bytes)
	return address
}

// Sources returns addresses that each keep so many bits of one of the prefixes, or all its bits if that is fewer.
func Sources(rng *rand.Rand, prefixes []netip.Prefix, bits, count int) []netip.Addr {
	sources := make([]netip.Addr, count)
	for i := range sources {
		p := prefixes[rng.IntN(len(prefixes))]
		sources[i] = Within(rng, netip.PrefixFrom(p.Addr(), min(bits, p.Bits())))
	}
	return sources
}
