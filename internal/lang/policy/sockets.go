package policy

import (
	"slices"

	"github.com/baleen-xdp/baleen/internal/lang/expr"
)

func (p *Policy) anyRule(holds func(*Rule) bool) bool {
	return slices.ContainsFunc(p.Rules, holds) ||
		slices.ContainsFunc(p.Profiles, func(profile *Profile) bool { return slices.ContainsFunc(profile.Rules, holds) })
}

// AnswersSYNs reports whether any rule's action is SynCookie.
func (p *Policy) AnswersSYNs() bool {
	return p.anyRule(func(r *Rule) bool { return r.Action == SynCookie })
}

// Replies reports whether any rule sends a packet: a SYN cookie or a challenge.
func (p *Policy) Replies() bool {
	return p.anyRule(func(r *Rule) bool { return (r.Action == SynCookie || r.Method.Replies()) && !r.Monitor })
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

func (m Match) asksSockets() bool { return has[*expr.Unsolicited](m) }

// has reports whether a match has a part of some type.
func has[Part expr.Expr](m Match) (found bool) {
	expr.Walk(m.Expr, func(e expr.Expr) {
		_, is := e.(Part)
		found = found || is
	})
	return found
}
