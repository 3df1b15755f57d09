package lint

import (
	"net/netip"

	"github.com/baleen-xdp/baleen/internal/lang/expr"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/source"
)

// OwnSubnets warns where a rule drops, by a set, packets that come from one of the host's own subnets.
// Lists of bogons do so on any private network.
func OwnSubnets(p *policy.Policy, subnets []netip.Prefix) []*source.Diagnostic {
	return (&subnetCheck{subnets: subnets}).run(p)
}

// OwnSubnetsAdded is OwnSubnets for the entries that are being added to one set. The policy must have them in that set.
func OwnSubnetsAdded(p *policy.Policy, subnets []netip.Prefix, set string) []*source.Diagnostic {
	return (&subnetCheck{subnets: subnets, addedTo: set}).run(p)
}

func (c *subnetCheck) run(p *policy.Policy) []*source.Diagnostic {
	c.analysis, c.unreported = analyze(p), map[string][]netip.Prefix{}
	c.beginCheck()
	for i, rule := range p.Rules {
		c.rule(rule, func(from literal) (answer, []*step) {
			return c.reach(and(from, c.top.steps[i].holds), c.top.before(i))
		})
	}
	for _, profile := range p.Profiles {
		for i, rule := range profile.Rules {
			c.rule(rule, func(from literal) (answer, []*step) {
				return c.reachInProfile(and(from, c.profiles[profile].steps[i].holds), profile, i)
			})
		}
	}
	return c.warnings.List()
}

type subnetCheck struct {
	*analysis
	subnets []netip.Prefix
	// addedTo, unless empty, is the only set to check.
	addedTo string
	// unreported holds, by set, the subnets that it overlaps and that no warning has named yet.
	unreported map[string][]netip.Prefix
	warnings   source.Warnings
}

func (c *subnetCheck) rule(rule *policy.Rule, reaches func(from literal) (answer, []*step)) {
	if !rule.Decides() || rule.Action != policy.Drop {
		return
	}
	positive(rule.Match.Expr, func(e expr.Expr) {
		// With other conditions, a set of destinations names what the rule protects. Alone, it is a blocklist.
		set, isSet := e.(*expr.AddressSet)
		if !isSet || c.addedTo != "" && set.Set != c.addedTo || set.Dir == expr.Dst && e != rule.Match.Expr {
			return
		}
		end := expr.Src
		if set.Dir == expr.Dst {
			end = expr.Dst
		}
		var spared []netip.Prefix
		for _, subnet := range c.overlapped(set.Set) {
			if result, _ := reaches(and(c.prefix(end, subnet), c.hasIPHeader)); result == no {
				spared = append(spared, subnet)
			} else {
				c.report(rule, set, subnet)
			}
		}
		c.unreported[set.Set] = spared
	})
}

func (c *subnetCheck) overlapped(set string) []netip.Prefix {
	subnets, known := c.unreported[set]
	if known {
		return subnets
	}
	seen := map[netip.Prefix]bool{}
	for _, subnet := range c.subnets {
		if subnet = subnet.Masked(); !seen[subnet] && c.policy.Sets[set].Addresses.OverlapsPrefix(subnet) {
			subnets, seen[subnet] = append(subnets, subnet), true
		}
	}
	return subnets
}

func (c *subnetCheck) report(rule *policy.Rule, set *expr.AddressSet, subnet netip.Prefix) {
	extent := "part of "
	if c.policy.Sets[set.Set].Addresses.ContainsPrefix(subnet) {
		extent = ""
	}
	hint := "if that is not meant, add " + subnet.String() + " to the set's `except`, or pass it in an earlier rule"
	if c.addedTo != "" {
		hint = "if that is not meant, delete the entry with `baleen set del`"
	}
	c.warnings.Add(warn(rule.Match.Text.Slice(set.Span), hint,
		"rule %q drops the set %q, which covers %sthis host's own subnet %s", rule.Name.Text, set.Set, extent, subnet))
}
