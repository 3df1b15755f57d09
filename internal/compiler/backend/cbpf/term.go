package cbpf

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/ir/known"
)

// A term is an expression to compute where it is needed. With two registers, that is mostly cheaper than keeping a value.
type term struct {
	formula
	number known.Number
	depth  int
	// needsX is set if computing the term in A changes X.
	needsX bool
	// phis are the phis that the term reads, and slot is the scratch word of one.
	phis []*term
	slot uint32
}

type formula struct {
	op   ir.Op
	imm  uint32
	x, y *term
}

func (t *term) isConst() bool { return t.op == ir.Const }

func (t *term) is(c uint32) bool { return t.isConst() && t.imm == c }

func (t *term) withConst(op ir.Op) bool { return t.op == op && t.y.isConst() }

// isNibble reports whether t is 4*([k]&0xf).
func (t *term) isNibble() bool {
	return (t.op == ir.Shl && t.y.is(2) || t.op == ir.Mul && t.y.is(4)) && t.x.op == ir.And && t.x.y.is(0xf) &&
		t.x.x.op == ir.Load8 && t.x.x.x.is(0) && t.x.x.imm <= math.MaxInt32
}

// walk visits each of the terms in some roots once, parents first.
func walk(visit func(*term), roots ...*term) {
	seen := map[*term]bool{}
	var descend func(*term)
	descend = func(t *term) {
		if t != nil && !t.isConst() && !seen[t] {
			seen[t] = true
			visit(t)
			descend(t.x)
			descend(t.y)
		}
	}
	for _, t := range roots {
		descend(t)
	}
}

func union[T comparable](a, b []T) []T {
	if len(a) == 0 {
		return b
	}
	for _, item := range b {
		if !slices.Contains(a, item) {
			a = append(slices.Clip(a), item)
		}
	}
	return a
}

type terms struct {
	byFormula map[formula]*term
	byValue   []*term
}

func newTerms(f *ir.Func) (*terms, error) {
	ts := &terms{map[formula]*term{}, make([]*term, f.NumValues)}
	for _, b := range f.Blocks {
		for _, phi := range b.Phis {
			t := &term{formula: formula{op: ir.Phi}, number: ts.of(phi.Args[0]).number}
			for _, arg := range phi.Args {
				t.number = t.number.Or(ts.of(arg).number)
			}
			t.phis, ts.byValue[phi.ID] = []*term{t}, t
		}
		for _, v := range b.Values {
			switch {
			case v.Op.LoadSize() > 0:
				ts.byValue[v.ID] = ts.load(v.Op, ts.of(v.Args[0]), v.Imm)
			case v.Op.IsArithmetic():
				ts.byValue[v.ID] = ts.arithmetic(v.Op, ts.of(v.Args[0]), ts.of(v.Args[1]))
			case v.Op == ir.Scan:
				return nil, errors.New("classic BPF cannot match a regex (`payload ~`)")
			default:
				return nil, fmt.Errorf("classic BPF has no %s operation", v.Op)
			}
		}
	}
	return ts, nil
}

func (ts *terms) of(v *ir.Value) *term {
	if v.Block == nil {
		return ts.intern(formula{op: v.Op, imm: v.Imm})
	}
	return ts.byValue[v.ID]
}

func (ts *terms) constant(c uint32) *term { return ts.intern(formula{op: ir.Const, imm: c}) }

func (ts *terms) intern(f formula) *term {
	t := ts.byFormula[f]
	if t != nil {
		return t
	}
	t = &term{formula: f, number: known.Result(f.op, f.imm)}
	switch {
	case f.y != nil:
		t.number, t.depth, t.phis = known.Compute(f.op, f.x.number, f.y.number), 1+max(f.x.depth, f.y.depth), union(f.x.phis, f.y.phis)
		t.needsX = f.x.needsX || !f.y.isConst() || t.isNibble()
	case f.x != nil:
		t.depth, t.phis, t.needsX = 1+f.x.depth, f.x.phis, !f.x.is(0)
	}
	ts.byFormula[f] = t
	return t
}

func (ts *terms) load(op ir.Op, base *term, offset uint32) *term {
	return ts.intern(formula{op: op, imm: offset, x: base})
}

func (ts *terms) withConst(op ir.Op, x *term, c uint32) *term {
	return ts.arithmetic(op, x, ts.constant(c))
}

// arithmetic avoids what Linux refuses or computes in another way.
func (ts *terms) arithmetic(op ir.Op, x, y *term) *term {
	switch shifts := op == ir.Shl || op == ir.Shr; {
	case op.Commutes() && x.isConst():
		x, y = y, x
	case shifts && y.number.Low >= 32, (op == ir.Div || op == ir.Mod) && y.is(0): // no packet reaches such a division
		return ts.constant(0)
	case shifts && y.number.High >= 32:
		// Linux takes the count modulo 32. The sum carries into bit 27 unless the count is below 32.
		tooFar := ts.withConst(ir.Shr, ts.withConst(ir.Add, ts.withConst(ir.Shr, y, 5), 1<<27-1), 27)
		return ts.arithmetic(ir.And, ts.arithmetic(op, x, ts.withConst(ir.And, y, 31)), ts.withConst(ir.Sub, tooFar, 1))
	}
	return ts.intern(formula{op: op, x: x, y: y})
}
