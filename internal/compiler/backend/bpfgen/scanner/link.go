package scanner

import (
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/regex/chain"
)

// endsChain tells a match from the offset of a link, which is even.
const endsChain = 1

// The registers of a link.
const thisLink, thisPlace, thisState = asm.R7, asm.R8, asm.R9

// link generates (text, end of the key, link). It returns pattern<<1 | endsChain for a match, and else the link's Next.
//
//	compare eight bytes of the piece
//	find the last place in the history From that is at least Near bytes back
//	check that it is at most Far bytes back, and that the run of the gap's class reaches it
//	test the other bytes of the piece
//	if the link ends a chain: return the pattern
//	add this place to the history To
func (g *generator) link() *bpfasm.Func {
	const keyEnd = r2
	f := g.chainFunction("link", scalar, scalar)
	next := f.OutOfLine(func() { f.Emit(linkNext.Load(r0, thisLink), asm.Return()) })
	f.locate(thisLink, r3)
	f.Emit(
		linkWordBack.Load(r1, thisLink), asm.Mov.Reg32(r0, keyEnd), asm.Sub.Reg32(r0, r1), asm.JGT.Imm(r0, MaxFrame, next),
		asm.Add.Reg(r0, text), asm.LoadMem(r0, r0, margin, asm.DWord),
		linkMask.Load(r1, thisLink), asm.And.Reg(r0, r1), linkValue.Load(r1, thisLink), asm.JNE.Reg(r0, r1, next),
	)
	f.pointAtState(thisState)
	f.Emit(
		linkRest.Load(r0, thisLink), asm.Add.Reg(r0, keyEnd), stateEnd.Load(r1, thisState), asm.Sub.Reg(r1, r0),
		linkBeyond.Load(r0, thisLink), asm.JGT.Reg(r1, r0, next), // a piece that passes the end wraps around
		stateSkew.Load(thisPlace, thisState), asm.Add.Reg(thisPlace, keyEnd), linkFrom.Load(r5, thisLink),
	)
	f.pointAtHistory()
	f.Emit(linkNear.Load(r0, thisLink), asm.Mov.Reg(r3, thisPlace), asm.Sub.Reg(r3, r0))
	f.lastHeld()
	f.Emit(asm.Mov.Reg(r4, thisPlace), asm.Sub.Reg(r4, r3), linkFar.Load(r0, thisLink), asm.JGT.Reg(r4, r0, next), linkPattern.Load(r0, thisLink))
	f.withNames(linkFromNames, f.nameOf)
	pattern := bpfasm.Field{At: f.Reserve(8), Size: asm.Word}
	f.Emit(pattern.Store(stack, r0), linkKeyEnd.Load(r3, thisLink))
	if g.most.chains.classes > 0 {
		f.testRun(next)
	}
	if g.most.chains.tests > 0 {
		f.Emit(asm.Sub.Reg32(keyEnd, r3))
		f.testBytes(next)
	}
	f.Emit(linkTo.Load(r5, thisLink))
	f.Unless(asm.JEq.Imm(r5, 0, ""), func() {
		f.pointAtHistory()
		f.addPlace(pattern, next)
	})
	f.Emit(pattern.Load(r0, stack), asm.LSh.Imm(r0, 1), asm.Or.Imm(r0, endsChain), asm.Return())
	return f.Finish()
}

// pointAtHistory turns the offset in R5 into a pointer.
func (f *function) pointAtHistory() {
	f.Emit(asm.JGT.Imm(r5, int32((f.most.chains.histories-1)*historySize), f.No), asm.Add.Reg(r5, thisState), asm.Add.Imm(r5, int32(stateSize)))
}

// withNames runs body with R1 pointing at the names in a field of the link, if it has any.
func (f *function) withNames(field bpfasm.Field, body func()) {
	if f.most.chains.named == 0 {
		return
	}
	f.Emit(field.Load(r1, thisLink))
	f.Unless(asm.JEq.Imm(r1, 0, ""), func() {
		f.Emit(asm.JGT.Imm(r1, int32(f.most.chains.named*namesSize), f.No), asm.Add.Reg(r1, thisState), asm.Add.Imm(r1, int32(f.most.chains.namesStart())))
		body()
	})
}

// nameOf puts in R0 the pattern of the place in R3, given the history in R5 and its names in R1.
func (f *function) nameOf() {
	named := f.NewLabel()
	f.Emit(historyOlder.Load(r0, r5))
	f.Unless(asm.JNE.Reg(r0, r3, ""), func() { f.Emit(namesOlder.Load(r0, r1), asm.Ja.Label(named)) })
	f.pointAtName(r3)
	f.Emit(namesRecent.Load(r0, r0))
	f.Bind(named)
}

