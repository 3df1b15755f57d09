package verify

import (
	"math"
	"math/bits"

	"github.com/baleen-xdp/baleen/internal/ir"
)

const top = math.MaxUint32

// A span is the numbers from low to high that have every bit of must and no bit outside may.
type span struct{ low, high, must, may uint32 }

var (
	anything = span{0, top, 0, top}
	nothing  = span{low: 1}
)

func exactly(c uint32) span { return span{c, c, c, c} }

// between is the results of wrapping a range of integers to 32 bits.
func between(low, high int64) span {
	if low>>32 != high>>32 {
		return anything
	}
	return anything.meet(span{uint32(low), uint32(high), 0, top})
}

func withBits(must, may uint32) span { return anything.meet(span{0, top, must, may}) }

func (s span) empty() bool  { return s.low > s.high }
func (s span) single() bool { return s.low == s.high }

func (s span) holds(c uint32) bool {
	return s.low <= c && c <= s.high && c&s.must == s.must && c&^s.may == 0
}

// meet is the numbers in both spans.
func (s span) meet(t span) span {
	must, may := s.must|t.must, s.may&t.may
	low, high := max(s.low, t.low, must), min(s.high, t.high, may)
	varying := uint32(1)<<bits.Len32(low^high) - 1
	must, may = must|low&^varying, may&(low|varying)
	if low > high || must&^may != 0 {
		return nothing
	}
	return span{max(low, must), min(high, may), must, may}
}

// join is a span that holds the numbers of both.
func (s span) join(t span) span {
	return span{min(s.low, t.low), max(s.high, t.high), s.must & t.must, s.may | t.may}
}

// apply is a span that holds every result of an operation. For a divisor of 0 there is none to hold.
func apply(op ir.Op, x, y span) span {
	xLow, xHigh, yLow, yHigh := int64(x.low), int64(x.high), int64(y.low), int64(y.high)
	xZeros, yZeros := bits.TrailingZeros32(x.may), bits.TrailingZeros32(y.may)
	aligned := func(zeros int) span { return span{0, top, 0, uint32(top) << zeros} }
	switch {
	case (op == ir.Div || op == ir.Mod) && y.high == 0:
		return between(0, xHigh)
	case x.single() && y.single():
		return exactly(op.Eval(x.low, y.low))
	}
	switch op {
	case ir.Add:
		return between(xLow+yLow, xHigh+yHigh).meet(aligned(min(xZeros, yZeros)))
	case ir.Sub:
		return between(xLow-yHigh, xHigh-yLow).meet(aligned(min(xZeros, yZeros)))
	case ir.Mul:
		if carry, _ := bits.Mul32(x.high, y.high); carry != 0 {
			return aligned(xZeros + yZeros)
		}
		return between(xLow*yLow, xHigh*yHigh).meet(aligned(xZeros + yZeros))
	case ir.Div:
		return between(xLow/yHigh, xHigh/max(yLow, 1))
	case ir.Mod:
		if x.high < y.low {
			return x
		}
		return between(0, min(xHigh, yHigh-1))
	case ir.And:
		if x.may&^y.must == 0 {
			return x
		}
		if y.may&^x.must == 0 {
			return y
		}
		return between(0, min(xHigh, yHigh)).meet(withBits(x.must&y.must, x.may&y.may))
	case ir.Or:
		return between(max(xLow, yLow), top).meet(withBits(x.must|y.must, x.may|y.may))
	case ir.Xor:
		return withBits(x.must&^y.may|y.must&^x.may, (x.may|y.may)&^(x.must&y.must))
	case ir.Shl:
		if !y.single() {
			return anything
		}
		return apply(ir.Mul, x, exactly(1<<y.low)).meet(withBits(x.must<<y.low, x.may<<y.low))
	default:
		shifted := between(xLow>>y.high, xHigh>>y.low)
		if y.single() {
			return shifted.meet(withBits(x.must>>y.low, x.may>>y.low))
		}
		return shifted
	}
}

// undo is a span that holds every x for which the result of an operation on x and c is in s.
func undo(op ir.Op, s span, c uint32) span {
	switch {
	case op == ir.Add:
		return between(int64(s.low)-int64(c), int64(s.high)-int64(c))
	case op == ir.And:
		return between(int64(s.low), top).meet(withBits(s.must, s.may|^c))
	case op == ir.Xor:
		return apply(ir.Xor, s, exactly(c))
	case op == ir.Shr && c < 32 && s.high <= top>>c:
		lost := uint32(1)<<c - 1
		return anything.meet(span{s.low << c, s.high<<c | lost, s.must << c, s.may<<c | lost})
	case op == ir.Shl:
		return withBits(s.must>>c, ^(^s.may >> c))
	default:
		return anything
	}
}
