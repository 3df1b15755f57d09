package lower

import (
	"fmt"
	"slices"

	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/service"
	"github.com/baleen-xdp/baleen/internal/service/challenge"
	"github.com/baleen-xdp/baleen/internal/service/cookie"
	"github.com/baleen-xdp/baleen/internal/service/known"
	"github.com/baleen-xdp/baleen/internal/service/limit"
)

// actionServices lists the services that a rule may call to act on a packet, as opposed to those of its match.
func actionServices(r *policy.Rule) (services []service.Service) {
	if r.Action == policy.SynCookie {
		services = append(services, cookie.Offer{}, cookie.Reply{})
	}
	if r.Action == policy.Trust {
		services = append(services, known.Service{Op: known.Trust})
	}
	if r.Action == policy.Challenge {
		services = append(services, challenge.Reply{}, challenge.Service{Op: challenge.Repeats})
	}
	if r.Limit != nil {
		services = append(services, limit.Service{Op: limit.Exceeds})
	}
	if r.Ban != nil {
		services = append(services, limit.Service{Op: limit.Banned}, limit.Service{Op: limit.Impose})
	}
	return services
}

// runsInTurn reports whether a rule has effects that rules before or after it could notice. A stage makes its tests
// in any order, so such a rule splits the stage, and is written by ruleInTurn.
func runsInTurn(r *policy.Rule) bool {
	return slices.ContainsFunc(actionServices(r), func(s service.Service) bool { return s.Effects().Ordered() })
}

// ruleInTurn writes the one rule of a segment.
func (a ruleActor) ruleInTurn() {
	a.inTurn = true
	switch a.list.rules[0].Action {
	case policy.SynCookie:
		a.cookieRule()
	case policy.Trust:
		a.trustRule()
	case policy.Challenge:
		a.challengeRule()
	default:
		a.limitedRule()
	}
}

// call asks a service. Services that are equal are provided once.
func (d dissected) call(s service.Service, args ...*ir.Value) *ir.Value {
	if s.Effects().Ordered() && !d.inTurn {
		panic(fmt.Sprintf("lower: the service %s has effects, but is called from a stage: list it in actionServices", s))
	}
	data := d.names.data
	index := slices.Index(data.Services, ir.Service(s))
	if index < 0 {
		index, data.Services = len(data.Services), append(data.Services, s)
	}
	return d.Value(ir.Call, uint32(index), args...)
}
