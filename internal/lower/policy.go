package lower

import (
	"sync"

	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/policy"
	"github.com/baleen-xdp/baleen/internal/syntax"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// maxCopiedNodes is the size, in nodes of expressions, up to which a policy's rules are written again for each kind
// of plain frame. In such a copy the protocols and offsets are constants, and most tests fold away.
const maxCopiedNodes = 150

// essential is what a host needs to stay on its network, and a default drop therefore spares.
var essential = sync.OnceValue(func() syntax.Expr {
	const (
		links     = "arp or ether proto 0x8809"
		dhcp      = "(ip and udp src port 67 and dst port 68) or (ip6 and udp src port 547 and dst port 546)"
		tooBig    = "icmp[0:2] = 0x0304 or icmp6[0] = 2"
		discovery = "(icmp6[0] >= 130 and icmp6[0] <= 137) or icmp6[0] = 143" // MLD is 130 to 132, and 143
	)
	expr, _, err := syntax.Parse(links+" or "+dhcp+" or "+tooBig+" or "+discovery, syntax.Options{Policy: true})
	if err != nil {
		panic(err)
	}
	return expr
})

// A pipeline writes the four stages of a policy.
type pipeline struct {
	dissected
	policy   *policy.Policy
	counters *counters
	run      ir.Var // the start of the chosen route's counters
	decision ir.Var
}

// Policy returns a function that counts an Ethernet frame and returns its verdict.Decision, and the labels of its counters.
func Policy(p *policy.Policy) (*ir.Func, []verdict.Label, error) {
	counters, err := newCounters(p)
	if err != nil {
		return nil, nil, err
	}
	names := newNames(p)
	names.data.Counters = len(counters.labels)
	c := code{ir.NewBuilder(names.data)}
	headers := declareHeaders(c)
	stages := pipeline{dissected{c, headers, names}, p, counters, c.NewVar(c.Const(0)), c.NewVar(c.Const(0))}
	stages.write(dissector{code: c, headers: headers, lengthField: c.NewVar(c.Const(0))})
	return c.Finish(), counters.labels, names.compileDatabases()
}

func (p pipeline) write(d dissector) {
	var unusual, dissected, malformed, decided ir.Label
	copyRules := countNodes(p.policy) <= maxCopiedNodes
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
		p.decide(verdict.Drop, p.Const(p.counters.malformed), &decided)
	} else {
		p.Bind(&malformed)
	}
	p.Rare = false
	p.Bind(&dissected)
	p.judge(&decided)
}

func countNodes(p *policy.Policy) int {
	nodes := 0
	count := func(m policy.Match) {
		nodes++
		if m.Expr != nil {
			syntax.Walk(m.Expr, func(syntax.Expr) { nodes++ })
		}
	}
	for _, r := range p.Rules {
		count(r.Match)
	}
	for _, r := range p.Routes {
		count(r.Match)
	}
	for _, profile := range p.Profiles {
		for _, r := range profile.Rules {
			count(r.Match)
		}
	}
	return nodes
}

// judge writes everything after the dissector, up to the return.
func (p pipeline) judge(decided *ir.Label) {
	var defaultDrop ir.Label
	p.rules(p.policy.Rules, p.counters.topLevel, decided)

	profiles := map[*policy.Profile]*ir.Label{}
	for _, profile := range p.policy.Profiles {
		profiles[profile] = new(ir.Label)
	}
	for i, route := range p.policy.Routes {
		var next ir.Label
		p.expressions().need(route.Match.Expr, &next)
		p.Set(p.run, p.Const(p.counters.routes[i]))
		p.Jump(profiles[route.Profile])
		p.Bind(&next)
	}
	p.fallBack(p.policy.Default, p.counters.topLevel, &defaultDrop, decided)

	for _, profile := range p.policy.Profiles {
		if layout, routed := p.counters.profiles[profile]; routed {
			p.Bind(profiles[profile])
			p.rules(profile.Rules, layout, decided)
			p.fallBack(profile.Default, layout, &defaultDrop, decided)
		}
	}

	var unneeded ir.Label
	p.Bind(&defaultDrop)
	p.expressions().need(essential(), &unneeded)
	p.decide(verdict.Pass, p.inRun(1), decided)
	p.Bind(&unneeded)
	p.decide(verdict.Drop, p.inRun(0), decided)

	p.Bind(decided)
	p.Value(ir.Count, 0, p.WithConst(ir.Shr, p.Get(p.decision), verdict.CounterShift))
	p.Return(p.Get(p.decision))
}

func (p pipeline) inRun(offset uint32) *ir.Value { return p.plus(p.Get(p.run), offset) }

func (p pipeline) rules(rules []*policy.Rule, layout runLayout, decided *ir.Label) {
	for i, r := range rules {
		var next ir.Label
		p.expressions().need(r.Match.Expr, &next)
		v, counter := ruleVerdict(r), p.Const(layout.rules[i])
		if !r.Shared {
			counter = p.inRun(layout.rules[i])
		} else if offset, counted := layout.decidedByShared[v]; counted {
			p.Value(ir.Count, 0, p.inRun(offset))
		}
		if v.Final() {
			p.decide(v, counter, decided)
		} else {
			p.Value(ir.Count, 0, counter)
		}
		p.Bind(&next)
	}
}

// fallBack gives the default verdict. All default drops share one test for essential packets, which finds its counters in p.run.
func (p pipeline) fallBack(fallback policy.Default, layout runLayout, defaultDrop, decided *ir.Label) {
	if fallback.Action == policy.Pass {
		p.decide(verdict.Pass, p.inRun(layout.fallback), decided)
		return
	}
	p.Set(p.run, p.inRun(layout.fallback))
	p.Jump(defaultDrop)
}

func (p pipeline) decide(v verdict.Verdict, counter *ir.Value, decided *ir.Label) {
	p.Set(p.decision, p.plus(p.WithConst(ir.Shl, counter, verdict.CounterShift), uint32(verdict.Decide(v, 0))))
	p.Jump(decided)
}
