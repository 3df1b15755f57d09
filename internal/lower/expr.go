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
	x.needLogic(e, no, func(e syntax.Expr, no *ir.Label) {
		if !x.Reachable() {
			return
		}
		if e, ok := e.(*syntax.Compare); ok {
			x.needComparison(e, no, no)
			return
		}
		x.primitive(e, no)
	})
}

// needLogic lowers `and`, `or` and `not`, and hands every other condition to leaf, in the order written.
func (c code) needLogic(e syntax.Expr, no *ir.Label, leaf func(e syntax.Expr, no *ir.Label)) {
	switch e := e.(type) {
	case nil:
	case *syntax.And:
		for _, term := range e.Terms {
			c.needLogic(term, no, leaf)
		}
	case *syntax.Or:
		c.needAny(len(e.Terms), no, func(i int, no *ir.Label) { c.needLogic(e.Terms[i], no, leaf) })
	case *syntax.Not:
		var fails ir.Label
		c.needLogic(e.Term, &fails, leaf)
		c.Jump(no)
		c.Bind(&fails)
	default:
		leaf(e, no)
	}
}

func (x expressions) needComparison(e *syntax.Compare, no, undefined *ir.Label) {
	left, right := x.number(e.Left, undefined), x.number(e.Right, undefined)
	x.needRelation(e.Relation, left, right, no)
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
