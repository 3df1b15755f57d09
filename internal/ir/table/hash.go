package table

import (
	"cmp"
	"math/bits"
	"math/rand/v2"
	"slices"
)

// A Hash gives each of a set of keys a slot of its own, so that one comparison tells whether a number is in the set.
type Hash struct {
	Slot Scatter
	// If there are Nudges, the slot is XORed with Nudges[Bucket.Of(key)].
	Bucket Scatter
	Nudges []uint32
	// Keys is indexed by slot. A free slot holds a key that belongs in another.
	Keys []uint32
}

// A Scatter is the hash function key * Factor >> Shift, in 32 bits.
type Scatter struct{ Factor, Shift uint32 }

// Of hashes a key.
func (s Scatter) Of(key uint32) uint32 { return key * s.Factor >> s.Shift }

// SlotOf returns the only slot that can hold a key.
func (h *Hash) SlotOf(key uint32) uint32 {
	if h.Nudges == nil {
		return h.Slot.Of(key)
	}
	return h.Slot.Of(key) ^ h.Nudges[h.Bucket.Of(key)]
}

// maxDirectKeys is the most keys for which NewHash looks for a function that needs no nudges. Its table is then up to 4 KiB.
const maxDirectKeys = 63

// NewHash takes two or more different keys. The result depends only on them.
func NewHash(keys []uint32) *Hash {
	return searchHash(keys, bits.Len(uint(len(keys)))+1, 1, len(keys) <= maxDirectKeys)
}

// NewDenseHash is for thousands of keys whose tables should stay in the cache. It usually has half the slots, and takes longer to find.
func NewDenseHash(keys []uint32) *Hash {
	return searchHash(keys, bits.Len(uint(len(keys)+len(keys)/8+4)), 2, false)
}

// searchHash starts with slots of so many bits, and buckets of fewerBits less. A direct hash has no buckets.
func searchHash(keys []uint32, width, fewerBits int, direct bool) *Hash {
	const triesPerSize = 200
	rng := rand.New(rand.NewPCG(1, 1))
	scatter := func(width int) Scatter { return Scatter{rng.Uint32() | 1, uint32(32 - width)} }
	for try := 0; ; try++ {
		slotBits := width + try/triesPerSize
		h := &Hash{Slot: scatter(slotBits), Keys: slices.Repeat(keys[:1], 1<<slotBits)}
		if !direct {
			h.Bucket, h.Nudges = scatter(slotBits-fewerBits), make([]uint32, 1<<(slotBits-fewerBits))
		}
		if h.place(keys) {
			return h
		}
	}
}

// place seats the buckets from the fullest down, each at the first nudge that frees all its keys' slots.
func (h *Hash) place(keys []uint32) bool {
	buckets, nudges := [][]uint32{keys}, uint32(1)
	if h.Nudges != nil {
		buckets, nudges = make([][]uint32, len(h.Nudges)), uint32(len(h.Keys))
		for _, key := range keys {
			buckets[h.Bucket.Of(key)] = append(buckets[h.Bucket.Of(key)], key)
		}
		slices.SortStableFunc(buckets, func(a, b []uint32) int { return cmp.Compare(len(b), len(a)) })
	}
	taken := make([]bool, len(h.Keys))
	for _, bucket := range buckets {
		nudge := uint32(0)
		for slices.ContainsFunc(bucket, func(key uint32) bool { return taken[h.Slot.Of(key)^nudge] }) {
			if nudge++; nudge == nudges {
				return false
			}
		}
		for _, key := range bucket {
			slot := h.Slot.Of(key) ^ nudge
			if taken[slot] {
				return false
			}
			if taken[slot], h.Keys[slot] = true, key; h.Nudges != nil {
				h.Nudges[h.Bucket.Of(key)] = nudge
			}
		}
	}
	return true
}
