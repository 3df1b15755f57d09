package table

import (
	"maps"
	"slices"
	"testing"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

func TestPerfectGivesEachKeyItsOwnSlot(t *testing.T) {
	rng := testbed.Rand(t)
	shapes := map[string]func(i uint32) [2]uint32{
		"scattered":     func(uint32) [2]uint32 { return [2]uint32{rng.Uint32(), rng.Uint32N(1 << 22)} },
		"one port":      func(i uint32) [2]uint32 { return [2]uint32{10<<24 + i, 27015} },
		"one address":   func(i uint32) [2]uint32 { return [2]uint32{0, i} },
		"a grid":        func(i uint32) [2]uint32 { return [2]uint32{i / 20, i%20 + i%2<<17} },
		"wide and even": func(i uint32) [2]uint32 { return [2]uint32{i / 4 << 16, i % 4 << 10} },
	}
	for _, name := range slices.Sorted(maps.Keys(shapes)) {
		for _, count := range []uint32{1, 2, 256 + rng.Uint32N(5000), MaxPerfectKeys} {
			var keys [][2]uint32
			for i := range count {
				keys = append(keys, shapes[name](i))
			}
			p := NewPerfect(keys)
			if p == nil {
				t.Fatalf("%s: no hash for %d keys", name, count)
			}
			taken := make([]bool, p.Slots)
			for _, key := range keys {
				if taken[p.Slot(key)] {
					t.Fatalf("%s: %v shares its slot, among %d keys", name, key, count)
				}
				taken[p.Slot(key)] = true
			}
		}
	}
}
