package scanner

import (
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/regex"
	"github.com/baleen-xdp/baleen/internal/regex/prefilter"
)

// checkSuspects generates the text stage (prefilter, suspects), which checks each of those blocks. The last of all ends at the scan's cursor.
func (g *generator) checkSuspects(bucket *bpfasm.Func) *bpfasm.Func {
	const remaining = asm.R8
	probe := g.probeBlock(bucket)
	f := g.textStage("suspects", 2)
	f.locate(r1, r3)
	f.Emit(asm.Mov.Reg(remaining, r4), prefilterStride.Load(r0, r1), prefilterProbes.Load(r1, r1), asm.Mul.Reg32(r0, r1))
	filter, length := f.keepWords(r3, r0)
	f.loop(blocksPerSweep, func(done string) {
		f.lowestBit(remaining)
		f.Emit(length.Load(r1, stack), asm.Mul.Reg32(r0, r1), scanCursor.Load(r3, scan), asm.Sub.Reg32(r3, r0), filter.Load(r4, stack))
		f.try(probe)
		f.clearLowestBit(remaining, done)
	})
	return f.Finish()
}

// spend adds the number in R1 to the work spent, and leaves the sum there. Past the budget, it gives confirming up. It clobbers R0.
func (f *function) spend(giveUp string) {
	f.Emit(scanSpent.Load(r0, scan), asm.Add.Reg32(r1, r0), scanSpent.Store(scan, r1), scanBudget.Load(r0, scan), asm.JGT.Reg(r1, r0, giveUp))
}

// giveUp returns the label at which a stage makes all patterns pending, and stops the scan.
func (f *function) giveUp() string {
	return f.OutOfLine(func() {
		f.Emit(scanPending.Set(scan, pendingAll))
		f.Return(1)
	})
}

// probeBlock generates the text stage (end of a block, prefilter), which hands each marked gram of the block to its bucket.
func (g *generator) probeBlock(bucket *bpfasm.Func) *bpfasm.Func {
	const gramEnd, filter = asm.R8, r5
	f := g.textStage("block", 2)
	offset, pointer, giveUp := f.Keep(r4), f.keepRecord(r4).pointer, f.giveUp()
	f.Emit(pointer.Load(filter, stack), prefilterSlack.Load(r0, filter), asm.Mov.Reg32(gramEnd, r3), asm.Sub.Reg32(gramEnd, r0), prefilterFee.Load(r1, filter))
	f.spend(giveUp)
	f.loop(blockBytes, func(done string) {
		f.Emit(scanStart.Load(r0, scan), asm.JLE.Reg(gramEnd, r0, done))
		f.pointAtText(r1, text, gramEnd)
		f.Emit(
			asm.LoadMem(r4, r1, -gramSize, asm.Word), prefilterMarkMask.Load(r0, filter), asm.And.Reg32(r4, r0),
			prefilterMultiplier.Load(r0, filter), asm.Mul.Reg32(r0, r4), prefilterMarkShift.Load(r1, filter), asm.RSh.Reg32(r0, r1),
			prefilterMarks.Load(r1, filter), asm.Add.Reg32(r0, r1),
		)
		f.locate(r1, r0)
		f.Emit(asm.LoadMem(r0, r1, 0, asm.Byte))
		f.Unless(asm.JEq.Imm(r0, 0, ""), func() {
			f.Emit(prefilterFee.Load(r1, filter))
			f.spend(giveUp)
			f.Emit(prefilterMask.Load(r0, filter), asm.And.Reg32(r4, r0), asm.Mov.Reg(r3, gramEnd), offset.Load(r5, stack))
			f.try(bucket)
			f.Emit(pointer.Load(filter, stack))
		})
		f.Emit(
			prefilterStride.Load(r0, filter), asm.Sub.Reg32(gramEnd, r0),
			prefilterProbes.Load(r0, filter), asm.Sub.Imm32(r0, 1), asm.JGE.Reg(counter, r0, done),
		)
	})
	return f.Finish()
}

// bucket generates the text stage (end of the gram, gram, prefilter). For each entry in the gram's bucket, it compares the gram
// and the entry's eight checked bytes with the text, and confirms the hit if they agree.
func (g *generator) bucket() *bpfasm.Func {
	const entry = asm.R8
	confirm := g.confirm()
	f := g.textStage("bucket", 3)
	at, gram := f.keepWords(r3, r4)
	f.locate(r1, r5)
	f.Emit(
		asm.Mul.Imm32(r4, prefilter.HashMultiplier), prefilterBucketShift.Load(r2, r1), asm.RSh.Reg32(r4, r2),
		asm.LSh.Imm32(r4, 2), prefilterBuckets.Load(r2, r1), asm.Add.Reg32(r4, r2),
	)
	f.locate(r1, r4)
	f.Emit(asm.LoadMem(r2, r1, 0, asm.Word), asm.LoadMem(r3, r1, 4, asm.Word), asm.Sub.Reg32(r3, r2), asm.JEq.Imm(r3, 0, f.No))
	left := f.Keep(r3)
	f.locate(entry, r2)
	f.loop(g.most.entries, func(done string) {
		next := f.NewLabel()
		f.Emit(
			at.Load(r3, stack), entryCheckBack.Load(r2, entry), asm.Sub.Reg32(r3, r2), asm.Add.Imm32(r3, margin),
			asm.JGT.Imm(r3, margin+MaxFrame, f.No), asm.Add.Reg(r3, text), asm.LoadMem(r0, r3, 0, asm.DWord),
			entryMask.Load(r2, entry), asm.And.Reg(r0, r2), entryValue.Load(r2, entry), asm.Xor.Reg(r0, r2),
			gram.Load(r1, stack), entryGram.Load(r2, entry), asm.Xor.Reg(r1, r2), asm.Or.Reg(r0, r1), asm.JNE.Imm(r0, 0, next),
			at.Load(r3, stack), entryFactorBack.Load(r2, entry), asm.Sub.Reg32(r3, r2), entryTrigger.Load(r4, entry),
		)
		f.try(confirm)
		f.Bind(next)
		f.Emit(
			left.Load(r0, stack), asm.Sub.Imm(r0, entrySize), asm.JEq.Imm(r0, 0, done), left.Store(stack, r0),
			asm.Add.Imm(entry, entrySize),
		)
	})
	return f.Finish()
}

