package scanner

import (
	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/regex/stream"
)

const scratchMap = "baleen_scratch"

// scratch describes the per-CPU memory of the linear engine and of the copying reader. Most scans never look it up.
// It begins with the ledger: a bit for each pattern that is owed.
type scratch struct {
	param           bpfasm.Param
	ledgerWords     int
	active, entered bpfasm.Field // the first word of each vector; entered is all zeros between steps
	before          bpfasm.Field // the kind of the byte last read
	steps           bpfasm.Field // how many the machine has taken
	pack            bpfasm.Field // the one that is running
	buffer          bpfasm.Field
}

func newScratch(b *bpfasm.Builder, most extents) scratch {
	s := scratch{ledgerWords: divideUp(most.patterns, 64)}
	s.active = bpfasm.Field{At: int16(8 * s.ledgerWords), Size: asm.DWord}
	s.entered = s.active.Plus(int16(8 * most.words))
	s.before = s.entered.Plus(int16(8 * most.words))
	s.steps, s.pack = s.before.Plus(8), s.before.Plus(16)
	s.buffer = bpfasm.Field{At: s.pack.At + 8, Size: asm.Byte}
	size := int(s.buffer.At) + overhang + max(bytesPerCopy+bytesPerFeed, bytesPerSift)
	s.param = bpfasm.Memory(size)
	b.AddMap(&ebpf.MapSpec{Name: scratchMap, Type: ebpf.PerCPUArray, KeySize: 4, ValueSize: uint32(size), MaxEntries: 1})
	return s
}

var ledgerWord = bpfasm.Field{At: 0, Size: asm.DWord}

// findScratch leaves the pointer in R0. It returns a slot that it needs no longer.
func (f *function) findScratch() bpfasm.Field { return f.findPerCPU(scratchMap) }

func (f *function) findPerCPU(mapName string) bpfasm.Field {
	key := f.Slot()
	f.Emit(key.Set(stack, 0))
	f.Lookup(mapName, key.At, f.No)
	return key
}

func (f *function) clear(base asm.Register, first bpfasm.Field, words int) {
	for i := range int16(words) {
		f.Emit(first.Plus(8*i).Set(base, 0))
	}
}

// owing generates (scan, pattern), which enters a pattern in the ledger.
func (g *generator) owing() *bpfasm.Func {
	const pattern = asm.R8
	f := g.function("owe", scanParam, scalar)
	f.Emit(asm.JEq.Imm(r1, 0, f.No), asm.Mov.Reg(scan, r1), asm.Mov.Reg(pattern, r2))
	f.findScratch()
	f.Emit(scanOwing.Load(r1, scan))
	f.Unless(asm.JNE.Imm(r1, owingNone, ""), func() {
		f.clear(r0, ledgerWord, g.scratch.ledgerWords)
		f.Emit(scanOwing.Set(scan, owingSome))
	})
	f.findInLedger(pattern)
	f.Emit(asm.Or.Reg(r1, r2), ledgerWord.Store(r0, r1))
	return f.Finish()
}

// findInLedger takes the scratch in R0. It points R0 at a pattern's word, loads that into R1, and its bit into R2.
func (f *function) findInLedger(pattern asm.Register) {
	f.Emit(
		asm.Mov.Reg(r1, pattern), asm.RSh.Imm(r1, 6), asm.JGE.Imm(r1, int32(f.scratch.ledgerWords), f.No),
		asm.LSh.Imm(r1, 3), asm.Add.Reg(r0, r1),
		asm.And.Imm(pattern, 63), asm.Mov.Imm(r2, 1), asm.LSh.Reg(r2, pattern), ledgerWord.Load(r1, r0),
	)
}

