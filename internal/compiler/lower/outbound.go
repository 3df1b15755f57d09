package lower

import (
	"context"

	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/lang/expr"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/service/reply"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// Outbound returns the function for the frames that leave, which passes them all. It has the counters of Policy.
func Outbound(ctx context.Context, p *policy.Policy, outerTagApart bool) (*ir.Func, error) {
	f, _, err := lowerPolicy(ctx, p, form{outerTagApart: outerTagApart, outbound: true})
	return f, err
}

// mirror returns a policy whose rules are the outbound ones and whose routes take the mirror images, with its counters and
// the index that each of its routes has in p.
//
// A route that tests what has no mirror image, such as the payload, may or may not be the one. If its profile has outbound rules
// it takes the packet, and otherwise it leaves the packet to later routes. Either way trust holds only on the route that gave it.
func mirror(p *policy.Policy, c *counters) (*policy.Policy, *counters, []int) {
	image, counted := *p, *c
	image.Rules, image.Outbound, image.Routes, image.JudgeMalformed = p.Outbound, nil, nil, true
	counted.topLevel, counted.routes, counted.profiles = runLayout{rules: c.topLevel.outbound, stride: 1}, nil, map[*policy.Profile]runLayout{}
	profiles, idle := map[*policy.Profile]*policy.Profile{}, &policy.Profile{}
	var indexes []int
	needed := 0
	for n, route := range p.Routes {
		match, exact := expr.Mirror(route.Match.Expr)
		profile := idle
		if outbound := route.Profile.Outbound; len(outbound) > 0 {
			if profiles[route.Profile] == nil {
				profiles[route.Profile] = &policy.Profile{Rules: outbound}
				layout := c.profiles[route.Profile]
				counted.profiles[profiles[route.Profile]] = runLayout{rules: layout.outbound, stride: layout.stride}
			}
			profile, needed = profiles[route.Profile], len(indexes)+1
		} else if !exact {
			continue
		}
		image.Routes = append(image.Routes, &policy.Route{Name: route.Name, Match: policy.Match{Expr: match}, Profile: profile})
		counted.routes, indexes = append(counted.routes, c.routes[n]), append(indexes, n)
	}
	image.Routes, counted.routes = image.Routes[:needed], counted.routes[:needed]
	return &image, &counted, indexes[:needed]
}

// observe is judge for a frame that leaves.
func (p pipeline) observe() {
	var done ir.Label
	entries := make([]ir.Label, len(p.profiles))
	if p.answers {
		p.NeedEqual(p.call(reply.Own{}), 0, &done)
	}
	p.runRules(p.topLevel, &done)
	p.runStage(p.routes.stage, routeActor{p, entries})
	p.Jump(&done)
	for i, rules := range p.profiles {
		p.Bind(&entries[i])
		p.runRules(rules, &done)
		p.Jump(&done)
	}
	p.Bind(&done)
	p.Return(p.Const(uint32(verdict.Decide(verdict.Pass, 0))))
}
