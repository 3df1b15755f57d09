package scanner

import (
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/regex/nfa"
)

// This file runs an nfa.BitParallel in eBPF. It reads copies of the payload, so it serves every kind of frame.
// Its loops avoid branches that join again, since the verifier is slow to notice that they have. For each byte:
//
//	next = active<<1 & Shifts | active & Loops
//	for each jump: if active & From != 0, and its assertion holds: next |= To
//	active = next & Reads[class of the byte]
//
// The NFA has matched once Accept is active, and has failed once nothing is.

const (
	bytesPerFeed = 128
	jumpsPerCall = 256
)

// unfinished is returned in place of 0 or 1 by a function that must be called again.
const unfinished = 2

// memory holds the pointer to the scratch, in functions that have no use for a cursor.
const memory = asm.R8

// nfaStage generates the stage (NFA), which runs it over the whole payload.
func (g *generator) nfaStage() *bpfasm.Func {
	step := g.step()
	feed := g.feed(step)
	f := g.stage("nfa", 1)
	bitNFA := f.Keep(r3)
	if g.listing {
		f.skipIfListed(bitNFA)
	}
	f.locate(r1, r3)
	f.Emit(
		scanStart.Load(r2, scan), scanCursor.Store(scan, r2), scanEnd.Load(r3, scan), asm.Sub.Reg(r3, r2),
		nfaMinLength.Load(r1, r1), asm.JLT.Reg(r3, r1, f.No),
	)
	f.findScratch()
	f.Emit(asm.Mov.Reg(memory, r0))
	f.clear(memory, g.scratch.active, g.most.words)
	f.Emit(g.scratch.active.Set(memory, 1<<nfa.Start), g.scratch.before.Set(memory, int32(nfa.Outside)), g.scratch.steps.Set(memory, 0))
	f.loop(MaxFrame/bytesPerFeed+2, func(done string) {
		f.Emit(
			asm.Mov.Reg(r1, ctx), asm.Mov.Reg(r2, scan), asm.Mov.Reg(r3, memory), bitNFA.Load(r4, stack),
			feed.Call(), asm.JNE.Imm(r0, unfinished, done),
		)
	})
	f.Emit(asm.Return())
	return f.Finish()
}

