package report

import (
	"cmp"
	"slices"

	"github.com/baleen-xdp/baleen/internal/verdict"
)

// topRoom is how many keys a top holds. No key with more than 2/topRoom of the packets is ever missing.
const topRoom = 1 << 13

// A top finds the most frequent keys of a stream. When it is full it forgets the lighter half, so a count is exact
// only since its key last came in.
type top[K comparable] struct {
	entries []entry[K]
	index   map[K]int
	// floor is the most packets that a key can have had when it was forgotten.
	floor uint64
}

type entry[K comparable] struct {
	key     K
	packets split
	// missed bounds the key's packets from before it came in.
	missed uint64
}

func newTop[K comparable]() *top[K] { return &top[K]{index: map[K]int{}} }

func (t *top[K]) add(key K, o verdict.Outcome) {
	i, known := t.index[key]
	if !known {
		if len(t.entries) == topRoom {
			t.forget()
		}
		i = len(t.entries)
		t.index[key], t.entries = i, append(t.entries, entry[K]{key: key, missed: t.floor})
	}
	t.entries[i].packets[o]++
}

func (t *top[K]) forget() {
	most := make([]uint64, len(t.entries))
	for i, e := range t.entries {
		most[i] = e.packets.total() + e.missed
	}
	slices.Sort(most)
	t.floor = most[len(most)/2]
	t.entries = slices.DeleteFunc(t.entries, func(e entry[K]) bool { return e.packets.total()+e.missed <= t.floor })
	clear(t.index)
	for i, e := range t.entries {
		t.index[e.key] = i
	}
}

// heaviest leaves out the keys that a forgotten one may outweigh.
func (t *top[K]) heaviest(n int) []entry[K] {
	sure := slices.DeleteFunc(slices.Clone(t.entries), func(e entry[K]) bool { return e.packets.total() <= t.floor })
	slices.SortStableFunc(sure, func(a, b entry[K]) int { return cmp.Compare(b.packets.total(), a.packets.total()) })
	return sure[:min(n, len(sure))]
}
