package bpfasm

import "github.com/cilium/ebpf/asm"

// A flat copy of some counters has a mark for each, and after those a running sum for each. A packet touches only the sum,
// so thousands of busy counters take half the cache that whole tallies would.
//
// The sum is packets<<packetsShift + bytes, and wraps. The mark is the same of two earlier counts, each without its
// low markShift bits. It may lag, so a reader needs no lock, provided that it reads the mark first.
const (
	packetsShift = 36
	bytesMask    = 1<<packetsShift - 1
	markShift    = 26
	// markEvery is a number of packets whose bytes are far too few to wrap the sum.
	markEvery = 1 << 12
)

// flatWord is a mark or a sum.
var flatWord = Field{Size: asm.DWord}

// FlatTally returns what a counter holds in one flat copy.
func FlatTally(words []uint64, counter int) (packets, bytes uint64) {
	mark, sum := words[counter], words[len(words)/2+counter]
	since := sum - mark<<markShift
	return mark>>packetsShift<<markShift + since>>packetsShift, mark&bytesMask<<markShift + since&bytesMask
}

// Flat reports whether it is a plain array.
func (t Tallies) Flat() bool { return t.copies > 0 }

// FindCopy points R0 at this CPU's flat copy, or jumps to absent. The key is a word that it may overwrite.
func (e *Emitter) FindCopy(t Tallies, keyBase asm.Register, key Field, absent string) {
	e.Emit(asm.FnGetSmpProcessorId.Call(), asm.And.Imm(asm.R0, int32(t.copies-1)), asm.StoreMem(keyBase, key.At, asm.R0, asm.Word), t.Load)
	e.Point(asm.R2, keyBase, key.At)
	e.Emit(asm.FnMapLookupElem.Call(), asm.JEq.Imm(asm.R0, 0, absent))
}

// CountInCopy takes a copy in R0, a packet's length in R1 and a counter in R2. It counts the packet, and jumps to done.
// It changes R0 to R3.
func (e *Emitter) CountInCopy(t Tallies, done string) {
	const sum, place = asm.R1, asm.R3
	marksSize := int32(8 * t.count)
	e.Emit(
		asm.Mov.Reg32(place, asm.R2), asm.JGE.Imm(place, int32(t.count), done),
		asm.LSh.Imm(place, 3), asm.Add.Reg(asm.R0, place), asm.Mov.Reg(place, asm.R0), asm.Add.Imm(place, marksSize),
		asm.LoadImm(asm.R2, 1<<packetsShift, asm.DWord), asm.Add.Reg(sum, asm.R2),
	)
	if t.atomic {
		e.Emit(flatWord.Atomic(asm.FetchAdd, place, sum))
	} else {
		e.Emit(flatWord.Load(asm.R2, place), asm.Add.Reg(sum, asm.R2), flatWord.Store(place, sum))
	}
	e.Emit(asm.RSh.Imm(sum, packetsShift), asm.And.Imm(sum, markEvery-1), asm.JNE.Imm(sum, 0, done))

	// The sum is read again after the mark, which another CPU may have moved past it.
	const mark, markPlace, since = asm.R0, asm.R2, asm.R1
	const wholeSteps = bytesMask>>markShift | ^bytesMask
	e.Emit(
		asm.Mov.Reg(markPlace, asm.R0), flatWord.Load(mark, markPlace), flatWord.Load(since, place),
		asm.Mov.Reg(asm.R3, mark), asm.LSh.Imm(asm.R3, markShift), asm.Sub.Reg(since, asm.R3),
		asm.RSh.Imm(since, markShift), asm.LoadImm(asm.R3, wholeSteps, asm.DWord), asm.And.Reg(since, asm.R3),
		asm.Add.Reg(since, mark), flatWord.Atomic(asm.CmpXchg, markPlace, since),
		asm.Ja.Label(done),
	)
}
