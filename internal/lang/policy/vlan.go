package policy

import (
	"slices"

	"github.com/baleen-xdp/baleen/internal/lang/expr"
)

// TestsVLAN reports whether any match looks at VLAN tags, which a network card may strip.
func (p *Policy) TestsVLAN() bool { return p.anyMatch(has[*expr.VLAN]) }

// ReadsFrameLayout reports whether a match could tell a frame from the same frame with one more VLAN tag.
func (p *Policy) ReadsFrameLayout() bool {
	return p.TestsVLAN() || p.anyMatch(func(m Match) (found bool) {
		expr.Walk(m.Expr, func(e expr.Expr) {
			compare, is := e.(*expr.Compare)
			found = found || is && (readsFrame(compare.Left) || readsFrame(compare.Right))
		})
		return found
	})
}

func readsFrame(value expr.Arith) bool {
	switch value := value.(type) {
	case *expr.Length:
		return true
	case *expr.Load:
		return value.Proto == expr.Ether || readsFrame(value.Offset)
	case *expr.Negate:
		return readsFrame(value.Operand)
	case *expr.Binary:
		return readsFrame(value.Left) || readsFrame(value.Right)
	}
	return false
}

func (p *Policy) anyMatch(holds func(Match) bool) bool {
	inEchoes := func(outbound []*Rule) bool {
		return slices.ContainsFunc(outbound, func(r *Rule) bool { return r.Echo != nil && holds(r.Echo.Match) })
	}
	return slices.ContainsFunc(p.Routes, func(route *Route) bool { return holds(route.Match) }) ||
		p.anyRule(func(r *Rule) bool { return holds(r.Match) }) ||
		inEchoes(p.Outbound) || slices.ContainsFunc(p.Profiles, func(profile *Profile) bool { return inEchoes(profile.Outbound) })
}
