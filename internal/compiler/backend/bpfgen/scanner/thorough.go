package scanner

import (
	"cmp"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/regex"
	"github.com/baleen-xdp/baleen/internal/regex/bitstream"
	"github.com/baleen-xdp/baleen/internal/regex/prefilter"
)

// The thorough look works on the text: a copy of the frame, which needs no tests of bounds and is the same for a frame
// of several buffers. It has room on both sides for what a loop reads past the payload.
const (
	textMap  = "baleen_text"
	margin   = regex.LongReach
	textSize = margin + MaxFrame + 4096
)

var textParam = bpfasm.Memory(textSize)

// With a search for the whole list, little work is worth spending before it: it costs about a third of a byte read for each byte.
const (
	reachBeforeWhole  = 64
	budgetBeforeWhole = 64 // and an eighth of the payload's length
)

// searchesPerCall splits a long loop over two functions, since the verifier walks every turn.
const searchesPerCall = 256

// addTextMap declares a plain array with an entry for each CPU, since a per-CPU value stops at 32 KiB.
func addTextMap(b *bpfasm.Builder, size int) {
	cpus, _ := ebpf.PossibleCPU() // a system that cannot tell loads no program
	b.AddMap(&ebpf.MapSpec{Name: textMap, Type: ebpf.Array, KeySize: 4, ValueSize: uint32(size), MaxEntries: uint32(cmp.Or(b.CPUs, cpus, 1))})
}

// thoroughLook generates the stage (database, suspects, record of the first doubt):
//
//	copy the frame
//	if the scan's cursor has the probe that the quick look stopped at: confirm that, since it is usually a match
//	run each search from the first doubt on
//	for each prefilter from the first doubt on, and each 64 blocks of the payload:
//		sweep them, unless the quick look has; then check the suspects
//	if that was given up, and the list has a search for all those patterns: run that in place of their fallback scans
//	if the list has chains, and anything is pending: settle them
func (g *generator) thoroughLook() *bpfasm.Func {
	const at = asm.R8
	addTextMap(g.builder, textSize+g.most.chains.stateBytes())
	search := g.search()
	f := g.stage("thorough", 3)
	db, known := f.keepRecord(r3), f.Keep(r4)
	first, wasPending := f.keepWords(r5, r5)
	f.copyFrame()
	f.setBudget(db)
	var bucket *bpfasm.Func
	stopped := f.NewLabel()
	if g.most.prefilters > 0 {
		bucket = g.bucket()
		f.Emit(wasPending.Set(stack, pendingNone), first.Load(r5, stack))
		f.get(r0, db, databasePrefilters)
		f.Unless(asm.JLT.Reg(r5, r0, ""), func() { f.confirmProbed(bucket, stopped) })
	}
	if g.most.searches > 0 {
		searches := g.searches(search)
		f.Emit(first.Load(at, stack))
		f.loop(divideUp(g.most.searches, searchesPerCall), func(done string) {
			f.get(r4, db, databaseSearchesEnd)
			f.Emit(asm.JGE.Reg(at, r4, done), asm.Mov.Reg(r3, at), known.Load(r5, stack), known.Set(stack, unswept))
			f.try(searches)
			f.Emit(asm.Add.Imm32(at, searchesPerCall*searchSize))
		})
	}
	if g.most.prefilters == 0 {
		return f.Finish()
	}
	check := g.checkSuspects(bucket)
	f.Emit(scanPending.Load(r0, scan), wasPending.Store(stack, r0), first.Load(r0, stack))
	f.get(at, db, databasePrefilters)
	f.AtLeast(at, r0)
	confirmed := f.NewLabel()
	for range g.most.prefilters {
		f.get(r0, db, databasePrefiltersEnd)
		f.Emit(asm.JGE.Reg(at, r0, confirmed))
		f.eachSweep(at, known, func() {
			f.Emit(asm.Mov.Reg(r1, text), asm.Mov.Reg(r2, scan), asm.Mov.Reg(r3, at), asm.Mov.Reg(r4, r0), check.Call(), asm.JNE.Imm(r0, 0, stopped))
		})
		f.Emit(asm.Add.Imm32(at, prefilterSize))
	}
	f.Bind(confirmed)
	settleChains := f.NewLabel()
	if g.most.chains.histories > 0 {
		f.get(r3, db, databaseChains)
		f.Emit(asm.JEq.Imm(r3, 0, f.No), scanPending.Load(r0, scan), asm.JEq.Imm(r0, pendingNone, f.No))
		f.Bind(settleChains)
		f.Emit(wasPending.Load(r4, stack))
		f.try(g.chainsStage())
	}
	f.Return(0)
	f.Bind(stopped)
	f.Emit(scanPending.Load(r0, scan), asm.JNE.Imm(r0, pendingAll, f.Yes()))
	if g.most.chains.histories > 0 {
		f.get(r3, db, databaseChains)
		f.Emit(asm.JNE.Imm(r3, 0, settleChains))
	}
	f.get(r3, db, databaseWhole)
	f.Emit(asm.JEq.Imm(r3, 0, f.Yes()), wasPending.Load(r0, stack), scanPending.Store(scan, r0), asm.Mov.Imm(r4, unswept))
	f.try(search)
	return f.Finish()
}

// confirmProbed takes the prefilter in R5.
func (f *function) confirmProbed(bucket *bpfasm.Func, stopped string) {
	f.Emit(scanCursor.Load(r3, scan), asm.Sub.Imm(r3, prefilter.Overhang))
	f.Unless(asm.JSLE.Imm(r3, 0, ""), func() {
		f.pointAtText(r4, text, r3)
		f.locate(r1, r5)
		f.Emit(
			asm.LoadMem(r4, r4, -gramSize, asm.Word), prefilterMask.Load(r1, r1), asm.And.Reg32(r4, r1),
			asm.Mov.Reg(r1, text), asm.Mov.Reg(r2, scan), bucket.Call(), asm.JNE.Imm(r0, 0, stopped),
		)
	})
}

