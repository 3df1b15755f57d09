package lower

import (
	"slices"

	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
)

// asksService reports whether what a rule does depends on more than its match.
func asksService(r *policy.Rule) bool { return keepsState(r) || r.Action == policy.SynCookie }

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
	if a.list.rules[0].Action == policy.SynCookie {
		a.cookieRule()
	} else {
		a.limitedRule()
	}
}
