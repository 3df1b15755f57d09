package policy

import (
	"slices"

	"github.com/baleen-xdp/baleen/internal/lang/expr"
)

// TestsVLAN reports whether any match looks at VLAN tags, which a network card may strip.
func (p *Policy) TestsVLAN() bool {
	return slices.ContainsFunc(p.Routes, func(route *Route) bool { return has[*expr.VLAN](route.Match) }) ||
		p.anyRule(func(r *Rule) bool { return has[*expr.VLAN](r.Match) })
}
