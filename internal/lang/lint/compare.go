package lint

import (
	"fmt"
	"math"

	"github.com/baleen-xdp/baleen/internal/lang/expr"
	"github.com/baleen-xdp/baleen/internal/packet"
)

var mirrored = [...]expr.Relation{
	expr.Equal: expr.Equal, expr.NotEqual: expr.NotEqual,
	expr.Less: expr.Greater, expr.LessOrEqual: expr.GreaterOrEqual,
	expr.Greater: expr.Less, expr.GreaterOrEqual: expr.LessOrEqual,
}

// compare looks into a comparison with a constant. The other side is a field, known by its text, and so is each of its bits.
func (m *model) compare(e *expr.Compare) literal {
	subject, relation := e.Left, e.Relation
	bound, ok := expr.Constant(e.Right)
	if !ok {
		if bound, ok = expr.Constant(e.Left); !ok {
			return and(m.headersOf(e.Left), m.headersOf(e.Right), m.flag(expr.Format(e)))
		}
		subject, relation = e.Right, mirrored[relation]
	}
	if value, ok := expr.Constant(subject); ok {
		if related(relation, bound).overlaps(oneOf(uint64(value))) {
			return always
		}
		return never
	}

	if plus, isLength := lengthPlus(subject); isLength {
		return m.length().in(related(relation, bound).minus(plus))
	}

	source, mask := unmask(subject)
	width := 32
	if load, ok := source.(*expr.Load); ok {
		width = 8 * load.Size
	}
	value := m.field(expr.FormatArith(subject), width)
	inRange := func(r expr.Relation) literal {
		return value.in(related(r, bound).intersect(ranges{{last: ones(width)}}))
	}
	if relation != expr.Equal && relation != expr.NotEqual {
		return and(m.defined(source), inRange(relation))
	}
	equal := inRange(expr.Equal)
	if _, isLoad := source.(*expr.Load); isLoad && source == subject {
		equal = and(equal, m.bitsEqual(source, width, mask, bound))
	} else if source != subject {
		equal = m.bitsEqual(source, width, mask, bound)
	}
	if relation == expr.NotEqual {
		equal = equal.not()
	}
	return and(m.defined(source), equal)
}

func (m *model) length() field { return m.field("len", 32) }

// lengthPlus takes `len`, `len + n` or `len - n` apart.
func lengthPlus(a expr.Arith) (plus uint32, is bool) {
	b, isBinary := a.(*expr.Binary)
	if !isBinary {
		_, is = a.(*expr.Length)
		return 0, is
	}
	n, isConstant := expr.Constant(b.Right)
	if !isConstant || b.Operator != expr.Add && b.Operator != expr.Subtract {
		return 0, false
	}
	if b.Operator == expr.Subtract {
		n = -n
	}
	plus, is = lengthPlus(b.Left)
	return plus + n, is
}

// related returns the 32-bit numbers that stand in a relation to bound.
func related(relation expr.Relation, bound uint32) ranges {
	switch n := uint64(bound); relation {
	case expr.Equal:
		return oneOf(n)
	case expr.NotEqual:
		return oneOf(n).complement(32)
	case expr.LessOrEqual:
		return between(0, n)
	case expr.Greater:
		return between(0, n).complement(32)
	case expr.GreaterOrEqual:
		return between(n, math.MaxUint32)
	default:
		return between(n, math.MaxUint32).complement(32)
	}
}

// unmask takes `source & mask` apart.
func unmask(a expr.Arith) (source expr.Arith, mask uint32) {
	if b, ok := a.(*expr.Binary); ok && b.Operator == expr.BitAnd {
		if mask, ok := expr.Constant(b.Right); ok {
			return b.Left, mask
		}
	}
	return a, math.MaxUint32
}

func (m *model) bitsEqual(source expr.Arith, width int, mask, want uint32) literal {
	mask &= uint32(ones(width).low)
	if want&^mask != 0 {
		return never
	}
	var tests []literal
	name := expr.FormatArith(source)
	for bit := range width {
		if mask>>bit&1 != 0 {
			isSet := m.flag(fmt.Sprint("bit ", bit, " of ", name))
			tests = append(tests, literal{isSet.formula, want>>bit&1 == 0})
		}
	}
	return and(tests...)
}

// defined is whether a has a value: its loads are in bounds, and it does not divide by zero.
func (m *model) defined(a expr.Arith) literal {
	switch a.(type) {
	case *expr.Length, *expr.PayloadLength:
		return m.headersOf(a)
	}
	return and(m.headersOf(a), m.flag("defined "+expr.FormatArith(a)))
}

// headersOf is whether the packet has every header that a reads.
func (m *model) headersOf(a expr.Arith) literal {
	switch a := a.(type) {
	case *expr.PayloadLength:
		return m.hasPayload
	case *expr.Negate:
		return m.headersOf(a.Operand)
	case *expr.Binary:
		return and(m.headersOf(a.Left), m.headersOf(a.Right))
	case *expr.Load:
		m.readsFragmentFields = m.readsFragmentFields || mayReadFragmentFields(a)
		header := m.protocols[a.Proto]
		if a.Proto == expr.Payload {
			header = m.hasPayload
		} else if _, isTransport := transports[a.Proto]; isTransport {
			header = and(header, isFirstPiece)
		}
		return and(header, m.headersOf(a.Offset))
	}
	return always
}

// mayReadFragmentFields reports a load of bytes 6 and 7, which are IPv4's fragment field and hold IPv6's next header.
func mayReadFragmentFields(load *expr.Load) bool {
	offset, fixed := expr.Constant(load.Offset)
	return (load.Proto == expr.IP || load.Proto == expr.IP6) && (!fixed || offset < packet.IPv4FragmentAt+2 && int(offset)+load.Size > packet.IPv4FragmentAt)
}
