package scanner

import (
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/regex/chain"
)

// This file generates the pass of package chain. It is the one fallback scan of all the patterns that have chains, and
// they share one bit of the pending set. Its functions take the text, with the chainState after it.

// The pass reads a chunk at a time, in lanes, so that the loads of one need not wait for those of another.
const (
	laneBytes  = 64
	chunkLanes = 4
	chunkBytes = chunkLanes * laneBytes
	ringMask   = 2*chunkBytes - 1
	ringShift  = 4 // for the runWords of one byte
)

func (g *generator) chainFunction(name string, params ...bpfasm.Param) *function {
	f := g.function(name, append([]bpfasm.Param{bpfasm.Memory(textSize + g.most.chains.stateBytes())}, params...)...)
	f.Emit(asm.JEq.Imm(r1, 0, f.No), asm.Mov.Reg(text, r1))
	return f
}

func (f *function) pointAtState(dst asm.Register) {
	f.Emit(asm.Mov.Reg(dst, text), asm.Add.Imm(dst, textSize))
}

// chainsStage generates the text stage (chains, the scan's Pending before confirming):
//
//	if confirming was given up: make pending the chains, and the prefilters' other patterns
//	if the chains are not pending: return 0
//	begin an epoch, in which only the payload's start has held
//	for each chunk:
//		spot its keys, and measure its runs
//		for each lane: offer its hits to their links
func (g *generator) chainsStage() *bpfasm.Func {
	spot, offer := g.spot(), g.offer()
	f := g.chainFunction("chains", scanParam, scalar, scalar)
	f.Emit(asm.JEq.Imm(r2, 0, f.No), asm.Mov.Reg(scan, r2))
	chains := f.keepRecord(r3)
	f.takeChainsPending(chains)
	f.beginEpoch()
	var runs *bpfasm.Func
	if g.most.chains.classes > 0 {
		runs = g.runs()
	}
	matched := f.OutOfLine(func() {
		f.Emit(asm.RSh.Imm(r0, 1), scanAttribution.Store(scan, r0))
		f.Return(1)
	})
	f.Emit(scanStart.Load(cursor, scan))
	f.loop(MaxFrame/chunkBytes, func(done string) {
		f.get(r3, chains, chainsRows)
		f.Emit(asm.Mov.Reg(r1, text), asm.Mov.Reg(r2, cursor), spot.Call())
		for word := range int16(divideUp(g.most.chains.classes, runsPerWord)) {
			f.get(r3, chains, chainsKeeps.Plus(4*word))
			f.Emit(asm.Mov.Reg(r1, text), asm.Mov.Reg(r2, cursor), asm.Mov.Imm(r4, 8*int32(word)), runs.Call())
		}
		for lane := range int32(chunkLanes) {
			f.get(r3, chains, chainsFirsts)
			f.Emit(
				asm.Mov.Reg(r1, text), asm.Mov.Reg(r2, cursor), asm.Mov.Imm(r4, 2*lane*laneBytes), offer.Call(), asm.JNE.Imm(r0, 0, matched),
				asm.Add.Imm32(cursor, laneBytes),
			)
		}
		f.Emit(scanEnd.Load(r0, scan), asm.JGE.Reg(cursor, r0, done))
	})
	return f.Finish()
}

// takeChainsPending clears the chains' bit of the pending set, or returns 0 if it is not set. It takes the earlier Pending in R4.
func (f *function) takeChainsPending(chains record) {
	const pattern = asm.R8
	frame := f.Frame
	f.Emit(scanPending.Load(r0, scan))
	f.Unless(asm.JNE.Imm(r0, pendingAll, ""), func() {
		f.Emit(scanPending.Store(scan, r4))
		f.get(pattern, chains, chainsPattern)
		f.addPending(pattern)
		f.findScratch()
		f.get(r1, chains, chainsOthers)
		f.get(r2, chains, chainsOthersEnd)
		f.Emit(asm.Sub.Reg32(r2, r1))
		f.locate(r3, r1)
		f.loop(f.scratch.pendingWords, func(done string) {
			f.Emit(
				asm.JEq.Imm(r2, 0, done), pendingWord.Load(r1, r0), pendingWord.Load(r4, r3), asm.Or.Reg(r1, r4), pendingWord.Store(r0, r1),
				asm.Add.Imm(r0, 8), asm.Add.Imm(r3, 8), asm.Sub.Imm32(r2, 8),
			)
		})
	})
	f.Frame = frame
	f.findScratch()
	f.get(pattern, chains, chainsPattern)
	f.findPendingBit(pattern)
	f.Emit(asm.And.Reg(r2, r1), asm.JEq.Imm(r2, 0, f.No), asm.Xor.Reg(r1, r2), pendingWord.Store(r0, r1))
}

