package lower

import (
	"github.com/baleen-xdp/baleen/internal/compiler/dialect"
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
)

// A routeList is the routes, and the profiles that they lead to.
type routeList struct {
	*stage
	profiles []*policy.Profile
	// profileOf has the number of each route's profile.
	profileOf []uint32
	// spans has the first item of each stretch whose routes have one profile and consecutive runs. It is nil if there are many.
	// Otherwise an item tells its profile and its counters, with no wait for memory.
	spans []uint32
	// If the stage has lookups, table has a row of so many words for each item: its scope if there is a trustPlan,
	// and then its run and its profile if there are no spans.
	table, rowWords uint32
}

func newRouteList(p *policy.Policy, c *counters, outbound bool, data *ir.Data, b *budget) *routeList {
	list, numbers := &routeList{}, map[*policy.Profile]uint32{}
	items := make([]item, len(p.Routes))
	for n, route := range p.Routes {
		number, known := numbers[route.Profile]
		if !known {
			number = uint32(len(list.profiles))
			numbers[route.Profile], list.profiles = number, append(list.profiles, route.Profile)
		}
		items[n], list.profileOf = item{match: route.Match.Expr, ends: true, rank: c.routes[n], route: n}, append(list.profileOf, number)
	}
	var servers *dialect.End
	if c.order != nil && outbound {
		servers = new(dialect.Src)
	} else if c.order != nil {
		servers = new(dialect.Dst)
	}
	list.stage = planStage(items, servers, data, b)
	return list
}

// spareSpans is how many more spans than profiles are worth their code.
const spareSpans = 32

func (l *routeList) addTable(runs []uint32, trust *trustPlan, data *ir.Data) {
	if len(l.lookups) == 0 {
		return
	}
	var columns [][]uint32
	if trust != nil {
		columns = append(columns, trust.scopes)
	}
	for i, it := range l.items {
		if before := l.items[max(i-1, 0)].route; l.profileOf[it.route] != l.profileOf[before] || runs[it.route] != runs[before]+1 {
			l.spans = append(l.spans, uint32(i))
		}
	}
	if len(l.spans) > len(l.profiles)+spareSpans {
		l.spans, columns = nil, append(columns, runs, l.profileOf)
	}
	rows := make([]uint32, 0, len(l.items)*len(columns))
	for _, it := range l.items {
		for _, column := range columns {
			rows = append(rows, column[it.route])
		}
	}
	if l.rowWords = uint32(len(columns)); l.rowWords > 0 {
		l.table = addTable(data, rows)
	}
}

type routeActor struct {
	pipeline
	entries []ir.Label // by profile
}

func (a routeActor) act(i int) {
	route := a.routes.items[i].route
	a.Set(a.run, a.Const(a.counters.routes[route]))
	if a.trust != nil {
		a.enterScope(a.Const(a.trust.scopes[route]))
	}
	a.Jump(&a.entries[a.routes.profileOf[route]])
}

func (a routeActor) actOn(item *ir.Value, _ bool) {
	l := a.routes
	column := func(i uint32) *ir.Value {
		return a.Value(ir.Table, l.table, a.Plus(a.WithConst(ir.Mul, item, l.rowWords), i))
	}
	if a.trust != nil {
		a.enterScope(column(0))
	}
	if l.spans == nil {
		a.Set(a.run, column(l.rowWords-2))
		a.choose(column(l.rowWords-1), len(a.entries), func(profile int) { a.Jump(&a.entries[profile]) })
		return
	}
	a.chooseRange(item, func(span int) uint32 { return l.spans[span] }, 0, len(l.spans), func(span int) {
		first := l.items[l.spans[span]].route
		a.Set(a.run, a.Plus(item, a.counters.routes[first]-l.spans[span]))
		a.Jump(&a.entries[l.profileOf[first]])
	})
}
