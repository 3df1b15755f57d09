package table

import (
	"encoding/binary"
	"net/netip"
	"slices"
	"testing"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/dev/testbed/sets"
)

func contains(t *Prefixes, address netip.Addr) bool {
	if t.Wide {
		return t.Contains128(address.AsSlice())
	}
	return t.Contains32(binary.BigEndian.Uint32(address.AsSlice()))
}

func TestPrefixesAgreeWithNetipx(t *testing.T) {
	rng := testbed.Rand(t)
	for round := range 300 {
		set, probes := sets.Random(rng, round%2 == 1, 1+rng.IntN(1<<rng.IntN(12)))
		prefixes := set.Prefixes()
		table := NewPrefixes(prefixes)
		for _, probe := range probes {
			if got, want := contains(table, probe), set.Contains(probe); got != want {
				t.Fatalf("%v in %v: got %v, want %v", probe, prefixes, got, want)
			}
		}
		if limit := 24 * len(prefixes); len(table.Entries) > limit {
			t.Errorf("%d prefixes take %d entries, more than %d", len(prefixes), len(table.Entries), limit)
		}
	}
}

func TestLargeSetsAgreeWithNetipx(t *testing.T) {
	rng := testbed.Rand(t)
	for _, ip6 := range []bool{false, true} {
		set, probes := sets.Large(rng, ip6)
		prefixes := set.Prefixes()
		table := NewPrefixes(prefixes)
		if table.Sieves == nil || !ip6 && (table.Buckets.Width == 0 || table.Occupancy.Width == 0) {
			t.Fatalf("the set has %+v, %+v and sieves %+v", table.Occupancy, table.Buckets, table.Sieves)
		}
		for _, p := range prefixes {
			probes = append(probes, sets.Within(rng, p), sets.Within(rng, netip.PrefixFrom(p.Addr(), p.Bits()-2)))
		}
		for _, probe := range probes {
			if got, want := contains(table, probe), set.Contains(probe); got != want {
				t.Fatalf("%v: got %v, want %v", probe, got, want)
			}
		}
	}
}

// Each bucket has as many prefixes as fit, so none spills.
func TestFullBuckets(t *testing.T) {
	address := func(n uint32) netip.Addr { return netip.AddrFrom4([4]byte(binary.BigEndian.AppendUint32(nil, n))) }
	const step, count = 1 << (32 - minBucketWidth) / lanes, 200_000
	var prefixes []netip.Prefix
	for i := range uint32(count) {
		prefixes = append(prefixes, netip.PrefixFrom(address(i*step+step-1), 32))
	}
	table := NewPrefixes(prefixes)
	if table.Buckets.Width != minBucketWidth || table.Root.IsNode() {
		t.Fatalf("the set has %+v, and the root %#x", table.Buckets, table.Root)
	}
	for i := range uint32(2 * count) {
		if table.Contains32(i*step) || table.Contains32(i*step+step-2) || table.Contains32(i*step+step-1) != (i < count) {
			t.Fatalf("wrong answer around %v", address(i*step))
		}
	}
}

func TestFewForgedSourcesReachTheTrie(t *testing.T) {
	rng := testbed.Rand(t)
	for _, list := range sets.Lists() {
		set := sets.Union(list.Draw(rng, 100_000))
		prefixes := set.Prefixes()
		table := NewPrefixes(prefixes)
		for _, bits := range []int{list.ForgedBits, list.NearBits} {
			sources, passed := slices.DeleteFunc(sets.Sources(rng, prefixes, bits, 10_000), set.Contains), 0
			for _, source := range sources {
				key := append(source.AsSlice(), make([]byte, 12)...)
				if table.sift(binary.BigEndian.Uint64(key), binary.BigEndian.Uint64(key[8:])) {
					passed++
				}
			}
			if passed > len(sources)/15 {
				t.Errorf("%s: %d of %d sources that keep %d bits pass %+v", list.Name, passed, len(sources), bits, table.Sieves)
			}
		}
	}
}
