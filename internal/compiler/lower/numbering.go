package lower

import (
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// mostByRoute is the most counters that are numbered as they are listed. So few stay in the cache in any order.
const mostByRoute = 4096

// renumberByRule changes all numbers and offsets to those of verdict.ByRule.
func (c *counters) renumberByRule(routes []*policy.Route) {
	order, listed := verdict.ByRule(c.labels), c.labels
	c.order, c.labels = order, make([]verdict.Label, len(listed))
	for i, number := range order {
		c.labels[number] = listed[i]
	}
	c.malformed, c.badCookies, c.spared, c.topLevel.fallback = order[c.malformed], order[c.badCookies], order[c.spared], order[c.topLevel.fallback]
	for i, counter := range c.topLevel.rules {
		c.topLevel.rules[i] = order[counter]
	}
	for i, counter := range c.topLevel.outbound {
		c.topLevel.outbound[i] = order[counter]
	}
	for n, route := range routes {
		run := c.routes[n]
		c.routes[n] = order[run]
		if layout := c.profiles[route.Profile]; layout.firstRoute == n {
			layout.stride = order[run+1] - order[run]
			for i, r := range route.Profile.Rules {
				if r.Shared {
					layout.rules[i] = order[layout.rules[i]]
				} else {
					layout.rules[i] *= layout.stride
				}
			}
			for i := range layout.outbound {
				layout.outbound[i] *= layout.stride
			}
			for v := range layout.decidedByShared {
				layout.decidedByShared[v] *= layout.stride
			}
			layout.fallback *= layout.stride
			c.profiles[route.Profile] = layout
		}
	}
}