// pointAtName points R0 at a recent place's entry in the names at R1.
func (f *function) pointAtName(place asm.Register) {
	f.Emit(asm.Mov.Reg(r0, place), asm.And.Imm(r0, chain.Memory-1), asm.Add.Reg(r0, r0), asm.Add.Reg(r0, r1))
}

// addPlace adds this place to the history at R5, and jumps to done.
func (f *function) addPlace(pattern bpfasm.Field, done string) {
	const shift = thisPlace
	f.Emit(historyLast.Load(r2, r5), asm.JEq.Reg(r2, thisPlace, done), asm.Mov.Reg(r3, thisPlace), asm.Sub.Imm(r3, chain.Memory))
	f.lastHeld()
	f.withNames(linkToNames, func() {
		f.nameOf()
		f.Emit(namesOlder.Store(r1, r0), pattern.Load(r4, stack))
		f.pointAtName(thisPlace)
		f.Emit(namesRecent.Store(r0, r4))
	})
	f.Emit(
		historyOlder.Store(r5, r3), historyLast.Store(r5, thisPlace), asm.Sub.Reg(shift, r2), historyRecent.Load(r0, r5), asm.LSh.Reg(r0, shift),
		asm.Sub.Imm(shift, chain.Memory), asm.ArSh.Imm(shift, 63), asm.And.Reg(r0, shift), // 0 if the shift was too long
		asm.Or.Imm(r0, 1), historyRecent.Store(r5, r0), asm.Ja.Label(done),
	)
}

// testRun checks that the gap's bytes are of its class. It takes the link's KeyEnd in R3, and the distance of the two places in R4.
func (f *function) testRun(failed string) {
	f.Emit(linkRunShift.Load(r5, thisLink))
	f.Unless(asm.JGE.Imm(r5, anyRun, ""), func() {
		f.Emit(
			asm.Mov.Reg(r0, thisPlace), asm.Sub.Reg(r0, r3), asm.Sub.Imm(r0, 1), asm.And.Imm(r0, ringMask), asm.LSh.Imm(r0, ringShift),
			linkRunAt.Load(r1, thisLink), asm.And.Imm(r1, 8), asm.Add.Reg(r0, r1), asm.Add.Reg(r0, thisState), stateRuns.Load(r0, r0),
			asm.RSh.Reg(r0, r5), asm.And.Imm(r0, 1<<runBits-1), linkFixed.Load(r1, thisLink), asm.Add.Reg(r0, r1), asm.JGT.Reg(r4, r0, failed),
		)
	})
}

// lastHeld lowers the place in R3 to the last one of the history at R5. R3 must be less than chain.Memory before its Last.
// It clobbers R0, R1 and R4.
func (f *function) lastHeld() {
	found := f.NewLabel()
	f.Emit(historyLast.Load(r0, r5))
	f.Unless(asm.JSLE.Reg(r0, r3, ""), func() {
		f.Emit(asm.Sub.Reg(r0, r3), historyRecent.Load(r4, r5), asm.RSh.Reg(r4, r0), historyOlder.Load(r0, r5), asm.JEq.Imm(r4, 0, found))
		f.lowestBit(r4)
		f.Emit(asm.Sub.Reg(r3, r0), asm.Mov.Reg(r0, r3))
	})
	f.Bind(found)
	f.Emit(asm.Mov.Reg(r3, r0))
}

// testBytes runs a link's tests on the piece that starts at the offset in R2. It clobbers R0 to R5.
func (f *function) testBytes(failed string) {
	const piece, test, count, turn = r1, r2, r3, r4
	f.pointAtText(piece, text, r2)
	f.Emit(linkTests.Load(r0, thisLink), linkTestCount.Load(count, thisLink))
	f.locate(test, r0)
	f.Loop(turn, f.most.chains.tests, func(done string) {
		f.Emit(asm.JGE.Reg(turn, count, done), testSet.Load(r0, test))
		f.locate(r5, r0)
		f.Emit(
			testAt.Load(r0, test), asm.And.Imm(r0, 0xff), asm.Add.Reg(r0, piece), asm.LoadMem(r0, r0, -1, asm.Byte),
			asm.Add.Reg(r5, r0), asm.LoadMem(r0, r5, 0, asm.Byte), asm.JEq.Imm(r0, 0, failed), asm.Add.Imm(test, testSize),
		)
	})
}
