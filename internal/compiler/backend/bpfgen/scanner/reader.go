package scanner

import (
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
)

// directLimit is the offset at which the verifier stops allowing direct access to a frame.
const directLimit = 0xffff

// overhang is how far past directLimit the scratch has room to copy.
const overhang = MaxFrame - directLimit

// A reader is a way to get at the frame's bytes. The table-driven stages are generated once for each.
type reader struct {
	name    string
	longest int // payload
	// read loads into R0 from the offset in a register, or jumps to fail if that is outside the frame.
	// It clobbers R4 and R5.
	read func(f *function, at asm.Register, size asm.Size, fail string)
	// open, if not nil, comes once in a function that reads. Of R0 to R5, it keeps only those that are live.
	open func(f *function, live []asm.Register)
}

var (
	// direct serves payloads that lie in the frame's first buffer, below directLimit.
	direct = reader{"direct", directLimit, readDirectly, nil}
	// gathered serves payloads in later buffers at XDP, from one copy of the frame. Some cards put every payload there.
	gathered = reader{"gathered", gatherLimit, readGathered, openGathered}
	// copying serves all others, at the price of a helper call for each read.
	copying = reader{"copying", MaxFrame, readByCopying, nil}
)

func (f *function) open(source reader, live ...asm.Register) {
	if source.open != nil {
		source.open(f, live)
	}
}

func readDirectly(f *function, at asm.Register, size asm.Size, fail string) {
	bytes := int32(size.Sizeof())
	f.Emit(
		asm.JGT.Imm(at, directLimit-bytes, fail),
		bpfasm.LoadData(r0, ctx), asm.Add.Reg(r0, at),
		asm.Mov.Reg(r4, r0), asm.Add.Imm(r4, bytes),
		bpfasm.LoadDataEnd(r5, ctx), asm.JGT.Reg(r4, r5, fail),
		asm.LoadMem(r0, r0, 0, size),
	)
}

func readByCopying(f *function, at asm.Register, size asm.Size, fail string) {
	saved := []asm.Register{r1, r2, r3}
	slots := []bpfasm.Field{f.Keep(r1), f.Keep(r2), f.Keep(r3)}
	restore := func() {
		for i, r := range saved {
			f.Emit(slots[i].Load(r, stack))
		}
	}
	place := f.findScratch()
	restore()
	f.Emit(asm.Mov.Reg(r2, at), asm.Mov.Reg(r1, ctx), asm.Mov.Reg(r3, r0), asm.Mov.Imm(r4, int32(size.Sizeof())))
	f.copyToBuffer(place)
	restore()
	f.Emit(asm.JNE.Imm32(r0, 0, fail), place.Load(r0, stack), asm.LoadMem(r0, r0, 0, size))
}

// copyToBuffer takes the context in R1, an offset in R2, the scratch in R3 and a count in R4. It stores in place
// a pointer to the copy, and leaves the helper's result in R0.
//
// The helper refuses to start past directLimit, but not to end there. So such a copy starts early, and is longer.
func (f *function) copyToBuffer(place bpfasm.Field) {
	const early = r5
	f.Emit(
		asm.Mov.Reg(early, r2), asm.Sub.Imm(early, directLimit),
		asm.Mov.Reg(r0, early), asm.ArSh.Imm(r0, 63), asm.Xor.Imm(r0, -1), asm.And.Reg(early, r0), // 0 if it was negative
		asm.JGT.Imm(early, overhang, f.No),
		asm.Sub.Reg(r2, early), asm.Add.Reg(r4, early), asm.Add.Imm(r3, int32(f.scratch.buffer.At)),
		asm.Add.Reg(early, r3), place.Store(stack, early),
		asm.FnXdpLoadBytes.Call(),
	)
}
