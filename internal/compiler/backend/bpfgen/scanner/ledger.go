package scanner

import (
	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/regex/stream"
)

// scratch describes the per-CPU memory of the linear engine and of the copying reader. Most scans never look it up.
// It begins with the ledger: a bit for each pattern that is owed.
type scratch struct {
	load            asm.Instruction
	param           bpfasm.Param
	ledgerWords     int
	active, entered field // the first word of each vector; entered is all zeros between steps
	before          field // the kind of the byte last read
	steps           field // how many the machine has taken
	pack            field // the one that is running
	buffer          field
}

func newScratch(b *bpfasm.Builder, most extents) scratch {
	s := scratch{ledgerWords: divideUp(most.patterns, 64)}
	s.active = field{int16(8 * s.ledgerWords), asm.DWord}
	s.entered = s.active.plus(int16(8 * most.words))
	s.before = s.entered.plus(int16(8 * most.words))
	s.steps, s.pack = s.before.plus(8), s.before.plus(16)
	s.buffer = field{s.pack.at + 8, asm.Byte}
	size := int(s.buffer.at) + overhang + max(bytesPerCopy+bytesPerFeed, bytesPerSift)
	s.param = bpfasm.Memory(size)
	s.load = b.AddMap(&ebpf.MapSpec{Name: "baleen_scratch", Type: ebpf.PerCPUArray, KeySize: 4, ValueSize: uint32(size), MaxEntries: 1})
	return s
}

var ledgerWord = field{0, asm.DWord}

// findScratch leaves the pointer in R0. It returns a slot that it needs no longer.
func (f *function) findScratch() field { return f.findPerCPU(f.scratch.load) }

func (f *function) findPerCPU(loadMap asm.Instruction) field {
	key := f.slot()
	f.Emit(
		key.set(stack, 0), loadMap, asm.Mov.Reg(r2, stack), asm.Add.Imm(r2, int32(key.at)),
		asm.FnMapLookupElem.Call(), asm.JEq.Imm(r0, 0, f.no),
	)
	return key
}

func (f *function) clear(base asm.Register, first field, words int) {
	for i := range int16(words) {
		f.Emit(first.plus(8*i).set(base, 0))
	}
}

// owing generates (scan, pattern), which enters a pattern in the ledger.
func (g *generator) owing() *bpfasm.Func {
	const pattern = asm.R8
	f := g.function("owe", scanParam, scalar)
	f.Emit(asm.JEq.Imm(r1, 0, f.no), asm.Mov.Reg(scan, r1), asm.Mov.Reg(pattern, r2))
	f.findScratch()
	f.Emit(scanOwing.load(r1, scan))
	f.unless(asm.JNE.Imm(r1, owingNone, ""), func() {
		f.clear(r0, ledgerWord, g.scratch.ledgerWords)
		f.Emit(scanOwing.set(scan, owingSome))
	})
	f.findInLedger(pattern)
	f.Emit(asm.Or.Reg(r1, r2), ledgerWord.store(r0, r1))
	return f.finish()
}

// findInLedger takes the scratch in R0. It points R0 at a pattern's word, loads that into R1, and its bit into R2.
func (f *function) findInLedger(pattern asm.Register) {
	f.Emit(
		asm.Mov.Reg(r1, pattern), asm.RSh.Imm(r1, 6), asm.JGE.Imm(r1, int32(f.scratch.ledgerWords), f.no),
		asm.LSh.Imm(r1, 3), asm.Add.Reg(r0, r1),
		asm.And.Imm(pattern, 63), asm.Mov.Imm(r2, 1), asm.LSh.Reg(r2, pattern), ledgerWord.load(r1, r0),
	)
}