// endScan returns the verdict, settling each pattern that is owed.
// The code before it falls through when the stages are done, and has jumped to found when one stopped them.
func (f *function) endScan(loadDatabase asm.Instruction, patterns int) *bpfasm.Func {
	settle, stopped := f.NewLabel(), f.TakeYes()
	f.Emit(scanOwing.Load(r0, scan), asm.JNE.Imm(r0, owingNone, settle))
	f.Return(0)
	f.Bind(stopped)
	f.Emit(scanOwing.Load(r0, scan), asm.JNE.Imm(r0, owingAll, f.Yes()))
	f.Bind(settle)
	f.Emit(loadDatabase, asm.Mov.Reg(cursor, r3), scanWords.Set(scan, 0))
	f.loop(divideUp(patterns, 64), func(string) {
		f.Emit(asm.Mov.Reg(r3, cursor), asm.Mov.Reg(r4, counter))
		f.try(f.settle)
	})
	if f.counting {
		f.countMatch(loadDatabase)
	}
	return f.Finish()
}

// settling generates the stage (database, index), which settles one word of the ledger.
func (g *generator) settling() *bpfasm.Func {
	const word = asm.R8
	machine, pack := g.machine(), g.pack()
	f := g.stage("settle", 2)
	f.Emit(asm.JGE.Imm(r4, int32(g.scratch.ledgerWords), f.No), asm.Mov.Reg(word, r4), asm.LSh.Imm(word, 3))
	f.locate(r1, r3)
	f.Emit(asm.LSh.Imm(r4, 6), databasePatterns.Load(r2, r1), asm.Sub.Reg(r2, r4))
	left, first := f.Keep(r2), f.Keep(r4)
	f.Emit(databaseSettlers.Load(r3, r1), asm.Mul.Imm(r4, settlerSize), asm.Add.Reg(r3, r4))
	f.locate(r1, r3)
	list := f.Keep(r1)
	f.findScratch()
	f.Emit(
		asm.Add.Reg(r0, word), ledgerWord.Load(word, r0),
		scanOwing.Load(r0, scan), asm.Sub.Imm(r0, owingSome), asm.Neg.Imm(r0, 0), asm.Or.Reg(word, r0), // all ones for owingAll
	)
	f.loop(min(g.most.patterns, 64), func(done string) {
		f.Emit(
			asm.JEq.Imm(word, 0, done), left.Load(r0, stack), asm.JSGE.Reg(counter, r0, done),
			list.Load(r1, stack), settlerMachine.Load(r3, r1), settlerProgram.Load(r4, r1), asm.Add.Imm(r1, settlerSize), list.Store(stack, r1),
			asm.Mov.Reg(r0, word), asm.RSh.Imm(word, 1), asm.And.Imm(r0, 1),
		)
		f.Unless(asm.JEq.Imm(r0, 0, ""), func() {
			ran := f.NewLabel()
			if g.counting {
				f.Emit(first.Load(r0, stack), asm.Add.Reg(r0, counter), scanCredit.Store(scan, r0))
			}
			if g.most.ops > 0 {
				byMachine := f.NewLabel()
				f.Emit(
					asm.JEq.Imm(r4, 0, byMachine), scanStart.Load(r1, scan), asm.JGT.Imm(r1, directLimit-stream.MaxLength, byMachine),
					scanEnd.Load(r0, scan), asm.Sub.Reg(r0, r1), asm.JGT.Imm(r0, stream.MaxLength, byMachine), asm.Mov.Reg(r3, r4),
				)
				f.try(g.program())
				f.Emit(asm.Ja.Label(ran))
				f.Bind(byMachine)
			}
			f.Unless(asm.JSet.Imm(r3, isPack, ""), func() {
				f.try(machine)
				f.Emit(asm.Ja.Label(ran))
			})
			f.Emit(asm.Xor.Imm(r3, isPack))
			f.locate(r1, r3)
			// One run settles all the members.
			f.Emit(packMembers.Load(r0, r1), asm.RSh.Reg(r0, counter), asm.RSh.Imm(r0, 1), asm.Xor.Imm(r0, -1), asm.And.Reg(word, r0))
			f.try(pack)
			f.Bind(ran)
		})
	})
	return f.Finish()
}
