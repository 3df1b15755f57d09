package lint

import (
	"github.com/baleen-xdp/baleen/internal/lang/expr"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/source"
)

// provenSource is the traffic whose sender has shown that it receives at its address: TCP after the handshake.
const provenSource = "tcp and tcp[tcpflags] & tcp-syn = 0 and not unsolicited"

// forgeableBans warns of a ban that a forged packet can bring on somebody else.
func (a *analysis) forgeableBans() []*source.Diagnostic {
	var warnings []*source.Diagnostic
	check := func(rule *policy.Rule, s *step, reach func(goal literal) (answer, []*step)) {
		if rule.Ban == nil || len(warnings) == maxWarnings {
			return
		}
		tree, _, err := expr.Parse(provenSource, expr.Options{Policy: true})
		if err != nil {
			panic(err)
		}
		if result, _ := reach(and(s.holds, a.hasIPHeader, a.match(tree).not())); result == yes {
			warnings = append(warnings, warn(rule.Ban.Key,
				"keep the ban short and pass those you depend on first; or ban only within connections: `"+provenSource+"`",
				"%s bans on packets whose source can be forged, so anyone can get an address banned", s))
		}
	}
	for i, rule := range a.policy.Rules {
		check(rule, a.top.steps[i], func(goal literal) (answer, []*step) { return a.reach(goal, a.top.before(i)) })
	}
	for _, profile := range a.policy.Profiles {
		for i, rule := range profile.Rules {
			check(rule, a.profiles[profile].steps[i], func(goal literal) (answer, []*step) { return a.reachInProfile(goal, profile, i) })
		}
	}
	return warnings
}
