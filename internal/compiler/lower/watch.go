package lower

import (
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/service/watch"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// newWatched is nil for a policy with no guard. The guard sees what passes, and what is dropped by a limit that sources share,
// since a flood takes the real clients' part of that.
func newWatched(p *policy.Policy, c *counters) *watch.Counters {
	if p.Guard == nil {
		return nil
	}
	capped := map[int]bool{}
	note := func(rules []*policy.Rule, layout runLayout, run uint32) {
		for i, r := range rules {
			if r.Action == policy.Drop && r.Limit != nil && r.Limit.Per != policy.PerSource {
				capped[int(layout.counter(r, layout.rules[i], run, 0))] = true
			}
		}
	}
	note(p.Rules, c.topLevel, 0)
	for n, route := range p.Routes {
		note(route.Profile.Rules, c.profiles[route.Profile], c.routes[n])
	}
	return watch.NewCounters(c.labels, func(i int) bool { return capped[i] || c.labels[i].Verdict == verdict.Pass })
}
