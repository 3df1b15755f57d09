package compiler

import (
	"maps"
	"slices"

	"github.com/baleen-xdp/baleen/internal/service"
	"github.com/baleen-xdp/baleen/internal/service/limit"
)

// target tells the services about the program that they are generated for.
func (p *Program) target(mode Mode, secret service.Secret) *service.Target {
	if mode == Report {
		return service.NewTestRunTarget(p.Labels)
	}
	return service.NewTarget(p.Labels, secret, &p.Host, &p.Host.Host)
}

// Maps describes the maps of the program's services, so that whoever loads it can keep those that outlast it.
func (p *Program) Maps() []*service.Map {
	return append(service.MapsOf(p.code.Func()), p.outboundMaps()...)
}

// SetTime sets the clock of the services, in nanoseconds. It starts at 0, and must not go back.
func (j *Judge) SetTime(nanoseconds uint64) { j.state.Now = nanoseconds }

// ShareState makes the judge keep its services' state in the maps of a loaded program, whose words it gets by name.
func (j *Judge) ShareState(words func(name string) []uint64) { j.state.Share(j.maps, words) }

// SetNames lists the sets of the policy.
func (p *Program) SetNames() []string { return slices.Sorted(maps.Keys(p.policy.Sets)) }

// BanRules lists the rules that can ban.
func (p *Program) BanRules() []limit.BanRule { return limit.BanRulesOf(p.code.Func()) }
