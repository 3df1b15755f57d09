package verify

import (
	"math"
	"slices"

	"github.com/baleen-xdp/baleen/internal/ir"
)

// maxChain is the most bounds that a proof strings together between phis: a header, its datagram, its IP packet, the frame.
const maxChain = 3

const unlimited = math.MaxInt64

func (p *place) mayEqual(t *term, c uint32, depth int) bool {
	switch {
	case !p.facts.span(t).holds(c) || slices.Contains(p.facts.about(t).excluded, c):
		return false
	case depth > 0 && t.withConst(ir.Add):
		return p.mayEqual(t.x, c-t.y.imm, depth-1)
	case depth > 0 && t.withConst(ir.Xor):
		return p.mayEqual(t.x, c^t.y.imm, depth-1)
	default:
		return true
	}
}

// distance returns b - a, if they have one base and the step from one to the other cannot wrap around, or must.
func (p *place) distance(a, b *term) (distance int64, exact bool) {
	aBase, aOffset := a.split()
	bBase, bOffset := b.split()
	if a == b || aBase != bBase {
		return 0, a == b
	}
	if distance, exact = step(p.facts.span(a), bOffset-aOffset); exact {
		return distance, true
	}
	distance, exact = step(p.facts.span(b), aOffset-bOffset)
	return -distance, exact
}

// step returns what adding c in 32 bits does to the numbers of a span, if it does the same to all.
func step(s span, c uint32) (change int64, exact bool) {
	change = int64(s.low+c) - int64(s.low)
	return change, change == int64(s.high+c)-int64(s.high)
}

// room returns a gap for which a + gap <= b is sure. It looks for the largest, but stops at one that is enough.
func (p *place) room(a, b *term, enough int64, chain int) int64 {
	if distance, exact := p.distance(a, b); exact {
		return distance
	}
	best := int64(p.facts.span(b).low) - int64(p.facts.span(a).high)
	if best >= enough {
		return best
	}
	// via tries a way on which the rest of the gap is between two other terms.
	via := func(gained int64, from, to *term) {
		if best < enough && chain > 0 {
			best = max(best, gained+p.room(from, to, min(enough, top)-gained, chain-1))
		}
	}
	for _, known := range slices.Backward(p.facts.about(a.base()).bounds) {
		if ahead, exact := p.distance(a, known.from); exact && known.to == b {
			best = max(best, ahead+known.gap)
		} else if exact {
			via(ahead+known.gap, known.to, b)
		}
	}
	behind, exact := p.distance(b.base(), b)
	if !exact || best >= enough {
		return best
	}
	if sum := b.base(); sum.op == ir.Add {
		if x, y := p.facts.span(sum.x), p.facts.span(sum.y); x.high <= top-y.high {
			via(behind+int64(y.low), a, sum.x)
			via(behind+int64(x.low), a, sum.y)
		}
	}
	if ahead, exact := p.distance(a, a.base()); exact && best < enough {
		if gap, found := p.roomOnEdges(a.base(), b.base()); found {
			best = max(best, ahead+gap+behind)
		}
	}
	return best
}

// roomOnEdges is room where a term is a phi: the least room on the edges into its block, or into the later block of two.
func (p *place) roomOnEdges(a, b *term) (gap int64, found bool) {
	last := a.phi
	if last == nil || b.phi != nil && b.phi.block.ID > last.block.ID {
		last = b.phi
	}
	// A path that has not come through the block has taken none of the edges.
	if last == nil || !p.tree.dominates(last.block, p.block) {
		return 0, false
	}
	pair := [2]*term{a, b}
	if gap, found = p.rooms[pair]; found {
		return gap, true
	}
	gap = unlimited
	for i := range last.arrivals {
		onEdge := pair
		for side, t := range pair {
			if t.phi != nil && t.phi.block == last.block {
				onEdge[side] = t.phi.args[i]
			}
		}
		gap = min(gap, last.arrivals[i].room(onEdge[0], onEdge[1], gap, maxChain))
	}
	p.rooms[pair] = gap
	return gap, true
}
