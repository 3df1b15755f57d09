// Package known describes what is known of a 32-bit number: a range, and bits that are sure to be 0 or 1.
package known

import (
	"math"
	"math/bits"

	"github.com/baleen-xdp/baleen/internal/ir"
)

// A Number stands for every value from Low to High that has none of Zeros and all of Ones.
type Number struct{ Low, High, Zeros, Ones uint32 }

// Anything is a number of which nothing is known.
var Anything = Number{High: math.MaxUint32}

var impossible = Number{Low: 1}

// Exactly is one value.
func Exactly(c uint32) Number { return Number{c, c, ^c, c} }

// Between is an inclusive range.
func Between(low, high uint32) Number { return Number{Low: low, High: high}.tighten() }

// WithBits is the values that equal value under mask.
func WithBits(mask, value uint32) Number {
	return Number{High: math.MaxUint32, Zeros: mask &^ value, Ones: value}.tighten()
}

// tighten lets the range and the bits inform each other.
func (n Number) tighten() Number {
	n.Low, n.High = max(n.Low, n.Ones), min(n.High, ^n.Zeros)
	if n.Low > n.High {
		return impossible
	}
	shared := uint32(math.MaxUint32) << bits.Len32(n.Low^n.High)
	n.Zeros, n.Ones = n.Zeros|shared&^n.Low, n.Ones|shared&n.Low
	if n.Zeros&n.Ones != 0 {
		return impossible
	}
	return n
}

// Impossible reports whether no value fits.
func (n Number) Impossible() bool { return n.Low > n.High }

// IsConst reports whether only Low fits.
func (n Number) IsConst() bool { return n.Low == n.High }

// And is what is known when both n and m are.
func (n Number) And(m Number) Number {
	return Number{max(n.Low, m.Low), min(n.High, m.High), n.Zeros | m.Zeros, n.Ones | m.Ones}.tighten()
}

// Or is what is known when one of n and m is.
func (n Number) Or(m Number) Number {
	return Number{min(n.Low, m.Low), max(n.High, m.High), n.Zeros & m.Zeros, n.Ones & m.Ones}
}

// Result is what is known of the result of an operation that is not arithmetic.
func Result(op ir.Op, imm uint32) Number {
	switch op {
	case ir.Const:
		return Exactly(imm)
	case ir.Load8, ir.Load16:
		return Between(0, 1<<(8*op.LoadSize())-1)
	case ir.InSet32, ir.InSet128, ir.Scan:
		return Between(0, 1)
	default:
		return Anything
	}
}

// Compute is what is known of the result of arithmetic.
func Compute(op ir.Op, x, y Number) Number {
	if (op == ir.Div || op == ir.Mod) && y.High == 0 {
		return Anything
	}
	if x.IsConst() && y.IsConst() {
		return Exactly(op.Eval(x.Low, y.Low))
	}
	n := Anything
	switch op {
	case ir.Add:
		n = unwrapped(uint64(x.Low)+uint64(y.Low), uint64(x.High)+uint64(y.High))
		n.Zeros = lowBits(min(x.alignment(), y.alignment()))
	case ir.Sub:
		if x.Low >= y.High {
			n.Low, n.High = x.Low-y.High, x.High-y.Low
		}
		n.Zeros = lowBits(min(x.alignment(), y.alignment()))
	case ir.Mul:
		n = unwrapped(uint64(x.Low)*uint64(y.Low), uint64(x.High)*uint64(y.High))
		n.Zeros = lowBits(x.alignment() + y.alignment())
	case ir.Div:
		n.Low, n.High = x.Low/y.High, x.High/max(y.Low, 1)
	case ir.Mod:
		n.High = min(x.High, y.High-1)
	case ir.And:
		n = Number{0, min(x.High, y.High), x.Zeros | y.Zeros, x.Ones & y.Ones}
	case ir.Or:
		n = Number{max(x.Low, y.Low), math.MaxUint32, x.Zeros & y.Zeros, x.Ones | y.Ones}
	case ir.Xor:
		n.Zeros, n.Ones = x.Zeros&y.Zeros|x.Ones&y.Ones, x.Zeros&y.Ones|x.Ones&y.Zeros
	case ir.Shl:
		if y.IsConst() {
			shift := min(y.Low, 32)
			n = unwrapped(uint64(x.Low)<<shift, uint64(x.High)<<shift)
			n.Zeros, n.Ones = ^(^x.Zeros << shift), x.Ones<<shift
		}
	case ir.Shr:
		n.Low, n.High = x.Low>>y.High, x.High>>y.Low
		if y.IsConst() {
			n.Zeros, n.Ones = ^(^x.Zeros >> y.Low), x.Ones>>y.Low
		}
	}
	return n.tighten()
}

