package scanner

import (
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/regex/prefilter"
)

// screenedInACrowd is enough to find a match in a payload that is full of them.
const screenedInACrowd = 2

// screenedPerSearch probes take about as long as one search for a whole list.
const screenedPerSearch = 16

// screenSuspects is the second pass of a sweep. Each turn screens one marked probe. It reads its block's marks anew, since the
// verifier would walk every combination of branches that join again.
//
//	while there are suspects:
//		on the third turn, if the suspects are many and the list has one search for all: leave them to that
//		take the last, and its last marked probe that is not screened yet
//		if that passes its screen: return the suspects
//		if the block has no other: clear it
func (f *function) screenSuspects(s sweep, found, clean string) {
	frame := f.Frame
	blockEnd := bpfasm.Field{At: f.Reserve(8), Size: asm.Word}
	unscreened := blockEnd.Plus(4)
	mark := f.prober(s)
	f.Emit(unscreened.Set(stack, -1))
	turns := s.screened()
	if s.crowded != "" {
		turns = min(turns, screenedPerSearch)
	}
	f.Loop(left, turns, func(string) {
		if s.crowded != "" {
			f.Unless(asm.JNE.Imm(left, screenedInACrowd, ""), func() {
				f.countBits(suspects)
				f.Emit(asm.JGT.Imm(r0, int32(turns-screenedInACrowd), s.crowded))
			})
		}
		f.probeLastSuspect(s, mark, blockEnd, found)
		f.Emit(unscreened.Load(r2, stack), asm.And.Reg32(r2, r1))
		f.lowestBit(r2)
		f.Emit(asm.Mov.Reg(r1, r2), asm.Sub.Imm(r1, 1), asm.And.Reg(r2, r1), unscreened.Store(stack, r2))
		f.screen(s, blockEnd, found)
		f.Emit( // R0 is -1 if the block is done, and else 0
			unscreened.Load(r1, stack), asm.Mov.Reg(r0, r1), asm.Sub.Imm(r0, 1), asm.ArSh.Imm(r0, 63), asm.Or.Reg(r1, r0), unscreened.Store(stack, r1),
			asm.Add.Reg(r0, suspects), asm.And.Reg(suspects, r0), asm.JEq.Imm(suspects, 0, clean),
		)
	})
	f.Emit(asm.Ja.Label(found))
	f.Frame = frame
}

// probeLastSuspect stores where that block ends, and leaves its marks in R1, with that of its last probe lowest.
func (f *function) probeLastSuspect(s sweep, mark prober, blockEnd bpfasm.Field, outside string) {
	f.lowestBit(suspects)
	f.Emit(asm.Mul.Imm(r0, int32(s.length())), s.end.Load(r1, stack), asm.Sub.Reg32(r1, r0), blockEnd.Store(stack, r1))
	f.pointAtBlock(s, s.reach(), outside)
	f.checkBlock(s, outside)
	f.Emit(asm.Mov.Imm(r1, 0))
	for probe := range s.probes() {
		if mark(r0, probe); f.readsBits(s) {
			f.Emit(asm.And.Imm(r0, 1))
		}
		f.Emit(asm.LSh.Imm(r0, int32(s.probes()-1-probe)), asm.Or.Reg(r1, r0))
	}
}

// screen takes in R0 the number of a probe, counted back from blockEnd. It jumps if the eight bytes around the gram pass one of
// its screens, or cannot be read.
func (f *function) screen(s sweep, blockEnd bpfasm.Field, passed string) {
	const slot, word, wanted = r0, block, r1
	f.Emit(asm.Mul.Imm(r0, int32(s.stride)), blockEnd.Load(r1, stack), asm.Sub.Reg(r1, r0), asm.Add.Imm(r1, int32(prefilter.Overhang-s.slack())))
	// The first block reaches back over bytes that must not count, so a probe there gives way to the first that may.
	f.Emit(s.start.Load(r0, stack), asm.Add.Imm(r0, s.skip+shortestGram+prefilter.Overhang))
	f.raiseTo(r1, r0)
	if s.probed != (bpfasm.Field{}) {
		f.Emit(s.probed.Store(stack, r1))
	}
	f.pointAtBlock(s, prefilter.CheckSize, passed)
	f.checkBlock(s, passed)
	f.Emit(asm.LoadMem(slot, block, -prefilter.Overhang-gramSize, asm.Word), asm.LoadMem(word, block, -prefilter.CheckSize, asm.DWord))
	f.Emit(f.operand(asm.And, r1, s.filter, prefilterMask)(slot), asm.Mul.Imm32(slot, prefilter.HashMultiplier))
	f.Emit(f.operand(asm.RSh, r1, s.filter, prefilterScreenShift)(slot), asm.LSh.Imm32(slot, slotShift))
	if s.filter.known != 0 {
		f.follow(r1, s.filter, prefilterScreens)
		f.Emit(asm.Add.Reg(slot, r1))
	} else {
		f.Emit(f.operand(asm.Add, r1, s.filter, prefilterScreens)(slot))
		f.locate(r1, slot)
		f.Emit(asm.Mov.Reg(slot, r1))
	}
	for way := range int16(screensPerSlot) {
		f.Emit(
			asm.LoadMem(wanted, slot, screenSize*way+8, asm.DWord), asm.Xor.Reg(wanted, word),
			asm.LoadMem(frameStop, slot, screenSize*way, asm.DWord), asm.And.Reg(wanted, frameStop), asm.JEq.Imm(wanted, 0, passed),
		)
	}
}
