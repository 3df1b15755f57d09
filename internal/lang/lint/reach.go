package lint

import (
	"slices"

	"github.com/baleen-xdp/baleen/internal/lang/expr"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
)

// Satisfiability is hard in general, so each check has a work budget, in steps of the solver. It is ample
// for any policy written by hand, and grows with each rule and route, so the time is linear.
const (
	reserveSteps  = 10_000_000
	stepsPerEntry = 500
	stepsPerQuery = 200_000
	// maxBlockers is how many earlier steps may be found to shadow a later one between them.
	maxBlockers = 16
	// maxSuspects is how many of the steps that take one packet are tried as the only blocker.
	maxSuspects = 8
)

// An analysis answers which packets can get where in a policy.
type analysis struct {
	*model
	solver   solver
	reserve  int
	top      *stage
	routes   *stage
	profiles map[*policy.Profile]*stage
	routesTo map[*policy.Profile][]int
	matches  map[expr.Expr]literal
}

func analyze(p *policy.Policy) *analysis {
	a := &analysis{model: newModel(p), profiles: map[*policy.Profile]*stage{}, routesTo: map[*policy.Profile][]int{}}
	a.matches = map[expr.Expr]literal{}
	a.top = a.stageOf(p.Rules)
	routes := make([]*step, len(p.Routes))
	for i, r := range p.Routes {
		routes[i] = &step{kind: "route", name: r.Name, match: r.Match, holds: a.wholeMatch(r.Match.Expr), takes: true}
		a.routesTo[r.Profile] = append(a.routesTo[r.Profile], i)
	}
	a.routes = newStage(routes)
	for _, profile := range p.Profiles {
		a.profiles[profile] = a.stageOf(profile.Rules)
	}
	return a
}

// wholeMatch restates a match only once, however many aliases lead to it.
func (a *analysis) wholeMatch(e expr.Expr) literal {
	l, known := a.matches[e]
	if !known {
		l = a.match(e)
		a.matches[e] = l
	}
	return l
}

func (a *analysis) stageOf(rules []*policy.Rule) *stage {
	steps := make([]*step, len(rules))
	for i, r := range rules {
		steps[i] = &step{
			kind: "rule", name: r.Name, match: r.Match, holds: a.wholeMatch(r.Match.Expr),
			takes: r.Decides(), passing: r.Decides() && r.Action == policy.Pass,
		}
		if r.Action == policy.SynCookie {
			steps[i].holds = and(steps[i].holds, a.hasPorts[expr.TCP])
		}
	}
	return newStage(steps)
}

// beginCheck renews the reserve, so that one check cannot starve the next.
func (a *analysis) beginCheck() {
	a.reserve = reserveSteps + stepsPerEntry*(len(a.top.steps)+len(a.routes.steps))
	for _, s := range a.profiles {
		a.reserve += stepsPerEntry * len(s.steps)
	}
}

// reach reports whether a packet for which goal holds can get past the stretches. If none can, it returns
// the steps that between them take all such packets; there are none if the goal contradicts itself.
//
// It finds an example, looks up who takes it, and tries again for an example that avoids the taker. So a step is
// compared only with the few that overlap it. After a yes, the solver holds a packet that gets through.
func (a *analysis) reach(goal literal, past ...stretch) (result answer, blockers []*step) {
	granted := min(a.reserve, stepsPerQuery)
	a.solver.steps = granted
	defer func() { a.reserve -= granted - a.solver.steps }()

	for len(blockers) <= maxBlockers {
		switch a.solver.solve(avoiding(goal, blockers)) {
		case no:
			return no, a.fewest(goal, blockers)
		case maybe:
			return maybe, nil
		case yes:
		}
		suspects := a.suspects(past)
		if a.solver.steps < 0 {
			break
		}
		if len(suspects) == 0 {
			return yes, nil
		}
		for _, suspect := range suspects {
			if a.solver.solve(and(goal, suspect.holds.not())) == no {
				return no, []*step{suspect}
			}
		}
		blockers = append(blockers, suspects[0])
	}
	return maybe, nil
}

func (a *analysis) suspects(past []stretch) []*step {
	var suspects []*step
	for _, s := range past {
		for taker := range s.takers(&a.solver) {
			suspects = append(suspects, taker)
			if len(suspects) == maxSuspects {
				return suspects
			}
		}
	}
	return suspects
}

// fewest leaves out the blockers that the others do without.
func (a *analysis) fewest(goal literal, blockers []*step) []*step {
	for i := len(blockers) - 1; i >= 0; i-- {
		if others := slices.Delete(slices.Clone(blockers), i, i+1); a.solver.solve(avoiding(goal, others)) == no {
			blockers = others
		}
	}
	return blockers
}

func avoiding(goal literal, steps []*step) literal {
	return and(goal, or(each(steps, func(s *step) literal { return s.holds })...).not())
}

// reachByRoute is reach for the packets that one route leads to its profile, up to a rule of that.
func (a *analysis) reachByRoute(goal literal, route int, profile stretch) (answer, []*step) {
	return a.reach(and(goal, a.routes.steps[route].holds), profile, a.routes.before(route), a.top.whole())
}

// reachInProfile is reachByRoute over all the routes to a profile.
func (a *analysis) reachInProfile(goal literal, profile *policy.Profile, end int) (answer, []*step) {
	var all []*step
	for _, route := range a.routesTo[profile] {
		result, blockers := a.reachByRoute(goal, route, a.profiles[profile].before(end))
		if result != no {
			return result, nil
		}
		for _, b := range blockers {
			if len(all) <= maxBlockers && !slices.Contains(all, b) {
				all = append(all, b)
			}
		}
	}
	return no, all
}
