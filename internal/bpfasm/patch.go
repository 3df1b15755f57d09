package bpfasm

import (
	"math"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"
)

// ContextAt is where on its stack main keeps the context.
const ContextAt = -8

// Prepend puts code at the start of a built program. It must leave the context in R1. It can jump to the program's own start by a label.
func Prepend(spec *ebpf.CollectionSpec, code asm.Instructions, start string) {
	program := spec.Programs[ProgramName]
	all := slices.Concat(code, program.Instructions)
	first, former := &all[0], &all[len(code)]
	*first = btf.WithFuncMetadata(first.WithSymbol(former.Symbol()), btf.FuncMetadata(former))
	*former = btf.WithFuncMetadata(former.WithSymbol(start), nil)
	program.Instructions = all
}

// BeforeExit makes the main function of a built program run code before it returns. That has the result in R0.
func BeforeExit(spec *ebpf.CollectionSpec, code asm.Instructions) error {
	program := spec.Programs[ProgramName]
	all := slices.Clone(program.Instructions)
	end, left := 1, 0
	for end < len(all) && btf.FuncMetadata(&all[end]) == nil {
		end++
	}
	for i := end - 1; i >= 0; i-- {
		if all[i].OpCode.JumpOp() == asm.Exit {
			if left > math.MaxInt16 {
				return &LimitError{"instructions in one jump", left, math.MaxInt16}
			}
			all[i] = asm.Instruction{OpCode: asm.Ja.Op(asm.ImmSource), Offset: int16(left)}
		}
		left += int(all[i].Size() / asm.InstructionSize)
	}
	program.Instructions = slices.Concat(all[:end], code, asm.Instructions{asm.Return()}, all[end:])
	return nil
}
