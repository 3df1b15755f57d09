package lint

import (
	"fmt"
	"math"

	"github.com/baleen-xdp/baleen/internal/syntax"
)

var mirrored = [...]syntax.Relation{
	syntax.Equal: syntax.Equal, syntax.NotEqual: syntax.NotEqual,
	syntax.Less: syntax.Greater, syntax.LessOrEqual: syntax.GreaterOrEqual,
	syntax.Greater: syntax.Less, syntax.GreaterOrEqual: syntax.LessOrEqual,
}

// compare looks into a comparison with a constant. The other side is a field, known by its text, and so is each of its bits.
func (m *model) compare(e *syntax.Compare) literal {
	subject, relation := e.Left, e.Relation
	bound, ok := syntax.Constant(e.Right)
	if !ok {
		if bound, ok = syntax.Constant(e.Left); !ok {
			return and(m.headersOf(e.Left), m.headersOf(e.Right), m.flag(syntax.Format(e)))
		}
		subject, relation = e.Right, mirrored[relation]
	}
	if value, ok := syntax.Constant(subject); ok {
		if related(relation, bound).overlaps(oneOf(uint64(value))) {
			return always
		}
		return never
	}

	source, mask := unmask(subject)
	width := 32
	if load, ok := source.(*syntax.Load); ok {
		width = 8 * load.Size
	}
	value := m.field(syntax.FormatArith(subject), width)
	inRange := func(r syntax.Relation) literal {
		return value.in(related(r, bound).intersect(ranges{{last: ones(width)}}))
	}
	if relation != syntax.Equal && relation != syntax.NotEqual {
		return and(m.defined(source), inRange(relation))
	}
	equal := inRange(syntax.Equal)
	if _, isLoad := source.(*syntax.Load); isLoad && source == subject {
		equal = and(equal, m.bitsEqual(source, width, mask, bound))
	} else if source != subject {
		equal = m.bitsEqual(source, width, mask, bound)
	}
	if relation == syntax.NotEqual {
		equal = equal.not()
	}
	return and(m.defined(source), equal)
}

// related returns the 32-bit numbers that stand in a relation to bound.
func related(relation syntax.Relation, bound uint32) ranges {
	switch n := uint64(bound); relation {
	case syntax.Equal:
		return oneOf(n)
	case syntax.NotEqual:
		return oneOf(n).complement(32)
	case syntax.LessOrEqual:
		return between(0, n)
	case syntax.Greater:
		return between(0, n).complement(32)
	case syntax.GreaterOrEqual:
		return between(n, math.MaxUint32)
	default:
		return between(n, math.MaxUint32).complement(32)
	}
}

// unmask takes `source & mask` apart.
func unmask(a syntax.Arith) (source syntax.Arith, mask uint32) {
	if b, ok := a.(*syntax.Binary); ok && b.Operator == syntax.BitAnd {
		if mask, ok := syntax.Constant(b.Right); ok {
			return b.Left, mask
		}
	}
	return a, math.MaxUint32
}

func (m *model) bitsEqual(source syntax.Arith, width int, mask, want uint32) literal {
	mask &= uint32(ones(width).low)
	if want&^mask != 0 {
		return never
	}
	var tests []literal
	name := syntax.FormatArith(source)
	for bit := range width {
		if mask>>bit&1 != 0 {
			isSet := m.flag(fmt.Sprint("bit ", bit, " of ", name))
			tests = append(tests, literal{isSet.formula, want>>bit&1 == 0})
		}
	}
	return and(tests...)
}

// defined is whether a has a value: its loads are in bounds, and it does not divide by zero.
func (m *model) defined(a syntax.Arith) literal {
	switch a.(type) {
	case *syntax.Length, *syntax.PayloadLength:
		return m.headersOf(a)
	}
	return and(m.headersOf(a), m.flag("defined "+syntax.FormatArith(a)))
}

// headersOf is whether the packet has every header that a reads.
func (m *model) headersOf(a syntax.Arith) literal {
	switch a := a.(type) {
	case *syntax.PayloadLength:
		return m.hasPayload
	case *syntax.Negate:
		return m.headersOf(a.Operand)
	case *syntax.Binary:
		return and(m.headersOf(a.Left), m.headersOf(a.Right))
	case *syntax.Load:
		m.readsFragmentFields = m.readsFragmentFields || mayReadFragmentFields(a)
		header := m.protocols[a.Proto]
		if a.Proto == syntax.Payload {
			header = m.hasPayload
		} else if _, isTransport := transports[a.Proto]; isTransport {
			header = and(header, isFirstPiece)
		}
		return and(header, m.headersOf(a.Offset))
	}
	return always
}

// mayReadFragmentFields reports a load of bytes 6 and 7, which are IPv4's fragment field and hold IPv6's next header.
func mayReadFragmentFields(load *syntax.Load) bool {
	offset, fixed := syntax.Constant(load.Offset)
	return (load.Proto == syntax.IP || load.Proto == syntax.IP6) && (!fixed || offset <= 7 && int(offset)+load.Size > 6)
}