// copyFrame fills the text, whose pointer takes the place of the context. The helper copies at most directLimit bytes at once.
func (f *function) copyFrame() {
	const copied, end = asm.R8, asm.R9
	f.Emit(asm.FnGetSmpProcessorId.Call())
	f.Lookup(textMap, f.Keep(r0).At, f.No)
	f.Frame -= 8
	f.Emit(asm.Mov.Reg(copied, r0), scanEnd.Load(end, scan), asm.JGT.Imm(end, MaxFrame, f.No))
	copyFrom := func(from int32) {
		f.Emit(asm.Mov.Reg(r1, ctx), asm.Mov.Imm(r2, from), asm.Mov.Reg(r3, copied), asm.Add.Imm(r3, margin+from), asm.FnXdpLoadBytes.Call())
	}
	f.Unless(asm.JLE.Imm(end, directLimit, ""), func() {
		f.Emit(asm.Mov.Reg(r4, end), asm.Sub.Imm(r4, directLimit), asm.Mov.Imm(end, directLimit))
		copyFrom(directLimit)
	})
	f.Unless(asm.JLT.Imm(end, 1, ""), func() {
		f.Emit(asm.Mov.Reg(r4, end))
		copyFrom(0)
	})
	f.Emit(asm.Mov.Reg(text, copied))
}

// setBudget works out regex.StepCost, and from it the work budget.
func (f *function) setBudget(db record) {
	const length, step, budget = r1, r2, r3
	f.Emit(scanEnd.Load(length, scan), scanStart.Load(r0, scan), asm.Sub.Reg32(length, r0), asm.Mov.Reg(step, length))
	f.Unless(asm.JLE.Imm(step, bitstream.MaxLength, ""), func() {
		f.Emit(asm.LSh.Imm(step, regex.StepShift-regex.NFAShift), asm.Sub.Imm(step, regex.StepSetup))
	})
	f.Emit(asm.Add.Imm(step, regex.StepSetup), asm.RSh.Imm(step, regex.StepShift), scanStep.Store(scan, step))
	f.get(budget, db, databaseWorkBudget)
	f.get(r0, db, databaseWhole)
	f.Emit(asm.Mul.Reg(budget, step))
	f.Unless(asm.JEq.Imm(r0, 0, ""), func() {
		f.Emit(asm.Mov.Reg(budget, length), asm.RSh.Imm(budget, 3), asm.Add.Imm(budget, budgetBeforeWhole))
	})
	f.Emit(scanBudget.Store(scan, budget))
}

// eachSweep sweeps the text for the prefilter in a register that calls preserve, from the payload's end back. It runs
// found with any suspects in R0, and the end of their last block in the scan's cursor. Unless the slot holds unswept,
// it has the suspects of the whole payload.
func (f *function) eachSweep(filter asm.Register, known bpfasm.Field, found func()) {
	const shortestSweep = blocksPerSweep * (blockBytes - 2)
	f.Emit(scanEnd.Load(r0, scan), scanCursor.Store(scan, r0))
	blocksBack := func(dst asm.Register) { // it clobbers R0
		f.locate(r0, filter)
		f.Emit(prefilterStride.Load(dst, r0), prefilterProbes.Load(r0, r0), asm.Mul.Reg32(dst, r0), asm.Mul.Imm32(dst, blocksPerSweep))
		f.Emit(asm.Neg.Imm(dst, 0), scanCursor.Load(r0, scan), asm.Add.Reg(dst, r0))
	}
	f.loop(MaxFrame/shortestSweep+1, func(done string) {
		f.Emit(known.Load(r0, stack))
		f.Unless(asm.JNE.Imm(r0, unswept, ""), func() {
			blocksBack(r2)
			f.Emit(scanStart.Load(r0, scan))
			// A sweep takes no gram to end in the first byte that it is given, nor in the slack before its first block.
			f.locate(r1, filter)
			f.Emit(prefilterSlack.Load(r1, r1), asm.Sub.Reg(r2, r1), asm.Sub.Imm(r2, 1))
			f.Unless(asm.JSGE.Reg(r2, r0, ""), func() { f.Emit(asm.Mov.Reg(r2, r0)) })
			f.Emit(asm.Mov.Reg(r1, text), scanCursor.Load(r3, scan), asm.Mov.Reg(r4, filter))
			f.callSweep(f.textSweeps)
		})
		f.Emit(known.Set(stack, unswept))
		f.Unless(asm.JEq.Imm(r0, 0, ""), found)
		blocksBack(r2)
		f.Emit(scanStart.Load(r0, scan), asm.JSLE.Reg(r2, r0, done), scanCursor.Store(scan, r2))
	})
}

// searches generates the text stage (first, end, suspects of the first's guard), which runs up to searchesPerCall of them.
func (g *generator) searches(search *bpfasm.Func) *bpfasm.Func {
	f := g.textStage("searches", 3)
	end := f.Keep(r4)
	f.Emit(asm.Mov.Reg(cursor, r3), asm.Mov.Reg(r4, r5))
	f.loop(min(g.most.searches, searchesPerCall), func(done string) {
		f.Emit(asm.Mov.Reg(r3, cursor))
		f.try(search)
		f.Emit(asm.Add.Imm(cursor, searchSize), end.Load(r0, stack), asm.JGE.Reg(cursor, r0, done), asm.Mov.Imm(r4, unswept))
	})
	return f.Finish()
}
