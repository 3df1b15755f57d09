package bpfasm

import (
	"math"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
)

// NextMap names the array whose one program gets the packets that pass.
const NextMap = "baleen_next"

// HandOn makes a built XDP program end in a tail call where it would pass a packet. If the array is empty, the
// packet passes. The call is in main, since the kernel allows a deeper one only under a small stack.
func HandOn(spec *ebpf.CollectionSpec) error {
	const xdpPass = 2
	program := spec.Programs[ProgramName]
	code := slices.Clone(program.Instructions)
	end, left := 1, 0
	for end < len(code) && code[end].Symbol() == "" {
		end++
	}
	for i := end - 1; i >= 0; i-- {
		if code[i].OpCode.JumpOp() == asm.Exit {
			if left > math.MaxInt16 {
				return &LimitError{"instructions in one jump", left, math.MaxInt16}
			}
			code[i] = asm.Instruction{OpCode: asm.Ja.Op(asm.ImmSource), Offset: int16(left)}
		}
		left += int(code[i].Size() / asm.InstructionSize)
	}
	call := asm.Instructions{
		asm.LoadMem(asm.R1, asm.RFP, ContextAt, asm.DWord),
		asm.LoadMapPtr(asm.R2, 0).WithReference(NextMap),
		asm.Mov.Imm(asm.R3, 0),
		asm.FnTailCall.Call(),
		asm.Mov.Imm(asm.R0, xdpPass),
	}
	skip := asm.Instruction{OpCode: asm.JNE.Op(asm.ImmSource), Dst: asm.R0, Constant: xdpPass, Offset: int16(call.Size() / asm.InstructionSize)}
	program.Instructions = slices.Concat(code[:end], asm.Instructions{skip}, call, asm.Instructions{asm.Return()}, code[end:])
	spec.Maps[NextMap] = NextMapSpec()
	return nil
}

// ContextAt is where on its stack main keeps the context.
const ContextAt = -8

// NextMapSpec describes NextMap.
func NextMapSpec() *ebpf.MapSpec {
	return &ebpf.MapSpec{Name: NextMap, Type: ebpf.ProgramArray, KeySize: 4, ValueSize: 4, MaxEntries: 1}
}
