package scanner

import (
	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/regex/bitstream"
)

const scratchMap = "baleen_scratch"

// scratch describes the per-CPU memory of the fallback scans. Most scans never look it up.
// It begins with the pending set: a bit for each pattern that needs a fallback scan.
type scratch struct {
	param           bpfasm.Param
	pendingWords    int
	active, entered bpfasm.Field // the first word of each vector; entered is all zeros between steps
	before          bpfasm.Field // the kind of the byte last read
	steps           bpfasm.Field // how many the NFA has taken
	pack            bpfasm.Field // the pack that is running
	buffer          bpfasm.Field
}

func newScratch(b *bpfasm.Builder, most extents) scratch {
	s := scratch{pendingWords: divideUp(most.patterns, 64)}
	s.active = bpfasm.Field{At: int16(8 * s.pendingWords), Size: asm.DWord}
	s.entered = s.active.Plus(int16(8 * most.words))
	s.before = s.entered.Plus(int16(8 * most.words))
	s.steps, s.pack = s.before.Plus(8), s.before.Plus(16)
	s.buffer = bpfasm.Field{At: s.pack.At + 8, Size: asm.Byte}
	size := int(s.buffer.At) + overhang + bytesPerCopy + bytesPerFeed
	s.param = bpfasm.Memory(size)
	b.AddMap(&ebpf.MapSpec{Name: scratchMap, Type: ebpf.PerCPUArray, KeySize: 4, ValueSize: uint32(size), MaxEntries: 1})
	return s
}

var pendingWord = bpfasm.Field{At: 0, Size: asm.DWord}

// findScratch leaves a pointer to the scratch in R0.
func (f *function) findScratch() { f.findPerCPU(scratchMap) }

func (f *function) findPerCPU(mapName string) {
	key := f.Slot()
	f.Emit(key.Set(stack, 0))
	f.Lookup(mapName, key.At, f.No)
}

func (f *function) clear(base asm.Register, first bpfasm.Field, words int) {
	for i := range int16(words) {
		f.Emit(first.Plus(8*i).Set(base, 0))
	}
}

// addPending adds the pattern in a register that calls preserve to the pending set. The first time in a scan, it clears the set.
func (f *function) addPending(pattern asm.Register) {
	f.findScratch()
	f.Emit(scanPending.Load(r1, scan))
	f.Unless(asm.JNE.Imm(r1, pendingNone, ""), func() {
		f.clear(r0, pendingWord, f.scratch.pendingWords)
		f.Emit(scanPending.Set(scan, pendingSome))
	})
	f.findPendingBit(pattern)
	f.Emit(asm.Or.Reg(r1, r2), pendingWord.Store(r0, r1))
}

// findPendingBit takes the scratch in R0. It points R0 at the pattern's word of the pending set, and puts that word in R1
// and the pattern's bit in R2.
func (f *function) findPendingBit(pattern asm.Register) {
	f.Emit(
		asm.Mov.Reg(r1, pattern), asm.RSh.Imm(r1, 6), asm.JGE.Imm(r1, int32(f.scratch.pendingWords), f.No),
		asm.LSh.Imm(r1, 3), asm.Add.Reg(r0, r1),
		asm.And.Imm(pattern, 63), asm.Mov.Imm(r2, 1), asm.LSh.Reg(r2, pattern), pendingWord.Load(r1, r0),
	)
}

// endScan finishes a function that has run the stages. It adds the fallback scans of the pending patterns, and the result.
// The code before it falls through when the stages are done. It has jumped to Yes if one of them ended the scan, which means
// a match unless the work budget is spent.
func (f *function) endScan(loadDatabase asm.Instruction, patterns int) *bpfasm.Func {
	fallback, stopped := f.NewLabel(), f.TakeYes()
	f.Emit(scanPending.Load(r0, scan), asm.JNE.Imm(r0, pendingNone, fallback))
	f.Return(0)
	f.Bind(stopped)
	f.Emit(scanPending.Load(r0, scan), asm.JNE.Imm(r0, pendingAll, f.Yes()))
	f.Bind(fallback)
	f.Emit(loadDatabase, asm.Mov.Reg(cursor, r3), scanWords.Set(scan, 0))
	f.loop(divideUp(patterns, 64), func(string) {
		f.Emit(asm.Mov.Reg(r3, cursor), asm.Mov.Reg(r4, counter))
		f.try(f.fallback)
	})
	if f.counting {
		f.countMatch(loadDatabase)
	}
	return f.Finish()
}

