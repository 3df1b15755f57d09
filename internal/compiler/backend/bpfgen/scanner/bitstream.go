package scanner

import (
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/regex/bitstream"
)

// This file runs the programs of package bitstream. Their rows, and a copy of the payload, are in a per-CPU map: the sheet.

// An opRecord has its rows as offsets in the sheet, and its skip in bytes.
type opRecord struct{ Kind, To, A, B, C, Skip uint16 }

const opSize = int32(unsafe.Sizeof(opRecord{}))

// These two ops follow each program, and end it with a match or with none. So the loop over ops needs no test for the end.
const (
	opFound = bitstream.Star + 1 + iota
	opFailed
)

const (
	rowSize    = 8 * bitstream.Words
	sheetText  = bitstream.Rows * rowSize // where the copy of the payload starts
	sheetSize  = sheetText + 64*bitstream.Words
	opsPerCall = 4
	// wordsPerTest spares the verifier most of its paths. Words past the payload start no match, whatever else they hold.
	wordsPerTest = 4
)

// scanWords is how many words of a row the payload fills, or 0 until the sheet is filled in. It reuses the place of Deducted,
// which a fallback scan does not read.
var scanWords = scanDeducted

const sheetMap = "baleen_sheet"

func sheetSpec() *ebpf.MapSpec {
	return &ebpf.MapSpec{Name: sheetMap, Type: ebpf.PerCPUArray, KeySize: 4, ValueSize: sheetSize, MaxEntries: 1}
}

func (t *tables) addBitstream(p bitstream.Program) offset {
	var numbers []uint16 // since encoding a struct goes through reflection for each of them
	for _, op := range p {
		c := uint16(op.C)
		if op.Kind != bitstream.Shift {
			c *= rowSize
		}
		numbers = append(numbers,
			uint16(op.Kind), rowSize*uint16(op.To), rowSize*uint16(op.A), rowSize*uint16(op.B), c, op.Skip*uint16(opSize))
	}
	t.most.ops = max(t.most.ops, len(p)+1)
	return t.add(numbers, opRecord{Kind: uint16(opFound)}, opRecord{Kind: uint16(opFailed)})
}

// bitstreamStage generates the stage (first op), which runs a program on a payload that fits the sheet.
func (g *generator) bitstreamStage() *bpfasm.Func {
	const sheet = asm.R8
	f := g.stage("bitstream", 1)
	next := f.Keep(r3)
	g.builder.AddMap(sheetSpec())
	f.findPerCPU(sheetMap)
	f.Emit(asm.Mov.Reg(sheet, r0), scanWords.Load(r0, scan))
	f.Unless(asm.JNE.Imm(r0, 0, ""), func() {
		f.Emit(
			scanStart.Load(r2, scan), scanEnd.Load(counter, scan), asm.Sub.Reg(counter, r2),
			asm.Mov.Reg(r4, counter), asm.RSh.Imm(r4, 6), asm.Add.Imm(r4, 1), scanWords.Store(scan, r4),
			asm.Mov.Reg(r4, counter), asm.JGT.Imm(r4, bitstream.MaxLength, f.No),
		)
		f.Unless(asm.JLT.Imm(r4, 1, ""), func() {
			f.Emit(asm.Mov.Reg(r1, ctx), asm.Mov.Reg(r3, sheet), asm.Add.Imm(r3, sheetText), asm.FnXdpLoadBytes.Call())
		})
		f.Emit(asm.Mov.Reg(r1, sheet), asm.Mov.Reg(r2, counter), g.rows().Call())
	})
	ops := g.ops()
	f.Emit(next.Load(r0, stack))
	f.loop(divideUp(g.most.ops, opsPerCall), func(done string) {
		f.Emit(asm.Mov.Reg(r1, sheet), asm.Mov.Reg(r2, r0), scanWords.Load(r3, scan), ops.Call(), asm.JLE.Imm(r0, 1, done))
	})
	f.Emit(asm.Return())
	return f.Finish()
}

