package lower

import (
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// monitorOnly renames the drops of a policy that only monitors. That also keeps its bans apart from real ones.
func (c *counters) monitorOnly() {
	for i, label := range c.labels {
		if label.Verdict == verdict.Drop {
			c.labels[i].Verdict = verdict.WouldDrop
		}
	}
	c.spared = c.add(verdict.Label{Rule: verdict.MonitorRule, Verdict: verdict.Pass})
}

// spare turns a drop that has been counted into a pass.
func (p pipeline) spare() {
	var done ir.Label
	p.NeedMasked(p.Get(p.decision), 1<<verdict.CounterShift-1, uint32(verdict.Decide(verdict.Drop, 0)), &done)
	p.count(p.Const(p.counters.spared))
	p.Set(p.decision, p.Plus(p.Get(p.decision), uint32(verdict.Decide(verdict.Pass, 0)-verdict.Decide(verdict.Drop, 0))))
	p.Bind(&done)
}
