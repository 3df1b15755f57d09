package opt

import (
	"math"

	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/ir/known"
)

// A term is a value with no place: two values that compute the same thing have the same term. This is value numbering.
type term struct {
	shape
	id     int          // above those of its operands
	number known.Number // on every path
	size   int          // its operations, counted as in a tree, up to a limit
	// registers is how many computing the term takes: its Sethi-Ullman number.
	registers int
	// value is the new function's phi or pinned value, for a term that stands for one.
	value *ir.Value
}

type shape struct {
	op   ir.Op
	imm  uint32
	x, y *term
}

func (s shape) registersNeeded() int {
	switch {
	case s.x == nil:
		return 0
	case s.y == nil:
		return max(1, s.x.registers)
	case s.x.registers == s.y.registers:
		return s.x.registers + 1
	default:
		return max(s.x.registers, s.y.registers)
	}
}

func (s shape) operations() int {
	switch {
	case s.x == nil:
		return 0
	case s.y == nil:
		return 1 + s.x.size
	default:
		return min(1+s.x.size+s.y.size, math.MaxInt16)
	}
}

func (t *term) isConst() bool { return t.op == ir.Const }

// withConst reports whether t is op applied to something and a constant.
func (t *term) withConst(op ir.Op) bool { return t.op == op && t.y.isConst() }

// terms numbers the values of one function.
type terms struct {
	byShape map[shape]*term
	byValue []*term
}

func newTerms(f *ir.Func) *terms {
	return &terms{byShape: map[shape]*term{}, byValue: make([]*term, f.NumValues)}
}

func (ts *terms) of(v *ir.Value) *term {
	t := ts.byValue[v.ID]
	if t != nil {
		return t
	}
	s := shape{op: v.Op, imm: v.Imm}
	switch {
	case v.Op == ir.Phi || v.Op.IsPinned():
		t = &term{shape: s, number: known.Anything}
	case len(v.Args) == 2:
		s.y = ts.of(v.Args[1])
		fallthrough
	case len(v.Args) == 1:
		s.x = ts.of(v.Args[0])
		fallthrough
	default:
		t = ts.simplify(s)
	}
	ts.byValue[v.ID] = t
	return t
}

func (ts *terms) intern(s shape) *term {
	t := ts.byShape[s]
	if t == nil {
		t = &term{shape: s, id: len(ts.byShape), number: known.Result(s.op, s.imm), size: s.operations(), registers: s.registersNeeded()}
		if s.op.IsArithmetic() {
			t.number = known.Compute(s.op, s.x.number, s.y.number)
		}
		if t.number.IsConst() && !t.isConst() {
			t = ts.constant(t.number.Low)
		}
		ts.byShape[s] = t
	}
	return t
}

func (ts *terms) constant(c uint32) *term { return ts.intern(shape{op: ir.Const, imm: c}) }

// A predicate is the test of a branch.
type predicate struct {
	test ir.Exit
	x, y *term
}

// A branch is a block's exit in simplest form: succs[0] is taken if the predicate holds.
type branch struct {
	predicate
	succs [2]ir.Edge
}

func (ts *terms) branchOf(b *ir.Block) branch {
	p, negated := ts.simplifyPredicate(predicate{b.Exit, ts.of(b.X), ts.of(b.Y)})
	if negated {
		return branch{p, [2]ir.Edge{b.Succs[1], b.Succs[0]}}
	}
	return branch{p, [2]ir.Edge(b.Succs)}
}