// confirm generates the text stage (start of the factor, trigger), which decides a prefilter's hit:
//
//	add the fee to the work spent
//	if the work budget is spent: give up
//	if the pattern is pending already: return 0
//	if the work spent is past the trigger's price: deduct that, make the pattern pending, and return 0
//	run both DFAs, and add the bytes that they read to the work spent
//	if either is dead: return 0
//	if both have matched: return 1
//	if one pass settles all the patterns: give up
//	make the pattern pending
func (g *generator) confirm() *bpfasm.Func {
	const trigger, unsure = asm.R8, asm.R9
	f := g.textStage("confirm", 2)
	f.Emit(scanStart.Load(r0, scan), asm.JLT.Reg(r3, r0, f.No), scanEnd.Load(r0, scan), asm.JGE.Reg(r3, r0, f.No))
	f.locate(trigger, r4)
	f.Emit(triggerReach.Load(r0, trigger))
	at, reach := f.keepWords(r3, r0)
	giveUp, addPending := f.giveUp(), f.NewLabel()
	f.Emit(asm.Mov.Imm(r1, regex.ConfirmFee))
	f.spend(giveUp)
	f.Emit(scanPending.Load(r0, scan))
	f.Unless(asm.JEq.Imm(r0, pendingNone, ""), func() { // confirming cannot help a pattern that is pending
		f.findScratch()
		f.Emit(triggerPendingAs.Load(r3, trigger))
		f.findPendingBit(r3)
		f.Emit(asm.JSet.Reg(r1, r2, f.No), scanEnd.Load(r0, scan), scanStart.Load(r1, scan), asm.Sub.Reg(r0, r1))
		f.Unless(asm.JLE.Imm(r0, regex.LongReach, ""), func() { f.Emit(triggerLateReach.Load(r0, trigger), reach.Store(stack, r0)) })
	})
	f.Emit(
		scanStep.Load(r0, scan), triggerPrice.Load(r1, trigger), asm.Mul.Reg(r1, r0), scanDeducted.Load(r2, scan), asm.Add.Reg(r1, r2),
		asm.Mul.Imm(r0, regex.SetupPrice), asm.Add.Reg(r0, r1), scanSpent.Load(r2, scan),
	)
	f.Unless(asm.JLE.Reg(r2, r0, ""), func() { f.Emit(scanDeducted.Store(scan, r1), asm.Ja.Label(addPending)) })
	f.hiddenZero(unsure)
	run := func(table bpfasm.Field, step int32) {
		f.Emit(table.Load(r0, trigger))
		f.Unless(asm.JEq.Imm(r0, 0, ""), func() {
			f.locate(dfaTable, r0)
			f.Emit(at.Load(r0, stack), reach.Load(dfaCount, stack))
			f.pointAtText(dfaBytes, text, r0)
			if step > 0 {
				f.Emit(asm.And.Imm(dfaCount, stateMask), scanEnd.Load(dfaBeyond, scan), asm.Sub.Reg32(dfaBeyond, r0))
			} else {
				f.Emit(asm.RSh.Imm(dfaCount, stateBits), scanStart.Load(r1, scan), asm.Mov.Reg(dfaBeyond, r0), asm.Sub.Reg32(dfaBeyond, r1), asm.Add.Imm32(dfaBeyond, 1))
			}
			f.Emit(scanSpent.Load(r0, scan), asm.Add.Reg32(r0, dfaBeyond), scanSpent.Store(scan, r0), asm.Mov.Imm(dfaState, initial))
			f.runDFA(step, regex.LongReach)
			f.Emit(
				scanSpent.Load(r0, scan), asm.Sub.Reg32(r0, dfaBeyond), asm.Sub.Reg32(r0, dfaCount), scanSpent.Store(scan, r0),
				asm.JEq.Imm(dfaState, dead, f.No), asm.Xor.Imm(dfaState, matched), asm.Or.Reg(unsure, dfaState),
			)
		})
	}
	backwardIf := func(jump asm.JumpOp) {
		f.Emit(triggerBackwardFirst.Load(r0, trigger))
		f.Unless(jump.Imm(r0, 0, ""), func() { run(triggerBackward, -1) })
	}
	backwardIf(asm.JEq)
	run(triggerForward, 1)
	backwardIf(asm.JNE)
	f.onMatch(asm.JEq.Imm(unsure, 0, ""), func() { f.Emit(triggerPattern.Load(r0, trigger), scanAttribution.Store(scan, r0)) })
	f.Bind(addPending)
	f.Emit(triggerGivesUp.Load(r0, trigger), asm.JNE.Imm(r0, 0, giveUp), triggerPendingAs.Load(unsure, trigger))
	f.addPending(unsure)
	return f.Finish()
}
