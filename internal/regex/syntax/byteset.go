package syntax

import (
	"iter"
	"math/bits"
)

// A ByteSet is a set of byte values.
type ByteSet [4]uint64

// AnyByte holds all 256 values.
var AnyByte = ByteSet{}.Complement()

// Range returns the bytes from low to high, both included.
func Range(low, high byte) ByteSet {
	var s ByteSet
	for i := range s {
		if from, to := max(int(low)-64*i, 0), min(int(high)-64*i, 63); from <= to {
			s[i] = ^uint64(0) >> (63 - (to - from)) << from
		}
	}
	return s
}

// Single returns the set that holds b alone.
func Single(b byte) ByteSet { return Range(b, b) }

// Add puts b in the set.
func (s *ByteSet) Add(b byte) { s[b>>6] |= 1 << (b & 63) }

// Has reports whether b is in the set.
func (s ByteSet) Has(b byte) bool { return s[b>>6]>>(b&63)&1 != 0 }

// Len counts the members.
func (s ByteSet) Len() int {
	return bits.OnesCount64(s[0]) + bits.OnesCount64(s[1]) + bits.OnesCount64(s[2]) + bits.OnesCount64(s[3])
}

// Union returns the bytes that are in either set.
func (s ByteSet) Union(t ByteSet) ByteSet {
	return ByteSet{s[0] | t[0], s[1] | t[1], s[2] | t[2], s[3] | t[3]}
}

// Intersect returns the bytes that are in both sets.
func (s ByteSet) Intersect(t ByteSet) ByteSet {
	return ByteSet{s[0] & t[0], s[1] & t[1], s[2] & t[2], s[3] & t[3]}
}

// Complement returns the bytes that are not in the set.
func (s ByteSet) Complement() ByteSet { return ByteSet{^s[0], ^s[1], ^s[2], ^s[3]} }

// Min returns the lowest member, or 0 if there is none.
func (s ByteSet) Min() byte {
	for b := range s.All() {
		return b
	}
	return 0
}

// All yields the members in rising order.
func (s ByteSet) All() iter.Seq[byte] {
	return func(yield func(byte) bool) {
		for i, word := range s {
			for ; word != 0; word &= word - 1 {
				if !yield(byte(i<<6 + bits.TrailingZeros64(word))) {
					return
				}
			}
		}
	}
}
