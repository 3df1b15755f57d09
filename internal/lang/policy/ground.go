package policy

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	"github.com/baleen-xdp/baleen/internal/lang/expr"
)

// A Ground is all that added rules need to know of the policy behind them, which is not read again. Its JSON is pinned with each filter.
type Ground struct {
	Unwrap         Tunnels `json:"unwrap"`
	JudgeMalformed bool    `json:"judge_malformed,omitempty"`
	Monitor        bool    `json:"monitor,omitempty"`
	HasRoutes      bool    `json:"has_routes,omitempty"`
	// TestsKnown is set only with a guard.
	TestsKnown bool `json:"tests_known,omitempty"`
	// Sets has each set of the policy. One that is too large to be lent is nil.
	Sets  map[string][]netip.Prefix `json:"sets,omitempty"`
	Guard *Guard                    `json:"guard,omitempty"`
}

// maxLentPrefixes bounds the time that a policy's sets add to compiling a rule.
const maxLentPrefixes = 10_000

// Ground lends the sets of `spare`, and then the others from the smallest on.
func (p *Policy) Ground() Ground {
	g := Ground{Unwrap: p.Unwrap, JudgeMalformed: p.JudgeMalformed, Monitor: p.Monitor, HasRoutes: len(p.Routes) > 0, Guard: p.Guard}
	g.TestsKnown = p.Guard != nil && p.TestsKnown()
	var spared Match
	if p.Guard != nil {
		spared = p.Guard.spare
	}
	g.Sets, _ = p.setsOf(spared)
	room, others := maxLentPrefixes, map[string][]netip.Prefix{}
	for name, set := range p.Sets {
		if lent, is := g.Sets[name]; is {
			room -= len(lent)
		} else {
			others[name] = set.fewPrefixes()
		}
	}
	bySize := func(a, b string) int { return cmp.Or(len(others[a])-len(others[b]), cmp.Compare(a, b)) }
	for _, name := range slices.SortedFunc(maps.Keys(others), bySize) {
		if room -= len(others[name]); room < 0 {
			others[name] = nil
		}
		g.Sets[name] = others[name]
	}
	return g
}

// fewPrefixes is nil only if there are too many to lend.
func (s *Set) fewPrefixes() []netip.Prefix {
	if s.Addresses == nil { // it has a mistake
		return []netip.Prefix{}
	}
	prefixes := []netip.Prefix{}
	for _, r := range s.Addresses.Ranges() {
		if prefixes = r.AppendPrefixes(prefixes); len(prefixes) > maxLentPrefixes {
			return nil
		}
	}
	return prefixes
}

// setsOf returns those that a match tests, and whether they can all be lent.
func (p *Policy) setsOf(m Match) (sets map[string][]netip.Prefix, fits bool) {
	sets, total := map[string][]netip.Prefix{}, 0
	expr.Walk(m.Expr, func(e expr.Expr) {
		if test, is := e.(*expr.AddressSet); is && p.Sets[test.Set] != nil && sets[test.Set] == nil && total <= maxLentPrefixes {
			sets[test.Set] = p.Sets[test.Set].fewPrefixes()
			if total += len(sets[test.Set]); sets[test.Set] == nil {
				total = maxLentPrefixes + 1
			}
		}
	})
	return sets, total <= maxLentPrefixes
}
