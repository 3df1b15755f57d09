package scanner

import (
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/regex"
	"github.com/baleen-xdp/baleen/internal/regex/stream"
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
		asm.Add.Reg(r0, state), rowNext.load(state, r0),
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
		source.read(f, cursor, asm.Byte, f.no)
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
		f.Emit(asm.Add.Reg(table, state), rowAtEnd.load(state, table))
		leave()
		return f.finish()
	}
	f.Emit(asm.Mov.Reg(r0, table), asm.Add.Reg(r0, state), rowAtEnd.load(state, r0), asm.Sub.Imm(r0, int32(rowNext.at-rowAtEnd.at)))
	f.Bind(outcome)
	f.unless(asm.JNE.Imm(state, matched, ""), func() {
		f.cellOffset(table)
		f.Emit(asm.LSh.Imm(r0, cellShift), asm.Or.Reg(state, r0))
	})
	leave()
	return f.finish()
}

// search generates the stage (search, from, state), which runs a search to its outcome.
func (g *generator) search(source reader, forward *bpfasm.Func) *bpfasm.Func {
	f := g.stage(source.name+"_search", 3)
	f.locate(r1, r3)
	record := f.keep(r1)
	f.Emit(asm.Mov.Reg(cursor, r4), asm.Mov.Reg(r0, r5), searchLead.load(r5, r1))
	ended, owe := f.NewLabel(), f.NewLabel()
	readOn := func() { // from the state in R0, for the reach in R5
		f.Emit(
			asm.Mov.Reg(r2, cursor), asm.Add.Reg(cursor, r5), asm.LSh.Imm(r5, stateBits), asm.Or.Reg(r5, r0),
			record.load(r4, stack), searchTable.load(r4, r4), asm.Mov.Reg(r1, ctx), scanEnd.load(r3, scan),
			forward.Call(),
			asm.Mov.Reg(r2, r0), asm.And.Imm(r0, stateMask), asm.JLT.Imm(r0, initial, ended),
		)
	}
	readOn()
	f.stepCost(r2)
	f.Emit(
		record.load(r4, stack), searchPrice.load(r3, r4), asm.Mov.Reg(r1, r3), asm.Add.Imm(r1, regex.Allowance),
		asm.Mul.Reg(r1, r2), asm.Add.Reg(r1, cursor), scanEnd.load(r2, scan),
	)
	f.unless(asm.JEq.Imm(r3, 0, ""), func() {
		f.unless(asm.JLE.Reg(r2, r1, ""), func() {
			f.Emit(searchOthers.load(r0, r4))
			f.locate(cursor, r0)
			f.loop(g.most.others, func(string) {
				f.Emit(asm.LoadMem(r2, cursor, 0, asm.Word), asm.JEq.Imm(r2, regex.MaxPatterns, owe))
				f.Emit(asm.Mov.Reg(r1, scan), g.owe.Call(), asm.Add.Imm(cursor, 4))
			})
			f.Emit(asm.Ja.Label(owe))
		})
	})
	f.loop(source.longest/regex.LongReach+1, func(string) {
		f.Emit(asm.Mov.Imm(r5, regex.LongReach))
		readOn()
	})
	f.Bind(ended)
	f.onMatch(asm.JEq.Imm(r0, matched, ""), func() { f.creditSearch(record) })
	f.Emit(asm.JEq.Imm(r0, dead, f.no))
	f.Bind(owe)
	f.Emit(record.load(r2, stack), searchPattern.load(r2, r2), asm.Mov.Reg(r1, scan), g.owe.Call())
	return f.finish()
}

// stepCost is regex.StepCost. It clobbers R1.
func (f *function) stepCost(dst asm.Register) {
	f.Emit(scanEnd.load(dst, scan), scanStart.load(r1, scan), asm.Sub.Reg(dst, r1))
	f.unless(asm.JLE.Imm(dst, stream.MaxLength, ""), func() {
		f.Emit(asm.LSh.Imm(dst, regex.StepShift-regex.MachineShift), asm.Sub.Imm(dst, regex.StepSetup))
	})
	f.Emit(asm.Add.Imm(dst, regex.StepSetup), asm.RSh.Imm(dst, regex.StepShift))
}

