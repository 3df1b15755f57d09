package table

import (
	"encoding/binary"
	"net/netip"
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
