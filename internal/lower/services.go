package lower

import (
	"slices"

	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/policy"
)

// asksService reports whether what a rule does depends on more than its match.
func asksService(r *policy.Rule) bool { return r.Action == policy.SynCookie }

// call asks a service. Services that are equal are provided once.
func (d dissected) call(service ir.Service, args ...*ir.Value) *ir.Value {
	data := d.names.data
	index := slices.Index(data.Services, service)
	if index < 0 {
		index, data.Services = len(data.Services), append(data.Services, service)
	}
	return d.Value(ir.Call, uint32(index), args...)
}

// serviceRule writes the one rule of a segment.
func (a ruleActor) serviceRule() {
	var next ir.Label
	a.expressions().need(a.list.rules[0].Match.Expr, &next)
	a.act(0)
	a.Bind(&next)
}
