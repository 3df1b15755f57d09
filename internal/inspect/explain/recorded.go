package explain

import (
	"fmt"
	"slices"
	"strings"

	"github.com/baleen-xdp/baleen/internal/lang/expr"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// recorded shows what the running filter did to a packet that `capture` saved, and why a replay may not do the same.
func (p *page) recorded() {
	r := p.record
	if r.Verdict == "" {
		return
	}
	line := fmt.Sprintf("\nRecorded: %s, by %s", p.clip(string(r.Verdict)), p.clip(r.Rule))
	if r.Route != "" {
		line += ", on route " + p.clip(r.Route)
	}
	if r.Weight > 1 {
		line += fmt.Sprintf(", as a sample of 1 in %d", r.Weight)
	}
	p.add(0, "%s", line)
	if p.skip != "" {
		return
	}
	if agreement := p.agreement(); agreement != "" {
		p.add(1, "%s", agreement)
		return
	}
	p.add(1, "The running filter did that, and this replay does not. They can differ because:")
	for _, cause := range p.causes() {
		p.add(1, "- %s", cause)
	}
}

// agreement is empty unless the replay has done what was recorded.
func (e *Explanation) agreement() string {
	r := e.record
	if r.Route != "" && r.Route != e.decision.Route {
		return ""
	}
	if r.Rule == e.decision.Decider() && r.Verdict == e.decision.Verdict {
		return "The running filter did the same as this replay."
	}
	for id, did := range e.acted {
		switch {
		case (verdict.Label{Profile: id.profile, Rule: id.rule}).Decider() != r.Rule:
		case did == r.Verdict:
			return "The running filter sampled the packet at a rule that does not decide. That rule does the same in this replay."
		case did == r.Verdict.Enforced():
			return "The running filter only monitored, at that rule or with --monitor. This replay enforces the same verdict."
		}
	}
	return ""
}

// causes lists what a replay cannot know, as far as the packet's way through this policy depends on it.
func (e *Explanation) causes() (causes []string) {
	var limits, sockets, trust, challenges bool
	var sets []string
	for _, st := range e.stages {
		for _, s := range st.steps {
			if s.rule != nil {
				limits = limits || s.rule.Limit != nil || s.rule.Ban != nil
				challenges = challenges || s.rule.Action == policy.Challenge
				sockets = sockets || s.rule.Action == policy.SynCookie
			}
			expr.Walk(s.match.Expr, func(term expr.Expr) {
				switch term := term.(type) {
				case *expr.Unsolicited:
					sockets = true
				case *expr.Known:
					trust = true
				case *expr.AddressSet:
					sets = append(sets, "@"+term.Set)
				}
			})
		}
	}
	if e.knowsRecordedRule {
		causes = append(causes, "the filter may have run another version of the policy, or of its lists")
	} else {
		causes = append(causes, "the filter ran another policy: this one has no rule of that name")
	}
	if limits {
		causes = append(causes, "limits and bans went by all the traffic, and a replay sees only the packets that were captured")
	}
	if trust {
		causes = append(causes, "a replay knows only the sources that the capture's own packets make known")
	}
	if challenges {
		causes = append(causes, "a replay has secrets of its own, so no client answers its challenges")
	}
	if sockets {
		causes = append(causes, "`syncookie` and `unsolicited` asked the host's sockets, and a replay has none")
	}
	if slices.Sort(sets); sets != nil {
		const mostNamed = 5
		if sets = slices.Compact(sets); len(sets) > mostNamed {
			sets = append(sets[:mostNamed], "...")
		}
		causes = append(causes, "a replay lacks what `baleen set` had changed in "+strings.Join(sets, ", "))
	}
	if e.missing > 0 {
		causes = append(causes, "the filter saw the whole packet, and the capture lacks its end")
	}
	return causes
}