// feed generates (ctx, scan, scratch, NFA), which reads up to bytesPerFeed from the scan's cursor on.
// The last byte and the end of the payload each take a call of their own.
func (g *generator) feed(step *bpfasm.Func) *bpfasm.Func {
	const count = asm.R7
	f := g.function("feed", bpfasm.Context, scanParam, g.scratch.param, scalar)
	f.Emit(asm.JEq.Imm(r2, 0, f.No), asm.JEq.Imm(r3, 0, f.No), asm.Mov.Reg(memory, r3))
	bitNFA, copied := f.Keep(r4), f.Slot()
	callStep := func() { f.Emit(asm.Mov.Reg(r1, memory), bitNFA.Load(r2, stack), step.Call()) }
	copyBytes := func() {
		f.Emit(
			asm.Mov.Reg(r4, r0), asm.Add.Reg(r4, count), scanCursor.Store(r2, r4),
			asm.Mov.Reg(r2, r0), asm.Mov.Reg(r3, memory), asm.Mov.Reg(r4, count),
		)
		f.copyToBuffer(copied)
	}
	f.Emit(scanCursor.Load(r0, r2), scanEnd.Load(count, r2), asm.Sub.Reg(count, r0), asm.Sub.Imm(count, 1))
	f.Unless(asm.JSGE.Imm(count, 0, ""), func() {
		f.Emit(asm.Mov.Imm(r3, int32(nfa.Outside)), asm.Mov.Imm(r4, 0))
		callStep()
		f.Emit(asm.And.Imm(r0, 1), asm.Return())
	})
	f.Unless(asm.JSGT.Imm(count, 0, ""), func() {
		f.Emit(asm.Mov.Imm(count, 1))
		copyBytes()
		f.Emit(copied.Load(r4, stack), asm.LoadMem(r4, r4, 0, asm.Byte))
		f.kindOf(r3, r4)
		f.Unless(asm.JNE.Imm(r4, '\n', ""), func() { f.Emit(asm.Mov.Imm(r3, int32(nfa.LastNewline))) })
		callStep()
		f.Emit(asm.Return())
	})
	f.AtMostImm(count, bytesPerFeed)
	copyBytes()
	f.Emit(bitNFA.Load(r2, stack))
	f.locate(r1, r2)
	f.Emit(nfaSizeClass.Load(r0, r1), asm.Mov.Reg(r1, memory), asm.Mov.Reg(r3, count), copied.Load(r4, stack))
	f.Unless(asm.JNE.Imm(r0, narrowSize, ""), func() { f.Emit(g.narrow().Call(), asm.Return()) })
	f.Unless(asm.JNE.Imm(r0, mediumSize, ""), func() {
		medium := g.medium()
		f.loop(bytesPerFeed/bytesPerMedium, func(done string) {
			f.Emit(
				asm.Mov.Reg(r1, memory), bitNFA.Load(r2, stack), asm.Mov.Reg(r3, count),
				copied.Load(r4, stack), asm.Mov.Reg(r0, counter), asm.Mul.Imm(r0, bytesPerMedium), asm.Add.Reg(r4, r0),
				medium.Call(), asm.JNE.Imm(r0, unfinished, done), asm.Sub.Imm(count, bytesPerMedium), asm.JSLE.Imm(count, 0, done),
			)
		})
		f.Emit(asm.Return())
	})
	f.loop(bytesPerFeed, func(done string) {
		f.Emit(copied.Load(r4, stack), asm.Add.Reg(r4, counter), asm.LoadMem(r4, r4, 0, asm.Byte))
		f.kindOf(r3, r4)
		callStep()
		f.Emit(asm.JNE.Imm(r0, unfinished, done), asm.Sub.Imm(count, 1), asm.JEq.Imm(count, 0, done))
	})
	f.Emit(asm.Return())
	return f.Finish()
}

func (f *function) kindOf(dst, b asm.Register) {
	f.Emit(f.address(dst, f.kinds), asm.Add.Reg(dst, b), asm.LoadMem(dst, dst, 0, asm.Byte))
}