// beginEpoch also puts a byte that is of no word on each side of the payload, for the tests of \b.
func (f *function) beginEpoch() {
	const state, epoch = r1, r2
	f.pointAtState(state)
	f.Emit(
		stateEpoch.Load(epoch, state), asm.Add.Imm(epoch, epochLength), stateEpoch.Store(state, epoch),
		historyLast.Plus(int16(stateSize)).Store(state, epoch), historyRecent.Plus(int16(stateSize)).Set(state, 1),
		scanStart.Load(r3, scan), asm.Sub.Reg(epoch, r3), stateSkew.Store(state, epoch), scanEnd.Load(r4, scan), stateEnd.Store(state, r4),
	)
	f.clear(state, stateRuns.Plus(ringMask<<ringShift), runWords)
	f.pointAtText(r1, text, r3)
	f.pointAtText(r2, text, r4)
	f.Emit(asm.StoreImm(r1, -1, 0, asm.Byte), asm.StoreImm(r2, 0, 0, asm.Byte))
}

// spot generates (text, start of a chunk, rows), which runs the automaton and fills the trail.
// A state depends only on the last few bytes, so each lane has a run-up of that many.
func (g *generator) spot() *bpfasm.Func {
	const bytes, trail, rows, stepsPerTurn = r5, asm.R7, asm.R8, 4
	cells := [chunkLanes]asm.Register{r1, r2, r3, r4}
	f := g.chainFunction("spot", scalar, scalar)
	f.pointAtText(bytes, text, r2)
	f.locate(rows, r3)
	f.pointAtState(trail)
	step := func(at int16) {
		for lane, cell := range cells {
			f.Emit(
				asm.LoadMem(r0, bytes, int16(lane)*laneBytes+at, asm.Byte), asm.And.Imm(r0, chain.Symbols-1), asm.Add.Reg(r0, r0), asm.Add.Reg(r0, rows),
				asm.And.Imm(cell, 2<<g.most.chains.stateBits-2), asm.LSh.Imm(cell, rowShift-1), asm.Add.Reg(r0, cell), asm.LoadMem(cell, r0, 0, asm.Half),
			)
		}
	}
	for _, cell := range cells {
		f.Emit(asm.Mov.Imm(cell, 0))
	}
	for at := int16(1 - chain.LongestKey); at < 0; at++ {
		step(at)
	}
	f.loop(laneBytes/stepsPerTurn, func(string) {
		for at := range int16(stepsPerTurn) {
			step(at)
			for lane, cell := range cells {
				f.Emit(stateTrail.Plus(2*(int16(lane)*laneBytes+at)).Store(trail, cell))
			}
		}
		f.Emit(asm.Add.Imm(bytes, stepsPerTurn), asm.Add.Imm(trail, 2*stepsPerTurn))
	})
	return f.Finish()
}

// runs generates (text, start of a chunk, keeps, offset of a word), which fills that word of the chunk's half of the ring:
//
//	for each byte: add 1 to each field, and clear those of the classes that lack the byte
func (g *generator) runs() *bpfasm.Func {
	const run, ring, bytes, keeps, ones, stepsPerTurn = r1, r2, r5, asm.R7, asm.R8, 8
	f := g.chainFunction("runs", scalar, scalar, scalar)
	f.Emit(asm.JEq.Imm(r3, 0, f.No), asm.And.Imm(r4, 8))
	f.pointAtText(bytes, text, r2)
	f.locate(keeps, r3)
	f.pointAtState(r3)
	f.Emit(
		stateSkew.Load(r0, r3), asm.Add.Reg(r0, r2), asm.And.Imm(r0, chunkBytes), asm.LSh.Imm(r0, ringShift),
		asm.Add.Reg(r3, r4), asm.Mov.Reg(ring, r3), asm.Add.Reg(ring, r0),
		asm.Xor.Imm(r0, chunkBytes<<ringShift), asm.And.Imm(r0, chunkBytes<<ringShift), asm.Add.Reg(r3, r0), stateRuns.Plus((chunkBytes-1)<<ringShift).Load(run, r3),
		asm.LoadImm(ones, 1|1<<runBits|1<<(2*runBits), asm.DWord),
	)
	f.loop(chunkBytes/stepsPerTurn, func(string) {
		for at := range int16(stepsPerTurn) {
			f.Emit(
				asm.LoadMem(r0, bytes, at, asm.Byte), asm.LSh.Imm(r0, 3), asm.Add.Reg(r0, keeps), asm.LoadMem(r0, r0, 0, asm.DWord),
				asm.Add.Reg(run, ones), asm.And.Reg(run, r0), stateRuns.Plus(at<<ringShift).Store(ring, run),
			)
		}
		f.Emit(asm.Add.Imm(bytes, stepsPerTurn), asm.Add.Imm(ring, stepsPerTurn<<ringShift))
	})
	return f.Finish()
}