// endScan returns the verdict, settling each pattern that is owed.
// The code before it falls through when the stages are done, and has jumped to found when one stopped them.
func (f *function) endScan(loadDatabase asm.Instruction, patterns int) *bpfasm.Func {
	settle, stopped := f.NewLabel(), f.found()
	f.yes = f.NewLabel()
	f.Emit(scanOwing.load(r0, scan), asm.JNE.Imm(r0, owingNone, settle))
	f.leave(0)
	f.Bind(stopped)
	f.Emit(scanOwing.load(r0, scan), asm.JNE.Imm(r0, owingAll, f.found()))
	f.Bind(settle)
	f.Emit(loadDatabase, asm.Mov.Reg(cursor, r3), scanWords.set(scan, 0))
	f.loop(divideUp(patterns, 64), func(string) {
		f.Emit(asm.Mov.Reg(r3, cursor), asm.Mov.Reg(r4, counter))
		f.try(f.settle)
	})
	if f.counting {
		f.countMatch(loadDatabase)
	}
	return f.finish()
}

// settling generates the stage (database, index), which settles one word of the ledger.
func (g *generator) settling() *bpfasm.Func {
	const word = asm.R8
	machine, pack := g.machine(), g.pack()
	f := g.stage("settle", 2)
	f.Emit(asm.JGE.Imm(r4, int32(g.scratch.ledgerWords), f.no), asm.Mov.Reg(word, r4), asm.LSh.Imm(word, 3))
	f.locate(r1, r3)
	f.Emit(asm.LSh.Imm(r4, 6), databasePatterns.load(r2, r1), asm.Sub.Reg(r2, r4))
	left, first := f.keep(r2), f.keep(r4)
	f.Emit(databaseSettlers.load(r3, r1), asm.Mul.Imm(r4, settlerSize), asm.Add.Reg(r3, r4))
	f.locate(r1, r3)
	list := f.keep(r1)
	f.findScratch()
	f.Emit(
		asm.Add.Reg(r0, word), ledgerWord.load(word, r0),
		scanOwing.load(r0, scan), asm.Sub.Imm(r0, owingSome), asm.Neg.Imm(r0, 0), asm.Or.Reg(word, r0), // all ones for owingAll
	)
	f.loop(min(g.most.patterns, 64), func(done string) {
		f.Emit(
			asm.JEq.Imm(word, 0, done), left.load(r0, stack), asm.JSGE.Reg(counter, r0, done),
			list.load(r1, stack), settlerMachine.load(r3, r1), settlerProgram.load(r4, r1), asm.Add.Imm(r1, settlerSize), list.store(stack, r1),
			asm.Mov.Reg(r0, word), asm.RSh.Imm(word, 1), asm.And.Imm(r0, 1),
		)
		f.unless(asm.JEq.Imm(r0, 0, ""), func() {
			ran := f.NewLabel()
			if g.counting {
				f.Emit(first.load(r0, stack), asm.Add.Reg(r0, counter), scanCredit.store(scan, r0))
			}
			if g.most.ops > 0 {
				byMachine := f.NewLabel()
				f.Emit(
					asm.JEq.Imm(r4, 0, byMachine), scanStart.load(r1, scan), asm.JGT.Imm(r1, directLimit-stream.MaxLength, byMachine),
					scanEnd.load(r0, scan), asm.Sub.Reg(r0, r1), asm.JGT.Imm(r0, stream.MaxLength, byMachine), asm.Mov.Reg(r3, r4),
				)
				f.try(g.program())
				f.Emit(asm.Ja.Label(ran))
				f.Bind(byMachine)
			}
			f.unless(asm.JSet.Imm(r3, isPack, ""), func() {
				f.try(machine)
				f.Emit(asm.Ja.Label(ran))
			})
			f.Emit(asm.Xor.Imm(r3, isPack))
			f.locate(r1, r3)
			// One run settles all the members.
			f.Emit(packMembers.load(r0, r1), asm.RSh.Reg(r0, counter), asm.RSh.Imm(r0, 1), asm.Xor.Imm(r0, -1), asm.And.Reg(word, r0))
			f.try(pack)
			f.Bind(ran)
		})
	})
	return f.finish()
}
