package bpfgen

import (
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/ir/table"
)

const (
	maxKeySize = table.MaxKeyWords * cellSize
	// copySize is the most that one access reads: the tail of a classifier's key.
	copySize = 32
	tagSize  = 4
)

func (g *generator) linear() bool { return g.options.Hook.Linear() }

func (f *function) length(dst asm.Register) {
	switch f.options.Hook {
	case bpfasm.XDP:
		f.Emit(asm.Mov.Reg(dst, f.dataEnd), asm.Sub.Reg(dst, f.data))
	case bpfasm.XDPFrags:
		f.Emit(pointAtHead(dst), asm.LoadMem(dst, dst, headLengthAt, asm.Word))
	case bpfasm.TC:
		f.Emit(asm.LoadMem(dst, asm.RFP, lengthAt, asm.Word))
	}
}

// wireLength counts the tag that the kernel takes off before TC.
func (f *function) wireLength(dst asm.Register) {
	if f.options.Hook != bpfasm.TC {
		f.length(dst)
		return
	}
	tagged, done := f.NewLabel(), f.NewLabel()
	f.Emit(asm.LoadMem(dst, asm.RFP, contextAt, asm.DWord), bpfasm.SKBTagPresent.Load(dst, dst))
	f.Emit(asm.JNE.Imm32(dst, 0, tagged))
	f.length(dst)
	f.Emit(asm.Ja.Label(done))
	f.Bind(tagged)
	f.length(dst)
	f.Emit(asm.Add.Imm32(dst, tagSize))
	f.Bind(done)
}

// pointOrCopy points regPointer at size bytes of a packet that may take several buffers: where they are if that is
// the first buffer, and else at a copy, in the head or in the frame. The code that reads them is the same for all.
func (f *function) pointOrCopy(base *ir.Value, offset, size uint32) {
	back := f.NewLabel()
	if base.IsConst() && uint64(base.Imm)+uint64(offset)+uint64(size) <= maxPacketOffset {
		f.Emit(asm.Mov.Reg(regPointer, f.data), asm.Add.Imm(regPointer, int32(base.Imm+offset)))
	} else {
		f.copyTo(asm.R0, base)
		f.Emit(
			asm.Add.Imm32(asm.R0, int32(offset)),
			asm.JGT.Imm(asm.R0, int32(maxPacketOffset-size), f.abort()),
			asm.Mov.Reg(regPointer, f.data),
			asm.Add.Reg(regPointer, asm.R0),
		)
	}
	f.jumpOnRoom(regPointer, size, true, back)
	if f.keepsHead() && base.IsConst() && uint64(base.Imm)+uint64(offset)+uint64(size) <= headSize {
		f.Emit(pointAtHead(regPointer), asm.Add.Imm(regPointer, int32(headBytesAt+base.Imm+offset)))
		f.Bind(back)
		return
	}
	pointAtCopy := func(dst asm.Register) {
		f.Emit(asm.Mov.Reg(dst, f.frame), asm.Add.Imm(dst, int32(f.copyAt())))
	}
	f.Emit(asm.Mov.Reg(asm.R2, regPointer), asm.Sub.Reg(asm.R2, f.data))
	if f.keepsHead() && !base.IsConst() {
		f.tryHead(size, back)
	}
	f.Emit(asm.LoadMem(asm.R1, asm.RFP, contextAt, asm.DWord))
	pointAtCopy(asm.R3)
	f.Emit(asm.Mov.Imm(asm.R4, int32(size)), asm.FnXdpLoadBytes.Call(), asm.JNE.Imm32(asm.R0, 0, f.abort()))
	pointAtCopy(regPointer)
	f.Bind(back)
}

// copyAt is aligned, and just past where the tail of the longest key goes, so that converting that overwrites only what it has read.
func (f *function) copyAt() int16 { return f.keyAt() + int16(f.keySize()) - copySize }

// linearize gathers a packet at TC up to an offset, for the scanner is far quicker on one buffer. It copes if this fails.
func (f *function) linearize(end *ir.Value) {
	done := f.NewLabel()
	f.copyTo(asm.R2, end)
	f.Emit(
		asm.Mov.Reg(asm.R0, f.dataEnd),
		asm.Sub.Reg(asm.R0, f.data),
		asm.JGE.Reg32(asm.R0, asm.R2, done),
		asm.LoadMem(asm.R1, asm.RFP, contextAt, asm.DWord),
		asm.FnSkbPullData.Call(),
	)
	f.reloadPacket()
	f.Bind(done)
}

// toTCAction converts the XDP action in R0, by looking it up in the bytes of a constant. A packet that passes goes on to any other filter.
func (f *function) toTCAction() {
	const shot, next, redirect = 2, 0xff, 7
	f.Emit(
		asm.Mov.Reg32(asm.R1, asm.R0),
		asm.Xor.Imm32(asm.R1, 3),
		asm.LSh.Imm32(asm.R1, 3),
		asm.Mov.Imm32(asm.R0, redirect<<24|next<<16|shot<<8|shot),
		asm.LSh.Reg32(asm.R0, asm.R1),
		asm.ArSh.Imm32(asm.R0, 24),
	)
}
