package dialect

import (
	"fmt"

	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/lang/expr"
)

// Primitives is the part of lowering that depends on where the headers are, which each dialect supplies.
type Primitives interface {
	// Primitive lowers anything but logic and comparisons.
	Primitive(e expr.Expr, no *ir.Label)
	// Operand lowers anything but constants and arithmetic. It jumps to undefined if the packet has no such number.
	Operand(a expr.Arith, undefined *ir.Label) *ir.Value
}

// Expressions lowers the logic and arithmetic that all dialects share.
type Expressions struct {
	Code
	Primitives
}

// Need goes on if the packet matches, and else jumps to no. A nil expression always matches.
func (x Expressions) Need(e expr.Expr, no *ir.Label) {
	x.NeedLogic(e, no, func(e expr.Expr, no *ir.Label) {
		if !x.Reachable() {
			return
		}
		if e, ok := e.(*expr.Compare); ok {
			x.NeedComparison(e, no, no)
			return
		}
		x.Primitive(e, no)
	})
}

// NeedLogic lowers `and`, `or` and `not`, and hands every other condition to leaf, in the order written.
func (c Code) NeedLogic(e expr.Expr, no *ir.Label, leaf func(e expr.Expr, no *ir.Label)) {
	switch e := e.(type) {
	case nil:
	case *expr.And:
		for _, term := range e.Terms {
			c.NeedLogic(term, no, leaf)
		}
	case *expr.Or:
		c.NeedAny(len(e.Terms), no, func(i int, no *ir.Label) { c.NeedLogic(e.Terms[i], no, leaf) })
	case *expr.Not:
		var fails ir.Label
		c.NeedLogic(e.Term, &fails, leaf)
		c.Jump(no)
		c.Bind(&fails)
	default:
		leaf(e, no)
	}
}

// NeedComparison jumps to undefined if the packet lacks an operand, or a divisor is 0.
func (x Expressions) NeedComparison(e *expr.Compare, no, undefined *ir.Label) {
	left, right := x.Number(e.Left, undefined), x.Number(e.Right, undefined)
	x.NeedRelation(e.Relation, left, right, no)
}

// NeedRelation needs a relation between two numbers.
func (c Code) NeedRelation(relation expr.Relation, left, right *ir.Value, no *ir.Label) {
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
		c.NeedAtMost(left, right, no)
	case expr.GreaterOrEqual:
		c.NeedAtMost(right, left, no)
	}
}

var operators = [...]ir.Op{
	expr.Add: ir.Add, expr.Subtract: ir.Sub, expr.Multiply: ir.Mul, expr.Divide: ir.Div, expr.Modulo: ir.Mod,
	expr.BitAnd: ir.And, expr.BitOr: ir.Or, expr.BitXor: ir.Xor, expr.ShiftLeft: ir.Shl, expr.ShiftRight: ir.Shr,
}

// Number lowers arithmetic. It jumps to undefined if the packet lacks an operand, or a divisor is 0.
func (x Expressions) Number(a expr.Arith, undefined *ir.Label) *ir.Value {
	switch a := a.(type) {
	case *expr.Number:
		return x.Const(a.Value)
	case *expr.Negate:
		return x.Value(ir.Sub, 0, x.Const(0), x.Number(a.Operand, undefined))
	case *expr.Binary:
		left, right := x.Number(a.Left, undefined), x.Number(a.Right, undefined)
		if a.Operator == expr.Divide || a.Operator == expr.Modulo {
			x.Branch(ir.IfEqual, right, x.Const(0), undefined, nil)
		}
		return x.Value(operators[a.Operator], 0, left, right)
	default:
		return x.Operand(a, undefined)
	}
}

// UnknownNode is the message of the panic for a node that the parser should not have let into a dialect.
func UnknownNode(node any) string { return fmt.Sprintf("lower: unexpected %T", node) }
