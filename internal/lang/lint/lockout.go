package lint

import (
	"net/netip"

	"github.com/baleen-xdp/baleen/internal/lang/expr"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/source"
)

// newSSH is the first packet from an ordinary client. A rule that lets in replies, by their low source port
// or their ACK flag, does not let it in.
const newSSH = "tcp dst port 22 and src portrange 1024-65535 and tcp[tcpflags] & (tcp-syn|tcp-ack|tcp-fin|tcp-rst) = tcp-syn" +
	" and payload len = 0 and not fragment and not multicast and not ip multicast and not ip6 multicast"

func (a *analysis) sshCutOff() []*source.Diagnostic {
	tree, _, err := expr.Parse(newSSH, expr.Options{Policy: true})
	if err != nil {
		panic(err)
	}
	ssh := a.match(tree)
	if a.mayPass(ssh) {
		return nil
	}
	const hint = "let it in first, with a top-level rule such as {name: ssh, match: tcp dst port 22, action: pass}"
	return []*source.Diagnostic{warn(a.dropper(ssh), hint, "this cuts off SSH: no new TCP connection to port 22 can pass")}
}

// mayPass is false only if every packet for which goal holds is sure to be dropped.
func (a *analysis) mayPass(goal literal) bool {
	possible := func(result answer, _ []*step) bool { return result != no }
	if a.policy.Default.Action == policy.Pass && possible(a.reach(goal, a.routes.whole(), a.top.whole())) {
		return true
	}
	for i, s := range a.top.steps {
		if s.passing && possible(a.reach(and(goal, s.holds), a.top.before(i))) {
			return true
		}
	}
	for _, profile := range a.policy.Profiles {
		rules := a.profiles[profile]
		if !possible(a.reachInProfile(goal, profile, 0)) {
			continue
		}
		if profile.Default.Action == policy.Pass && possible(a.reachInProfile(goal, profile, len(rules.steps))) {
			return true
		}
		for i, s := range rules.steps {
			if s.passing && possible(a.reachInProfile(and(goal, s.holds), profile, i)) {
				return true
			}
		}
	}
	return false
}

// dropper returns the rule or default to blame for dropping the packets for which goal holds.
func (a *analysis) dropper(goal literal) source.Snippet {
	a.beginCheck()
	result, blockers := a.reach(goal, a.top.whole())
	if result == no && len(blockers) > 0 {
		return blockers[0].text()
	}
	if result, _ := a.reach(goal, a.routes.whole(), a.top.whole()); result != no {
		return a.policy.Default.Text
	}
	for i, route := range a.policy.Routes {
		rules := a.profiles[route.Profile]
		if result, _ := a.reachByRoute(goal, i, rules.before(0)); result == no {
			continue
		}
		if result, blockers := a.reach(and(goal, a.routes.steps[i].holds), rules.whole()); result == no && len(blockers) > 0 {
			return blockers[0].text()
		}
		return route.Profile.Default.Text
	}
	return a.policy.Default.Text
}

// OwnSubnets warns where a rule drops, by a set, packets that come from one of the host's own subnets.
// Lists of bogons do so on any private network.
func OwnSubnets(p *policy.Policy, subnets []netip.Prefix) []*source.Diagnostic {
	c := subnetCheck{analyze(p), subnets, map[string][]netip.Prefix{}, nil}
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
	return c.warnings
}

type subnetCheck struct {
	*analysis
	subnets []netip.Prefix
	// unreported holds, by set, the subnets that it overlaps and that no warning has named yet.
	unreported map[string][]netip.Prefix
	warnings   []*source.Diagnostic
}

func (c *subnetCheck) rule(rule *policy.Rule, reaches func(from literal) (answer, []*step)) {
	if !rule.Decides() || rule.Action != policy.Drop {
		return
	}
	positive(rule.Match.Expr, func(e expr.Expr) {
		// With other conditions, a set of destinations names what the rule protects. Alone, it is a blocklist.
		set, isSet := e.(*expr.AddressSet)
		if !isSet || set.Dir == expr.Dst && e != rule.Match.Expr {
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
	c.warnings = append(c.warnings, warn(rule.Match.Text.Slice(set.Span),
		"if that is not meant, add "+subnet.String()+" to the set's `except`, or pass it in an earlier rule",
		"rule %q drops the set %q, which covers %sthis host's own subnet %s", rule.Name.Text, set.Set, extent, subnet))
}
