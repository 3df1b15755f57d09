package lower

import (
	"github.com/baleen-xdp/baleen/internal/compiler/dialect"
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/service/cookie"
	"github.com/baleen-xdp/baleen/internal/service/limit"
)

// excessCounter says which of a rule's counters has the packets over its limit. Its bucket and its bans have that counter's number,
// and the bucket of `above` has that of the first.
func excessCounter(r *policy.Rule) int {
	if (r.Action == policy.SynCookie || r.Action == policy.Challenge) && r.Limit != nil {
		return 1
	}
	return 0
}

func newLimits(p *policy.Policy, c *counters) *limit.Rules {
	limits := &limit.Rules{}
	file := func(r *policy.Rule, layout runLayout, i int, run uint32) {
		first := layout.counter(r, layout.rules[i], run, 0)
		if r.Above != nil {
			meter := bucketSpec(r.Above)
			meter.Burst *= 2 // for limit.Swamped
			limits.Add(first, c.labels[first], meter, nil)
		}
		if r.Limit != nil || r.Ban != nil {
			limits.Add(layout.counter(r, layout.rules[i], run, excessCounter(r)), c.labels[first], bucketSpec(r.Limit), banSpec(r.Ban))
		}
	}
	for i, r := range p.Rules {
		file(r, c.topLevel, i, 0)
	}
	for n, route := range p.Routes {
		layout := c.profiles[route.Profile]
		for i, r := range route.Profile.Rules {
			if keepsState := r.Limit != nil || r.Ban != nil || r.Above != nil; keepsState && (!r.Shared || n == layout.firstRoute) {
				file(route.Rule(i), layout, i, c.routes[n])
			}
		}
	}
	return limits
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
		a.NeedTrue(a.askOfRule(limit.Exceeds, apart), within)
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
	answer := a.ask(limit.Service{Op: op, Rules: a.limits}, a.Get(family), a.Get(address))
	a.Restore(before)
	return answer
}

// askOfRule is for the bucket of a whole rule.
func (a ruleActor) askOfRule(op limit.Op, apart limit.Family) *ir.Value {
	s := limit.Service{Op: op, Rules: a.limits}
	// Only one of a number's buckets can be light, and Swamped has no other.
	s.Light = a.list.layout.stride > 1 && !a.list.rules[0].Shared && (apart == 0 || op == limit.Swamped)
	return a.ask(s, a.Const(uint32(limit.NoAddress|apart)), a.Const(0))
}

func (a ruleActor) ask(s limit.Service, family, address *ir.Value) *ir.Value {
	nth := excessCounter(a.list.rules[0])
	if s.Op == limit.Swamped {
		nth = 0
	}
	return a.call(s, a.ownCounter(nth), family, address, a.WireLength())
}