// narrow generates (scratch, NFA, count, bytes), which reads them with an NFA that fits in a register.
func (g *generator) narrow() *bpfasm.Func {
	const bitNFA, count, active, next, pair, before = asm.R6, asm.R7, r1, r2, r3, r4
	f := g.function("narrow", g.scratch.param, scalar, scalar, bpfasm.Memory(bytesPerFeed))
	f.Emit(asm.JEq.Imm(r1, 0, f.No), asm.JEq.Imm(r4, 0, f.No), asm.Mov.Reg(memory, r1), asm.Mov.Reg(count, r3))
	bytes := f.Keep(r4)
	f.locate(bitNFA, r2)
	jump := func(i int16, of bpfasm.Field) bpfasm.Field { return of.Plus(nfaSize + wordSize + i*jumpSize) }
	reads := jump(nfa.NarrowJumps, bpfasm.Field{At: 0, Size: asm.DWord})
	f.Emit(asm.Mov.Imm(r0, 0))
	for i := range int16(nfa.NarrowJumps) {
		f.Emit(jump(i, jumpFrom).Load(r5, bitNFA), asm.Or.Reg(r0, r5))
	}
	jumping, read := f.Keep(r0), f.Slot()
	f.Emit(g.scratch.active.Load(active, memory), g.scratch.before.Load(before, memory))
	f.loop(bytesPerFeed, func(done string) {
		f.Emit(
			bytes.Load(r0, stack), asm.Add.Reg(r0, counter), asm.LoadMem(r0, r0, 0, asm.Byte),
			asm.Mov.Reg(pair, before),
		)
		f.kindOf(before, r0)
		f.Emit(
			asm.Add.Reg(r0, bitNFA), nfaClassOf.Load(r0, r0), asm.LSh.Imm(r0, 3),
			asm.Add.Reg(r0, bitNFA), reads.Load(r0, r0), read.Store(stack, r0),
			asm.Mov.Reg(next, active), asm.LSh.Imm(next, 1), wordShifts.Plus(nfaSize).Load(r0, bitNFA), asm.And.Reg(next, r0),
			wordLoops.Plus(nfaSize).Load(r0, bitNFA), asm.And.Reg(r0, active), asm.Or.Reg(next, r0),
			jumping.Load(r0, stack), asm.And.Reg(r0, active),
		)
		f.Unless(asm.JEq.Imm(r0, 0, ""), func() {
			f.Emit(asm.Mul.Imm(pair, int32(nfa.Kinds)), asm.Add.Reg(pair, before))
			for i := range int16(nfa.NarrowJumps) {
				f.Emit(jump(i, jumpFrom).Load(r0, bitNFA), asm.And.Reg(r0, active), jump(i, jumpWhen).Load(r5, bitNFA))
				// The top bit is Accept or unused, and so never in From: negating any other value sets it.
				f.Emit(
					asm.Neg.Imm(r0, 0), asm.RSh.Imm(r0, 63), asm.RSh.Reg(r5, pair), asm.And.Reg(r0, r5),
					jump(i, jumpTo).Load(r5, bitNFA), asm.Mul.Reg(r0, r5), asm.Or.Reg(next, r0),
				)
			}
		})
		f.Emit(
			read.Load(active, stack), asm.And.Reg(active, next), asm.JEq.Imm(active, 0, f.No),
			nfaAcceptBit.Load(r0, bitNFA), asm.JGE.Reg(active, r0, f.Yes()),
			asm.Sub.Imm(count, 1), asm.JEq.Imm(count, 0, done),
		)
	})
	f.Emit(g.scratch.active.Store(memory, active), g.scratch.before.Store(memory, before))
	f.Return(unfinished)
	return f.Finish()
}

// step generates (scratch, NFA, kind, byte), which returns 1 on a match, and 0 if none can follow.
// When listing, it records the match and returns 1 only if the map is full.
func (g *generator) step() *bpfasm.Func {
	const bitNFA, jumps = running, asm.R7
	f := g.function("step", g.scratch.param, scalar, scalar, scalar)
	f.Emit(asm.JEq.Imm(r1, 0, f.No), asm.Mov.Reg(memory, r1))
	f.locate(bitNFA, r2)
	place := f.Keep(r2)
	f.Emit(g.scratch.steps.Load(r0, memory), nfaMaxEnd.Load(r1, bitNFA), asm.JGT.Reg(r0, r1, f.No))
	end := f.Keep(r0)
	f.Emit(asm.Add.Imm(r0, 1), g.scratch.steps.Store(memory, r0))
	f.Emit(
		g.scratch.before.Load(r0, memory), g.scratch.before.Store(memory, r3),
		asm.Mul.Imm(r0, int32(nfa.Kinds)), asm.Add.Reg(r0, r3),
		asm.And.Imm(r4, 0xff), asm.Add.Reg(r4, bitNFA), nfaClassOf.Load(r4, r4),
		nfaJumps.Load(jumps, bitNFA),
	)
	pair, class := f.Keep(r0), f.Keep(r4)
	takeJumps := g.jumps()
	f.loop(divideUp(g.most.jumps, jumpsPerCall), func(done string) {
		f.Emit(
			nfaJumpsEnd.Load(r3, bitNFA), asm.Sub.Reg(r3, jumps), asm.JSLE.Imm(r3, 0, done),
			asm.Mov.Reg(r1, memory), asm.Mov.Reg(r2, jumps), pair.Load(r4, stack), takeJumps.Call(),
			asm.Add.Imm(jumps, jumpsPerCall*int32(jumpSize)),
		)
	})
	const left = asm.R7
	f.Emit(nfaAcceptBit.Load(r0, bitNFA))
	accept := f.Keep(r0)
	f.Emit(
		nfaWords.Load(left, bitNFA), class.Load(r0, stack), asm.Mul.Reg(r0, left), asm.LSh.Imm(r0, 3),
		nfaJumpsEnd.Load(r2, bitNFA), asm.Add.Reg(r0, r2),
	)
	f.locate(wordReads, r0)
	f.Emit(asm.Mov.Imm(wordCarry, 0), asm.Mov.Imm(wordsAlive, 0))
	f.loop(g.most.words, func(done string) {
		f.advanceWord(0)
		f.Emit(
			asm.Sub.Imm(left, 1), asm.JEq.Imm(left, 0, done),
			asm.Add.Imm(memory, 8), asm.Add.Imm(wordReads, 8), asm.Add.Imm(bitNFA, int32(wordSize)),
		)
	})
	goOn := f.NewLabel()
	f.Emit(asm.JEq.Imm(wordsAlive, 0, f.No), accept.Load(r0, stack), asm.JLT.Reg(lastWord, r0, goOn), place.Load(r1, stack))
	f.locate(r3, r1)
	f.Emit(end.Load(r2, stack), nfaMinEnd.Load(r0, r3), asm.JLT.Reg(r2, r0, goOn))
	if g.listing {
		f.Emit(g.record().Call(), asm.JEq.Imm(r0, 0, goOn))
	}
	f.Return(1)
	f.Bind(goOn)
	f.Return(unfinished)
	return f.Finish()
}