func unwrapped(low, high uint64) Number {
	if high > math.MaxUint32 {
		return Anything
	}
	return Number{Low: uint32(low), High: uint32(high)}
}

func (n Number) alignment() int { return bits.TrailingZeros32(^n.Zeros) }

func lowBits(count int) uint32 { return 1<<count - 1 }

// Assume returns what is known of a branch's operands on one of its edges. If that edge cannot be taken, one of them may be impossible.
func Assume(test ir.Exit, holds bool, x, y Number) (Number, Number) {
	switch {
	case test == ir.IfEqual && holds:
		return x.And(y), x.And(y)
	case test == ir.IfEqual:
		return x.without(y), y.without(x)
	case test == ir.IfGreater && holds:
		if x.High <= y.Low {
			return impossible, impossible
		}
		return x.And(Number{Low: y.Low + 1, High: math.MaxUint32}), y.And(Number{High: x.High - 1})
	case test == ir.IfGreater:
		return x.And(Number{High: y.High}), y.And(Number{Low: x.Low, High: math.MaxUint32})
	case !holds:
		return x.And(WithBits(y.Ones, 0)), y.And(WithBits(x.Ones, 0))
	}
	switch shared := ^x.Zeros & ^y.Zeros; bits.OnesCount32(shared) {
	case 0:
		return impossible, impossible
	case 1:
		return x.And(WithBits(shared, shared)), y.And(WithBits(shared, shared))
	default:
		return x.And(Number{Low: shared & -shared, High: math.MaxUint32}), y
	}
}

func (n Number) without(m Number) Number {
	switch {
	case !m.IsConst():
	case n.IsConst() && n.Low == m.Low:
		return impossible
	case n.Low == m.Low:
		n.Low++
	case n.High == m.Low:
		n.High--
	}
	return n.tighten()
}

// Decide reports a branch's outcome, and whether it is sure.
func Decide(test ir.Exit, x, y Number) (holds, sure bool) {
	switch test {
	case ir.IfEqual:
		if x.And(y).Impossible() {
			return false, true
		}
		return true, x.IsConst() && y.IsConst()
	case ir.IfGreater:
		return x.Low > y.High, x.Low > y.High || x.High <= y.Low
	default:
		holds = x.Ones&y.Ones != 0 || x.Low > 0 && ^x.Zeros&^y.Ones == 0
		return holds, holds || ^x.Zeros&^y.Zeros == 0
	}
}

// Operand returns what a result says of x, where the result is arithmetic on x and the constant c.
func Operand(op ir.Op, result, x Number, c uint32) Number {
	switch op {
	case ir.And:
		x = x.And(WithBits(c&(result.Zeros|result.Ones), c&result.Ones))
		return x.And(Number{Low: result.Low, High: math.MaxUint32})
	case ir.Xor:
		mask := result.Zeros | result.Ones
		return x.And(WithBits(mask, mask&(result.Ones^c)))
	case ir.Add:
		if low, high := result.Low-c, result.High-c; low <= high {
			return x.And(Number{Low: low, High: high})
		}
	case ir.Shr:
		if c < 32 && result.High <= math.MaxUint32>>c {
			return x.And(Number{result.Low << c, result.High<<c | lowBits(int(c)), result.Zeros << c, result.Ones << c})
		}
	case ir.Shl:
		return x.And(Number{High: math.MaxUint32, Zeros: result.Zeros >> c, Ones: result.Ones >> c})
	}
	return x
}
