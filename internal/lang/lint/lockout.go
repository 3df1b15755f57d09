package lint

import (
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
