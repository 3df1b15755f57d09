// Package lower turns expressions and policies into IR. It is the only place that knows protocols.
package lower

import (
	"encoding/binary"
	"math"

	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/lang/expr"
)

// code is a builder with the idioms that all lowering shares. The need methods go on if their condition holds,
// and else jump to the label.
type code struct{ *ir.Builder }

// A condition writes code that goes on if it holds, and else jumps to no.
type condition func(no *ir.Label)

func (c code) needEqual(x *ir.Value, want uint32, no *ir.Label) {
	c.Branch(ir.IfEqual, x, c.Const(want), nil, no)
}

func (c code) needAnyBit(x *ir.Value, mask uint32, no *ir.Label) {
	c.Branch(ir.IfAnyBit, x, c.Const(mask), nil, no)
}

func (c code) needNoBit(x *ir.Value, mask uint32, no *ir.Label) {
	c.Branch(ir.IfAnyBit, x, c.Const(mask), no, nil)
}

func (c code) needAtMost(x, limit *ir.Value, no *ir.Label) { c.Branch(ir.IfGreater, x, limit, no, nil) }

func (c code) needBetween(x *ir.Value, low, high uint32, no *ir.Label) {
	if low == high {
		c.needEqual(x, low, no)
		return
	}
	c.needAtMost(c.Const(low), x, no)
	c.needAtMost(x, c.Const(high), no)
}

func (c code) needOneOf(x *ir.Value, values []uint32, no *ir.Label) {
	c.needAny(len(values), no, func(i int, no *ir.Label) { c.needEqual(x, values[i], no) })
}

func (c code) needMasked(x *ir.Value, mask, want uint32, no *ir.Label) {
	if mask != math.MaxUint32 {
		x = c.WithConst(ir.And, x, mask)
	}
	c.needEqual(x, want, no)
}

// needRoom needs size bytes between two offsets.
func (c code) needRoom(start *ir.Value, size uint32, end *ir.Value, no *ir.Label) {
	c.needAtMost(c.plus(start, size), end, no)
}

// needAny needs one of count conditions, tried in order.
func (c code) needAny(count int, no *ir.Label, nth func(i int, no *ir.Label)) {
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

func (c code) needEither(no *ir.Label, conditions ...condition) {
	c.needAny(len(conditions), no, func(i int, no *ir.Label) { conditions[i](no) })
}

// An end indexes the pairs of offsets.
type end = int

const (
	src end = iota
	dst
)

// needEnds applies a test to the ends of the packet that a direction names.
func (c code) needEnds(dir expr.Direction, no *ir.Label, test func(e end, no *ir.Label)) {
	switch dir {
	case expr.Src:
		test(src, no)
	case expr.Dst:
		test(dst, no)
	case expr.SrcAndDst:
		test(src, no)
		test(dst, no)
	case expr.SrcOrDst:
		c.needAny(2, no, test)
	}
}

// needNet tests an address that word supplies 32 bits at a time. The last word goes first: it is the one most likely to differ.
func (c code) needNet(net expr.Net, no *ir.Label, word func(at uint32) *ir.Value) {
	address, mask := net.Addr.AsSlice(), net.Mask.AsSlice()
	for at := len(address) - 4; at >= 0; at -= 4 {
		if bits := binary.BigEndian.Uint32(mask[at:]); bits != 0 {
			c.needMasked(word(uint32(at)), bits, binary.BigEndian.Uint32(address[at:]), no)
		}
	}
}

func (c code) plus(x *ir.Value, n uint32) *ir.Value {
	if n == 0 {
		return x
	}
	return c.WithConst(ir.Add, x, n)
}

var loadOps = map[uint32]ir.Op{1: ir.Load8, 2: ir.Load16, 4: ir.Load32}

// read loads size bytes that are known to be there.
func (c code) read(base *ir.Value, offset, size uint32) *ir.Value {
	return c.Value(loadOps[size], offset, base)
}

// ipHeaderSize is the size that an IPv4 header gives itself.
func (c code) ipHeaderSize(firstByte *ir.Value) *ir.Value {
	return c.WithConst(ir.Shl, c.WithConst(ir.And, firstByte, 0x0f), 2)
}

// tcpHeaderSize is the size that a TCP header gives itself.
func (c code) tcpHeaderSize(offsetByte *ir.Value) *ir.Value {
	return c.WithConst(ir.Shr, c.WithConst(ir.And, offsetByte, 0xf0), 2)
}
