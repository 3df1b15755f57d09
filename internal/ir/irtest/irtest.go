// Package irtest makes random IR, to test passes and back ends on shapes that lowering seldom writes.
package irtest

import (
	"math/rand/v2"

	"github.com/baleen-xdp/baleen/internal/ir"
)

// Packet returns at least 14 bytes, drawn from so few values that the tests of Func often hold.
func Packet(rng *rand.Rand) []byte {
	packet := make([]byte, 14+rng.IntN(40))
	for i := range packet {
		packet[i] = []byte{0, 0, 0, 1, 2, 5, 0x80, 0xff}[rng.IntN(8)]
	}
	return packet
}

// Func returns a safe function of about the given number of branches, with a few counters.
func Func(rng *rand.Rand, branches int) *ir.Func {
	g := generator{Builder: ir.NewBuilder(&ir.Data{Counters: 4, Tables: [][]uint32{{7, 0, 1 << 31, 2}}}), rng: rng}
	for range 1 + rng.IntN(6) {
		g.vars = append(g.vars, g.NewVar(g.constant()))
	}
	var short ir.Label
	strictness := 1 + 7*rng.IntN(2) // how many failed checks in 8 reject the packet
	labels := make([]ir.Label, branches+1)
	later := func(i int) *ir.Label { return &labels[min(i+1+rng.IntN(4), branches)] }
	for i := range branches {
		g.Rare = g.Rare != (rng.IntN(20) == 0)
		g.Bind(&labels[i])
		g.short = later(i)
		if rng.IntN(8) < strictness {
			g.short = &short
		}
		switch rng.IntN(12) {
		case 0, 1, 2:
			g.Set(g.variable(), g.number(3))
		case 3:
			g.Value(ir.Count, 0, g.WithConst(ir.And, g.number(1), 3))
		}
		y := g.constant()
		if rng.IntN(5) == 0 {
			y = g.number(1)
		}
		g.Branch(ir.IfEqual+ir.Exit(rng.IntN(3)), g.number(rng.IntN(3)), y, later(i), later(i))
	}
	g.Bind(&labels[branches])
	g.Return(g.Value(ir.Xor, 0, g.Get(g.variable()), g.Get(g.variable())))
	g.Bind(&short)
	g.Return(g.Const(0))
	return g.Finish()
}

type generator struct {
	*ir.Builder
	rng   *rand.Rand
	vars  []ir.Var
	short *ir.Label // where to go when a number is undefined
}

func (g generator) variable() ir.Var { return g.vars[g.rng.IntN(len(g.vars))] }

func (g generator) constant() *ir.Value {
	edges := []uint32{0, 0, 1, 1, 2, 3, 4, 5, 15, 20, 31, 32, 0x80, 0xff, 0x100, 0xffff, 1 << 31, 1<<31 - 1, 1<<32 - 1, 1<<32 - 2}
	return g.Const(edges[g.rng.IntN(len(edges))])
}

func (g generator) number(depth int) *ir.Value {
	switch kind := g.rng.IntN(10); {
	case depth > 0 && kind < 8:
		op, x, y := ir.Add+ir.Op(g.rng.IntN(int(ir.Shr-ir.Add)+1)), g.number(depth-1), g.constant()
		if kind < 3 {
			y = g.number(depth - 1)
		}
		if kind == 3 {
			x, y = y, x
		}
		if op == ir.Div || op == ir.Mod {
			g.Branch(ir.IfEqual, y, g.Const(0), g.short, nil)
		}
		return g.Value(op, 0, x, y)
	case depth > 0 && g.rng.IntN(3) == 0:
		return g.Value(ir.Table, 0, g.WithConst(ir.And, g.number(depth-1), 3))
	case depth > 0:
		return g.load(g.WithConst(ir.And, g.number(depth-1), 31))
	case kind < 3:
		return g.Get(g.variable())
	case kind == 3:
		return g.Value([]ir.Op{ir.Length, ir.WireLength}[g.rng.IntN(2)], 0)
	default:
		return g.load(g.Const(0))
	}
}

func (g generator) load(base *ir.Value) *ir.Value {
	op, offset := []ir.Op{ir.Load8, ir.Load8, ir.Load16, ir.Load32}[g.rng.IntN(4)], []uint32{0, 1, 12, 20}[g.rng.IntN(4)]
	g.Branch(ir.IfGreater, g.WithConst(ir.Add, base, offset+op.LoadSize()), g.Length(), g.short, nil)
	return g.Value(op, offset, base)
}
