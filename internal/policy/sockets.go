package policy

import (
	"slices"

	"github.com/baleen-xdp/baleen/internal/syntax"
)

func (p *Policy) anyRule(holds func(*Rule) bool) bool {
	return slices.ContainsFunc(p.Rules, holds) ||
		slices.ContainsFunc(p.Profiles, func(profile *Profile) bool { return slices.ContainsFunc(profile.Rules, holds) })
}

// AnswersSYNs reports whether any rule's action is SynCookie.
func (p *Policy) AnswersSYNs() bool {
	return p.anyRule(func(r *Rule) bool { return r.Action == SynCookie })
}

// AsksSockets reports whether any match has `unsolicited`.
func (p *Policy) AsksSockets() bool {
	return p.DecidesBySockets() || p.anyRule(func(r *Rule) bool { return r.Match.asksSockets() })
}

// DecidesBySockets is AsksSockets without the rules that only count.
func (p *Policy) DecidesBySockets() bool {
	return slices.ContainsFunc(p.Routes, func(route *Route) bool { return route.Match.asksSockets() }) ||
		p.anyRule(func(r *Rule) bool { return r.Action != Count && !r.Monitor && r.Match.asksSockets() })
}

func (m Match) asksSockets() (found bool) {
	syntax.Walk(m.Expr, func(e syntax.Expr) {
		_, is := e.(*syntax.Unsolicited)
		found = found || is
	})
	return found
}
