package bpfgen

import (
	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
)

// A card may put none of a frame in its first buffer, as mlx5 does under a large MTU. So that such a frame does not
// cost a helper call for each load, a program with frags copies its head once, to a record of each CPU.

const (
	headMap  = "baleen_head"
	headSize = 256
)

// The record also holds what other programs keep on the stack, where the pointer to it takes their place.
const (
	headPointerAt = lengthAt

	headLengthAt     = 0 // of the whole frame
	headCounterKeyAt = 4
	headBytesAt      = 8
)

func (g *generator) keepsHead() bool { return g.options.Hook == bpfasm.XDPFrags }

func pointAtHead(dst asm.Register) asm.Instruction {
	return asm.LoadMem(dst, asm.RFP, headPointerAt, asm.DWord)
}

// findHead starts a function. In main it fills the record: with the bytes only if the first buffer lacks some of them.
func (f *function) findHead() {
	f.Emit(
		f.object.AddMap(&ebpf.MapSpec{Name: headMap, Type: ebpf.PerCPUArray, KeySize: 4, ValueSize: headBytesAt + headSize, MaxEntries: 1}),
		asm.StoreImm(asm.RFP, headPointerAt, 0, asm.Word), asm.Mov.Reg(asm.R2, asm.RFP), asm.Add.Imm(asm.R2, headPointerAt),
		asm.FnMapLookupElem.Call(), asm.JEq.Imm(asm.R0, 0, f.abort()),
		asm.StoreMem(asm.RFP, headPointerAt, asm.R0, asm.DWord),
	)
	if !f.isMain() {
		return
	}
	const context, inFirst, head, wanted = asm.R1, asm.R2, asm.R3, asm.R4
	clamped, done := f.NewLabel(), f.NewLabel()
	loadContext := asm.LoadMem(context, asm.RFP, contextAt, asm.DWord)
	f.Emit(
		loadContext, asm.FnXdpGetBuffLen.Call(),
		pointAtHead(head), asm.StoreMem(head, headLengthAt, asm.R0, asm.Word),
		asm.Mov.Reg(wanted, asm.R0), asm.JLE.Imm(wanted, headSize, clamped), asm.Mov.Imm(wanted, headSize),
	)
	f.Bind(clamped)
	f.Emit(
		loadContext, bpfasm.LoadDataEnd(inFirst, context), bpfasm.LoadData(asm.R0, context), asm.Sub.Reg(inFirst, asm.R0),
		asm.JGE.Reg(inFirst, wanted, done), asm.JLT.Imm(wanted, 1, done),
		asm.Mov.Imm(asm.R2, 0), asm.Add.Imm(head, headBytesAt), asm.FnXdpLoadBytes.Call(), asm.JNE.Imm32(asm.R0, 0, f.abort()),
	)
	f.Bind(done)
}

// tryHead takes in R2 the offset of size bytes that the first buffer lacks. If they are in the head, it points
// regPointer at them and jumps.
func (f *function) tryHead(size uint32, found string) {
	beyond := f.NewLabel()
	f.Emit(
		asm.JGT.Imm(asm.R2, int32(headSize-size), beyond),
		pointAtHead(regPointer), asm.Add.Reg(regPointer, asm.R2), asm.Add.Imm(regPointer, headBytesAt), asm.Ja.Label(found),
	)
	f.Bind(beyond)
}
