package bitstream

import (
	"encoding/binary"
	"math/bits"
)

// A Swap trades the bits of Mask in one word for those of Mask<<Shift in the word Apart before it.
type Swap struct {
	Apart, Shift int
	Mask         uint64
}

// Swaps turn eight little-endian words into the eight planes of their bytes: bit n of word b is bit b of byte n.
// Each is made between all words whose indexes differ only in the bit Apart.
var Swaps = [...]Swap{
	{4, 32, 0x00000000ffffffff}, {2, 16, 0x0000ffff0000ffff}, {1, 8, 0x00ff00ff00ff00ff},
	{4, 4, 0x0f0f0f0f0f0f0f0f}, {2, 2, 0x3333333333333333}, {1, 1, 0x5555555555555555},
}

// A Sheet is the rows of one payload.
type Sheet struct {
	words int
	rows  [Rows][Words]uint64
}

// Read describes a payload of up to MaxLength bytes.
func (s *Sheet) Read(payload []byte) {
	s.words = len(payload)/64 + 1
	for i := range s.words {
		var block [64]byte
		present := uint64(1)<<copy(block[:], payload[64*i:]) - 1
		planes := planesOf(&block)
		var through uint64
		lows, highs := nibbles(planes[:4]), nibbles(planes[4:])
		for n := range Row(16) {
			s.rows[High+n][i], s.rows[Low+n][i] = highs[n]&present, lows[n]
			if through |= lows[n]; n > 0 && n < 15 {
				s.rows[Through+n][i] = through
			}
		}
		s.rows[Letters][i], s.rows[Letters+1][i] = (highs[4]|highs[6])&present, (highs[5]|highs[7])&present
		s.rows[Bytes][i], s.rows[Offsets][i], s.rows[LastByte][i] = present, present<<1|1, 0
	}
	if last := len(payload) - 1; last >= 0 {
		s.rows[LastByte][last/64] = 1 << (last % 64)
	}
}

func planesOf(block *[64]byte) (words [8]uint64) {
	for i := range words {
		words[i] = binary.LittleEndian.Uint64(block[8*i:])
	}
	for _, swap := range Swaps {
		for i := range words {
			if i&swap.Apart != 0 {
				differ := (words[i-swap.Apart]>>swap.Shift ^ words[i]) & swap.Mask
				words[i] ^= differ
				words[i-swap.Apart] ^= differ << swap.Shift
			}
		}
	}
	return words
}

// nibbles returns, for each value of four planes, where they have it.
func nibbles(planes []uint64) (where [16]uint64) {
	where[0] = ^uint64(0)
	for bit, plane := range planes {
		for n := range 1 << bit {
			where[n], where[n+1<<bit] = where[n]&^plane, where[n]&plane
		}
	}
	return where
}

// Ends returns a bit for each offset at which a match ends, or nil if none does. The next call reuses the words.
func (s *Sheet) Ends(p Program) []uint64 {
	next := 0
	for ; next < len(p); next++ {
		if op := &p[next]; s.run(op) == 0 {
			next += int(op.Skip)
		}
	}
	if next > len(p) {
		return nil
	}
	return s.rows[Register][:s.words]
}

// run returns the union of the words that it writes.
func (s *Sheet) run(op *Op) (union uint64) {
	to, a, b, c := s.rows[op.To][:s.words], &s.rows[op.A], &s.rows[op.B], &s.rows[op.C]
	var carry uint64
	for i := range to {
		switch both := b[i] & c[i]; op.Kind {
		case Advance:
			to[i], carry = a[i]&both<<1|carry, a[i]&both>>63
		case Or:
			to[i] = a[i] | both
		case Xor:
			to[i] = a[i] ^ both
		case Shift:
			to[i], carry = a[i]|b[i]<<op.C|carry, b[i]>>(64-op.C)
		case Star:
			var sum uint64
			sum, carry = bits.Add64(a[i]&both, both, carry)
			to[i] = sum ^ both | a[i]
		}
		union |= to[i]
	}
	return union
}
