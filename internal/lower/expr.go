package lower

import (
	"fmt"

	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/syntax"
)

// A dialect is one way to find the headers that primitives speak of.
type dialect interface {
	// primitive lowers anything but logic and comparisons.
	primitive(e syntax.Expr, no *ir.Label)
	// operand lowers anything but constants and arithmetic. It jumps to undefined if the packet has no such number.
	operand(a syntax.Arith, undefined *ir.Label) *ir.Value
}

// expressions lowers the logic and arithmetic that all dialects share.
type expressions struct {
	code
	dialect
}

// need goes on if the packet matches, and else jumps to no. A nil expression always matches.
func (x expressions) need(e syntax.Expr, no *ir.Label) {
	if !x.Reachable() {
		return
	}
	switch e := e.(type) {
	case nil:
	case *syntax.And:
		for _, term := range e.Terms {
			x.need(term, no)
		}
	case *syntax.Or:
		x.needAny(len(e.Terms), no, func(i int, no *ir.Label) { x.need(e.Terms[i], no) })
	case *syntax.Not:
		var fails ir.Label
		x.need(e.Term, &fails)
		x.Jump(no)
		x.Bind(&fails)
	case *syntax.Compare:
		left, right := x.number(e.Left, no), x.number(e.Right, no)
		x.needRelation(e.Relation, left, right, no)
	default:
		x.primitive(e, no)
	}
}

func (c code) needRelation(relation syntax.Relation, left, right *ir.Value, no *ir.Label) {
	switch relation {
	case syntax.Equal:
		c.Branch(ir.IfEqual, left, right, nil, no)
	case syntax.NotEqual:
		c.Branch(ir.IfEqual, left, right, no, nil)
	case syntax.Greater:
		c.Branch(ir.IfGreater, left, right, nil, no)
	case syntax.Less:
		c.Branch(ir.IfGreater, right, left, nil, no)
	case syntax.LessOrEqual:
		c.needAtMost(left, right, no)
	case syntax.GreaterOrEqual:
		c.needAtMost(right, left, no)
	}
}

var operators = [...]ir.Op{
	syntax.Add: ir.Add, syntax.Subtract: ir.Sub, syntax.Multiply: ir.Mul, syntax.Divide: ir.Div, syntax.Modulo: ir.Mod,
	syntax.BitAnd: ir.And, syntax.BitOr: ir.Or, syntax.BitXor: ir.Xor, syntax.ShiftLeft: ir.Shl, syntax.ShiftRight: ir.Shr,
}

func (x expressions) number(a syntax.Arith, undefined *ir.Label) *ir.Value {
	switch a := a.(type) {
	case *syntax.Number:
		return x.Const(a.Value)
	case *syntax.Negate:
		return x.Value(ir.Sub, 0, x.Const(0), x.number(a.Operand, undefined))
	case *syntax.Binary:
		left, right := x.number(a.Left, undefined), x.number(a.Right, undefined)
		if a.Operator == syntax.Divide || a.Operator == syntax.Modulo {
			x.Branch(ir.IfEqual, right, x.Const(0), undefined, nil)
		}
		return x.Value(operators[a.Operator], 0, left, right)
	default:
		return x.operand(a, undefined)
	}
}

func unknownNode(node any) string { return fmt.Sprintf("lower: unexpected %T", node) }
