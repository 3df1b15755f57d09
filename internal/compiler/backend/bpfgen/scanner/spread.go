package scanner

import (
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/regex/prefilter"
)

// A spread is the marks of three-byte grams, indexed by some bits of each byte where they stand, so that a probe needs no hash:
//
//	mark = spread[gram & spreadMask]
//
// Those bits nearly tell letters apart. The table takes 1 MiB, but only an eighth of it can be reached.
type spread offset

const spreadMask = 0x0f_1f_ff

// wantsSpread weighs an instruction for each probe against hashed marks, which stay in the first-level cache if they are few.
// A probe loads the byte after its gram too, and at a stride of 1 that can lie past the block.
func wantsSpread(f *prefilter.Filter) bool {
	return f.Gram == 3 && f.Stride > 1 && len(f.Entries) >= min(16*f.Stride, 128)
}

func (t *tables) addSpread(f *prefilter.Filter) spread {
	marks := make([]byte, spreadMask+1)
	for _, gram := range spellCases(f, spreadMask<<8&^f.Mask()) {
		marks[gram>>8&spreadMask] = 1
	}
	return spread(t.add(marks))
}

func (at spread) prober(f *function, s sweep) prober {
	f.Emit(f.address(base, offset(at)))
	return func(dst asm.Register, probe int) {
		f.Emit(
			asm.LoadMem(dst, block, int16(s.gramEnd(probe))-3, asm.Word), asm.And.Imm32(dst, spreadMask),
			asm.Add.Reg(dst, base), asm.LoadMem(dst, dst, 0, asm.Byte),
		)
	}
}