// jumps generates (scratch, first jump, bytes of jumps, pair of kinds), which takes up to jumpsPerCall of them.
func (g *generator) jumps() *bpfasm.Func {
	const jump, left, pair = asm.R6, r3, r4
	f := g.function("jumps", g.scratch.param, scalar, scalar, scalar)
	f.Emit(asm.JEq.Imm(r1, 0, f.No), asm.Mov.Reg(memory, r1))
	f.locate(jump, r2)
	f.loop(min(g.most.jumps, jumpsPerCall), func(done string) {
		f.takeJump(jump, 0, pair)
		f.Emit(
			asm.Sub.Imm(left, int32(jumpSize)), asm.JEq.Imm(left, 0, done), asm.Add.Imm(jump, int32(jumpSize)),
		)
	})
	return f.Finish()
}

// takeJump takes the jump at an index from a pointer, if it is due. It clobbers R0 to R2.
func (f *function) takeJump(jump asm.Register, index int16, pair asm.Register) {
	at := index * jumpSize
	wordAt := func(place bpfasm.Field) {
		f.Emit(place.Plus(at).Load(r1, jump), asm.JGT.Imm(r1, int32(8*(f.most.words-1)), f.No), asm.Add.Reg(r1, memory))
	}
	wordAt(jumpFromAt)
	f.Emit(
		f.scratch.active.Load(r0, r1), jumpFrom.Plus(at).Load(r2, jump), asm.And.Reg(r0, r2),
		asm.Mov.Reg(r2, r0), asm.Neg.Imm(r2, 0), asm.Or.Reg(r0, r2), asm.RSh.Imm(r0, 63), // 1 unless it was 0
		jumpWhen.Plus(at).Load(r2, jump), asm.RSh.Reg(r2, pair), asm.And.Reg(r0, r2),
		jumpTo.Plus(at).Load(r2, jump), asm.Mul.Reg(r0, r2),
	)
	wordAt(jumpToAt)
	f.Emit(f.scratch.entered.Load(r2, r1), asm.Or.Reg(r2, r0), f.scratch.entered.Store(r1, r2))
}

// The registers of advanceWord.
const running, wordReads, wordCarry, wordsAlive, lastWord = asm.R6, r1, r2, r3, r4

