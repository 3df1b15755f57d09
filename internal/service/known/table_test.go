package known

import (
	"testing"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

// A tag that fits costs a fetch from memory.
func TestTagsTurnAwayMostStrangers(t *testing.T) {
	const players, strangers = 100_000, 20_000
	rng := testbed.Rand(t)
	for _, scope := range []Scope{Everywhere, ScopeOf("game")} {
		table := Table{make([]uint64, keyWords), make([]uint64, slotsEnd+sets*setSlots/8)}
		for i := range table.Key {
			table.Key[i] = rng.Uint64()
		}
		for range players {
			table.Trust(IPv4Half<<32|Peer(rng.Uint32()), scope, 0, 1)
		}
		fits := 0
		for range strangers {
			all, tag := table.locate(IPv4Half<<32|Peer(rng.Uint32()), scope)
			for slot := all[0]; slot < all[0]+setWords; slot += slotWords {
				if *table.tag(slot) == tag {
					fits++
				}
			}
		}
		if fits > strangers/100 {
			t.Errorf("in scope %d, the tags of %d of %d strangers fit", scope, fits, strangers)
		}
	}
}
