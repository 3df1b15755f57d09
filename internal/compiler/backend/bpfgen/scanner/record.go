package scanner

import (
	"encoding/binary"

	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
)

// A record is one in the tables, as code sees it. Tuned code knows which, and has its fields built in.
// Shared code has a pointer to it on the stack. So one generator writes both.
type record struct {
	known   offset
	pointer bpfasm.Field
}

// value returns a field of a known record.
func (g *generator) value(r record, field bpfasm.Field) int64 {
	at := g.data[int(r.known)+int(field.At):]
	if field.Size == asm.DWord {
		return int64(binary.LittleEndian.Uint64(at))
	}
	return int64(binary.LittleEndian.Uint32(at))
}

// get loads a field.
func (f *function) get(dst asm.Register, r record, field bpfasm.Field) {
	switch {
	case r.known == 0:
		f.Emit(r.pointer.Load(dst, stack), field.Load(dst, dst))
	case field.Size == asm.DWord:
		f.Emit(asm.LoadImm(dst, f.value(r, field), asm.DWord))
	default:
		f.Emit(asm.Mov.Imm32(dst, int32(f.value(r, field))))
	}
}

// follow loads a pointer to where a field points. It clobbers R0.
func (f *function) follow(dst asm.Register, r record, field bpfasm.Field) {
	if r.known != 0 {
		f.Emit(f.address(dst, offset(f.value(r, field))))
		return
	}
	f.get(r0, r, field)
	f.locate(dst, r0)
}

// operand returns a generator of the 32-bit operation with a field. For shared code it first loads that into a register.
func (f *function) operand(op asm.ALUOp, in asm.Register, r record, field bpfasm.Field) func(dst asm.Register) asm.Instruction {
	if r.known != 0 {
		return func(dst asm.Register) asm.Instruction { return op.Imm32(dst, int32(f.value(r, field))) }
	}
	f.get(in, r, field)
	return func(dst asm.Register) asm.Instruction { return op.Reg32(dst, in) }
}

// keepRecord makes a record of the offset in a register. It clobbers R0.
func (f *function) keepRecord(at asm.Register) record {
	f.locate(r0, at)
	return record{pointer: f.Keep(r0)}
}
