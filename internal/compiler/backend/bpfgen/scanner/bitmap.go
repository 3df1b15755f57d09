package scanner

import (
	"math/bits"

	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/regex/prefilter"
)

// A bitmap replaces the marks of a tuned sweep if, as bytes, those would be dense and too large for the cache.
// A hash of the gram's first three bytes picks a byte of it, and the gram's last byte picks one of the 32 bits from there on:
//
//	mark = the word at bitmap[(gram&mask) * multiplier >> shift] >> last byte%32
type bitmap struct {
	at               offset
	mask, multiplier uint32
	shift            int
}

// wantsBitmap has a higher limit for a shorter gram, whose probes gain two instructions by it.
func wantsBitmap(f *prefilter.Filter) bool {
	return f.Hashed() && len(f.Entries) > roomyMarks<<(gramSize-f.Gram)
}

func (t *tables) addBitmap(f *prefilter.Filter) *bitmap {
	// Spelling out both cases of each letter would save the mask, but the chance hits of a denser table cost more.
	const bitsPerGram = 256
	b, grams := &bitmap{mask: f.Mask(), multiplier: prefilter.HashMultiplier}, spellCases(f, 0)
	if f.Gram == gramSize {
		b.multiplier <<= 8 // the last byte overflows
	}
	indexBits := min(bits.Len(uint(len(grams)*bitsPerGram/8)), maxMarkBits)
	b.shift = 32 - indexBits
	table := make([]byte, 1<<indexBits+3)
	for _, gram := range grams {
		bit := 8*(gram*b.multiplier>>b.shift) + gram>>24%32
		table[bit/8] |= 1 << (bit % 8)
	}
	b.at = t.add(table)
	return b
}

// prober takes seven or eight instructions, and leaves other bits above the mark.
func (b *bitmap) prober(f *function, s sweep) prober {
	f.Emit(f.address(base, b.at))
	// If each probe begins with the last byte of the one before, one load serves for both.
	abutting := s.stride == gramSize-1
	return func(dst asm.Register, probe int) {
		end, size := int16(s.gramEnd(probe)), asm.Byte
		if !abutting || probe == 0 {
			f.Emit(asm.LoadMem(shift, block, end-gramSize, asm.Word))
		}
		if abutting && probe < s.probes()-1 {
			size = asm.Word
		}
		f.Emit(
			asm.And.Imm32(shift, int32(b.mask)), asm.Mul.Imm32(shift, int32(b.multiplier)), asm.RSh.Imm32(shift, int32(b.shift)), asm.Add.Reg(shift, base),
			asm.LoadMem(dst, shift, 0, asm.Word), asm.LoadMem(shift, block, end-1, size), asm.RSh.Reg32(dst, shift),
		)
	}
}
