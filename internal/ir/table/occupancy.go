package table

import "math/bits"

// An Occupancy is a bitmap of the blocks of IPv4 addresses that hold any prefix of a set. At a quarter of the size of the
// set's buckets, it stays in the cache where they do not, and most forged sources get no further.
type Occupancy struct {
	// The top Width bits of an address pick a bit of the words from entry At. Width is 0 if the set has no bitmap.
	At, Width int
}

// blockBitsPerBucket gives each bucket 32 blocks.
const blockBitsPerBucket = 5

// addOccupancy adds none if over a quarter of the blocks are taken. Its test would then often be mispredicted, and save little.
func (t *Prefixes) addOccupancy(prefixes []prefix) {
	width := t.Buckets.Width + blockBitsPerBucket
	words, taken := make([]Entry, 1<<width/64), 0
	for _, p := range prefixes {
		first, count := p.buckets(width)
		for block := first; block < first+count; block += 64 {
			words[block/64] |= ^Entry(0) >> (64 - min(count, 64)) << (block % 64)
		}
	}
	for _, word := range words {
		taken += bits.OnesCount64(uint64(word))
	}
	if 4*taken <= 1<<width {
		t.Occupancy, t.Entries = Occupancy{len(t.Entries), width}, append(t.Entries, words...)
	}
}

// isOccupied reports whether the set may hold an address.
func (t *Prefixes) isOccupied(address uint32) bool {
	block := int(address >> (32 - t.Occupancy.Width))
	return t.Occupancy.Width == 0 || t.Entries[t.Occupancy.At+block/64]>>(block%64)&1 != 0
}
