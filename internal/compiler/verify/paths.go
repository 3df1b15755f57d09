package verify

import (
	"cmp"
	"slices"

	"github.com/baleen-xdp/baleen/internal/ir"
)

// The searches of one function share these steps, which keeps the time linear.
const (
	leastSearchSteps    = 100_000
	searchStepsPerBlock = 32
)

// safeOnEveryPath proves a value safe by cases, where the facts here are too weak.
//
// A join keeps only what its edges have in common. But the optimizer drops a check from each edge that does not need it,
// and two edges may have different reasons: a length is not 31 if it is below 21, and also if it is above 40. A term is the same
// number throughout a run. So it is enough that every path to here has some edge whose facts make the value safe.
func (p *place) safeOnEveryPath(v *ir.Value) bool {
	seen := map[*ir.Block]bool{}
	for unproved := []*ir.Block{p.block}; len(unproved) > 0; unproved = unproved[1:] {
		if p.searchSteps <= 0 || unproved[0] == p.f.Blocks[0] {
			return false
		}
		for _, edge := range p.arrivals[unproved[0].ID] {
			p.searchSteps--
			if !seen[edge.block] && edge.learnFrom(p.facts) && edge.danger(v) != "" {
				seen[edge.block], unproved = true, append(unproved, edge.block)
			}
		}
	}
	return true
}

// learnFrom adds the facts of a later place on the same path. It returns false if no packet can come to both places.
func (p *place) learnFrom(later *facts) (possible bool) {
	possible = true
	p.facts = p.facts.combine(later, new(spareNodes), func(a, b *fact) *fact {
		p.searchSteps--
		if a == nil || b == nil {
			return cmp.Or(a, b)
		}
		both := &fact{a.term, a.span.meet(b.span), slices.Concat(a.excluded, b.excluded), slices.Concat(a.bounds, b.bounds)}
		if both.span.empty() || both.span.single() && slices.Contains(both.excluded, both.span.low) {
			possible = false
		}
		return both
	})
	return possible
}
