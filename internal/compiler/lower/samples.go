package lower

import (
	"slices"

	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/service/sample"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// countDeciding counts the packet for the rule that decides it, and offers it to whoever is sampling.
func (p pipeline) countDeciding(decision *ir.Value) {
	p.count(p.WithConst(ir.Shr, decision, verdict.CounterShift))
	p.offer(decision)
}

// countOnTheWay does so for a rule that lets it go on.
func (p pipeline) countOnTheWay(counter *ir.Value) {
	p.count(counter)
	if !p.outbound {
		p.offer(p.WithConst(ir.Shl, counter, verdict.CounterShift))
	}
}

// offer shows the packet to the samplers. It passes the decision and not the counter, because the decision is kept until
// the return anyway, and keeping the counter too would cost every packet a register.
//
// The call is not marked rare. In eBPF rare code becomes a function, whose stack frame every packet would have to clear.
func (p pipeline) offer(decision *ir.Value) {
	var done ir.Label
	p.NeedTrue(p.Value(ir.Flag, sample.Flag, p.Const(0)), &done)
	// Only a shared rule's counter does not tell the route, and the run takes a register for as long as it is needed.
	route := p.Const(0)
	if p.sharesRules {
		route = p.Get(p.run)
	}
	p.call(sample.Service{}, decision, route)
	p.Bind(&done)
}

func anyShared(profiles []*policy.Profile) bool {
	return slices.ContainsFunc(profiles, func(profile *policy.Profile) bool {
		return slices.ContainsFunc(profile.Rules, func(r *policy.Rule) bool { return r.Shared })
	})
}
