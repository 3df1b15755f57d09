package challenge

import (
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
)

// A sipHasher emits SipHash-2-4 (Aumasson and Bernstein, 2012). Its steps change R0 and the state.
type sipHasher struct{ *bpfasm.Emitter }

const v0, v1, v2, v3 = asm.R6, asm.R7, asm.R8, asm.R9

// begin takes a pointer to the key's two words.
func (e sipHasher) begin(key asm.Register) {
	for i, constant := range []int64{0x736f6d6570736575, 0x646f72616e646f6d, 0x6c7967656e657261, 0x7465646279746573} {
		v := v0 + asm.Register(i)
		e.Emit(asm.LoadImm(v, constant, asm.DWord), asm.LoadMem(asm.R0, key, int16(i%2*8), asm.DWord), asm.Xor.Reg(v, asm.R0))
	}
}

func (e sipHasher) add(word asm.Register) {
	e.Emit(asm.Xor.Reg(v3, word))
	e.rounds(2)
	e.Emit(asm.Xor.Reg(v0, word))
}

// end leaves the hash in R0.
func (e sipHasher) end() {
	e.Emit(asm.Xor.Imm(v2, 0xff))
	e.rounds(4)
	e.Emit(asm.Mov.Reg(asm.R0, v0), asm.Xor.Reg(asm.R0, v1), asm.Xor.Reg(asm.R0, v2), asm.Xor.Reg(asm.R0, v3))
}

func (e sipHasher) rounds(count int) {
	for range count {
		e.mix(v0, v1, 13)
		e.mix(v2, v3, 16)
		e.rotate(v0, 32)
		e.mix(v2, v1, 17)
		e.mix(v0, v3, 21)
		e.rotate(v2, 32)
	}
}

func (e sipHasher) mix(sum, other asm.Register, bits int32) {
	e.Emit(asm.Add.Reg(sum, other))
	e.rotate(other, bits)
	e.Emit(asm.Xor.Reg(other, sum))
}

func (e sipHasher) rotate(v asm.Register, bits int32) {
	e.Emit(asm.Mov.Reg(asm.R0, v), asm.LSh.Imm(v, bits), asm.RSh.Imm(asm.R0, 64-bits), asm.Or.Reg(v, asm.R0))
}
