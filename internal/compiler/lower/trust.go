package lower

import (
	"slices"

	"github.com/baleen-xdp/baleen/internal/compiler/dialect"
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/lang/expr"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/service/known"
	"github.com/baleen-xdp/baleen/internal/source"
)

// A trustPlan is what the code of a policy with known sources looks up.
type trustPlan struct {
	scopes []uint32 // by route
	// ticksTable has each counter's ticks of trust.
	ticksTable uint32
}

// newTrustPlan returns nil for a policy that has no use for one.
func newTrustPlan(p *policy.Policy, c *counters, routes []int, data *ir.Data) (*trustPlan, error) {
	trusts := func(r *policy.Rule) bool { return r.For > 0 }
	inProfile := func(profile *policy.Profile) bool { return slices.ContainsFunc(profile.Rules, trusts) }
	if !p.TestsKnown() && !p.HasOutbound() && !slices.ContainsFunc(p.Rules, trusts) && !slices.ContainsFunc(p.Profiles, inProfile) {
		return nil, nil
	}
	ticks := make([]uint32, len(c.labels))
	file := func(rule func(index int) *policy.Rule, layout runLayout, run uint32) {
		for i, entry := range slices.Concat(layout.rules, layout.outbound) {
			if r := rule(i); trusts(r) {
				ticks[layout.counter(r, entry, run, len(ruleVerdicts(r))-1)] = uint32(known.TicksIn(r.For))
			}
		}
	}
	top := slices.Concat(p.Rules, p.Outbound)
	file(func(i int) *policy.Rule { return top[i] }, c.topLevel, 0)
	owners, scopes := map[known.Scope]*policy.Route{}, make([]uint32, len(p.Routes))
	for n, route := range p.Routes {
		if profile := route.Profile; len(profile.Outbound) > 0 || inProfile(profile) {
			file(route.Rule, c.profiles[profile], c.routes[n])
		}
		scope := known.ScopeOf(route.Name.Text)
		if other := owners[scope]; other != nil {
			return nil, route.Name.Diagnose(source.Faultf(route.Name.Span(), "this name has the same hash as that of the route %q", source.Abbreviate(other.Name.Text)).
				WithHint("rename one of the two, or they would share their known sources"))
		}
		owners[scope], scopes[n] = route, uint32(scope)
	}
	plan := &trustPlan{}
	for _, n := range routes {
		plan.scopes = append(plan.scopes, scopes[n])
	}
	plan.ticksTable = addTable(data, ticks)
	return plan, nil
}

// peer returns the halves of a known.Peer.
func (d dissected) peer(at dialect.End, none *ir.Label) (high, low *ir.Value) {
	var notIP, found ir.Label
	before := d.Vars()
	highHalf, lowHalf := d.NewVar(d.Const(known.IPv4Half)), d.NewVar(d.Get(d.address[at]))
	d.needFound(foundIP, &notIP)
	d.Jump(&found)
	d.Bind(&notIP)
	d.needAddresses(expr.Unspecified, true, none)
	d.Set(highHalf, d.Read(d.Get(d.network), dialect.IPv6AddressAt[at], 4))
	d.Set(lowHalf, d.Read(d.Get(d.network), dialect.IPv6AddressAt[at]+4, 4))
	d.NeedAtMost(d.Get(highHalf), d.Const(known.IPv4Half-1), none)
	d.Bind(&found)
	high, low = d.Get(highHalf), d.Get(lowHalf)
	d.Restore(before)
	return high, low
}

// The values of standing.
const (
	notLookedUp = iota
	aStranger
	aKnownSource
)

// needKnown looks the source up only once, until it is trusted or takes a route.
func (d dissected) needKnown(no *ir.Label) {
	var lookedUp ir.Label
	d.NeedEqual(d.Get(d.standing), notLookedUp, &lookedUp)
	d.Set(d.standing, d.Const(aStranger))
	d.lookUpSource(&lookedUp)
	d.Set(d.standing, d.Const(aKnownSource))
	d.Bind(&lookedUp)
	d.NeedEqual(d.Get(d.standing), aKnownSource, no)
}

func (p pipeline) enterScope(scope *ir.Value) {
	p.Set(p.scope, scope)
	p.Set(p.standing, p.Const(notLookedUp))
}

// lookUpSource asks for the route's own trust first, since that is what a profile gives.
func (d dissected) lookUpSource(no *ir.Label) {
	high, low := d.peer(dialect.Src, no)
	in := func(scope *ir.Value) func(*ir.Label) {
		return func(no *ir.Label) {
			d.NeedTrue(d.call(known.Service{Op: known.Test}, high, low, scope, d.Get(d.trusts)), no)
		}
	}
	everywhere := in(d.Const(uint32(known.Everywhere)))
	if scope := d.Get(d.scope); scope.IsConst() && scope.Imm == uint32(known.Everywhere) {
		everywhere(no)
	} else {
		d.NeedEither(no, in(scope), everywhere)
	}
}

// trustRule writes a rule that trusts its peer, or that begins to wait for its echo.
func (a ruleActor) trustRule() {
	r, end := a.list.rules[0], dialect.Src
	if a.outbound {
		end = dialect.Dst
	}
	var next ir.Label
	a.expressions().Need(r.Match.Expr, &next)
	high, low := a.peer(end, &next)
	switch {
	case r.Monitor:
	case r.Echo != nil:
		a.call(known.Service{Op: known.Expect}, high, low, a.echoName(r), a.expressions().Number(r.Echo.Sent, &next))
	default:
		a.trustPeer(high, low, a.ownCounter(0), &next)
	}
	a.act(0)
	a.Bind(&next)
}

// echoName keeps an echo of one rule, or of one route, from counting for another.
func (p pipeline) echoName(r *policy.Rule) *ir.Value {
	return p.Plus(p.Get(p.scope), known.NumberOf(r.Name.Text))
}

func (p pipeline) trustPeer(high, low, counter *ir.Value, never *ir.Label) {
	p.NeedAtMost(counter, p.Const(uint32(len(p.counters.labels)-1)), never) // for the verifier
	answer := p.call(known.Service{Op: known.Trust}, high, low, p.Get(p.scope), p.Value(ir.Table, p.trust.ticksTable, counter))
	p.Set(p.trusts, answer)
	p.Set(p.standing, p.Const(notLookedUp))
}

// takeEchoes trusts the source of a packet that brings back what one of these outbound rules has seen sent.
func (p pipeline) takeEchoes(outbound []*policy.Rule, layout runLayout) {
	p.inTurn = true
	for i, r := range outbound {
		if r.Echo == nil || r.Monitor {
			continue
		}
		var next ir.Label
		p.expressions().Need(r.Echo.Match.Expr, &next)
		back := p.expressions().Number(r.Echo.Back, &next)
		high, low := p.peer(dialect.Src, &next)
		p.NeedTrue(p.call(known.Service{Op: known.Echoed}, high, low, p.echoName(r), back), &next)
		counter := p.inRun(layout.outbound[i] + layout.stride)
		p.trustPeer(high, low, counter, &next)
		p.countOnTheWay(counter)
		p.Bind(&next)
	}
}
