// Package dialect holds what the two dialects of expressions share on their way to IR: logic, arithmetic, and the
// protocols that keywords name. They differ in how they find a header: package tcpdump counts on fixed offsets, and
// package lower runs a policy's dissector.
package dialect

import (
	"math"

	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/lang/expr"
)

// Code is a builder with the idioms that all lowering shares. A method whose name starts with Need writes a test:
// the code falls through if it holds, and else jumps to the label no.
type Code struct{ *ir.Builder }

// A Condition writes code that goes on if it holds, and else jumps to no.
type Condition func(no *ir.Label)

// NeedEqual needs x to be want.
func (c Code) NeedEqual(x *ir.Value, want uint32, no *ir.Label) {
	c.Branch(ir.IfEqual, x, c.Const(want), nil, no)
}

// NeedTrue needs x not to be 0.
func (c Code) NeedTrue(x *ir.Value, no *ir.Label) { c.Branch(ir.IfEqual, x, c.Const(0), no, nil) }

// NeedAnyBit needs x to have some bit of the mask.
func (c Code) NeedAnyBit(x *ir.Value, mask uint32, no *ir.Label) {
	c.Branch(ir.IfAnyBit, x, c.Const(mask), nil, no)
}

// NeedNoBit needs x to have no bit of the mask.
func (c Code) NeedNoBit(x *ir.Value, mask uint32, no *ir.Label) {
	c.Branch(ir.IfAnyBit, x, c.Const(mask), no, nil)
}

// NeedAtMost needs x <= limit.
func (c Code) NeedAtMost(x, limit *ir.Value, no *ir.Label) { c.Branch(ir.IfGreater, x, limit, no, nil) }

// NeedBetween needs low <= x <= high.
func (c Code) NeedBetween(x *ir.Value, low, high uint32, no *ir.Label) {
	if low == high {
		c.NeedEqual(x, low, no)
		return
	}
	c.NeedAtMost(c.Const(low), x, no)
	c.NeedAtMost(x, c.Const(high), no)
}

// NeedOneOf needs x to be one of the values.
func (c Code) NeedOneOf(x *ir.Value, values []uint32, no *ir.Label) {
	c.NeedAny(len(values), no, func(i int, no *ir.Label) { c.NeedEqual(x, values[i], no) })
}

// NeedMasked needs x & mask to be want.
func (c Code) NeedMasked(x *ir.Value, mask, want uint32, no *ir.Label) {
	if mask != math.MaxUint32 {
		x = c.WithConst(ir.And, x, mask)
	}
	c.NeedEqual(x, want, no)
}

// NeedRoom needs size bytes between two offsets.
func (c Code) NeedRoom(start *ir.Value, size uint32, end *ir.Value, no *ir.Label) {
	c.NeedAtMost(c.Plus(start, size), end, no)
}

// NeedAny needs one of count conditions, tried in order.
func (c Code) NeedAny(count int, no *ir.Label, nth func(i int, no *ir.Label)) {
	var yes ir.Label
	for i := range count {
		var next ir.Label
		nth(i, &next)
		c.Jump(&yes)
		c.Bind(&next)
	}
	c.Jump(no)
	c.Bind(&yes)
}

// NeedEither is NeedAny for a list of conditions.
func (c Code) NeedEither(no *ir.Label, conditions ...Condition) {
	c.NeedAny(len(conditions), no, func(i int, no *ir.Label) { conditions[i](no) })
}

// An End is the source or the destination. It indexes pairs, such as PortAt.
type End = int

// The ends.
const (
	Src End = iota
	Dst
)

// NeedEnds applies a test to the ends of the packet that a direction names.
func (c Code) NeedEnds(dir expr.Direction, no *ir.Label, test func(e End, no *ir.Label)) {
	switch dir {
	case expr.Src:
		test(Src, no)
	case expr.Dst:
		test(Dst, no)
	case expr.SrcAndDst:
		test(Src, no)
		test(Dst, no)
	case expr.SrcOrDst:
		c.NeedAny(2, no, test)
	}
}

// Plus returns x + n.
func (c Code) Plus(x *ir.Value, n uint32) *ir.Value {
	if n == 0 {
		return x
	}
	return c.WithConst(ir.Add, x, n)
}

var loadOps = map[uint32]ir.Op{1: ir.Load8, 2: ir.Load16, 4: ir.Load32}

// Read loads size bytes that are known to be there.
func (c Code) Read(base *ir.Value, offset, size uint32) *ir.Value {
	return c.Value(loadOps[size], offset, base)
}

// IPHeaderSize is the size that an IPv4 header gives itself.
func (c Code) IPHeaderSize(firstByte *ir.Value) *ir.Value {
	return c.WithConst(ir.Shl, c.WithConst(ir.And, firstByte, 0x0f), 2)
}

// TCPHeaderSize is the size that a TCP header gives itself.
func (c Code) TCPHeaderSize(offsetByte *ir.Value) *ir.Value {
	return c.WithConst(ir.Shr, c.WithConst(ir.And, offsetByte, 0xf0), 2)
}