// advanceWord reads a byte with the word at an index from where the registers point.
func (f *function) advanceWord(index int16) {
	active, entered, masks := f.scratch.active.Plus(8*index), f.scratch.entered.Plus(8*index), nfaSize+index*wordSize
	f.Emit(
		active.Load(r0, memory),
		asm.Mov.Reg(lastWord, r0), asm.LSh.Imm(lastWord, 1), asm.Or.Reg(lastWord, wordCarry),
		asm.Mov.Reg(wordCarry, r0), asm.RSh.Imm(wordCarry, 63),
		wordShifts.Plus(masks).Load(r5, running), asm.And.Reg(lastWord, r5),
		wordLoops.Plus(masks).Load(r5, running), asm.And.Reg(r0, r5), asm.Or.Reg(lastWord, r0),
		entered.Load(r0, memory), entered.Set(memory, 0), asm.Or.Reg(lastWord, r0),
		asm.LoadMem(r0, wordReads, 8*index, asm.DWord), asm.And.Reg(lastWord, r0),
		active.Store(memory, lastWord), asm.Or.Reg(wordsAlive, lastWord),
	)
}

// A medium NFA is small enough for its steps to be written out, which spares two calls for each byte.
const (
	mediumWords    = 4
	mediumJumps    = 10
	bytesPerMedium = 16
)

// medium generates (scratch, NFA, count, bytes), which reads up to bytesPerMedium of them.
func (g *generator) medium() *bpfasm.Func {
	const jumps, jumpsSize, pair = asm.R7, r3, r4
	f := g.function("medium", g.scratch.param, scalar, scalar, bpfasm.Memory(bytesPerMedium))
	f.Emit(asm.JEq.Imm(r1, 0, f.No), asm.JEq.Imm(r4, 0, f.No), asm.Mov.Reg(memory, r1))
	count, bytes, reads := f.Keep(r3), f.Keep(r4), f.Slot()
	f.locate(running, r2)
	f.Emit(nfaJumps.Load(r0, running))
	f.locate(jumps, r0)
	f.loop(bytesPerMedium, func(done string) {
		jumped, advanced := f.NewLabel(), f.NewLabel()
		f.Emit(count.Load(r0, stack), asm.JGE.Reg(counter, r0, done))
		f.Emit(bytes.Load(r0, stack), asm.Add.Reg(r0, counter), asm.LoadMem(r0, r0, 0, asm.Byte))
		f.kindOf(r1, r0)
		f.Emit(
			g.scratch.before.Load(pair, memory), g.scratch.before.Store(memory, r1), asm.Mul.Imm(pair, int32(nfa.Kinds)), asm.Add.Reg(pair, r1),
			asm.Add.Reg(r0, running), nfaClassOf.Load(r0, r0), nfaWords.Load(r1, running), asm.Mul.Reg(r0, r1), asm.LSh.Imm(r0, 3),
			nfaJumpsEnd.Load(jumpsSize, running), asm.Add.Reg(r0, jumpsSize), reads.Store(stack, r0),
			nfaJumps.Load(r0, running), asm.Sub.Reg(jumpsSize, r0),
		)
		for i := range int16(min(mediumJumps, g.most.jumps)) {
			f.Emit(asm.JEq.Imm(jumpsSize, int32(i*jumpSize), jumped))
			f.takeJump(jumps, i, pair)
		}
		f.Bind(jumped)
		f.Emit(reads.Load(r0, stack))
		f.locate(wordReads, r0)
		f.Emit(asm.Mov.Imm(wordCarry, 0), asm.Mov.Imm(wordsAlive, 0))
		for i := range int16(min(mediumWords, g.most.words)) {
			f.advanceWord(i)
			f.Emit(nfaWords.Load(r0, running), asm.JEq.Imm(r0, int32(i+1), advanced))
		}
		f.Bind(advanced)
		f.Emit(asm.JEq.Imm(wordsAlive, 0, f.No), nfaAcceptBit.Load(r0, running), asm.JGE.Reg(lastWord, r0, f.Yes()))
	})
	f.Return(unfinished)
	return f.Finish()
}
