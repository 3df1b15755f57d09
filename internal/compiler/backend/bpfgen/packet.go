package bpfgen

import (
	"math"

	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/ir/known"
)

// maxPacketOffset is as far as the verifier lets a pointer go into a packet.
const maxPacketOffset = math.MaxUint16

// checked is what the verifier knows to be inside the packet. It learns only from comparisons of pointers, so
// a load that the IR has shown to be safe may still need a guard, one that never fails.
type checked struct {
	fixed    uint32    // bytes from the start
	base     *ir.Value // the offset that regPointer points at, if any
	fromBase uint32    // bytes at regPointer
	reached  bool
}

// arrive records what holds on one more edge into a block.
func (f *function) arrive(from *ir.Block, e ir.Edge, c checked) {
	if f.layout.of(from) != f.layout.of(e.Block) {
		c = checked{}
	}
	if old := f.generator.checked[e.Block.ID]; old.reached {
		c.fixed, c.fromBase = min(c.fixed, old.fixed), min(c.fromBase, old.fromBase)
		if c.base != old.base {
			c.base = nil
		}
	}
	c.reached = true
	f.generator.checked[e.Block.ID] = c
}

// lengthCheck reports whether a block tests that the packet has some fixed size. Such a test is its own guard.
func (f *function) lengthCheck(b *ir.Block) (size uint32, is bool) {
	if !f.linear() || b.Exit != ir.IfGreater || b.X.Op != ir.Length || !b.Y.IsConst() || b.Y.Imm >= maxPacketOffset {
		return 0, false
	}
	return b.Y.Imm + 1, true
}

// roomCheck returns the sum in a block that tests `offset + size > length`, if that test can be its own guard too:
// the sum is small, comes last, and is for nothing else.
func (f *function) roomCheck(b *ir.Block) *ir.Value {
	const depth = 4
	if !f.linear() || b.Exit != ir.IfGreater || b.Y.Op != ir.Length || len(b.Values) == 0 || b.Values[len(b.Values)-1] != b.X {
		return nil
	}
	if sum := b.X; sum.Op == ir.Add && sum.Args[1].IsConst() && f.homes.Uses(sum) == 1 &&
		uint64(bounds(sum.Args[0], depth).High)+uint64(sum.Args[1].Imm) <= maxPacketOffset {
		return sum
	}
	return nil
}

func bounds(v *ir.Value, depth int) known.Number {
	if v.Op.IsArithmetic() && depth > 0 {
		return known.Compute(v.Op, bounds(v.Args[0], depth-1), bounds(v.Args[1], depth-1))
	}
	return known.Result(v.Op, v.Imm)
}

// pointAt sets regPointer, and shows the verifier that size bytes from there are within its reach.
func (f *function) pointAt(base *ir.Value, size uint32) {
	offset := f.operand(base, asm.R0)
	f.Emit(asm.JGT.Imm(offset, int32(maxPacketOffset-size), f.abort()), asm.Mov.Reg(regPointer, f.data), asm.Add.Reg(regPointer, offset))
}

// jumpOnRoom jumps if the packet has, or has not, size bytes at a pointer.
func (f *function) jumpOnRoom(pointer asm.Register, size uint32, has bool, to string) {
	op := asm.JGT
	if has {
		op = asm.JLE
	}
	f.Emit(asm.Mov.Reg(asm.R0, pointer), asm.Add.Imm(asm.R0, int32(size)), op.Reg(asm.R0, f.dataEnd, to))
}

// point returns a register that points at an offset, and from which the verifier lets size bytes be read.
func (f *function) point(base *ir.Value, size uint32) asm.Register {
	c := &f.checked
	if base.Is(0) {
		if size > c.fixed {
			f.jumpOnRoom(f.data, size, false, f.abort())
			c.fixed = size
		}
		return f.data
	}
	if c.base != base || size > c.fromBase {
		f.pointAt(base, size)
		f.jumpOnRoom(regPointer, size, false, f.abort())
		c.base, c.fromBase = base, size
	}
	return regPointer
}

// pointAtBytes is point for an offset that may well be a constant.
func (f *function) pointAtBytes(at *ir.Value, size uint32) (pointer asm.Register, offset int16) {
	if !f.linear() {
		f.pointOrCopy(at, 0, size)
		return regPointer, 0
	}
	if at.IsConst() && at.Imm <= math.MaxInt16-size {
		at, offset = &ir.Value{Op: ir.Const}, int16(at.Imm)
	}
	return f.point(at, uint32(offset)+size), offset
}

func loadEnd(v *ir.Value) uint64 { return uint64(v.Imm) + uint64(v.Op.LoadSize()) }

var loadSizes = map[ir.Op]asm.Size{ir.Load8: asm.Byte, ir.Load16: asm.Half, ir.Load32: asm.Word}

func (f *function) load(dst asm.Register, v *ir.Value, rest []*ir.Value) {
	if loadEnd(v) > maxPacketOffset {
		// The jump is conditional in form only, because the kernel refuses code that nothing leads to.
		f.Emit(asm.Mov.Imm32(dst, 0), asm.JEq.Imm(dst, 0, f.abort()))
		return
	}
	pointer, offset := regPointer, int16(0)
	if f.linear() {
		pointer, offset = f.pointForLoads(v, rest)
	} else {
		f.pointOrCopy(v.Args[0], v.Imm, v.Op.LoadSize())
	}
	if f.unswapped.Has(v) {
		f.Emit(asm.LoadMem(dst, pointer, offset, loadSizes[v.Op]))
	} else {
		f.loadBigEndian(dst, pointer, offset, loadSizes[v.Op])
	}
}

// pointForLoads lets one guard serve a load and the rest of its block.
func (f *function) pointForLoads(v *ir.Value, rest []*ir.Value) (pointer asm.Register, offset int16) {
	end := loadEnd(v)
	for _, later := range rest {
		if later.Op.LoadSize() > 0 && later.Args[0] == v.Args[0] && loadEnd(later) <= maxPacketOffset {
			end = max(end, loadEnd(later))
		}
	}
	pointer = f.point(v.Args[0], uint32(end))
	if v.Imm <= math.MaxInt16 {
		return pointer, int16(v.Imm)
	}
	f.Emit(asm.Mov.Reg(asm.R0, pointer), asm.Add.Imm(asm.R0, int32(v.Imm)))
	return asm.R0, 0
}

func (f *function) loadBigEndian(dst, pointer asm.Register, offset int16, size asm.Size) {
	f.Emit(asm.LoadMem(dst, pointer, offset, size))
	if size != asm.Byte {
		f.Emit(asm.HostTo(asm.BE, dst, size))
	}
}
