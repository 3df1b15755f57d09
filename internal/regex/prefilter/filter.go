// Package prefilter finds the few places in a payload at which a pattern may match, without reading all of it.
//
// A factor is a run of byte sets that a match must hold. If it is n bytes long and each of its q-grams is
// indexed, then a probe every n-q+1 bytes cannot miss it.
package prefilter

import (
	"math/bits"
	"slices"

	"github.com/baleen-xdp/baleen/internal/regex/syntax"
)

// A Factor is what a match holds from some position on: a byte of each set, in order.
type Factor []syntax.ByteSet

// A Shape says how a prefilter reads: Gram bytes in every Stride.
type Shape struct{ Gram, Stride int }

// MaxStride is the longest that a shape has.
const MaxStride = 16

// Span is the length of factor that the shape needs.
func (s Shape) Span() int { return s.Stride + s.Gram - 1 }

// Hashed reports whether grams are hashed. Pairs are few enough to index a table as they are.
func (s Shape) Hashed() bool { return s.Gram > 2 }

// caseBit is dropped from hashed grams, so that a caseless factor needs no more entries than another.
const caseBit = 0x20

// Mask turns the four bytes that end at a probe, read as little-endian, into its gram.
func (s Shape) Mask() uint32 {
	mask := ^uint32(0) << (32 - 8*s.Gram)
	if s.Hashed() {
		mask &^= caseBit * 0x01010101
	}
	return mask
}

// HashMultiplier is odd, and mixes every byte of a gram into the top bits of the product.
const HashMultiplier = 0x2c9277b5

// The sizes of a table of marks, as powers of two. The largest is as much as a second-level cache holds.
const (
	minMarkBits = 12
	maxMarkBits = 18
)

// MaxMarks is the most that a prefilter has.
const MaxMarks = 1 << maxMarkBits

// CheckSize is the number of bytes that an Entry tests before any automaton runs.
const CheckSize = 8

// An Entry says that a gram occurs in a factor. Its distances count back from the end of the gram.
type Entry struct {
	Mask, Value uint64 // what the checked bytes must be
	Gram        uint32
	Factor      uint32 // the caller's number for it
	FactorBack  int8
	CheckBack   int8
	// Around is what the eight bytes must be that end Overhang past the gram. Its place is the same for every entry.
	Around Screen
}

// Overhang is how far a Screen reaches past its gram.
const Overhang = 2

// A Screen passes the little-endian words that agree with Value in the bits of Mask.
type Screen struct{ Mask, Value uint64 }

// Or returns a screen that passes all that either does.
func (s Screen) Or(other Screen) Screen {
	mask := s.Mask & other.Mask &^ (s.Value ^ other.Value)
	return Screen{mask, s.Value & mask}
}

func around(factor Factor, gramEnd int) (s Screen) {
	first := gramEnd + Overhang - CheckSize
	for i := max(first, 0); i < min(first+CheckSize, len(factor)); i++ {
		fixed, shift := fixedBits(factor[i]), 8*(i-first)
		s.Mask, s.Value = s.Mask|uint64(fixed)<<shift, s.Value|uint64(factor[i].Min()&fixed)<<shift
	}
	return s
}

// A Filter is an index of factors.
type Filter struct {
	Shape
	Marks       []uint64 // a bit for each gram*Multiplier>>MarkShift: is it worth a look at the bucket?
	Multiplier  uint32
	MarkShift   uint8
	BucketShift uint8
	Buckets     []uint32 // by gram*HashMultiplier>>BucketShift, where its entries start; then where the last ends
	Entries     []Entry
}

// Marked reports whether a gram may be in the index.
func (f *Filter) Marked(gram uint32) bool {
	i := gram * f.Multiplier >> (f.MarkShift & 31)
	return f.Marks[i/64]>>(i%64)&1 != 0
}

// Bucket returns entries that include all those of gram.
func (f *Filter) Bucket(gram uint32) []Entry {
	i := f.bucketOf(gram)
	return f.Entries[f.Buckets[i]:f.Buckets[i+1]]
}

