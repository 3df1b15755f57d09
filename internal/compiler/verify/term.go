package verify

import (
	"slices"

	"github.com/baleen-xdp/baleen/internal/ir"
)

// A term is one number in a run of the function. Values that are sure to be equal share a term, wherever they stand.
type term struct {
	formula
	serial int
	always span
	// key is the term's place among facts, or 0 while there is none about it.
	key int
	// phi is set for a phi that merges different terms.
	phi *merge
}

type formula struct {
	op   ir.Op
	imm  uint32
	x, y *term
}

// A merge is what a phi is on each edge that can be taken.
type merge struct {
	block    *ir.Block
	arrivals []arrival
	args     []*term
}

func (t *term) isConst() bool { return t.op == ir.Const }

func (t *term) withConst(op ir.Op) bool { return t.op == op && t.y.isConst() }

// split returns the base and the constant whose wrapped sum is t.
func (t *term) split() (*term, uint32) {
	if t.withConst(ir.Add) {
		return t.x, t.y.imm
	}
	return t, 0
}

func (t *term) base() *term {
	base, _ := t.split()
	return base
}

type terms struct {
	tables    [][]uint32
	contents  map[uint32]span // of tables
	byFormula map[formula]*term
	count     int
}

// opaque returns a term that equals no other.
func (ts *terms) opaque(op ir.Op, always span) *term {
	ts.count++
	return &term{formula: formula{op: op}, serial: ts.count, always: always}
}

func (ts *terms) constant(c uint32) *term { return ts.intern(formula{op: ir.Const, imm: c}) }

func (ts *terms) intern(f formula) *term {
	t := ts.byFormula[f]
	if t == nil {
		if always := ts.results(f); always.single() && f.op != ir.Const {
			t = ts.constant(always.low)
		} else {
			t = ts.opaque(f.op, always)
			t.formula = f
		}
		ts.byFormula[f] = t
	}
	return t
}

func (ts *terms) results(f formula) span {
	switch {
	case f.op == ir.Const:
		return exactly(f.imm)
	case f.op.IsArithmetic():
		return apply(f.op, f.x.always, f.y.always)
	case f.op.LoadSize() > 0:
		return between(0, 1<<(8*f.op.LoadSize())-1)
	case f.op == ir.InSet32 || f.op == ir.InSet128 || f.op == ir.Scan:
		return between(0, 1)
	case f.op == ir.Table:
		if _, known := ts.contents[f.imm]; !known {
			ts.contents[f.imm] = between(int64(slices.Min(ts.tables[f.imm])), int64(slices.Max(ts.tables[f.imm])))
		}
		return ts.contents[f.imm]
	default:
		return anything
	}
}

// arithmetic moves added constants outward, so that offsets from one base show it.
func (ts *terms) arithmetic(op ir.Op, x, y *term) *term {
	if op.Commutes() && !y.isConst() && (x.isConst() || x.base().serial > y.base().serial) {
		x, y = y, x
	}
	xBase, xOffset := x.split()
	yBase, yOffset := y.split()
	switch {
	case op == ir.Add && y.isConst():
		return ts.plus(x, y.imm)
	case op == ir.Sub && y.isConst():
		return ts.plus(x, -y.imm)
	case op == ir.Add || op == ir.Sub:
		return ts.plus(ts.intern(formula{op: op, x: xBase, y: yBase}), op.Eval(xOffset, yOffset))
	case op == ir.And && y.isConst() && x.withConst(ir.And):
		return ts.arithmetic(op, x.x, ts.constant(x.y.imm&y.imm))
	case op == ir.And && y.isConst() && x.always.may&^y.imm == 0:
		return x
	default:
		return ts.intern(formula{op: op, x: x, y: y})
	}
}

func (ts *terms) plus(t *term, c uint32) *term {
	base, offset := t.split()
	if offset+c == 0 {
		return base
	}
	return ts.intern(formula{op: ir.Add, x: base, y: ts.constant(offset + c)})
}
