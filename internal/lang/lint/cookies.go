package lint

import (
	"slices"

	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/source"
)

// cookiesOnPPPoE warns of the first rule that answers with cookies or challenges. Unlike a tunnel, PPPoE holds all that its line carries.
func (a *analysis) cookiesOnPPPoE() []*source.Diagnostic {
	if !a.policy.Unwrap.PPPoE {
		return nil
	}
	rules := slices.Clone(a.policy.Rules)
	for _, profile := range a.policy.Profiles {
		rules = append(rules, profile.Rules...)
	}
	i := slices.IndexFunc(rules, func(r *policy.Rule) bool { return r.Action == policy.SynCookie || r.Method.Replies() })
	if i < 0 {
		return nil
	}
	if rules[i].Action == policy.Challenge {
		return []*source.Diagnostic{warn(rules[i].Name, "use `challenge: retry`, which sends nothing",
			"rule %q challenges no packet inside PPPoE: such a packet goes on to the next rule", source.Abbreviate(rules[i].Name.Text))}
	}
	return []*source.Diagnostic{warn(rules[i].Name, "pass those SYNs in a later rule, so that the kernel's own cookies answer them",
		"rule %q answers no SYN inside PPPoE: such a SYN goes on to the next rule", source.Abbreviate(rules[i].Name.Text))}
}
