package scanner

import "github.com/cilium/ebpf/asm"

// This file has the first pass of a sweep for a few pairs. It compares four pairs at once, as the 16-bit lanes of a register.
//
// The top bit of each lane is cleared. An XOR then zeroes the lanes that hold the first pair, and taking 1
// from every lane sets the top bit of those. Both steps can be undone, so the next XOR needs no fresh copy,
// and the top bit stays set, since a lane cannot hold two of the pairs. A key of 0 needs no XOR, so its step joins the one before.
//
//	if the blocks are many:
//		skip groups of them, up to the first group that has a pair
//	for each block that is left:
//		if it has a pair: set its bit of the suspects

const (
	laneTops, laneWord, laneMasks, laneOnes = r0, r1, r3, r4
	// A group shares the instructions that a turn of the loop takes, which are a quarter of a lone block's.
	blocksPerGroup = 4
)

func (f *function) compareLanes(s sweep, outside string) {
	frame := f.Frame
	f.hiddenZero(r0)
	found, steps := f.Keep(r0), f.loadLaneKeys(s)
	f.Unless(asm.JSLE.Imm(left, 2*blocksPerGroup, ""), func() { f.skipCleanGroups(s, steps, outside) })
	hit, resume, done := f.NewLabel(), f.NewLabel(), f.NewLabel()
	f.eachBlock(s, outside, func() {
		f.testLanes(s, steps, 1, hit)
		f.Bind(resume)
	})
	f.Emit(asm.Ja.Label(done))
	f.Bind(hit)
	f.Emit(
		asm.Mov.Reg(r1, left), asm.Sub.Imm(r1, 1), asm.Mov.Imm(r0, 1), asm.LSh.Reg(r0, r1),
		found.Load(r1, stack), asm.Or.Reg(r1, r0), found.Store(stack, r1), asm.Ja.Label(resume),
	)
	f.Bind(done)
	f.Emit(found.Load(suspects, stack))
	f.Frame = frame
}

// loadLaneKeys returns the steps that compare a word with them.
func (f *function) loadLaneKeys(s sweep) (steps []asm.Instruction) {
	f.get(laneMasks, s.filter, prefilterLaneMask)
	f.Emit(asm.LoadImm(laneOnes, eachLane, asm.DWord))
	for i, key := range []asm.Register{asm.R6, asm.R7, asm.R8}[:s.keys] {
		field := prefilterKeys.Plus(8 * int16(i))
		if i > 0 && s.filter.known != 0 && f.value(s.filter, field) == 0 && steps[len(steps)-1].Src == laneOnes {
			f.Emit(asm.LoadImm(key, 2*eachLane, asm.DWord))
			steps[len(steps)-1].Src = key
			continue
		}
		f.get(key, s.filter, field)
		steps = append(steps, asm.Xor.Reg(laneWord, key), asm.Sub.Reg(laneWord, laneOnes))
	}
	return steps
}

// testLanes jumps if a pair is in the blocks that end at block.
func (f *function) testLanes(s sweep, steps []asm.Instruction, blocks int, hit string) {
	word := laneTops
	for probe := (1 - blocks) * s.probes(); probe < s.probes(); probe++ {
		if probe*s.stride&7 >= 2 { // an earlier word has its pair
			continue
		}
		f.Emit(asm.LoadMem(word, block, int16(s.gramEnd(probe)-2), asm.DWord), asm.And.Reg(word, laneMasks))
		for _, step := range steps {
			step.Dst = word
			f.Emit(step)
		}
		if word != laneTops {
			f.Emit(asm.Or.Reg(laneTops, word))
		}
		word = laneWord
	}
	f.Emit(asm.RSh.Imm(laneTops, 15), asm.JSet.Reg(laneTops, laneOnes, hit))
}

// skipCleanGroups leaves at least one block, and prepares eachBlock anew.
func (f *function) skipCleanGroups(s sweep, steps []asm.Instruction, outside string) {
	head, skipped := f.NewLabel(), f.NewLabel()
	f.BindLoop(head, blocksPerSweep/blocksPerGroup)
	f.Emit(asm.Add.Imm(block, int32(blocksPerGroup*s.length())))
	f.checkBlock(s, outside)
	f.testLanes(s, steps, blocksPerGroup, skipped)
	f.Emit(asm.Sub.Imm(left, blocksPerGroup), asm.JSGT.Imm(left, blocksPerGroup, head))
	f.Bind(skipped)
	// The verifier must forget which turn this was, or it would check the rest once for each.
	f.hiddenZero(r0)
	f.Emit(
		asm.Add.Reg(left, r0), asm.JGT.Imm(left, blocksPerSweep, outside),
		asm.Mov.Reg(r0, left), asm.Mul.Imm(r0, int32(s.length())), s.end.Load(r1, stack), asm.Sub.Reg(r1, r0),
	)
	f.pointAtBlock(s, s.reach()-s.length(), outside)
}