// confirm generates the stage (start of the factor, trigger).
func (g *generator) confirm(source reader, forward *bpfasm.Func) *bpfasm.Func {
	const trigger, unsure = asm.R8, asm.R9
	backward := g.follow(source, true)
	f := g.stage(source.name+"_confirm", 2)
	at := f.keep(r3)
	f.locate(trigger, r4)
	f.stepCost(r0)
	step, reach := f.keep(r0), f.slot()
	f.Emit(
		scanSpent.load(r1, scan), asm.Add.Imm(r1, regex.ConfirmFee), scanSpent.store(scan, r1),
		triggerPatience.load(r2, trigger), asm.Mul.Reg(r2, r0),
		triggerReach.load(r0, trigger), reach.store(stack, r0),
	)
	f.unless(asm.JLE.Reg(r1, r2, ""), func() {
		f.Emit(scanOwing.set(scan, owingAll))
		f.leave(1)
	})
	f.Emit(scanOwing.load(r0, scan))
	f.unless(asm.JEq.Imm(r0, owingNone, ""), func() { // a pattern that is owed has nothing to gain
		f.findScratch()
		f.Emit(triggerPattern.load(r3, trigger))
		f.findInLedger(r3)
		f.Emit(
			asm.JSet.Reg(r1, r2, f.no),
			scanEnd.load(r0, scan), scanStart.load(r1, scan), asm.Sub.Reg(r0, r1),
		)
		f.unless(asm.JLE.Imm(r0, regex.LongReach, ""), func() { f.Emit(triggerLateReach.load(r0, trigger), reach.store(stack, r0)) })
	})
	owe := f.NewLabel()
	f.Emit(
		step.load(r0, stack), triggerPrice.load(r1, trigger), asm.Mul.Reg(r1, r0), scanRepaid.load(r2, scan), asm.Add.Reg(r1, r2),
		asm.Mul.Imm(r0, regex.Allowance), asm.Add.Reg(r0, r1), scanSpent.load(r2, scan),
	)
	f.unless(asm.JLE.Reg(r2, r0, ""), func() { f.Emit(scanRepaid.store(scan, r1), asm.Ja.Label(owe)) })
	f.Emit(asm.Mov.Imm(unsure, 0))
	run := func(follow *bpfasm.Func, table, edge field, skip, reachShift int32) {
		f.Emit(table.load(r4, trigger))
		f.unless(asm.JEq.Imm(r4, 0, ""), func() {
			f.Emit(
				asm.Mov.Reg(r1, ctx), at.load(r2, stack), asm.Add.Imm(r2, skip), edge.load(r3, scan),
				reach.load(r5, stack), asm.LSh.Imm32(r5, reachShift), asm.And.Imm32(r5, ^stateMask), asm.Or.Imm(r5, initial),
				follow.Call(),
				asm.Mov.Reg(r1, r0), asm.RSh.Imm(r1, stateBits),
				scanSpent.load(r2, scan), asm.Add.Reg32(r2, r1), scanSpent.store(scan, r2),
				asm.And.Imm(r0, stateMask), asm.JEq.Imm(r0, dead, f.no),
				asm.Xor.Imm(r0, matched), asm.Or.Reg(unsure, r0),
			)
		})
	}
	ahead := func() { run(forward, triggerForward, scanEnd, 0, stateBits) }
	behind := func() { run(backward, triggerBackward, scanStart, 1, 0) }
	backwardFirst, alive := f.NewLabel(), f.NewLabel()
	f.Emit(triggerBackwardFirst.load(r0, trigger), asm.JNE.Imm(r0, 0, backwardFirst))
	ahead()
	behind()
	f.Emit(asm.Ja.Label(alive))
	f.Bind(backwardFirst)
	behind()
	ahead()
	f.Bind(alive)
	f.onMatch(asm.JEq.Imm(unsure, 0, ""), func() { f.Emit(triggerPattern.load(r0, trigger), scanCredit.store(scan, r0)) })
	f.Bind(owe)
	f.Emit(asm.Mov.Reg(r1, scan), triggerPattern.load(r2, trigger), g.owe.Call())
	return f.finish()
}
