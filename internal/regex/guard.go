package regex

import (
	"slices"

	"github.com/baleen-xdp/baleen/internal/regex/nfa"
	"github.com/baleen-xdp/baleen/internal/regex/prefilter"
)

// A Guard spares an anchored search the rest of a payload. After its head, /^GET .*admin/ stays alive to the end, but
// a prefilter can tell far sooner that there is no admin. If the search is alive after Lead bytes, and the payload
// has none of the filter's factors past its first Skip bytes, then nothing matches. A back end may ignore it.
type Guard struct {
	Filter     *prefilter.Filter
	Lead, Skip int
}

const (
	// LongestLead is the most bytes that a search reads before its guard is asked.
	LongestLead  = 64
	shortestLead = 24
	// lastWord is how long a DFA can outlive its positions: to see what follows a match, and then whether a $ holds.
	lastWord = 2
)

// anchoredSearches guards the patterns that linger. If one of those has no factor, it is searched for apart.
func (p *planner) anchoredSearches(patterns []int) []Search {
	lives := map[int]int{}
	var lingering []int
	var candidates []prefilter.Pattern
	for _, i := range patterns {
		candidate := p.patterns[i]
		if lives[i], candidate.Head = life(candidate.Graph, nfa.Start, LongestLead-lastWord); candidate.Head != nil {
			lingering, candidates = append(lingering, i), append(candidates, candidate)
		}
	}
	const mostGuarded = 256
	if len(lingering) == 0 || len(lingering) > mostGuarded {
		return p.searches(patterns)
	}
	filters, sites := prefilter.Choose(p.ctx, candidates, 1, p.totals.affordSites)
	if len(filters) == 0 {
		return p.searches(patterns)
	}
	p.totals.entries += len(filters[0].Entries)
	var guarded []int
	skip := shortestLead
	for _, site := range sites {
		i := lingering[site.Pattern]
		// A match whose factor comes this early would be over within the lead. The factor may start a byte before its site.
		after, _ := life(p.patterns[i].Graph, site.Position, shortestLead)
		skip = max(min(skip, shortestLead-after-lastWord-2), 0)
		lives[i], guarded = 0, append(guarded, i)
	}
	guarded = slices.Compact(guarded)
	var rest []int
	if len(guarded) == len(lingering) {
		guarded = patterns
	} else {
		rest = slices.DeleteFunc(slices.Clone(patterns), func(i int) bool { return slices.Contains(guarded, i) })
	}
	searches := p.searches(guarded)
	for n, search := range searches {
		guard := &Guard{filters[0], shortestLead, skip}
		for _, i := range search.Patterns {
			guard.Lead = max(guard.Lead, lives[i]+lastWord)
		}
		if slices.ContainsFunc(search.Patterns, func(i int) bool { return slices.Contains(lingering, i) }) {
			searches[n].Guard = guard
		}
	}
	return append(searches, p.searches(rest)...)
}

// life returns the most bytes that an anchored graph reads after a position, up to a limit. If it can read more, head marks the
// positions that it has left behind by then.
func life(g *nfa.Graph, from nfa.Position, limit int) (bytes int, head []bool) {
	active := []nfa.Position{from}
	for ; bytes <= limit; bytes++ {
		if active = successors(g, active, make([]bool, len(g.Next))); len(active) == 0 {
			return bytes, nil
		}
	}
	seen := make([]bool, len(g.Next))
	for _, p := range active {
		seen[p] = true
	}
	for len(active) > 0 {
		active = successors(g, active, seen)
	}
	for p := range seen {
		seen[p] = !seen[p]
	}
	return bytes, seen
}

// successors returns the positions that follow and are not yet seen, and marks them.
func successors(g *nfa.Graph, from []nfa.Position, seen []bool) (next []nfa.Position) {
	for _, p := range from {
		for _, e := range g.Next[p] {
			if e.To != g.Accept() && !seen[e.To] {
				seen[e.To], next = true, append(next, e.To)
			}
		}
	}
	return next
}
