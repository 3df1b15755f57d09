package lower

import (
	"github.com/baleen-xdp/baleen/internal/compiler/dialect"
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/service/cookie"
	"github.com/baleen-xdp/baleen/internal/service/limit"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

func keepsState(r *policy.Rule) bool { return r.Limit != nil || r.Ban != nil || r.Above != nil }

// limitNumbers are those of a rule's `above`, and of its limit and ban. Unless the rule is shared, each is followed by one for
// every further route of its profile. So a flood that meets one rule on thousands of routes reads few cache lines.
type limitNumbers struct{ above, limit uint32 }

// newLimits also writes their numbers into the layouts of c.
func newLimits(p *policy.Policy, c *counters) *limit.Rules {
	limits := &limit.Rules{}
	c.topLevel.limits = make([]limitNumbers, len(p.Rules))
	for i, r := range p.Rules {
		c.topLevel.limits[i] = fileLimits(limits, []labelledRule{{r, c.labels[c.topLevel.rules[i]]}})
	}
	routesOf := map[*policy.Profile][]int{}
	for n, route := range p.Routes {
		routesOf[route.Profile] = append(routesOf[route.Profile], n)
	}
	for n, route := range p.Routes {
		routes, layout := routesOf[route.Profile], c.profiles[route.Profile]
		if n != routes[0] {
			continue
		}
		layout.limits = make([]limitNumbers, len(layout.rules))
		for i, r := range route.Profile.Rules {
			switch {
			case !keepsState(r):
			case r.Shared:
				layout.limits[i] = fileLimits(limits, []labelledRule{{r, c.labels[layout.rules[i]]}})
			default:
				copies := make([]labelledRule, len(routes))
				for place, n := range routes {
					copies[place] = labelledRule{p.Routes[n].Rule(i), c.labels[c.routes[n]+layout.rules[i]]}
				}
				layout.limits[i] = fileLimits(limits, copies)
			}
		}
		layout.manyRoutes = len(routes) > 1
		c.profiles[route.Profile] = layout
	}
	return limits
}

type labelledRule struct {
	*policy.Rule
	label verdict.Label
}

// fileLimits takes copies of one rule, which differ only in their rates and times.
func fileLimits(limits *limit.Rules, copies []labelledRule) (first limitNumbers) {
	if first.above = limits.Next(); copies[0].Above != nil {
		for _, r := range copies {
			meter := bucketSpec(r.Above)
			meter.Burst *= 2 // for limit.Swamped
			limits.Add(r.label, meter, nil)
		}
	}
	if first.limit = limits.Next(); copies[0].Limit != nil || copies[0].Ban != nil {
		for _, r := range copies {
			limits.Add(r.label, bucketSpec(r.Limit), banSpec(r.Ban))
		}
	}
	return first
}

var bucketKinds = map[policy.Per]limit.Per{
	policy.PerRule: limit.PerRule, policy.PerSource: limit.PerSource, policy.PerDestination: limit.PerDestination,
}

func bucketSpec(l *policy.Limit) *limit.BucketSpec {
	if l == nil {
		return nil
	}
	return &limit.BucketSpec{
		Tokens: l.Tokens, Period: l.Period, Burst: l.Burst, Bytes: l.Bytes, Per: bucketKinds[l.Per], Prefixes: limit.Prefixes(l.Prefixes),
	}
}

func banSpec(b *policy.Ban) *limit.BanSpec {
	if b == nil {
		return nil
	}
	return &limit.BanSpec{For: b.For, Prefixes: limit.Prefixes(b.Prefixes)}
}

// ownCounter is the counter of a segment's one rule, on the packet's route.
func (a ruleActor) ownCounter() *ir.Value {
	if a.list.rules[0].Shared {
		return a.Const(a.list.layout.rules[0])
	}
	return a.inRun(a.list.layout.rules[0])
}

// limitedRule writes a rule that has a limit, a ban or both.
func (a ruleActor) limitedRule() {
	r := a.list.rules[0]
	var act, next ir.Label
	if r.Ban != nil && r.Ban.WholeSource {
		a.needUnbanned(&act)
	}
	a.expressions().Need(r.Match.Expr, &next)
	if r.Ban != nil && !r.Ban.WholeSource {
		a.needUnbanned(&act)
	}
	if r.Ban != nil {
		a.spareUnproven(&act, &next)
	}
	if r.Limit != nil {
		a.needOverLimit(0, &next)
	}
	if r.Ban != nil {
		a.needFound(foundIP|foundIP6, &act)
		a.askAbout(dialect.Src, limit.Impose, 0)
	}
	a.Bind(&act)
	a.act(0)
	a.Bind(&next)
}

// spareUnproven takes a segment that `unsolicited` has let by with no proof of its source. That bans nobody. It has
// buckets of its own, or else forged segments could use up the tokens of a real peer, whose next one would bring the ban.
func (a ruleActor) spareUnproven(act, within *ir.Label) {
	var other ir.Label
	a.NeedEqual(a.Get(a.socketMatch), uint32(cookie.Unproven), &other)
	if a.list.rules[0].Limit != nil {
		a.needOverLimit(limit.Apart, within)
	}
	a.Jump(act)
	a.Bind(&other)
}

// needOverLimit goes on if the packet exceeds the limit of the segment's one rule, and else takes its tokens.
// A rule with no limit is never exceeded. apart is limit.Apart or 0.
func (a ruleActor) needOverLimit(apart limit.Family, within *ir.Label) {
	switch l := a.list.rules[0].Limit; {
	case l == nil:
		a.Jump(within)
	case l.Per == policy.PerSource:
		a.NeedTrue(a.askAbout(dialect.Src, limit.Exceeds, apart), within)
	case l.Per == policy.PerDestination:
		a.NeedTrue(a.askAbout(dialect.Dst, limit.Exceeds, apart), within)
	default:
		a.NeedTrue(a.ask(limit.Exceeds, a.Const(uint32(limit.NoAddress|apart)), a.Const(0)), within)
	}
}

func (a ruleActor) needUnbanned(banned *ir.Label) {
	var anonymous ir.Label
	a.needFound(foundIP|foundIP6, &anonymous)
	a.NeedEqual(a.askAbout(dialect.Src, limit.Banned, 0), 0, banned)
	a.Bind(&anonymous)
}

// askAbout calls a service on one of the packet's IP addresses.
func (a ruleActor) askAbout(at dialect.End, op limit.Op, apart limit.Family) *ir.Value {
	var notIP, known ir.Label
	before := a.Vars()
	family, address := a.NewVar(a.Const(uint32(limit.NoAddress))), a.NewVar(a.Const(0))
	a.needFound(foundIP, &notIP)
	a.Set(family, a.Const(uint32(limit.IPv4|apart)))
	a.Set(address, a.Get(a.address[at]))
	a.Jump(&known)
	a.Bind(&notIP)
	a.needFound(foundIP6, &known)
	a.Set(family, a.Const(uint32(limit.IPv6|apart)))
	a.Set(address, a.Plus(a.Get(a.network), dialect.IPv6AddressAt[at]))
	a.Bind(&known)
	answer := a.ask(op, a.Get(family), a.Get(address))
	a.Restore(before)
	return answer
}

func (a ruleActor) ask(op limit.Op, family, address *ir.Value) *ir.Value {
	first := a.list.layout.limits[0].limit
	if op == limit.Swamped {
		first = a.list.layout.limits[0].above
	}
	number := a.Const(first)
	if a.list.layout.manyRoutes && !a.list.rules[0].Shared {
		number = a.Plus(a.Get(a.place), first)
	}
	return a.call(limit.Service{Op: op, Rules: a.limits}, number, family, address, a.WireLength())
}
