package metrics

import (
	"cmp"
	"slices"

	"github.com/baleen-xdp/baleen/internal/guard/attack"
)

// maxNamedAttacks bounds the series of a scrape, since a sender chooses the targets.
const maxNamedAttacks = 10

// Guard is what the guard is doing.
type Guard struct {
	Watching bool
	Started  uint64
	Active   []attack.Attack
}

// guard names the oldest attacks, so that one keeps its series, and its alert, until it ends.
func (s scrape) guard(g Guard) {
	s.add(guardWatching, truth(g.Watching))
	s.add(attacksStarted, float64(g.Started))
	type series struct{ target, kind, route, mode string }
	counts := map[series]int{{}: 0}
	byAge := func(a, b attack.Attack) int { return cmp.Or(a.Start.Compare(b.Start), cmp.Compare(a.ID, b.ID)) }
	for i, a := range slices.SortedFunc(slices.Values(g.Active), byAge) {
		named := series{a.Target.String(), a.Kind, a.Target.Route, "enforce"}
		if i >= maxNamedAttacks {
			named = series{}
		} else if a.Monitor {
			named.mode = "monitor"
		}
		counts[named]++
	}
	for l, count := range counts {
		s.add(attacksActive, float64(count), l.target, l.kind, l.route, l.mode)
	}
}
