package scanner

import (
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/regex/bitstream"
)

func rowWord(row bitstream.Row) bpfasm.Field {
	return bpfasm.Field{At: int16(row) * rowSize, Size: asm.DWord}
}

// rows generates (sheet, length), which is bitstream.Sheet.Read for the sheet's copy of the payload.
func (g *generator) rows() *bpfasm.Func {
	const column, present = asm.R8, asm.R9
	f := g.function("rows", bpfasm.Memory(sheetSize), scalar)
	f.Emit(asm.JEq.Imm(r1, 0, f.No))
	sheet, length, turn := f.Keep(r1), f.Keep(r2), f.Slot()
	high := [4]bpfasm.Field{f.Slot(), f.Slot(), f.Slot(), f.Slot()}
	f.clear(r1, rowWord(bitstream.Offsets), bitstream.Words)
	f.loop(bitstream.Words, func(done string) {
		f.Emit(
			turn.Store(stack, counter), asm.LSh.Imm(counter, 6), length.Load(r0, stack), asm.Sub.Reg(r0, counter), asm.JSLT.Imm(r0, 0, done),
			sheet.Load(column, stack), asm.Add.Reg(column, counter),
		)
		f.transpose(column)
		for i, slot := range high {
			f.Emit(slot.Store(stack, r4+asm.Register(i)))
		}
		f.Emit(turn.Load(r4, stack), asm.LSh.Imm(r4, 3), sheet.Load(column, stack), asm.Add.Reg(column, r4))
		const through = present
		f.Emit(asm.Mov.Imm(through, -1))
		f.eachNibble(through, func(n bitstream.Row, where asm.Register) {
			f.Emit(rowWord(bitstream.Low+n).Store(column, where))
			if n == 0 {
				f.Emit(asm.Mov.Reg(through, where))
			} else if n < 15 {
				f.Emit(asm.Or.Reg(through, where), rowWord(bitstream.Through+n).Store(column, through))
			}
		})
		f.Emit( // as many ones as there are bytes left, without a branch
			turn.Load(r1, stack), asm.LSh.Imm(r1, 6), length.Load(r0, stack), asm.Sub.Reg(r0, r1),
			asm.Mov.Imm(r1, 63), asm.Sub.Reg(r1, r0), asm.ArSh.Imm(r1, 63),
			asm.And.Imm(r0, 63), asm.Mov.Imm(present, 1), asm.LSh.Reg(present, r0), asm.Sub.Imm(present, 1), asm.Or.Reg(present, r1),
			asm.Mov.Reg(r0, present), asm.Add.Reg(r0, r0), asm.Or.Imm(r0, 1), rowWord(bitstream.Offsets).Store(column, r0),
			rowWord(bitstream.Bytes).Store(column, present), rowWord(bitstream.LastByte).Set(column, 0),
		)
		for i, slot := range high {
			f.Emit(slot.Load(asm.Register(i), stack))
		}
		const letters = present
		f.eachNibble(present, func(n bitstream.Row, where asm.Register) {
			f.Emit(rowWord(bitstream.High+n).Store(column, where))
			if n == 6 || n == 7 {
				f.Emit(rowWord(bitstream.High+n-2).Load(letters, column), asm.Or.Reg(where, letters), rowWord(bitstream.Letters+n-6).Store(column, where))
			}
		})
		f.Emit(turn.Load(counter, stack))
	})
	f.Emit(
		length.Load(r2, stack), asm.Sub.Imm(r2, 1), asm.JGE.Imm(r2, bitstream.MaxLength, f.No),
		asm.Mov.Reg(r3, r2), asm.RSh.Imm(r3, 6), asm.LSh.Imm(r3, 3), sheet.Load(r1, stack), asm.Add.Reg(r1, r3),
		asm.And.Imm(r2, 63), asm.Mov.Imm(r0, 1), asm.LSh.Reg(r0, r2), rowWord(bitstream.LastByte).Store(r1, r0),
	)
	return f.Finish()
}

// transpose leaves in R0 to R7 the planes of the 64 bytes at text+sheetText. It clobbers all other registers.
func (f *function) transpose(text asm.Register) {
	const differ, mask = asm.R8, asm.R9
	for word := range asm.Register(8) {
		f.Emit(asm.LoadMem(word, text, sheetText+8*int16(word), asm.DWord))
	}
	for _, swap := range bitstream.Swaps {
		f.Emit(asm.LoadImm(mask, int64(swap.Mask), asm.DWord))
		for word := range asm.Register(8) {
			if apart := asm.Register(swap.Apart); word&apart != 0 {
				f.Emit(
					asm.Mov.Reg(differ, word-apart), asm.RSh.Imm(differ, int32(swap.Shift)), asm.Xor.Reg(differ, word), asm.And.Reg(differ, mask),
					asm.Xor.Reg(word, differ), asm.LSh.Imm(differ, int32(swap.Shift)), asm.Xor.Reg(word-apart, differ),
				)
			}
		}
	}
}

// eachNibble takes four planes in R0 to R3, and hands use the offsets within a register's at which they have each value.
// It clobbers R0 to R7, and has read within by the first use.
func (f *function) eachNibble(within asm.Register, use func(n bitstream.Row, where asm.Register)) {
	const upper, where = asm.R6, asm.R7
	lower := [4]asm.Register{r5, r0, r1, r4}
	f.Emit(
		asm.And.Reg(r0, within), asm.And.Reg(r1, within),
		asm.Mov.Reg(r4, r0), asm.And.Reg(r4, r1), asm.Xor.Reg(r0, r4),
		asm.Mov.Reg(r5, within), asm.Xor.Reg(r5, r0), asm.Xor.Reg(r5, r1), asm.Xor.Reg(r1, r4),
	)
	for quarter := range bitstream.Row(4) {
		for i, plane := range [...]asm.Register{r2, r3} {
			dst := [...]asm.Register{upper, where}[i]
			if f.Emit(asm.Mov.Reg(dst, plane)); quarter>>i&1 == 0 {
				f.Emit(asm.Xor.Imm(dst, -1))
			}
		}
		f.Emit(asm.And.Reg(upper, where))
		for i, low := range lower {
			f.Emit(asm.Mov.Reg(where, upper), asm.And.Reg(where, low))
			use(4*quarter+bitstream.Row(i), where)
		}
	}
}
