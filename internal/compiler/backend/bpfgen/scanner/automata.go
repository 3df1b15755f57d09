package scanner

import (
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/regex"
	"github.com/baleen-xdp/baleen/internal/regex/bitstream"
)

// stateMask takes the state from a number that has a count of bytes above it.
const (
	stateBits = 16
	stateMask = 1<<stateBits - 1
)

// transition advances a DFA over the byte in R0. Only the last two instructions wait for the state before.
func (f *function) transition(table, state asm.Register) {
	f.Emit(
		asm.Add.Reg(r0, table), asm.LoadMem(r0, r0, 0, asm.Byte),
		asm.LSh.Imm(r0, 1), asm.Add.Reg(r0, table),
		asm.Add.Reg(r0, state), rowNext.Load(state, r0),
	)
}

// follow generates (ctx, from, edge of the payload, table, reach<<stateBits | state), which runs a DFA
// for up to reach bytes and returns read<<stateBits | state. For a match that is counted, it adds cell<<cellShift.
func (g *generator) follow(source reader, backwards bool) *bpfasm.Func {
	const table, state, edge, reach = asm.R7, r1, r3, r2
	name, atEdge := "_forward", asm.JGE
	if backwards {
		name, atEdge = "_backward", asm.JLE
	}
	f := g.function(source.name+name, bpfasm.Context, scalar, scalar, scalar, scalar)
	f.Emit(asm.Mov.Reg(ctx, r1), asm.Mov.Reg(cursor, r2))
	f.open(source, r3, r4, r5)
	f.locate(table, r4)
	f.Emit(
		asm.Mov.Reg(state, r5), asm.And.Imm(state, stateMask),
		asm.Mov.Reg(reach, r5), asm.RSh.Imm(reach, stateBits),
	)
	ended, outcome := f.NewLabel(), f.NewLabel()
	tellsCell := g.counting && !backwards
	f.loop(regex.LongReach, func(done string) {
		f.Emit(atEdge.Reg(cursor, edge, ended), asm.JGE.Reg(counter, reach, done))
		if backwards {
			f.Emit(asm.Sub.Imm32(cursor, 1))
		}
		source.read(f, cursor, asm.Byte, f.No)
		if !backwards {
			f.Emit(asm.Add.Imm32(cursor, 1))
		}
		f.transition(table, state)
		if tellsCell {
			done = outcome
		}
		f.Emit(asm.JLT.Imm(state, initial, done))
	})
	leave := func() {
		f.Emit(asm.Mov.Reg(r0, counter), asm.LSh.Imm(r0, stateBits), asm.Or.Reg(r0, state), asm.Return())
	}
	leave()
	f.Bind(ended)
	if !tellsCell {
		f.Emit(asm.Add.Reg(table, state), rowAtEnd.Load(state, table))
		leave()
		return f.Finish()
	}
	f.Emit(asm.Mov.Reg(r0, table), asm.Add.Reg(r0, state), rowAtEnd.Load(state, r0), asm.Sub.Imm(r0, int32(rowNext.At-rowAtEnd.At)))
	f.Bind(outcome)
	f.Unless(asm.JNE.Imm(state, matched, ""), func() {
		f.cellOffset(table)
		f.Emit(asm.LSh.Imm(r0, cellShift), asm.Or.Reg(state, r0))
	})
	leave()
	return f.Finish()
}

// search generates the stage (search, from, state), which runs a search to its outcome:
//
//	run the DFA for the search's lead
//	if it is still alive, and fallback scans cost less than reading on: make its patterns pending, and return 0
//	run it to the end of the payload
//	if it has matched: return 1
//	if it is undecided: make its pattern pending
func (g *generator) search(source reader, forward *bpfasm.Func) *bpfasm.Func {
	f := g.stage(source.name+"_search", 3)
	f.locate(r1, r3)
	record := f.Keep(r1)
	f.Emit(asm.Mov.Reg(cursor, r4), asm.Mov.Reg(r0, r5), searchLead.Load(r5, r1))
	ended, addPending := f.NewLabel(), f.NewLabel()
	readOn := func() { // from the state in R0, for the reach in R5
		f.Emit(
			asm.Mov.Reg(r2, cursor), asm.Add.Reg(cursor, r5), asm.LSh.Imm(r5, stateBits), asm.Or.Reg(r5, r0),
			record.Load(r4, stack), searchTable.Load(r4, r4), asm.Mov.Reg(r1, ctx), scanEnd.Load(r3, scan),
			forward.Call(),
			asm.Mov.Reg(r2, r0), asm.And.Imm(r0, stateMask), asm.JLT.Imm(r0, initial, ended),
		)
	}
	readOn()
	f.stepCost(r2)
	f.Emit(
		record.Load(r4, stack), searchPrice.Load(r3, r4), asm.Mov.Reg(r1, r3), asm.Add.Imm(r1, regex.SetupPrice),
		asm.Mul.Reg(r1, r2), asm.Add.Reg(r1, cursor), scanEnd.Load(r2, scan),
	)
	f.Unless(asm.JEq.Imm(r3, 0, ""), func() {
		f.Unless(asm.JLE.Reg(r2, r1, ""), func() {
			f.Emit(searchOthers.Load(r0, r4))
			f.locate(cursor, r0)
			f.loop(g.most.others, func(string) {
				f.Emit(asm.LoadMem(r2, cursor, 0, asm.Word), asm.JEq.Imm(r2, regex.MaxPatterns, addPending))
				f.Emit(asm.Mov.Reg(r1, scan), g.addPending.Call(), asm.Add.Imm(cursor, 4))
			})
			f.Emit(asm.Ja.Label(addPending))
		})
	})
	f.loop(source.longest/regex.LongReach+1, func(string) {
		f.Emit(asm.Mov.Imm(r5, regex.LongReach))
		readOn()
	})
	f.Bind(ended)
	f.onMatch(asm.JEq.Imm(r0, matched, ""), func() { f.attributeSearch(record) })
	f.Emit(asm.JEq.Imm(r0, dead, f.No))
	f.Bind(addPending)
	f.Emit(record.Load(r2, stack), searchPattern.Load(r2, r2), asm.Mov.Reg(r1, scan), g.addPending.Call())
	return f.Finish()
}

