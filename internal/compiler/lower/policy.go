// Package lower turns a policy into IR: a dissector that finds the headers, and then the rules and routes.
package lower

import (
	"context"
	"sync"

	"github.com/baleen-xdp/baleen/internal/compiler/dialect"
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/lang/expr"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/service/limit"
	"github.com/baleen-xdp/baleen/internal/service/watch"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// maxCopiedNodes is the size, in nodes of expressions, up to which a policy's rules are written again for each kind
// of plain frame. In such a copy the protocols and offsets are constants, and most tests fold away.
const maxCopiedNodes = 150

// essential is what a host needs to stay on its network, and a default drop therefore spares.
var essential = sync.OnceValue(func() expr.Expr {
	const (
		links     = "arp or ether proto 0x8809"
		dhcp      = "(ip and udp src port 67 and dst port 68) or (ip6 and udp src port 547 and dst port 546)"
		tooBig    = "icmp[0:2] = 0x0304 or icmp6[0] = 2"
		discovery = "(icmp6[0] >= 130 and icmp6[0] <= 137) or icmp6[0] = 143" // MLD is 130 to 132, and 143
	)
	tree, _, err := expr.Parse(links+" or "+dhcp+" or "+tooBig+" or "+discovery, expr.Options{Policy: true})
	if err != nil {
		panic(err)
	}
	return tree
})

// A pipeline writes the four stages of a policy.
type pipeline struct {
	dissected
	// Once ctx has ended, the remaining rules are left out, and the function is thrown away.
	ctx      context.Context
	policy   *policy.Policy
	counters *counters
	limits   *limit.Rules
	topLevel *ruleList
	routes   *routeList
	profiles []*ruleList // as routes.profiles

	trust   *trustPlan      // nil if the policy has no use for one
	watched *watch.Counters // nil if it has no guard

	sharesRules, takesResets, removesCookies bool
	// outbound is set if policy is a mirror image, and answers if the original sends replies.
	outbound, answers bool
	// marks is set while a rule of the guard is written.
	marks bool

	run      ir.Var // the start of the chosen route's counters
	stride   ir.Var // of those counters, on the way to a default drop
	ending   ir.Var // the item that ends the present stage
	scratch  ir.Var
	decision ir.Var
	// answerSize is that of a datagram that holds a cookie of RakNet, and else 0.
	answerSize ir.Var
}

// Policy returns a function that counts an Ethernet frame and returns its verdict.Decision, and the labels of its counters.
func Policy(ctx context.Context, p *policy.Policy) (*ir.Func, verdict.Numbering, error) {
	return lowerPolicy(ctx, p, form{})
}

// PolicyWithOuterTagApart is Policy for TC, where a frame has lost its outer tag, though its wire length still counts it.
// Its databases are in the order of lists, so that the counters of matches mean the same on every hook.
func PolicyWithOuterTagApart(ctx context.Context, p *policy.Policy, lists []string) (*ir.Func, verdict.Numbering, error) {
	return lowerPolicy(ctx, p, form{outerTagApart: true, lists: lists})
}

// A form says which of a policy's functions is wanted.
type form struct {
	outerTagApart, outbound bool
	lists                   []string
}

func lowerPolicy(ctx context.Context, whole *policy.Policy, as form) (*ir.Func, verdict.Numbering, error) {
	all, err := newCounters(whole)
	if err != nil {
		return nil, verdict.Numbering{}, err
	}
	p, counters, routes := whole, all, make([]int, len(whole.Routes))
	for i := range routes {
		routes[i] = i
	}
	if as.outbound {
		p, counters, routes = mirror(whole, all)
	}
	budget := newBudget(ctx, p)
	names := newNames(p, budget)
	names.reserveDatabases(as.lists)
	names.data.Counters = len(counters.labels)
	c := dialect.Code{Builder: ir.NewBuilder(names.data)}
	c.Stop = budget.stops
	zero := func() ir.Var { return c.NewVar(c.Const(0)) }
	staged := p.Rules
	if p.Ahead != nil { // each runs in its turn
		staged = nil
	}
	limits := newLimits(p, counters)
	stages := pipeline{
		dissected: dissected{Code: c, headers: declareHeaders(c), names: names},
		ctx:       ctx, policy: p, counters: counters, limits: limits,
		topLevel: newRuleList(staged, counters.topLevel, names.data, budget), routes: newRouteList(p, counters, as.outbound, names.data, budget),
		run: zero(), stride: c.NewVar(c.Const(1)), ending: zero(), scratch: zero(), decision: zero(), answerSize: zero(),
		takesResets: p.Challenges(policy.ByTCP), removesCookies: p.Challenges(policy.ByRakNet),
	}
	stages.outerTagApart, stages.sharesRules = as.outerTagApart, anyShared(stages.routes.profiles)
	if !as.outbound {
		stages.watched = newWatched(p, counters)
	}
	stages.outbound, stages.answers = as.outbound, as.outbound && whole.Replies()
	if stages.trust, err = newTrustPlan(whole, all, routes, names.data); err != nil {
		return nil, verdict.Numbering{}, err
	}
	stages.routes.addTable(counters.routes, stages.trust, names.data)
	for _, profile := range stages.routes.profiles {
		if err := budget.err(); err != nil {
			return nil, verdict.Numbering{}, err
		}
		stages.profiles = append(stages.profiles, newRuleList(profile.Rules, counters.profiles[profile], names.data, budget))
	}
	stages.write(dissector{Code: c, tunnels: p.Unwrap, headers: stages.headers, lengthField: zero()})
	if err := budget.err(); err != nil {
		return nil, verdict.Numbering{}, err
	}
	if names.domains != nil {
		names.domains.Finish()
	}
	return c.Finish(), verdict.Numbering{Labels: counters.labels, Order: counters.order}, names.compileDatabases(ctx)
}

func (p pipeline) write(d dissector) {
	var unusual, dissected, malformed, decided ir.Label
	copyRules := p.nodes() <= maxCopiedNodes && p.policy.Ahead == nil // added rules must load quickly
	undissected := p.Vars()
	d.bad = &unusual
	d.plainFrames(func() {
		if copyRules {
			p.judge(new(ir.Label))
		}
		p.Jump(&dissected)
	})

	p.Rare = true
	p.Bind(&unusual)
	p.Restore(undissected)
	d.bad, d.lenient = &malformed, p.policy.JudgeMalformed
	d.anyFrame()
	if !p.policy.JudgeMalformed {
		p.Jump(&dissected)
		p.Bind(&malformed)
		if p.policy.Ahead != nil { // the policy behind drops it
			p.Return(p.onward())
		} else {
			p.decide(verdict.Drop, p.Const(p.counters.malformed), &decided)
		}
	} else {
		p.Bind(&malformed)
	}
	p.Rare = false
	p.Bind(&dissected)
	p.judge(&decided)
}

func (p pipeline) nodes() int {
	nodes := p.topLevel.nodes() + p.routes.nodes() + len(p.profiles) + lookupNodes*len(p.policy.Outbound)
	for i, profile := range p.profiles {
		nodes += profile.nodes() + lookupNodes*len(p.routes.profiles[i].Outbound)
	}
	return nodes
}

// judge writes everything after the dissector, up to the return.
func (p pipeline) judge(decided *ir.Label) {
	if p.outbound {
		p.observe()
		return
	}
	if p.policy.Ahead != nil {
		p.judgeAdded(decided)
		return
	}
	var routing, defaultDrop ir.Label
	entries := make([]ir.Label, len(p.profiles))
	dropAgain := func() { p.Return(p.Const(uint32(verdict.Decide(verdict.Drop, 0)))) }
	p.ifDroppedAhead(func() { p.Jump(&routing) })
	p.takeReset()
	p.takeEchoes(p.policy.Outbound, p.topLevel.layout)
	p.runRules(p.topLevel, decided)
	p.Bind(&routing)
	p.runStage(p.routes.stage, routeActor{p, entries})
	p.ifDroppedAhead(dropAgain)
	p.fallBack(p.policy.Default, p.topLevel.layout, &defaultDrop, decided)
	for i, rules := range p.profiles {
		p.Bind(&entries[i])
		p.ifDroppedAhead(func() {
			p.count(p.inRun(rules.layout.decidedByShared[verdict.Drop]))
			dropAgain()
		})
		p.takeEchoes(p.routes.profiles[i].Outbound, rules.layout)
		p.runRules(rules, decided)
		p.fallBack(p.routes.profiles[i].Default, rules.layout, &defaultDrop, decided)
	}

	var unneeded ir.Label
	p.Bind(&defaultDrop)
	p.needEssential(&unneeded)
	p.decide(verdict.Pass, p.Value(ir.Add, 0, p.Get(p.run), p.Get(p.stride)), decided)
	p.Bind(&unneeded)
	p.decide(verdict.Drop, p.inRun(0), decided)

	p.Bind(decided)
	p.countBadCookie()
	p.countDeciding(p.Get(p.decision))
	if p.watched != nil {
		p.call(watch.Service{Counters: p.watched}, p.Get(p.decision))
	}
	if p.policy.Monitor {
		p.spare()
	}
	p.removeCookie()
	p.Return(p.Get(p.decision))
}

// needEssential spares PPPoE only in a policy that opens it. Any other does not expect it on its link.
func (p pipeline) needEssential(no *ir.Label) {
	usual := func(no *ir.Label) { p.expressions().Need(essential(), no) }
	if p.policy.Unwrap.PPPoE {
		p.NeedEither(no, usual, p.needPPPoEUpkeep)
	} else {
		usual(no)
	}
}

func (p pipeline) inRun(offset uint32) *ir.Value { return p.Plus(p.Get(p.run), offset) }

// count tests a counter that is always in range, for the verifier, which cannot match a route's run with its profile.
func (p pipeline) count(counter *ir.Value) {
	var done ir.Label
	p.NeedAtMost(counter, p.Const(uint32(len(p.counters.labels)-1)), &done)
	p.Value(ir.Count, 0, counter)
	p.Bind(&done)
}

// fallBack gives the default verdict. All default drops share one test for essential packets, which finds its counters in p.run.
func (p pipeline) fallBack(fallback policy.Default, layout runLayout, defaultDrop, decided *ir.Label) {
	if fallback.Action == policy.Pass {
		p.decide(verdict.Pass, p.inRun(layout.fallback), decided)
		return
	}
	p.Set(p.run, p.inRun(layout.fallback))
	p.Set(p.stride, p.Const(layout.stride))
	p.Jump(defaultDrop)
}

func (p pipeline) decide(v verdict.Verdict, counter *ir.Value, decided *ir.Label) {
	p.decideAs(p.Const(uint32(verdict.Decide(v, 0))), counter, decided)
}

func (p pipeline) decideAs(action, counter *ir.Value, decided *ir.Label) {
	p.Set(p.decision, p.Value(ir.Add, 0, p.WithConst(ir.Shl, counter, verdict.CounterShift), action))
	p.Jump(decided)
}
