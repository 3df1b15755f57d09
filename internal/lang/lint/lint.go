// Package lint warns of policies that are valid but are unlikely to do what their author meant.
//
// It restates each match as a formula over a few fields of a packet, and searches for packets that satisfy it.
// A search that would take too long is given up in silence: a warning may be missed, but is not guessed.
package lint

import (
	"fmt"
	"strings"

	"go4.org/netipx"

	"github.com/baleen-xdp/baleen/internal/lang/expr"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/source"
)

const (
	// maxWarnings of one kind are shown. A generated policy can repeat a mistake many thousand times.
	maxWarnings = 10
	// maxNamed is how many blockers a warning names.
	maxNamed = 4
)

// Policy returns warnings of rules and routes that can never match, of lengths that no frame has, of SSH being cut off,
// of fragments that slip past an allowlist, of bans and trust that a forged packet can bring on, of cookies that are never sent,
// and of `known` where nobody is trusted.
func Policy(p *policy.Policy) []*source.Diagnostic {
	a := analyze(p)
	var warnings []*source.Diagnostic
	for _, check := range []func() []*source.Diagnostic{a.deadSteps, a.shortLengths, a.sshCutOff, a.slippingFragments, a.forgeableBans, a.cookiesOnPPPoE, a.untrustingKnown, a.forgeableTrust, a.sameMirrors} {
		a.beginCheck()
		warnings = append(warnings, check()...)
	}
	return warnings
}

// Memory is about the most bytes that a check of the policy takes.
func Memory(p *policy.Policy) int64 {
	const perPolicyByte, perListByte, perRange = 32, 8, 128
	return perPolicyByte*int64(p.Size) + min(perListByte*int64(p.FileSizes), perRange*maxSetRanges*int64(len(p.Sets)))
}

func warn(at source.Snippet, hint, format string, args ...any) *source.Diagnostic {
	return at.Warn(source.Faultf(at.Span(), format, args...).WithHint("%s", hint))
}

// text is where a warning about the step points.
func (s *step) text() source.Snippet {
	if s.match.Expr == nil {
		return s.name
	}
	return s.match.Text
}

func (s *step) String() string { return fmt.Sprintf("%s %q", s.kind, source.Abbreviate(s.name.Text)) }

// A deadStep is one that no packet both reaches and matches.
type deadStep struct {
	*step
	blockers []*step
	// profile is set if the match is possible, but not for the packets that the routes bring.
	profile *policy.Profile
}

func (a *analysis) findDeadSteps() []deadStep {
	var dead []deadStep
	for i, s := range a.top.steps {
		if result, blockers := a.reach(s.holds, a.top.before(i)); result == no {
			dead = append(dead, deadStep{step: s, blockers: blockers})
		}
	}
	live := map[*policy.Profile]bool{}
	for i, s := range a.routes.steps {
		if result, blockers := a.reach(s.holds, a.routes.before(i), a.top.whole()); result == no {
			dead = append(dead, deadStep{step: s, blockers: blockers})
		} else {
			live[a.policy.Routes[i].Profile] = true
		}
	}
	for _, profile := range a.policy.Profiles {
		rules := a.profiles[profile]
		for i, s := range rules.steps {
			// Where no packet comes to the profile at all, the warning about its routes is enough.
			if result, blockers := a.reach(s.holds, rules.before(i)); result == no {
				dead = append(dead, deadStep{step: s, blockers: blockers})
			} else if result == yes && live[profile] {
				if result, blockers := a.reachInProfile(s.holds, profile, i); result == no {
					dead = append(dead, deadStep{s, blockers, profile})
				}
			}
		}
	}
	return dead
}

func (a *analysis) deadSteps() []*source.Diagnostic {
	var warnings []*source.Diagnostic
	dead := a.findDeadSteps()
	for i, d := range dead {
		if i == maxWarnings {
			return append(warnings, warn(d.text(), "", "%s can never match, nor can %d more after it", d.step, len(dead)-i-1))
		}
		reason, hint := a.explain(d)
		warnings = append(warnings, warn(d.text(), hint, "%s can never match: %s", d.step, reason))
	}
	return warnings
}

func (a *analysis) explain(d deadStep) (reason, hint string) {
	const reorder = "the first match wins: put the narrower one first, or remove this one"
	switch empty := a.emptyList(d.match.Expr); {
	case len(d.blockers) == 1:
		return listOf(d.blockers, d.name) + " takes all its packets first", reorder
	case len(d.blockers) > 1:
		return listOf(d.blockers, d.name) + " take all its packets first", reorder
	case d.profile != nil:
		return fmt.Sprintf("no route to the profile %q brings such packets", d.profile.Name.Text),
			"widen a route, or move the rule to the top level"
	case a.policy.Sets[empty] != nil:
		return "@" + empty + " is empty", "it starts to match once the set has entries, in the policy or from `baleen set add`"
	case empty != "":
		return "@" + empty + " is empty", "it starts to match once the list has entries and the policy is applied again"
	}
	return "no packet meets all its conditions", "did you mean `or` where it says `and`?"
}

func listOf(steps []*step, from source.Snippet) string {
	var names []string
	for _, s := range steps[:min(len(steps), maxNamed)] {
		names = append(names, fmt.Sprintf("%s (%s)", s, s.name.Place(from)))
	}
	if len(steps) > maxNamed {
		names = append(names, "others")
	}
	last := len(names) - 1
	if last == 0 {
		return names[0]
	}
	return strings.Join(names[:last], ", ") + " and " + names[last]
}

// emptyList returns the name of an empty set or list that e needs a member of, if there is one.
func (a *analysis) emptyList(e expr.Expr) (name string) {
	positive(e, func(e expr.Expr) {
		switch e := e.(type) {
		case *expr.AddressSet:
			if set := a.policy.Sets[e.Set]; !set.FilledAtRunTime && set.Addresses.Equal(&netipx.IPSet{}) {
				name = e.Set
			}
		case *expr.PatternSet:
			if len(a.policy.Patterns[e.Patterns].List) == 0 {
				name = e.Patterns
			}
		case *expr.DNSName:
			if len(a.policy.Names[e.Names].List) == 0 {
				name = e.Names
			}
		}
	})
	return name
}

// positive visits the primitives of e that stand under an even number of `not`.
func positive(e expr.Expr, visit func(expr.Expr)) {
	var walk func(e expr.Expr, negated bool)
	walk = func(e expr.Expr, negated bool) {
		var terms []expr.Expr
		switch e := e.(type) {
		case *expr.And:
			terms = e.Terms
		case *expr.Or:
			terms = e.Terms
		case *expr.Not:
			walk(e.Term, !negated)
		default:
			if !negated {
				visit(e)
			}
		}
		for _, term := range terms {
			walk(term, negated)
		}
	}
	walk(e, false)
}
