package lower

import (
	"math"

	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// A ruleList is the rules of the top level or of a profile. Each rule that runs in its turn is a segment of its own,
// and the rules between them are one stage.
type ruleList struct {
	segments []*segment
	layout   runLayout
}

func newRuleList(rules []*policy.Rule, layout runLayout, data *ir.Data, b *budget) *ruleList {
	list := &ruleList{layout: layout}
	for from := 0; from < len(rules); {
		to := from + 1
		for to < len(rules) && !runsInTurn(rules[from]) && !runsInTurn(rules[to]) {
			to++
		}
		part := layout
		part.rules = layout.rules[from:to]
		list.segments, from = append(list.segments, newSegment(rules[from:to], part, data, b)), to
	}
	return list
}

func (l *ruleList) nodes() (nodes int) {
	for _, s := range l.segments {
		nodes += s.nodes()
	}
	return nodes
}

func (p pipeline) runRules(l *ruleList, decided *ir.Label) {
	for _, s := range l.segments {
		if p.ctx.Err() != nil {
			return
		}
		a := ruleActor{p, s, decided}
		if runsInTurn(s.rules[0]) {
			a.ruleInTurn()
		} else {
			p.runStage(s.stage, a)
		}
	}
}

// A segment is a run of rules that are planned together.
type segment struct {
	*stage
	rules  []*policy.Rule
	layout runLayout
	// Tables by rule, if the stage has lookups. counters and verdicts always exist then, and the others if a rule is shared:
	// inRun is all ones unless the rule is shared, and alsoCounts is 1 more than the offset of its route's counter, or 0.
	counters, verdicts, inRun, alsoCounts uint32
	anyShared                             bool
}

func newSegment(rules []*policy.Rule, layout runLayout, data *ir.Data, b *budget) *segment {
	items := make([]item, len(rules))
	verdicts, inRun, alsoCounts := make([]uint32, len(rules)), make([]uint32, len(rules)), make([]uint32, len(rules))
	list := &segment{rules: rules, layout: layout}
	for i, r := range rules {
		items[i], verdicts[i] = item{match: r.Match.Expr, ends: r.Decides()}, uint32(verdict.Decide(ruleVerdict(r), 0))
		list.anyShared = list.anyShared || r.Shared
		if !r.Shared {
			inRun[i] = math.MaxUint32
		} else if offset, counted := layout.decidedByShared[ruleVerdict(r)]; counted {
			alsoCounts[i] = offset + 1
		}
	}
	if runsInTurn(rules[0]) {
		list.stage = &stage{items: items, lead: 1}
		return list
	}
	list.stage = planStage(items, nil, data, b)
	if len(list.lookups) > 0 {
		list.counters, list.verdicts = addTable(data, layout.rules), addTable(data, verdicts)
		if list.anyShared {
			list.inRun, list.alsoCounts = addTable(data, inRun), addTable(data, alsoCounts)
		}
	}
	return list
}

type ruleActor struct {
	pipeline
	list    *segment
	decided *ir.Label
}

// ownCounter is one of the counters of a segment's one rule, on the packet's route.
func (a ruleActor) ownCounter(nth int) *ir.Value {
	r, layout := a.list.rules[0], a.list.layout
	counter := layout.counter(r, layout.rules[0], 0, nth)
	if r.Shared {
		return a.Const(counter)
	}
	return a.inRun(counter)
}

func (a ruleActor) act(i int) {
	r, layout := a.list.rules[i], a.list.layout
	v, counter := ruleVerdict(r), a.Const(layout.rules[i])
	if !r.Shared {
		counter = a.inRun(layout.rules[i])
	} else if offset, counted := layout.decidedByShared[v]; counted {
		a.count(a.inRun(offset))
	}
	if v.Final() {
		a.decide(v, counter, a.decided)
	} else {
		a.countOnTheWay(counter)
		a.markIfMonitored(v)
	}
}

func (a ruleActor) actOn(rule *ir.Value, ends bool) {
	run := a.Get(a.run)
	if a.list.anyShared {
		var counted ir.Label
		also := a.Value(ir.Table, a.list.alsoCounts, rule)
		a.NeedTrue(also, &counted)
		a.count(a.Value(ir.Add, 0, run, a.WithConst(ir.Sub, also, 1)))
		a.Bind(&counted)
		run = a.Value(ir.And, 0, run, a.Value(ir.Table, a.list.inRun, rule))
	}
	counter := a.Value(ir.Add, 0, run, a.Value(ir.Table, a.list.counters, rule))
	if ends {
		a.decideAs(a.Value(ir.Table, a.list.verdicts, rule), counter, a.decided)
	} else {
		a.countOnTheWay(counter)
	}
}