// offer generates (text, start of a lane, firsts, offset of the lane in the trail). It returns 0, or what link returns for a match.
//
//	gather the low bits of the lane's cells
//	for each that is set, in order: try each link of that state
func (g *generator) offer() *bpfasm.Func {
	const hits, keyEnd = asm.R7, asm.R8
	// The product of the low bits of four cells and this has them side by side, at its top.
	const lowBits, gather = 0x0001_0001_0001_0001, 1<<60 | 1<<45 | 1<<30 | 1<<15
	link := g.link()
	links := g.links(link)
	f := g.chainFunction("offer", scalar, scalar, scalar)
	f.pointAtState(r5)
	f.Emit(asm.And.Imm(r4, 2*(chunkBytes-laneBytes)), asm.Add.Reg(r5, r4))
	from, firsts := f.keepWords(r2, r3)
	trail := f.Keep(r5)
	f.Emit(asm.Mov.Imm(hits, 0), asm.LoadImm(r1, lowBits, asm.DWord), asm.LoadImm(r2, gather, asm.DWord))
	for at := int16(laneBytes - 4); at >= 0; at -= 4 {
		f.Emit(
			asm.LoadMem(r0, r5, stateTrail.At+2*at, asm.DWord), asm.And.Reg(r0, r1), asm.Mul.Reg(r0, r2), asm.RSh.Imm(r0, 60),
			asm.LSh.Imm(hits, 4), asm.Or.Reg(hits, r0),
		)
	}
	f.Emit(asm.JEq.Imm(hits, 0, f.No))
	matched := f.OutOfLine(func() { f.Emit(asm.Return()) })
	f.loop(laneBytes, func(done string) {
		f.lowestBit(hits)
		f.Emit(
			asm.And.Imm(r0, laneBytes-1), from.Load(keyEnd, stack), asm.Add.Reg32(keyEnd, r0), asm.Add.Imm32(keyEnd, 1),
			asm.Add.Reg(r0, r0), trail.Load(r1, stack), asm.Add.Reg(r1, r0), stateTrail.Load(r0, r1),
			asm.RSh.Imm(r0, 1), asm.LSh.Imm(r0, 2), firsts.Load(r1, stack), asm.Add.Reg32(r0, r1),
		)
		f.locate(r1, r0)
		f.Emit(asm.LoadMem(r3, r1, 0, asm.Word), asm.Mov.Reg(r1, text), asm.Mov.Reg(r2, keyEnd), link.Call())
		f.Unless(asm.JEq.Imm(r0, 0, ""), func() {
			f.Emit(asm.Mov.Reg(r1, text), asm.Mov.Reg(r2, keyEnd), asm.Mov.Reg(r3, r0), links.Call(), asm.JNE.Imm(r0, 0, matched))
		})
		f.clearLowestBit(hits, done)
	})
	return f.Finish()
}

// links generates (text, end of the key, what a link has returned), which tries the rest of a hit's links, and returns as offer does.
// Most hits have one link, and the verifier would walk this loop for each turn of that in offer.
func (g *generator) links(link *bpfasm.Func) *bpfasm.Func {
	const keyEnd = asm.R7
	f := g.chainFunction("links", scalar, scalar)
	f.Emit(asm.Mov.Reg(keyEnd, r2), asm.Mov.Reg(r0, r3))
	f.loop(g.most.chains.offers, func(done string) {
		f.Emit(asm.JSet.Imm(r0, endsChain, done), asm.Mov.Reg(r1, text), asm.Mov.Reg(r2, keyEnd), asm.Mov.Reg(r3, r0), link.Call(), asm.JEq.Imm(r0, 0, done))
	})
	f.Emit(asm.Return())
	return f.Finish()
}