// ops generates (sheet, op, words), which runs up to opsPerCall. It returns the verdict, or the next op.
func (g *generator) ops() *bpfasm.Func {
	const word, other, carry, union, words = r0, r1, r2, r3, r4
	const to, a, b, c = r5, asm.R6, asm.R7, asm.R8
	f := g.function("ops", bpfasm.Memory(sheetSize), scalar, scalar)
	f.Emit(asm.JEq.Imm(r1, 0, f.No))
	sheet, next, count, turn := f.Keep(r1), f.Keep(r2), f.Keep(r3), f.Slot()
	load := func(dst, row asm.Register, at int16) asm.Instruction { return asm.LoadMem(dst, row, at, asm.DWord) }
	combine := func(with asm.ALUOp) func(int16) {
		return func(at int16) {
			f.Emit(load(word, b, at), load(other, c, at), asm.And.Reg(word, other), load(other, a, at), with.Reg(word, other))
		}
	}
	// Each leaves in word what is to be written at an offset in the rows.
	kinds := [...]func(at int16){
		bitstream.Or:  combine(asm.Or),
		bitstream.Xor: combine(asm.Xor),
		bitstream.Advance: func(at int16) {
			combine(asm.And)(at)
			f.Emit(asm.Mov.Reg(other, carry), asm.Mov.Reg(carry, word), asm.RSh.Imm(carry, 63), asm.Add.Reg(word, word), asm.Or.Reg(word, other))
		},
		bitstream.Shift: func(at int16) {
			f.Emit(
				load(word, a, at), asm.Or.Reg(word, carry), load(carry, b, at),
				asm.Mov.Reg(other, carry), asm.LSh.Reg(other, c), asm.Or.Reg(word, other), asm.RSh.Reg(carry, counter),
			)
		},
		bitstream.Star: func(at int16) { // a run carries over if its last byte is reached
			f.Emit(
				load(other, b, at), load(word, c, at), asm.And.Reg(other, word),
				load(word, a, at), asm.And.Reg(word, other), asm.Add.Reg(word, other), asm.Add.Reg(word, carry), asm.Xor.Reg(word, other),
				load(carry, a, at), asm.Or.Reg(word, carry), asm.Mov.Reg(carry, word), asm.And.Reg(carry, other), asm.RSh.Imm(carry, 63),
			)
		},
	}
	f.loop(opsPerCall, func(string) {
		const op, base = other, carry
		written := f.NewLabel()
		findRow := func(dst asm.Register, row bpfasm.Field) {
			f.Emit(row.Load(dst, op), asm.And.Imm(dst, (bitstream.Rows-1)*rowSize), asm.Add.Reg(dst, base))
		}
		f.Emit(next.Load(r0, stack))
		f.locate(op, r0)
		f.Emit(sheet.Load(base, stack), count.Load(words, stack), turn.Store(stack, counter), opKind.Load(r0, op), asm.Mov.Imm(union, 0))
		findRow(to, opTo)
		findRow(a, opA)
		findRow(b, opB)
		for kind, compute := range kinds {
			f.Unless(asm.JNE.Imm(r0, int32(kind), ""), func() {
				if bitstream.Kind(kind) == bitstream.Shift {
					f.Emit(opC.Load(c, op), asm.Mov.Imm(counter, 64), asm.Sub.Reg(counter, c))
				} else {
					findRow(c, opC)
				}
				f.Emit(asm.Mov.Imm(carry, 0))
				for i := range int16(bitstream.Words) {
					compute(8 * i)
					f.Emit(asm.StoreMem(to, 8*i, word, asm.DWord), asm.Or.Reg(union, word))
					if done := int32(i + 1); done%wordsPerTest == 0 && done < bitstream.Words {
						f.Emit(asm.JLE.Imm(words, done, written))
					}
				}
				f.Emit(asm.Ja.Label(written))
			})
		}
		f.Emit(asm.JEq.Imm(r0, int32(opFound), f.Yes()), asm.Ja.Label(f.No))
		f.Bind(written)
		f.Emit(next.Load(r0, stack))
		f.Unless(asm.JNE.Imm(union, 0, ""), func() {
			f.locate(op, r0)
			f.Emit(opSkip.Load(op, op), asm.Add.Reg(r0, op))
		})
		f.Emit(asm.Add.Imm(r0, opSize), next.Store(stack, r0), turn.Load(counter, stack))
	})
	f.Emit(asm.Return())
	return f.Finish()
}
