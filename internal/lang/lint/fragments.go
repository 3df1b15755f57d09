package lint

import (
	"slices"

	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/source"
)

// slippingFragments warns, once for each allowlist, of a route that takes a datagram's first fragment but not
// its later ones, which then meet no rule and pass by default.
func (a *analysis) slippingFragments() []*source.Diagnostic {
	if a.readsFragmentFields {
		return nil
	}
	var lenientRoutes []int
	for i, route := range a.policy.Routes {
		if route.Profile.Default.Action == policy.Pass {
			lenientRoutes = append(lenientRoutes, i)
		}
	}
	var warnings []*source.Diagnostic
	for _, profile := range a.policy.Profiles {
		if !isAllowlist(profile) || len(warnings) == maxWarnings {
			continue
		}
		for _, i := range a.routesTo[profile] {
			route := a.routes.steps[i]
			missed := and(a.hasIPHeader, piece.in(oneOf(laterFragment)), route.holds.with(piece, firstFragment), route.holds.not())
			if result, _ := a.reachByRoute(always, i, a.profiles[profile].before(0)); result == yes && a.passesByDefault(missed, lenientRoutes) {
				warnings = append(warnings, warn(route.text(),
					"drop them in a top-level rule, such as {name: fragments, match: fragment, action: drop}, or route by address alone",
					"fragments slip past the allowlist %q: later fragments have no ports or payload, so they miss this route and pass by default",
					profile.Name.Text))
				break
			}
		}
	}
	return warnings
}

func isAllowlist(profile *policy.Profile) bool {
	return profile.Default.Action == policy.Drop || slices.ContainsFunc(profile.Rules, func(r *policy.Rule) bool {
		return r.Match.Expr == nil && r.Decides() && r.Action == policy.Drop
	})
}

// passesByDefault reports whether a packet for which goal holds was found to pass with no rule deciding it.
func (a *analysis) passesByDefault(goal literal, lenientRoutes []int) bool {
	if result, _ := a.reach(goal, a.top.whole()); result != yes {
		return false
	}
	if result, _ := a.reach(goal, a.routes.whole(), a.top.whole()); result == yes && a.policy.Default.Action == policy.Pass {
		return true
	}
	for _, i := range lenientRoutes {
		if a.reserve <= 0 {
			break
		}
		if result, _ := a.reachByRoute(goal, i, a.profiles[a.policy.Routes[i].Profile].whole()); result == yes {
			return true
		}
	}
	return false
}