// fallbackStage generates the stage (database, index), which runs the fallback scans for one word of the pending set:
//
//	for each pending pattern of the word:
//		if it has a bitstream program, and the payload fits the sheet: run that
//		else if it is in a pack: run the pack, and clear the bits of its other members
//		else: run its NFA
func (g *generator) fallbackStage() *bpfasm.Func {
	const word = asm.R8
	bitNFA, pack := g.nfaStage(), g.pack()
	f := g.stage("fallback", 2)
	f.Emit(asm.JGE.Imm(r4, int32(g.scratch.pendingWords), f.No), asm.Mov.Reg(word, r4), asm.LSh.Imm(word, 3))
	f.locate(r1, r3)
	f.Emit(asm.LSh.Imm(r4, 6), databasePatterns.Load(r2, r1), asm.Sub.Reg(r2, r4))
	left, first := f.Keep(r2), f.Keep(r4)
	f.Emit(databaseFallbacks.Load(r3, r1), asm.Mul.Imm(r4, fallbackSize), asm.Add.Reg(r3, r4))
	f.locate(r1, r3)
	list := f.Keep(r1)
	f.findScratch()
	f.Emit(
		asm.Add.Reg(r0, word), pendingWord.Load(word, r0),
		scanPending.Load(r0, scan), asm.Sub.Imm(r0, pendingSome), asm.Neg.Imm(r0, 0), asm.Or.Reg(word, r0), // all ones for pendingAll
	)
	f.loop(min(g.most.patterns, 64), func(done string) {
		f.Emit(
			asm.JEq.Imm(word, 0, done), left.Load(r0, stack), asm.JSGE.Reg(counter, r0, done),
			list.Load(r1, stack), fallbackNFA.Load(r3, r1), fallbackBitstream.Load(r4, r1), asm.Add.Imm(r1, fallbackSize), list.Store(stack, r1),
			asm.Mov.Reg(r0, word), asm.RSh.Imm(word, 1), asm.And.Imm(r0, 1),
		)
		f.Unless(asm.JEq.Imm(r0, 0, ""), func() {
			ran := f.NewLabel()
			if g.counting {
				f.Emit(first.Load(r0, stack), asm.Add.Reg(r0, counter), scanAttribution.Store(scan, r0))
			}
			if g.most.ops > 0 {
				byNFA := f.NewLabel()
				f.Emit(
					asm.JEq.Imm(r4, 0, byNFA), scanStart.Load(r1, scan), asm.JGT.Imm(r1, directLimit-bitstream.MaxLength, byNFA),
					scanEnd.Load(r0, scan), asm.Sub.Reg(r0, r1), asm.JGT.Imm(r0, bitstream.MaxLength, byNFA), asm.Mov.Reg(r3, r4),
				)
				f.try(g.bitstreamStage())
				f.Emit(asm.Ja.Label(ran))
				f.Bind(byNFA)
			}
			f.Unless(asm.JSet.Imm(r3, isPack, ""), func() {
				f.try(bitNFA)
				f.Emit(asm.Ja.Label(ran))
			})
			f.Emit(asm.Xor.Imm(r3, isPack))
			f.locate(r1, r3)
			// One run serves all the members.
			f.Emit(packMembers.Load(r0, r1), asm.RSh.Reg(r0, counter), asm.RSh.Imm(r0, 1), asm.Xor.Imm(r0, -1), asm.And.Reg(word, r0))
			f.try(pack)
			f.Bind(ran)
		})
	})
	return f.Finish()
}

// overhang is how far past directLimit the scratch has room to copy.
const overhang = MaxFrame - directLimit

// copyToBuffer takes the context in R1, an offset in R2, the scratch in R3 and a count in R4. It stores in place
// a pointer to the copy, and leaves the helper's result in R0.
//
// The helper refuses to start past directLimit, but not to end there. So such a copy starts early, and is longer.
func (f *function) copyToBuffer(place bpfasm.Field) {
	const early = r5
	f.Emit(
		asm.Mov.Reg(early, r2), asm.Sub.Imm(early, directLimit),
		asm.Mov.Reg(r0, early), asm.ArSh.Imm(r0, 63), asm.Xor.Imm(r0, -1), asm.And.Reg(early, r0), // 0 if it was negative
		asm.JGT.Imm(early, overhang, f.No),
		asm.Sub.Reg(r2, early), asm.Add.Reg(r4, early), asm.Add.Imm(r3, int32(f.scratch.buffer.At)),
		asm.Add.Reg(early, r3), place.Store(stack, early),
		asm.FnXdpLoadBytes.Call(),
	)
}
