package table

// Buckets answers for most IPv4 addresses, listed or not, with one read of 16 bytes.
//
// The top Width bits of an address pick a bucket of two words, or eight lanes of 16 bits. A lane holds one prefix: the
// rest of its bits, then a 1, then a 0 for each bit that it leaves open. All the lanes of a word are compared at once.
// If a bucket has more than eight prefixes, its last lane is Spilled, and those that found no room are in the trie.
type Buckets struct {
	// Width is 0 if the set has no buckets. They are its first entries.
	Width int
}

// What generated code needs to compare lanes.
const (
	LaneOnes = 0x0001_0001_0001_0001
	LaneTops = 0x8000_8000_8000_8000
	// Spilled is a bucket's last lane, the top of its second word. Like emptyLane, it has a bit that no key has.
	Spilled = 0xffff
)

const (
	lanes, emptyLane = 8, 0x8001
	// minBucketWidth leaves 14 bits of an address, so that a lane has room for the 1 and for the top bit.
	minBucketWidth = 18
	// entriesPerPrefix is about what the trie and its sieves take.
	entriesPerPrefix = 3
)

// buckets returns the first bucket that holds an IPv4 prefix, and how many do.
func (p prefix) buckets(width int) (first, count int) {
	return int(p.half[0] >> (64 - width)), 1 << max(0, width-p.length)
}

// byBucket yields the prefixes of each bucket that has any: those that fit, and those that spill.
func byBucket(prefixes []prefix, width int, yield func(kept, spilled []prefix)) {
	for len(prefixes) > 0 {
		count := 1
		for count < len(prefixes) && (prefixes[count].half[0]^prefixes[0].half[0])>>(64-width) == 0 {
			count++
		}
		kept := count
		if count > lanes {
			kept = lanes - 1
		}
		yield(prefixes[:kept], prefixes[kept:count])
		prefixes = prefixes[count:]
	}
}

// bucketWidth picks the layout that takes the least memory, which is the likeliest to stay in the cache.
// It returns 0 if that has no buckets. Buckets that most prefixes spill from would only add a read.
func bucketWidth(prefixes []prefix) (best int) {
	least := entriesPerPrefix * len(prefixes)
	for width := minBucketWidth; 2<<width < least; width++ {
		spills := 0
		byBucket(prefixes, width, func(_, spilled []prefix) { spills += len(spilled) })
		if size := 2<<width + entriesPerPrefix*spills; size < least && 2*spills < len(prefixes) {
			best, least = width, size
		}
	}
	return best
}

// fillBuckets returns the prefixes that are left for the trie, which needs at least one.
func (t *Prefixes) fillBuckets(prefixes []prefix) (rest []prefix) {
	width := bucketWidth(prefixes)
	if width == 0 {
		return prefixes
	}
	t.Buckets.Width, t.Entries = width, make([]Entry, 2<<width)
	for i := range t.Entries {
		t.Entries[i] = emptyLane * LaneOnes
	}
	fill := func(bucket, lane int, value uint32) {
		t.Entries[2*bucket+lane/4] ^= Entry(emptyLane^value) << (lane % 4 * 16)
	}
	byBucket(prefixes, width, func(kept, spilled []prefix) {
		first, count := kept[0].buckets(width)
		for lane, p := range kept {
			for bucket := range count {
				fill(first+bucket, lane, t.Buckets.key(uint32(p.half[0]>>32))|1<<(32-max(p.length, width)))
			}
		}
		if len(spilled) > 0 {
			fill(first, lanes-1, Spilled)
			rest = append(rest, spilled...)
		}
	})
	t.addOccupancy(prefixes)
	if rest == nil {
		return prefixes[:1]
	}
	return rest
}

// KeyMask selects the bits of an address that do not pick the bucket.
func (b Buckets) KeyMask() uint32 { return 1<<(32-b.Width) - 1 }

func (b Buckets) key(address uint32) uint32 { return address & b.KeyMask() << 1 }

// searchBucket reports whether the address's bucket holds it, and whether the trie may.
func (t *Prefixes) searchBucket(address uint32) (found, spilled bool) {
	bucket, keys := t.Entries[address>>(32-t.Buckets.Width)*2:][:2], Entry(t.Buckets.key(address))*LaneOnes
	var zeros Entry
	for _, word := range bucket {
		compared := word ^ (LaneOnes - 1 - word) // in each lane, the bits above the lowest 1
		differences := (word ^ keys) & compared
		zeros |= (differences - LaneOnes) &^ differences
	}
	return zeros&LaneTops != 0, bucket[1]>>48 == Spilled
}
