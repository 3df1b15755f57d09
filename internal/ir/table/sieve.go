package table

import (
	"math"
	"math/bits"
	"slices"
)

// A Sieve is a Bloom filter of prefixes of one length. A longer prefix counts as its first Length bits.
// A key may be in it if the two bits that its hash picks in one word are set.
//
// A large trie has a few sieves ahead of it, which turn away nearly every address that it lacks, however close to a
// listed one. Together they take 2 to 4 bytes a prefix. No read of theirs waits for another, as those of the trie do.
type Sieve struct {
	Length int
	// The sieve has 1<<Width words, from entry At. The top bits of the hash pick one.
	At, Width int
}

// Multiplier is that of a sieve's hash.
const Multiplier = 0x9e3779b97f4a7c15

const (
	// A smaller trie fits in a core's own cache, where it is as fast as a sieve.
	minSifted = 1 << 14
	// A word of a sieve has two to four prefixes, and lets 0.5% to 2% of other keys through.
	prefixesPerWord = 4
	// sievePrice is the cost of one more sieve, in bits lost from each prefix.
	sievePrice = 2
)

// BitShifts says where in the hash the numbers of the two bits are.
func (s Sieve) BitShifts() (first, second int) { return 64 - s.Width - 12, 64 - s.Width - 6 }

// place returns a key's entry, and its bits there.
func (s Sieve) place(high, low uint64) (int, Entry) {
	var hash uint64
	if s.Length <= 64 {
		hash = high >> (64 - s.Length) * Multiplier
	} else {
		hash = high * Multiplier
		hash = (hash ^ hash>>32 + low>>(128-s.Length)) * Multiplier
	}
	first, second := s.BitShifts()
	return s.At + int(hash>>(64-s.Width)), 1<<(hash>>first&63) | 1<<(hash>>second&63)
}

// sift reports whether the trie may hold a key.
func (t *Prefixes) sift(high, low uint64) bool {
	for _, s := range t.Sieves {
		if at, mask := s.place(high, low); t.Entries[at]&mask == mask {
			return true
		}
	}
	return t.Sieves == nil
}

func (t *Prefixes) addSieves(prefixes []prefix) {
	if len(prefixes) < minSifted {
		return
	}
	var counts [129]int
	for _, p := range prefixes {
		counts[p.length]++
	}
	var byLength [129]Sieve
	lengths := append(sieveLengths(prefixes, counts), len(counts))
	for i, length := range lengths[:len(lengths)-1] {
		count := 0
		for _, n := range counts[length:lengths[i+1]] {
			count += n
		}
		s := Sieve{Length: length, At: len(t.Entries), Width: max(bits.Len(uint(count/prefixesPerWord)), 3)}
		t.Sieves, t.Entries = append(t.Sieves, s), append(t.Entries, make([]Entry, 1<<s.Width)...)
		for longer := length; longer < lengths[i+1]; longer++ {
			byLength[longer] = s
		}
	}
	for _, p := range prefixes {
		at, mask := byLength[p.length].place(p.half[0], p.half[1])
		t.Entries[at] |= mask
	}
	// The largest is the likeliest to hold a listed address, and its read takes the longest.
	slices.SortStableFunc(t.Sieves, func(a, b Sieve) int { return b.Width - a.Width })
}

// sieveLengths picks lengths so that the bits which prefixes lose, and the price of the sieves, are least in sum.
func sieveLengths(prefixes []prefix, counts [129]int) []int {
	shapes := sampleShapes(prefixes, counts)
	// For a sieve of each length and the longer ones after it: their least cost, and the length of the next.
	var cost, next [130]int
	shortest := len(counts)
	for length := 128; length > 0; length-- {
		if counts[length] == 0 {
			continue
		}
		shortest, cost[length] = length, math.MaxInt
		lost, sum := lostBits(shapes, uint8(length)), sievePrice*len(shapes)
		for after := length + 1; after <= len(counts); after++ {
			sum += lost[after-1]
			if (after == len(counts) || counts[after] > 0) && sum+cost[after] < cost[length] {
				cost[length], next[length] = sum+cost[after], after
			}
		}
	}
	var lengths []int
	for length := shortest; length < len(counts); length = next[length] {
		lengths = append(lengths, length)
	}
	return lengths
}

// A shape is a prefix's length, and the bits that it shares with the one before.
type shape struct{ length, shared uint8 }

// sampleShapes bounds the work for a long list. It takes runs of prefixes, which keeps neighbours together,
// and all those of rare lengths, since one of them can shadow many others.
func sampleShapes(prefixes []prefix, counts [129]int) (shapes []shape) {
	const sample, run, rare = 1 << 16, 1 << 9, 1 << 7
	var before prefix
	for i, p := range prefixes {
		if i/run%(1+len(prefixes)/sample) != 0 && counts[p.length] > rare {
			continue
		}
		shared := bits.LeadingZeros64(p.half[0] ^ before.half[0])
		if shared == 64 {
			shared += bits.LeadingZeros64(p.half[1] ^ before.half[1])
		}
		shapes, before = append(shapes, shape{uint8(p.length), uint8(shared)}), p
	}
	return shapes
}

// lostBits returns, by length, what is lost once a sieve takes the prefixes of that length too.
// A prefix that is cut short lets through the addresses around its neighbours as well, so their bits count with its own.
func lostBits(shapes []shape, length uint8) (lost [129]int) {
	shortest, sum := uint8(128), 0
	for _, s := range shapes {
		if s.shared < length {
			lost[shortest] += sum
			shortest, sum = 128, 0
		}
		if s.length > length {
			shortest, sum = min(shortest, s.length), sum+int(s.length-length)
		}
	}
	lost[shortest] += sum
	return lost
}
