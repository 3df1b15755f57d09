package table

import (
	"cmp"
	"math/bits"
	"math/rand/v2"
	"slices"
)

// MaxPerfectKeys keeps the number of slots within 16 bits.
const MaxPerfectKeys = 58_000

// A Perfect hash gives each of some keys of two words a slot of its own, and any other key some slot.
// It is Belazzougui, Botelho and Dietzfelbinger's "hash and displace", in 32-bit arithmetic that the IR can repeat.
type Perfect struct {
	// Weights sum a key to a hash, which BucketShift turns into an index of Multipliers.
	Weights     [2]uint32
	BucketShift uint32
	Multipliers []uint32
	Slots       uint32
}

func (p *Perfect) hash(key [2]uint32) uint32 { return key[0]*p.Weights[0] + key[1]*p.Weights[1] }

func (p *Perfect) spread(hash, multiplier uint32) uint32 {
	return hash * multiplier >> 16 * p.Slots >> 16
}

// Slot is below Slots.
func (p *Perfect) Slot(key [2]uint32) uint32 {
	hash := p.hash(key)
	return p.spread(hash, p.Multipliers[hash>>p.BucketShift])
}

// NewPerfect takes at most MaxPerfectKeys different keys. It returns nil if it has no luck, which is very rare.
func NewPerfect(keys [][2]uint32) *Perfect {
	const tries, keysPerBucket = 32, 4
	rng := rand.New(rand.NewPCG(0, 0)) // a policy always compiles to the same program
	bucketBits := bits.Len(uint(len(keys)/keysPerBucket + 1))
	for range tries {
		p := &Perfect{
			Weights:     [2]uint32{rng.Uint32() | 1, rng.Uint32() | 1},
			BucketShift: uint32(32 - bucketBits), Multipliers: make([]uint32, 1<<bucketBits),
			Slots: uint32(len(keys) + len(keys)/8 + 1),
		}
		if p.placeAll(keys, rng) {
			return p
		}
	}
	return nil
}

// placeAll starts with the fullest buckets, which need the most free slots.
func (p *Perfect) placeAll(keys [][2]uint32, rng *rand.Rand) bool {
	buckets, taken := make([][]uint32, len(p.Multipliers)), make([]bool, p.Slots)
	for _, key := range keys {
		hash := p.hash(key)
		buckets[hash>>p.BucketShift] = append(buckets[hash>>p.BucketShift], hash)
	}
	slices.SortStableFunc(buckets, func(a, b []uint32) int { return cmp.Compare(len(b), len(a)) })
	for _, hashes := range buckets {
		if len(hashes) > 0 && !p.place(hashes, taken, rng) {
			return false
		}
	}
	return true
}

// place finds a multiplier that sends the hashes of one bucket to free slots.
func (p *Perfect) place(hashes []uint32, taken []bool, rng *rand.Rand) bool {
	const tries = 1 << 16
	for range tries {
		multiplier, placed := rng.Uint32(), 0
		for ; placed < len(hashes) && !taken[p.spread(hashes[placed], multiplier)]; placed++ {
			taken[p.spread(hashes[placed], multiplier)] = true
		}
		if placed == len(hashes) {
			p.Multipliers[hashes[0]>>p.BucketShift] = multiplier
			return true
		}
		for _, hash := range hashes[:placed] {
			taken[p.spread(hash, multiplier)] = false
		}
	}
	return false
}
