package service

import (
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
)

// Scrambler is 2^64 over the golden ratio.
const Scrambler = 0x9e3779b97f4a7c15

// Scramble ends a multilinear hash, whose sums for neighbouring addresses would otherwise be evenly spaced. Its top bits are the best.
func Scramble(sum uint64) uint64 { return (sum ^ sum>>32) * Scrambler }

// EmitScramble does the same to a register. It changes R0.
func EmitScramble(e *bpfasm.Emitter, sum asm.Register) {
	e.Emit(
		asm.Mov.Reg(asm.R0, sum), asm.RSh.Imm(asm.R0, 32), asm.Xor.Reg(sum, asm.R0),
		asm.LoadImm(asm.R0, Scrambler-1<<64, asm.DWord), asm.Mul.Reg(sum, asm.R0),
	)
}