// stepCost is regex.StepCost. It clobbers R1.
func (f *function) stepCost(dst asm.Register) {
	f.Emit(scanEnd.Load(dst, scan), scanStart.Load(r1, scan), asm.Sub.Reg(dst, r1))
	f.Unless(asm.JLE.Imm(dst, bitstream.MaxLength, ""), func() {
		f.Emit(asm.LSh.Imm(dst, regex.StepShift-regex.NFAShift), asm.Sub.Imm(dst, regex.StepSetup))
	})
	f.Emit(asm.Add.Imm(dst, regex.StepSetup), asm.RSh.Imm(dst, regex.StepShift))
}

// confirm generates the stage (start of the factor, trigger), which decides a prefilter's hit:
//
//	add the fee to the work spent
//	if the work budget is spent: make all patterns pending, and return 1
//	if the pattern is pending already: return 0
//	if the work spent is past the trigger's price: deduct that, make the pattern pending, and return 0
//	run both DFAs, and add the bytes that they read to the work spent
//	if either is dead: return 0
//	if both have matched: return 1
//	make the pattern pending
func (g *generator) confirm(source reader, forward *bpfasm.Func) *bpfasm.Func {
	const trigger, unsure = asm.R8, asm.R9
	backward := g.follow(source, true)
	f := g.stage(source.name+"_confirm", 2)
	at := f.Keep(r3)
	f.locate(trigger, r4)
	f.stepCost(r0)
	step, reach := f.Keep(r0), f.Slot()
	f.Emit(
		scanSpent.Load(r1, scan), asm.Add.Imm(r1, regex.ConfirmFee), scanSpent.Store(scan, r1),
		triggerWorkBudget.Load(r2, trigger), asm.Mul.Reg(r2, r0),
		triggerReach.Load(r0, trigger), reach.Store(stack, r0),
	)
	f.Unless(asm.JLE.Reg(r1, r2, ""), func() {
		f.Emit(scanPending.Set(scan, pendingAll))
		f.Return(1)
	})
	f.Emit(scanPending.Load(r0, scan))
	f.Unless(asm.JEq.Imm(r0, pendingNone, ""), func() { // confirming cannot help a pattern that is pending
		f.findScratch()
		f.Emit(triggerPattern.Load(r3, trigger))
		f.findPendingBit(r3)
		f.Emit(
			asm.JSet.Reg(r1, r2, f.No),
			scanEnd.Load(r0, scan), scanStart.Load(r1, scan), asm.Sub.Reg(r0, r1),
		)
		f.Unless(asm.JLE.Imm(r0, regex.LongReach, ""), func() { f.Emit(triggerLateReach.Load(r0, trigger), reach.Store(stack, r0)) })
	})
	addPending := f.NewLabel()
	f.Emit(
		step.Load(r0, stack), triggerPrice.Load(r1, trigger), asm.Mul.Reg(r1, r0), scanDeducted.Load(r2, scan), asm.Add.Reg(r1, r2),
		asm.Mul.Imm(r0, regex.SetupPrice), asm.Add.Reg(r0, r1), scanSpent.Load(r2, scan),
	)
	f.Unless(asm.JLE.Reg(r2, r0, ""), func() { f.Emit(scanDeducted.Store(scan, r1), asm.Ja.Label(addPending)) })
	f.Emit(asm.Mov.Imm(unsure, 0))
	run := func(follow *bpfasm.Func, table, edge bpfasm.Field, skip, reachShift int32) {
		f.Emit(table.Load(r4, trigger))
		f.Unless(asm.JEq.Imm(r4, 0, ""), func() {
			f.Emit(
				asm.Mov.Reg(r1, ctx), at.Load(r2, stack), asm.Add.Imm(r2, skip), edge.Load(r3, scan),
				reach.Load(r5, stack), asm.LSh.Imm32(r5, reachShift), asm.And.Imm32(r5, ^stateMask), asm.Or.Imm(r5, initial),
				follow.Call(),
				asm.Mov.Reg(r1, r0), asm.RSh.Imm(r1, stateBits),
				scanSpent.Load(r2, scan), asm.Add.Reg32(r2, r1), scanSpent.Store(scan, r2),
				asm.And.Imm(r0, stateMask), asm.JEq.Imm(r0, dead, f.No),
				asm.Xor.Imm(r0, matched), asm.Or.Reg(unsure, r0),
			)
		})
	}
	ahead := func() { run(forward, triggerForward, scanEnd, 0, stateBits) }
	behind := func() { run(backward, triggerBackward, scanStart, 1, 0) }
	backwardFirst, alive := f.NewLabel(), f.NewLabel()
	f.Emit(triggerBackwardFirst.Load(r0, trigger), asm.JNE.Imm(r0, 0, backwardFirst))
	ahead()
	behind()
	f.Emit(asm.Ja.Label(alive))
	f.Bind(backwardFirst)
	behind()
	ahead()
	f.Bind(alive)
	f.onMatch(asm.JEq.Imm(unsure, 0, ""), func() { f.Emit(triggerPattern.Load(r0, trigger), scanAttribution.Store(scan, r0)) })
	f.Bind(addPending)
	f.Emit(asm.Mov.Reg(r1, scan), triggerPattern.Load(r2, trigger), g.addPending.Call())
	return f.Finish()
}
