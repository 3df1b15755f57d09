package lower

import (
	"slices"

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
		items[i], verdicts[i] = item{r.Match.Expr, r.Decides()}, uint32(verdict.Decide(ruleVerdict(r), 0))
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
	list.stage = planStage(items, data, b)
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

// A routeList is the routes, and the profiles that they lead to.
type routeList struct {
	*stage
	profiles []*policy.Profile
	// profileOf has the number of each route's profile.
	profileOf []uint32
	// firstRuns has the lowest run of each profile, if a run is enough to tell its profile.
	firstRuns []uint32
	// If the stage has lookups, table has a row of so many words for each route, so that one fetch from memory brings them all:
	// its run, its scope if there is a trustPlan, and its profile if there are no firstRuns.
	table, rowWords uint32
}

func newRouteList(p *policy.Policy, data *ir.Data, b *budget) *routeList {
	list, numbers := &routeList{}, map[*policy.Profile]uint32{}
	var items []item
	for _, route := range p.Routes {
		number, known := numbers[route.Profile]
		if !known {
			number = uint32(len(list.profiles))
			numbers[route.Profile], list.profiles = number, append(list.profiles, route.Profile)
		}
		items, list.profileOf = append(items, item{route.Match.Expr, true}), append(list.profileOf, number)
	}
	list.stage = planStage(items, data, b)
	return list
}

func (l *routeList) addTable(runs []uint32, trust *trustPlan, data *ir.Data) {
	if len(l.lookups) == 0 {
		return
	}
	columns := [][]uint32{runs}
	if trust != nil {
		columns = append(columns, trust.scopes)
	}
	if l.firstRuns = firstRuns(runs, l.profileOf, len(l.profiles)); l.firstRuns == nil {
		columns = append(columns, l.profileOf)
	}
	rows := make([]uint32, 0, len(runs)*len(columns))
	for route := range runs {
		for _, column := range columns {
			rows = append(rows, column[route])
		}
	}
	l.table, l.rowWords = addTable(data, rows), uint32(len(columns))
}

// firstRuns returns nil unless each profile's runs all come before those of the next.
func firstRuns(runs, profileOf []uint32, profiles int) []uint32 {
	first := make([]uint32, profiles)
	for route, run := range slices.Backward(runs) {
		first[profileOf[route]] = run
	}
	for route, run := range runs {
		if profile := int(profileOf[route]); run < first[profile] || profile+1 < profiles && run >= first[profile+1] {
			return nil
		}
	}
	return first
}

type routeActor struct {
	pipeline
	entries []ir.Label // by profile
}

func (a routeActor) act(i int) {
	a.Set(a.run, a.Const(a.counters.routes[i]))
	if a.trust != nil {
		a.enterScope(a.Const(a.trust.scopes[i]))
	}
	a.Jump(&a.entries[a.routes.profileOf[i]])
}

func (a routeActor) actOn(route *ir.Value, _ bool) {
	l := a.routes
	row := a.WithConst(ir.Mul, route, l.rowWords)
	column := func(i uint32) *ir.Value { return a.Value(ir.Table, l.table, a.Plus(row, i)) }
	a.Set(a.run, column(0))
	if a.trust != nil {
		a.enterScope(column(1))
	}
	enter := func(profile int) { a.Jump(&a.entries[profile]) }
	if l.firstRuns != nil {
		a.chooseRange(a.Get(a.run), func(i int) uint32 { return l.firstRuns[i] }, 0, len(a.entries), enter)
	} else {
		a.choose(column(l.rowWords-1), len(a.entries), enter)
	}
}