func (f *Filter) bucketOf(gram uint32) uint32 { return gram * HashMultiplier >> f.BucketShift }

// add indexes the first Span sets of a factor.
func (f *Filter) add(factor Factor, number uint32) {
	for end := f.Gram; end <= f.Span(); end++ {
		entry := check(factor, end-f.Gram, end)
		entry.Factor, entry.Around = number, around(factor, end)
		for _, entry.Gram = range f.grams(factor[end-f.Gram : end]) {
			f.Entries = append(f.Entries, entry)
		}
	}
}

func (s Shape) grams(sets Factor) []uint32 {
	grams := []uint32{0}
	for _, set := range sets {
		if s.Hashed() {
			set = folded(set)
		}
		var longer []uint32
		for b := range set.All() {
			for _, gram := range grams {
				longer = append(longer, gram>>8|uint32(b)<<24)
			}
		}
		grams = longer
	}
	return grams
}

// folded clears caseBit in each member.
func folded(set syntax.ByteSet) syntax.ByteSet {
	for i, word := range set {
		set[i] = (word | word>>caseBit) & (1<<caseBit - 1)
	}
	return set
}

// check picks the bytes that best tell a factor from other text with the same gram.
// They may start before the factor, but never end after it.
func check(factor Factor, gramStart, gramEnd int) Entry {
	var best Entry
	var mask, value uint64
	scores, bestScore := make([]int, len(factor)), -1
	for i, set := range factor {
		fixed := fixedBits(set)
		mask, value = mask>>8|uint64(fixed)<<56, value>>8|uint64(set.Min()&fixed)<<56
		// A byte that the gram has too says little: floods are often one byte repeated.
		if scores[i] = bits.OnesCount8(fixed); !slices.Contains(factor[gramStart:gramEnd], set) {
			scores[i] *= 4
		} else if i >= gramStart && i < gramEnd {
			scores[i] = 0
		}
		score := 0
		for _, s := range scores[max(i+1-CheckSize, 0) : i+1] {
			score += s
		}
		if score >= bestScore {
			bestScore = score
			best = Entry{Mask: mask, Value: value, FactorBack: int8(gramEnd), CheckBack: int8(gramEnd - (i + 1 - CheckSize))}
		}
	}
	return best
}

// fixedBits returns the bits in which all members of a set agree.
func fixedBits(set syntax.ByteSet) byte {
	fixed, first := byte(0xff), set.Min()
	for b := range set.All() {
		if fixed &^= b ^ first; fixed == 0 {
			break
		}
	}
	return fixed
}

// seal builds the tables once all factors are added.
func (f *Filter) seal() {
	const sparseness = 9 // one mark in 512 is set, while the table may grow
	sizeBits := bits.Len(uint(len(f.Entries)))
	markBits := 16
	if f.Multiplier = 1; f.Hashed() {
		f.Multiplier, markBits = HashMultiplier, min(max(sizeBits+sparseness, minMarkBits), maxMarkBits)
	}
	f.MarkShift, f.Marks = uint8(32-markBits), make([]uint64, 1<<markBits/64)
	for _, e := range f.Entries {
		i := e.Gram * f.Multiplier >> f.MarkShift
		f.Marks[i/64] |= 1 << (i % 64)
	}
	for bucketBits := min(sizeBits+1, maxMarkBits); f.Buckets == nil || slices.Max(f.Buckets) > MaxBucket; bucketBits++ {
		f.BucketShift, f.Buckets = uint8(32-bucketBits), make([]uint32, 1<<bucketBits+1)
		for _, e := range f.Entries {
			f.Buckets[f.bucketOf(e.Gram)+1]++
		}
	}
	for i := 1; i < len(f.Buckets); i++ {
		f.Buckets[i] += f.Buckets[i-1]
	}
	slices.SortStableFunc(f.Entries, func(a, b Entry) int { return int(f.bucketOf(a.Gram)) - int(f.bucketOf(b.Gram)) })
}
