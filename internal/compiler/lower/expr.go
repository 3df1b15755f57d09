package lower

import (
	"fmt"

	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/lang/expr"
)

// A dialect is one way to find the headers that primitives speak of.
type dialect interface {
	// primitive lowers anything but logic and comparisons.
	primitive(e expr.Expr, no *ir.Label)
	// operand lowers anything but constants and arithmetic. It jumps to undefined if the packet has no such number.
	operand(a expr.Arith, undefined *ir.Label) *ir.Value
}

// expressions lowers the logic and arithmetic that all dialects share.
type expressions struct {
	code
	dialect
}

// need goes on if the packet matches, and else jumps to no. A nil expression always matches.
func (x expressions) need(e expr.Expr, no *ir.Label) {
	x.needLogic(e, no, func(e expr.Expr, no *ir.Label) {
		if !x.Reachable() {
			return
		}
		if e, ok := e.(*expr.Compare); ok {
			x.needComparison(e, no, no)
			return
		}
		x.primitive(e, no)
	})
}

// needLogic lowers `and`, `or` and `not`, and hands every other condition to leaf, in the order written.
func (c code) needLogic(e expr.Expr, no *ir.Label, leaf func(e expr.Expr, no *ir.Label)) {
	switch e := e.(type) {
	case nil:
	case *expr.And:
		for _, term := range e.Terms {
			c.needLogic(term, no, leaf)
		}
	case *expr.Or:
		c.needAny(len(e.Terms), no, func(i int, no *ir.Label) { c.needLogic(e.Terms[i], no, leaf) })
	case *expr.Not:
		var fails ir.Label
		c.needLogic(e.Term, &fails, leaf)
		c.Jump(no)
		c.Bind(&fails)
	default:
		leaf(e, no)
	}
}

func (x expressions) needComparison(e *expr.Compare, no, undefined *ir.Label) {
	left, right := x.number(e.Left, undefined), x.number(e.Right, undefined)
	x.needRelation(e.Relation, left, right, no)
}

func (c code) needRelation(relation expr.Relation, left, right *ir.Value, no *ir.Label) {
	switch relation {
	case expr.Equal:
		c.Branch(ir.IfEqual, left, right, nil, no)
	case expr.NotEqual:
		c.Branch(ir.IfEqual, left, right, no, nil)
	case expr.Greater:
		c.Branch(ir.IfGreater, left, right, nil, no)
	case expr.Less:
		c.Branch(ir.IfGreater, right, left, nil, no)
	case expr.LessOrEqual:
		c.needAtMost(left, right, no)
	case expr.GreaterOrEqual:
		c.needAtMost(right, left, no)
	}
}

var operators = [...]ir.Op{
	expr.Add: ir.Add, expr.Subtract: ir.Sub, expr.Multiply: ir.Mul, expr.Divide: ir.Div, expr.Modulo: ir.Mod,
	expr.BitAnd: ir.And, expr.BitOr: ir.Or, expr.BitXor: ir.Xor, expr.ShiftLeft: ir.Shl, expr.ShiftRight: ir.Shr,
}

func (x expressions) number(a expr.Arith, undefined *ir.Label) *ir.Value {
	switch a := a.(type) {
	case *expr.Number:
		return x.Const(a.Value)
	case *expr.Negate:
		return x.Value(ir.Sub, 0, x.Const(0), x.number(a.Operand, undefined))
	case *expr.Binary:
		left, right := x.number(a.Left, undefined), x.number(a.Right, undefined)
		if a.Operator == expr.Divide || a.Operator == expr.Modulo {
			x.Branch(ir.IfEqual, right, x.Const(0), undefined, nil)
		}
		return x.Value(operators[a.Operator], 0, left, right)
	default:
		return x.operand(a, undefined)
	}
}

func unknownNode(node any) string { return fmt.Sprintf("lower: unexpected %T", node) }
