package verify

import (
	"math/bits"
	"slices"

	"github.com/baleen-xdp/baleen/internal/ir"
)

// A place is the end of a block, or one of its edges, with what is known there.
type place struct {
	*prover
	block *ir.Block
	facts *facts
}

func (p *place) record(news fact) {
	if news.term.key == 0 {
		p.keys++
		news.term.key = p.keys
	}
	p.facts = p.facts.with(news.term.key, &news)
}

// assume learns the outcome of a branch. Like the methods that it calls, it returns false if no packet can have that outcome.
func (p *place) assume(test ir.Exit, x, y *term, holds bool) bool {
	switch {
	case test == ir.IfGreater && holds:
		return p.order(y, x, 1)
	case test == ir.IfGreater:
		return p.order(x, y, 0)
	case test == ir.IfAnyBit && holds:
		both := p.arithmetic(ir.And, x, y)
		return p.exclude(both, 0) && p.exclude(x, 0) && p.exclude(y, 0) && p.narrowOperands(both, x, y)
	case test == ir.IfAnyBit:
		both := p.arithmetic(ir.And, x, y)
		return p.narrow(both, exactly(0), maxSpanDepth) && p.narrowOperands(both, x, y)
	case holds:
		both := p.facts.span(x).meet(p.facts.span(y))
		return p.narrow(x, both, maxSpanDepth) && p.narrow(y, both, maxSpanDepth)
	}
	if s := p.facts.span(y); s.single() {
		return p.exclude(x, s.low)
	}
	if s := p.facts.span(x); s.single() {
		return p.exclude(y, s.low)
	}
	return true
}

// narrowOperands learns of x and y what follows from the span of both, which is x & y.
func (p *place) narrowOperands(both, x, y *term) bool {
	result := p.facts.span(both)
	operand := func(other *term) span {
		return between(int64(result.low), top).meet(withBits(result.must, result.may|^p.facts.span(other).must))
	}
	return p.narrow(x, operand(y), maxSpanDepth) && p.narrow(y, operand(x), maxSpanDepth)
}

// order learns that small + gap <= large.
func (p *place) order(small, large *term, gap int64) bool {
	least, most := int64(p.facts.span(small).low)+gap, int64(p.facts.span(large).high)-gap
	if least > top || most < 0 {
		return false
	}
	if !small.isConst() && !large.isConst() {
		news := p.facts.about(small.base())
		news.bounds = p.withBound(news.bounds, bound{small, large, gap})
		p.record(news)
	}
	return p.narrow(small, between(0, most), maxSpanDepth) && p.narrow(large, between(least, top), maxSpanDepth)
}

// withBound keeps the stronger of two bounds that can be compared.
func (p *place) withBound(bounds []bound, b bound) []bound {
	for i, old := range bounds {
		if old.to != b.to {
			continue
		}
		if ahead, exact := p.distance(old.from, b.from); exact && ahead+b.gap <= old.gap {
			return bounds
		} else if exact {
			return slices.Concat(bounds[:i], bounds[i+1:], []bound{b})
		}
	}
	return appendNewest(bounds, b, maxBounds)
}

// narrow learns that a term is in a span.
func (p *place) narrow(t *term, s span, depth int) bool {
	before := p.facts.span(t)
	if s = s.meet(before); s.empty() || s == before {
		return !s.empty()
	}
	news := p.facts.about(t)
	news.span = s
	p.record(news)
	if depth == 0 {
		return true
	}
	// Loads at fixed offsets ask only for the least length, so that must follow whatever is known to be below it.
	if s.low > before.low && t != p.length && (t.phi != nil || len(news.bounds) > 0) {
		least := int64(s.low) + p.room(t, p.length, unlimited, maxChain)
		if least > 0 && !p.narrow(p.length, between(min(least, top), top), 0) {
			return false
		}
	}
	return !t.op.IsArithmetic() || !t.y.isConst() || p.narrow(t.x, undo(t.op, s, t.y.imm), depth-1)
}

// exclude learns that a term is not c.
func (p *place) exclude(t *term, c uint32) bool {
	s := p.facts.span(t)
	switch {
	case !s.holds(c):
		return true
	case s.single():
		return false
	case c == 0:
		return p.narrow(t, between(1<<bits.TrailingZeros32(s.may), top), maxSpanDepth)
	case c == s.low:
		return p.narrow(t, between(int64(c)+1, top), maxSpanDepth)
	case c == s.high:
		return p.narrow(t, between(0, int64(c)-1), maxSpanDepth)
	}
	if news := p.facts.about(t); !slices.Contains(news.excluded, c) {
		news.excluded = appendNewest(news.excluded, c, maxExclusions)
		p.record(news)
	}
	return true
}

// join returns the facts that hold both here and at another place.
func (p *place) join(other *place) *facts {
	return p.facts.combine(other.facts, new(spareNodes), func(a, b *fact) *fact {
		if a == nil {
			a = &fact{term: b.term}
		}
		t := a.term
		both := fact{term: t, span: p.facts.span(t).join(other.facts.span(t))}
		for _, side := range [2][2]*place{{p, other}, {other, p}} {
			known, rest := side[0].facts.about(t), side[1]
			for _, c := range known.excluded {
				if !slices.Contains(both.excluded, c) && !rest.mayEqual(t, c, maxSpanDepth) {
					both.excluded = appendNewest(both.excluded, c, maxExclusions)
				}
			}
			for _, b := range known.bounds {
				if rest.room(b.from, b.to, b.gap, maxChain) >= b.gap {
					both.bounds = p.withBound(both.bounds, b)
				}
			}
		}
		switch {
		case both.span == t.always && both.excluded == nil && both.bounds == nil:
			return nil
		case both.span == a.span && slices.Equal(both.excluded, a.excluded) && slices.Equal(both.bounds, a.bounds):
			return a
		}
		return new(both)
	})
}
