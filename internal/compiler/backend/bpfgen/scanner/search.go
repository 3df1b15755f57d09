package scanner

import (
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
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

// atEnd takes a DFA to its outcome at the edge of the payload. It leaves R0 as a transition would.
func (f *function) atEnd(table, state asm.Register) {
	f.Emit(asm.Mov.Reg(r0, table), asm.Add.Reg(r0, state), rowAtEnd.Load(state, r0), asm.Sub.Imm(r0, int32(rowNext.At-rowAtEnd.At)))
}

// The registers of runDFA.
const dfaState, dfaBytes, dfaCount, dfaBeyond, dfaTable = r1, r2, r3, r4, r5

// runDFA reads the text from dfaBytes, a step at a time, for up to dfaCount, at least 1, of the dfaBeyond bytes that the payload has
// that way. If it reads them all, the state becomes an outcome. It counts dfaCount down, and takes what it meant to read from dfaBeyond.
func (f *function) runDFA(step, most int32) {
	head, ended, done := f.NewLabel(), f.NewLabel(), f.NewLabel()
	f.AtMost(dfaCount, dfaBeyond)
	f.Emit(asm.Sub.Reg(dfaBeyond, dfaCount), asm.JEq.Imm(dfaCount, 0, ended), asm.JGT.Imm(dfaCount, most, f.No))
	f.Bind(head)
	f.Emit(asm.LoadMem(r0, dfaBytes, 0, asm.Byte), asm.Add.Imm(dfaBytes, step))
	f.transition(dfaTable, dfaState)
	f.Emit(asm.JLT.Imm(dfaState, initial, done), asm.Sub.Imm(dfaCount, 1), asm.JSGT.Imm(dfaCount, 0, head))
	f.Emit(asm.JNE.Imm(dfaBeyond, 0, done))
	f.Bind(ended)
	f.atEnd(dfaTable, dfaState)
	f.Bind(done)
}

// pointAtText points dst at an offset in the frame's copy.
func (f *function) pointAtText(dst, copied, at asm.Register) {
	f.Emit(asm.JGT.Imm(at, MaxFrame, f.No), asm.Mov.Reg(dst, copied), asm.Add.Reg(dst, at), asm.Add.Imm(dst, margin))
}

// bytesPerWalk is more than one lane of a race reads.
const bytesPerWalk = 512

// walk generates (text, from, end, table, reach<<stateBits | state), which runs a DFA for up to reach bytes and returns its state.
// For a match that is counted, it adds cell<<stateBits.
func (g *generator) walk() *bpfasm.Func {
	const from, end = asm.R6, asm.R7
	f := g.function("walk", textParam, scalar, scalar, scalar, scalar)
	f.Emit(asm.JEq.Imm(r1, 0, f.No), asm.Mov.Reg(from, r2), asm.Mov.Reg(end, r3))
	f.pointAtText(dfaBytes, r1, from)
	f.Emit(asm.Mov.Reg(dfaState, r5), asm.And.Imm(dfaState, stateMask), asm.Mov.Reg(dfaCount, r5), asm.RSh.Imm(dfaCount, stateBits))
	f.locate(dfaTable, r4)
	f.Emit(asm.Mov.Reg(dfaBeyond, end), asm.Sub.Reg(dfaBeyond, from))
	f.runDFA(1, bytesPerWalk)
	if g.counting {
		f.Unless(asm.JNE.Imm(dfaState, matched, ""), func() {
			f.cellOffset(dfaTable)
			f.Emit(asm.LSh.Imm(r0, stateBits), asm.Or.Reg(dfaState, r0))
		})
	}
	f.Emit(asm.Mov.Reg(r0, dfaState), asm.Return())
	return f.Finish()
}

// A race runs one DFA over four parts of the text at once, so that the loads of one lane need not wait for those of another.
// Each lane but the first guesses its state, and has a run-up over the end of the part before it, in which most DFAs forget
// where they began. A lane counts only if it then agrees with the lane before, so the result is exact.
const (
	raceLanes    = 4
	runUp        = 32
	stepsPerTurn = 8
	longestPart  = bytesPerWalk - runUp
	shortestRace = 3 * runUp
	longestRace  = raceLanes*longestPart + runUp
)

// endsAhead fits in a state, since those are even.
const endsAhead = 1

var raceNames = map[bool]string{false: "race", true: "race_pairs"}

// race generates (text, from, end, table, state), for up to longestRace bytes. It returns the furthest offset at which it knows that the DFA is alive,
// shifted by stateBits, with that state. It adds endsAhead if the next part has an outcome.
// If byPairs, the table and the states are those of a table of pairs.
func (g *generator) race(byPairs bool) *bpfasm.Func {
	const table = asm.R9
	states, bytes := [raceLanes]asm.Register{r1, r2, r3, r4}, [raceLanes]asm.Register{r5, asm.R6, asm.R7, asm.R8}
	f := g.function(raceNames[byPairs], textParam, scalar, scalar, scalar, scalar)
	f.Emit(asm.JEq.Imm(r1, 0, f.No), asm.Sub.Reg(r3, r2), asm.Sub.Imm(r3, runUp), asm.RSh.Imm(r3, 2), asm.And.Imm(r3, -stepsPerTurn))
	f.Emit(asm.JGT.Imm(r3, longestPart, f.No))
	part, turns := f.Keep(r3), f.Slot()
	from, guess := f.keepWords(r2, r5)
	var afterRunUp [raceLanes]bpfasm.Field
	for lane, slot := 0, f.Slot(); lane < raceLanes; lane++ {
		afterRunUp[lane] = bpfasm.Field{At: slot.At + 2*int16(lane), Size: asm.Half}
	}
	size, transition := asm.Byte, f.transition
	if f.locate(table, r4); byPairs {
		size, transition = asm.Half, f.pairTransition
		f.Emit(asm.Add.Imm(table, allPairs/2))
	}
	f.pointAtText(bytes[0], r1, r2)
	for lane := 1; lane < raceLanes; lane++ {
		f.Emit(asm.Mov.Reg(bytes[lane], bytes[lane-1]), asm.Add.Reg(bytes[lane], r3))
	}
	for _, state := range states {
		f.Emit(guess.Load(state, stack), asm.And.Imm(state, stateMask))
	}
	run := func() { // for the steps in R0
		head := f.NewLabel()
		f.Bind(head)
		f.Emit(turns.Store(stack, r0))
		for step := 0; step < stepsPerTurn; step += size.Sizeof() {
			for lane, state := range states {
				f.Emit(asm.LoadMem(r0, bytes[lane], int16(step), size))
				transition(table, state)
			}
		}
		for _, pointer := range bytes {
			f.Emit(asm.Add.Imm(pointer, stepsPerTurn))
		}
		f.Emit(turns.Load(r0, stack), asm.Sub.Imm(r0, stepsPerTurn), asm.JSGT.Imm(r0, 0, head))
	}
	f.Emit(asm.Mov.Imm(r0, runUp))
	run()
	for lane := 1; lane < raceLanes; lane++ {
		f.Emit(afterRunUp[lane].Store(stack, states[lane]))
	}
	f.Emit(part.Load(r0, stack))
	run()

	const reached, known, next = r5, asm.R6, asm.R7
	done, ends := f.NewLabel(), f.NewLabel()
	f.Emit(from.Load(reached, stack), guess.Load(known, stack), asm.Mov.Reg(next, reached), asm.Add.Imm(next, runUp))
	for lane, state := range states {
		if lane > 0 {
			f.Emit(afterRunUp[lane].Load(r0, stack), asm.JNE.Reg(r0, known, done))
		}
		f.Emit(asm.JLT.Imm(state, initial, ends), part.Load(r0, stack), asm.Add.Reg(next, r0), asm.Mov.Reg(reached, next), asm.Mov.Reg(known, state))
	}
	f.Bind(done)
	f.Emit(asm.Mov.Reg(r0, reached), asm.LSh.Imm(r0, stateBits), asm.Or.Reg(r0, known), asm.Return())
	f.Bind(ends)
	f.Emit(asm.Mov.Reg(r0, reached), asm.LSh.Imm(r0, stateBits), asm.Or.Reg(r0, known), asm.Or.Imm(r0, endsAhead), asm.Return())
	return f.Finish()
}

// search generates the text stage (search, suspects of its guard), which runs a search to its outcome:
//
//	walk for its lead
//	if it has a guard, which finds no suspects: return 0
//	while it is alive:
//		race
//		if the race has come to an outcome, or little is left: walk
//	if it has matched: return 1
//	if it is undecided: make its pattern pending
func (g *generator) search() *bpfasm.Func {
	const at = asm.R8
	walk, race := g.walk(), g.race(false)
	f := g.textStage("search", 2)
	search, known := f.keepRecord(r3), f.Keep(r4)
	f.get(r0, search, searchInitial)
	state, before := f.keepWords(r0, r0)
	ended, unguarded := f.NewLabel(), f.NewLabel()
	arguments := func() {
		f.get(r4, search, searchTable)
		f.Emit(asm.Mov.Reg(r1, text), asm.Mov.Reg(r2, at), scanEnd.Load(r3, scan))
	}
	walkOn := func() { // for the reach in R5
		arguments()
		f.Emit(
			asm.Add.Reg32(at, r5), asm.LSh.Imm(r5, stateBits), state.Load(r0, stack), asm.Or.Reg(r5, r0), walk.Call(),
			asm.Mov.Reg(r2, r0), asm.And.Imm(r0, stateMask), asm.JLT.Imm(r0, initial, ended), state.Store(stack, r0),
		)
	}
	f.Emit(scanStart.Load(at, scan))
	f.get(r5, search, searchLead)
	f.Unless(asm.JEq.Imm(r5, 0, ""), walkOn)
	f.Emit(before.Store(stack, at))
	f.get(at, search, searchGuard)
	f.Unless(asm.JEq.Imm(at, 0, ""), func() {
		f.eachSweep(at, known, func() { f.Emit(asm.Ja.Label(unguarded)) })
		f.Return(0)
	})
	f.Bind(unguarded)
	f.Emit(before.Load(at, stack))
	// A race gets at least a quarter of the way, so the last bytes can take a few more turns.
	const lastTurns = 16
	f.loop(MaxFrame/bytesPerWalk+lastTurns, func(string) {
		byWalking, next := f.NewLabel(), f.NewLabel()
		f.get(r0, search, searchInitial)
		f.Emit(asm.JEq.Imm(r0, initial, byWalking), scanEnd.Load(r0, scan), asm.Sub.Reg(r0, at), asm.JSLT.Imm(r0, shortestRace, byWalking))
		arguments()
		f.Emit(asm.Mov.Reg(r0, at), asm.Add.Imm(r0, longestRace))
		f.lowerTo(r3, r0)
		f.Emit(state.Load(r5, stack))
		f.callRace(search, race, at)
		f.Emit(
			asm.Mov.Reg(at, r0), asm.RSh.Imm(at, stateBits), asm.Mov.Reg32(at, at),
			state.Store(stack, r1), asm.And.Imm(r0, endsAhead), asm.JEq.Imm(r0, 0, next),
		)
		f.Bind(byWalking)
		f.Emit(asm.Mov.Imm(r5, bytesPerWalk))
		walkOn()
		f.Bind(next)
	})
	f.Return(0)
	f.Bind(ended)
	f.onMatch(asm.JEq.Imm(r0, matched, ""), func() {
		f.Emit(asm.RSh.Imm(r2, stateBits))
		f.attributeSearch(search, scan, scanAttribution)
	})
	f.Emit(asm.JEq.Imm(r0, dead, f.No))
	f.get(at, search, searchPattern)
	f.addPending(at)
	return f.Finish()
}
