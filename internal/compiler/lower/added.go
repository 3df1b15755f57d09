package lower

import (
	"github.com/baleen-xdp/baleen/internal/added"
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/service/ahead"
	"github.com/baleen-xdp/baleen/internal/service/known"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// This file has the function of added rules, and the part that a policy's own function plays for them.

// onwardCounter is that of the decision to let a packet by. Nothing counts on it.
const onwardCounter = ahead.Counters - 1

// addedCounters gives each rule the counters of its slot, so that they outlast the function.
func addedCounters(p *policy.Policy) *counters {
	c := &counters{topLevel: runLayout{stride: 1}, labels: make([]verdict.Label, ahead.Counters)}
	c.labels[onwardCounter] = verdict.Label{Rule: verdict.DefaultRule, Verdict: verdict.Pass}
	for i, r := range p.Rules {
		first := p.Ahead.Placed[i].Slot * added.CountersPerSlot
		if r.Monitor {
			first += added.CountersPerSlot / 2
		}
		c.topLevel.rules = append(c.topLevel.rules, uint32(first))
		for n, v := range ruleVerdicts(r) {
			c.labels[first+n] = verdict.Label{Rule: r.Name.Text, Verdict: v}
		}
	}
	return c
}

// judgeAdded is judge for added rules.
func (p pipeline) judgeAdded(decided *ir.Label) {
	var onward ir.Label
	leaveIf := func(need func(no *ir.Label)) {
		var no ir.Label
		need(&no)
		p.Jump(&onward)
		p.Bind(&no)
	}
	leaveIf(p.needEssential)
	p.takeReset()
	spared := p.policy.Ahead.Spared
	for i, placed := range p.policy.Ahead.Placed {
		if placed.Origin == added.Guard && spared != nil {
			leaveIf(func(no *ir.Label) { p.expressions().Need(spared, no) })
			spared = nil
		}
		p.addedRule(i, decided)
	}
	p.Bind(&onward)
	p.Set(p.decision, p.onward())
	p.removeCookie()
	p.Return(p.Get(p.decision))

	p.Bind(decided)
	p.countDeciding(p.Get(p.decision))
	p.Return(p.Get(p.decision))
}

func (p pipeline) onward() *ir.Value {
	return p.Const(uint32(verdict.Decide(verdict.Pass, onwardCounter)))
}

// addedRule reads the clock only for a packet that matches.
func (p pipeline) addedRule(i int, decided *ir.Label) {
	var next ir.Label
	placed, action := p.policy.Ahead.Placed[i], *p.policy.Rules[i]
	if p.trust != nil {
		p.enterScope(p.Const(uint32(known.ScopeOf(placed.Route))))
	}
	p.expressions().Need(action.Match.Expr, &next)
	p.NeedTrue(p.call(ahead.Service{Op: ahead.InForce}, p.Const(uint32(placed.Slot))), &next)
	action.Match, p.marks = policy.Match{}, placed.Origin == added.Guard
	alone := &segment{rules: []*policy.Rule{&action}, layout: runLayout{rules: p.counters.topLevel.rules[i:], stride: 1}}
	ruleActor{p, alone, decided}.ruleInTurn()
	p.Bind(&next)
}

// markIfMonitored keeps from the guard's samples what one of its rules would have stopped.
func (p pipeline) markIfMonitored(v verdict.Verdict) {
	if p.marks && v.Enforced().Final() {
		p.call(ahead.Service{Op: ahead.Mark}, p.Const(0))
	}
}

// ifDroppedAhead writes body for a packet that added rules have dropped, and that is here only to find its route.
func (p pipeline) ifDroppedAhead(body func()) {
	if len(p.policy.Routes) == 0 {
		return
	}
	var usual ir.Label
	p.NeedTrue(p.Value(ir.Flag, ir.AheadFlag, p.Const(0)), &usual)
	p.NeedTrue(p.call(ahead.Service{Op: ahead.Dropped}, p.Const(0)), &usual)
	body()
	p.Bind(&usual)
}
