package bpfasm

import (
	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
)

// NextMap names the array whose one program gets the packets that pass.
const NextMap = "baleen_next"

// HandOn makes a built XDP program end in a tail call where it would pass a packet. If the array is empty, the
// packet passes. The call is in main, since the kernel allows a deeper one only under a small stack.
func HandOn(spec *ebpf.CollectionSpec) error {
	call := asm.Instructions{
		asm.LoadMem(asm.R1, asm.RFP, ContextAt, asm.DWord),
		asm.LoadMapPtr(asm.R2, 0).WithReference(NextMap),
		asm.Mov.Imm(asm.R3, 0),
		asm.FnTailCall.Call(),
		asm.Mov.Imm(asm.R0, XDP.Pass()),
	}
	skip := asm.Instruction{OpCode: asm.JNE.Op(asm.ImmSource), Dst: asm.R0, Constant: int64(XDP.Pass()), Offset: int16(call.Size() / asm.InstructionSize)}
	spec.Maps[NextMap] = NextMapSpec()
	return BeforeExit(spec, append(asm.Instructions{skip}, call...))
}

// NextMapSpec describes NextMap.
func NextMapSpec() *ebpf.MapSpec {
	return &ebpf.MapSpec{Name: NextMap, Type: ebpf.ProgramArray, KeySize: 4, ValueSize: 4, MaxEntries: 1}
}
