package lint

import (
	"cmp"
	"slices"

	"github.com/baleen-xdp/baleen/internal/lang/expr"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/source"
)

func givesTrust(r *policy.Rule) bool { return r.For > 0 && !r.Monitor }

// untrustingKnown warns of `known` where no rule could have trusted anyone.
func (a *analysis) untrustingKnown() (warnings []*source.Diagnostic) {
	if slices.ContainsFunc(slices.Concat(a.policy.Rules, a.policy.Outbound), givesTrust) {
		return nil
	}
	check := func(match policy.Match, where string) {
		expr.Walk(match.Expr, func(e expr.Expr) {
			if word, is := e.(*expr.Known); is && len(warnings) < maxWarnings {
				warnings = append(warnings, warn(match.Text.Slice(word.Span), "add a rule with `action: trust`, usually under `outbound`",
					"no rule %s trusts anyone, so only `baleen known add` can make a source known here", where))
			}
		})
	}
	for _, rule := range a.policy.Rules {
		check(rule.Match, "at the top level")
	}
	for _, route := range a.policy.Routes {
		check(route.Match, "at the top level")
	}
	for _, profile := range a.policy.Profiles {
		if !slices.ContainsFunc(slices.Concat(profile.Rules, profile.Outbound), givesTrust) {
			for _, rule := range profile.Rules {
				check(rule.Match, "of this profile or the top level")
			}
		}
	}
	return warnings
}

// forgeableTrust warns of trust that a sender can earn without receiving anything. It cannot tell whether a server sends
// some payload only to clients that it has accepted, so it lets an outbound rule that looks at the payload by.
func (a *analysis) forgeableTrust() (warnings []*source.Diagnostic) {
	proven, _, err := expr.Parse(provenSource, expr.Options{Policy: true})
	if err != nil {
		panic(err)
	}
	add := func(rule *policy.Rule, hint, format string) {
		if len(warnings) < maxWarnings {
			warnings = append(warnings, warn(rule.Name, hint, format, source.Abbreviate(rule.Name.Text)))
		}
	}
	check := func(rules, outbound []*policy.Rule) {
		for _, rule := range rules {
			if !givesTrust(rule) || rule.Action == policy.Challenge || needsKnown(rule.Match.Expr) {
				continue
			}
			if result, _ := a.reach(and(a.wholeMatch(rule.Match.Expr), a.hasIPHeader, a.match(proven).not()), a.top.before(0)); result == yes {
				add(rule, "trust by what the server sends: use an `outbound` rule with an `echo`",
					"rule %q trusts packets whose source can be forged, so whoever knows what to send can make any address known")
			}
		}
		for _, rule := range outbound {
			if _, onlyEnds := expr.Mirror(rule.Match.Expr); givesTrust(rule) && rule.Echo == nil && onlyEnds {
				add(rule, "add an `echo`, or match only what the server sends to a client that it has accepted",
					"rule %q trusts whomever the server answers, and servers answer forged requests too")
			}
		}
	}
	check(a.policy.Rules, a.policy.Outbound)
	for _, profile := range a.policy.Profiles {
		check(profile.Rules, profile.Outbound)
	}
	return warnings
}

// needsKnown is true of a match that only renews trust.
func needsKnown(e expr.Expr) bool {
	if all, is := e.(*expr.And); is {
		return slices.ContainsFunc(all.Terms, needsKnown)
	}
	_, is := e.(*expr.Known)
	return is
}

// sameMirrors warns of a route whose outbound rules see nothing, because only tests with no mirror image tell it from an earlier one.
func (a *analysis) sameMirrors() (warnings []*source.Diagnostic) {
	inexact := map[string]*policy.Route{} // by mirror image
	for _, route := range a.policy.Routes {
		if len(route.Profile.Outbound) == 0 || len(warnings) == maxWarnings {
			continue
		}
		image, exact := expr.Mirror(route.Match.Expr)
		text := ""
		if image != nil && (!exact || len(inexact) > 0) {
			text = expr.Format(image)
		}
		if earlier := cmp.Or(inexact[text], inexact[""]); earlier != nil {
			warnings = append(warnings, warn(route.Name, "tell the routes apart by addresses, ports or protocols, or give trust at the top level",
				"the outbound rules of the route %q see no packet, since the route %q takes all that leave: its other tests have no mirror image",
				source.Abbreviate(route.Name.Text), source.Abbreviate(earlier.Name.Text)))
		} else if !exact {
			inexact[text] = route
		}
	}
	return warnings
}
