package table

import (
	"maps"
	"slices"
	"testing"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

func TestDenseHashGivesEachKeyItsOwnSlot(t *testing.T) {
	rng := testbed.Rand(t)
	shapes := map[string]func(i uint32) uint32{
		"scattered":     func(uint32) uint32 { return rng.Uint32() },
		"one port":      func(i uint32) uint32 { return (10<<24+i)*0x9e3779b1 + 27015 },
		"one address":   func(i uint32) uint32 { return i },
		"a grid":        func(i uint32) uint32 { return i/20*0x9e3779b1 + i%20 + i%2<<17 },
		"wide and even": func(i uint32) uint32 { return i/4<<16 + i%4<<10 },
	}
	for _, name := range slices.Sorted(maps.Keys(shapes)) {
		for _, count := range []uint32{1, 2, 256 + rng.Uint32N(5000), 58_000} {
			var keys []uint32
			for i := range count {
				keys = append(keys, shapes[name](i))
			}
			keys = slices.Compact(slices.Sorted(slices.Values(keys)))
			h := NewDenseHash(keys)
			taken := make([]bool, len(h.Keys))
			for _, key := range keys {
				if taken[h.SlotOf(key)] {
					t.Fatalf("%s: %v shares its slot, among %d keys", name, key, count)
				}
				taken[h.SlotOf(key)] = true
			}
		}
	}
}
