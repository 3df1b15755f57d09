package opt

import (
	"math"
	"math/bits"

	"github.com/baleen-xdp/baleen/internal/ir"
)

// fold is constant folding and value numbering. It moves no edge: it is the rewriter alone, with the rules below.
func fold(f *ir.Func) (*ir.Func, bool) {
	return newRewriter(f).run(stayOnEdges{}), false
}

func (ts *terms) withConst(op ir.Op, x *term, c uint32) *term {
	return ts.simplify(shape{op: op, x: x, y: ts.constant(c)})
}

func (ts *terms) simplify(s shape) *term {
	if s.op.LoadSize() > 0 {
		switch {
		case s.x.isConst():
			s.imm, s.x = s.imm+s.x.imm, ts.constant(0)
		case s.x.withConst(ir.Add) && !mayWrap(s.x.x.number.High, s.x.y.imm):
			s.imm, s.x = s.imm+s.x.y.imm, s.x.x
		}
	}
	if !s.op.IsArithmetic() {
		return ts.intern(s)
	}
	if s.op.Commutes() && s.x.isConst() {
		s.x, s.y = s.y, s.x
	}
	switch {
	case s.y.isConst() && !s.x.isConst():
		return ts.simplifyWithConst(s.op, s.x, s.y.imm)
	case s.x == s.y && (s.op == ir.Sub || s.op == ir.Xor):
		return ts.constant(0)
	case s.x == s.y && (s.op == ir.And || s.op == ir.Or):
		return s.x
	// Constants move outward, to meet other constants and the offsets of loads.
	case (s.op == ir.Add || s.op == ir.Sub) && s.x.withConst(ir.Add):
		return ts.withConst(ir.Add, ts.simplify(shape{op: s.op, x: s.x.x, y: s.y}), s.x.y.imm)
	case (s.op == ir.Add || s.op == ir.Sub) && s.y.withConst(ir.Add):
		return ts.withConst(s.op, ts.simplify(shape{op: s.op, x: s.x, y: s.y.x}), s.y.y.imm)
	}
	return ts.intern(s)
}

func mayWrap(x, y uint32) bool { return x > math.MaxUint32-y }

func (ts *terms) simplifyWithConst(op ir.Op, x *term, c uint32) *term {
	powerOfTwo := bits.OnesCount32(c) == 1
	switch {
	case op == ir.Sub:
		return ts.withConst(ir.Add, x, -c)
	case op == ir.Mul && powerOfTwo:
		return ts.withConst(ir.Shl, x, uint32(bits.TrailingZeros32(c)))
	case op == ir.Div && powerOfTwo:
		return ts.withConst(ir.Shr, x, uint32(bits.TrailingZeros32(c)))
	case op == ir.Mod && powerOfTwo:
		return ts.withConst(ir.And, x, c-1)
	case c == 0 && (op == ir.Add || op == ir.Xor || op == ir.Shl || op == ir.Shr),
		op == ir.And && c|x.number.Zeros == math.MaxUint32,
		op == ir.Or && c&^x.number.Ones == 0,
		op == ir.Mod && x.number.High < c:
		return x
	case op.Commutes() && x.withConst(op):
		return ts.withConst(op, x.x, op.Eval(x.y.imm, c))
	case op == ir.Shl && x.withConst(ir.Add):
		return ts.withConst(ir.Add, ts.withConst(ir.Shl, x.x, c), x.y.imm<<c)
	}
	return ts.intern(shape{op: op, x: x, y: ts.constant(c)})
}

// simplifyPredicate puts a constant on the right and strips what it can from the left. It reports whether the result is the negation.
func (ts *terms) simplifyPredicate(p predicate) (simple predicate, negated bool) {
	x, y := p.x, p.y
	against := func(test ir.Exit, x *term, c uint32, negate bool) (predicate, bool) {
		simple, negated := ts.simplifyPredicate(predicate{test, x, ts.constant(c)})
		return simple, negated != negate
	}
	switch {
	case x == y && p.test != ir.IfAnyBit:
		return predicate{p.test, ts.constant(0), ts.constant(0)}, false
	case x.isConst() && y.isConst():
	case x.isConst() && p.test != ir.IfGreater:
		return against(p.test, y, x.imm, false)
	case x.isConst() && x.imm > 0:
		return against(ir.IfGreater, y, x.imm-1, true)
	case !y.isConst():
	case p.test == ir.IfGreater && y.imm == 0:
		return against(ir.IfEqual, x, 0, true)
	case p.test == ir.IfGreater && x.withConst(ir.Add) && y.imm >= x.y.imm && !mayWrap(x.x.number.High, x.y.imm):
		return against(ir.IfGreater, x.x, y.imm-x.y.imm, false)
	case p.test == ir.IfEqual && x.withConst(ir.Add):
		return against(ir.IfEqual, x.x, y.imm-x.y.imm, false)
	case p.test == ir.IfEqual && x.withConst(ir.Xor):
		return against(ir.IfEqual, x.x, y.imm^x.y.imm, false)
	case p.test == ir.IfEqual && x.withConst(ir.And) && y.imm == 0:
		return against(ir.IfAnyBit, x.x, x.y.imm, true)
	case p.test == ir.IfEqual && x.withConst(ir.And) && y == x.y && bits.OnesCount32(y.imm) == 1:
		return against(ir.IfAnyBit, x.x, y.imm, false)
	case p.test == ir.IfAnyBit && x.withConst(ir.And):
		return against(ir.IfAnyBit, x.x, x.y.imm&y.imm, false)
	}
	return p, false
}
