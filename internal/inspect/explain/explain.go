// Package explain says why a policy gave a packet its verdict, and which verdicts another policy changes.
//
// It gives no expression a meaning of its own. What the rules did comes from the counters of a replay,
// and the truth of each part of a rule from the compiler.
package explain

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/baleen-xdp/baleen/internal/added"
	"github.com/baleen-xdp/baleen/internal/capture"
	"github.com/baleen-xdp/baleen/internal/compiler"
	"github.com/baleen-xdp/baleen/internal/compiler/headers"
	"github.com/baleen-xdp/baleen/internal/guard/attack"
	"github.com/baleen-xdp/baleen/internal/inspect/intake"
	"github.com/baleen-xdp/baleen/internal/inspect/replay"
	"github.com/baleen-xdp/baleen/internal/lang/expr"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/service/known"
	"github.com/baleen-xdp/baleen/internal/source"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// An Explanation is the way of one packet through a policy.
type Explanation struct {
	// byGuard is nil unless a rule of the guard decides the packet.
	byGuard *attack.Rule

	trust   trustBefore
	policy  *policy.Policy
	number  int64
	time    time.Time
	missing int // bytes that the snapshot length cut off
	packet  headers.Packet
	// skip is empty unless the packet is not judged, and so has no decision and no stages.
	skip              intake.Skip
	original          int64 // of a duplicate
	markedOutbound    bool  // as outbound, by the capture
	record            capture.Record
	knowsRecordedRule bool
	decision          verdict.Label
	// acted has the verdict of each rule that counted the packet.
	acted  map[ruleID]verdict.Verdict
	holds  truthTable
	stages []stage
	traces map[*policy.Patterns]*trace
}

// A ruleID names a rule, on whichever route. The profile is empty at the top level.
type ruleID struct{ profile, rule string }

// A stage is a list of rules or routes, as far as the packet came in it.
type stage struct {
	title string
	steps []step
}

// A step is a rule or a route that the packet met.
type step struct {
	name  source.Snippet
	match policy.Match
	rule  *policy.Rule // nil for a route
	// did is empty if the step let the packet go by without counting it.
	did string
}

var errReached = errors.New("the packet is reached")

// Packet replays a capture up to the packet with this number, so that limits and bans are as that packet found them.
func Packet(p *policy.Policy, program *compiler.Program, in *intake.Intake, file io.Reader, number int64) (*Explanation, error) {
	r, err := replay.New(program, replay.User)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	if err := r.StartGuard(p, program); err != nil {
		return nil, err
	}
	e := &Explanation{policy: p, number: number, acted: map[ruleID]verdict.Verdict{}, traces: map[*policy.Patterns]*trace{}}
	var before []verdict.Tally
	err = r.Run(in, file, func(judged replay.Judged) error {
		if judged.Number < number-1 {
			return nil
		}
		counters, err := r.Counters()
		if err != nil || judged.Number < number {
			before = slices.Clone(counters.Tallies)
			if p.TestsKnown() {
				table, _ := r.Known()
				e.trust.keep(table)
			}
			return err
		}
		before = append(before, make([]verdict.Tally, len(counters.Tallies)-len(before))...)
		for i, c := range counters.Rules() {
			if c.Tally != before[i] {
				e.acted[ruleID{c.Profile, c.Rule}] = c.Verdict
			}
		}
		e.trust.now = known.TickAt(r.Elapsed())
		e.meet(judged, r.Labels())
		e.byGuard = ruleOfGuard(r.Attacks(), e.decision)
		return errReached
	})
	switch {
	case err == nil:
		return nil, fmt.Errorf("there is no packet %d: the capture has %d", number, in.Packets())
	case !errors.Is(err, errReached):
		return nil, err
	}
	return e, e.retrace()
}

// meet keeps what is needed of the packet to explain, whose bytes do not last.
func (e *Explanation) meet(judged replay.Judged, labels []verdict.Label) {
	e.time, e.missing = judged.Captured.Time, judged.Frame.Missing
	e.packet = headers.NewDissector(e.policy).Dissect(slices.Clone(judged.Frame.Data))
	e.skip, e.original, e.markedOutbound = judged.Skip, judged.Original, judged.Frame.Outbound
	e.record = judged.Captured.Record()
	e.knowsRecordedRule = slices.ContainsFunc(labels, func(l verdict.Label) bool { return l.Decider() == e.record.Rule })
	if e.skip == "" {
		e.decision = labels[judged.Counter]
	}
}

func ruleOfGuard(attacks []attack.Attack, decision verdict.Label) *attack.Rule {
	for _, a := range attacks {
		for _, rule := range a.Rules {
			if (added.Rule{Name: rule.Name, Origin: added.Guard}).Label() == decision.Rule {
				return &rule
			}
		}
	}
	return nil
}

// retrace lists the steps up to the one that decided.
func (e *Explanation) retrace() error {
	if e.skip != "" || e.decision.Rule == verdict.MalformedRule || e.byGuard != nil {
		return nil
	}
	top, decided := e.ruleSteps("", e.policy.Rules)
	var routes, inProfile []step
	if !decided {
		for _, route := range e.policy.Routes {
			routes = append(routes, step{name: route.Name, match: route.Match})
		}
	}
	for _, profile := range e.policy.Profiles {
		if profile.Name.Text == e.decision.Profile {
			inProfile, _ = e.ruleSteps(profile.Name.Text, profile.Rules)
		}
	}
	// The counter of a shared rule names no route, and then all are probed.
	if i := slices.IndexFunc(routes, func(s step) bool { return s.name.Text == e.decision.Route }); i >= 0 {
		routes = routes[:i+1]
	}

	var matches []policy.Match
	for _, s := range slices.Concat(top, routes, inProfile) {
		matches = append(matches, s.match)
	}
	var err error
	if e.holds, err = probe(e.policy, matches, e.packet.Frame); err != nil {
		return err
	}
	var ifKnown truthTable
	if e.policy.TestsKnown() {
		if ifKnown, err = probe(e.policy, matches, e.packet.Frame, trustAll); err != nil {
			return err
		}
	}
	isKnown := e.followTrust(slices.Concat(top, routes), e.knownOn("", ""), ifKnown)
	if i := slices.IndexFunc(routes, e.matches); i >= 0 {
		routes, e.decision.Route = routes[:i+1], routes[i].name.Text
		routes[i].did = "taken, to profile " + e.decision.Profile
		for _, param := range e.policy.Routes[i].Params {
			routes[i].did += ", " + param.Name + ": " + param.Value
		}
	}
	e.followTrust(inProfile, isKnown || e.knownOn(e.decision.Route, e.decision.Profile), ifKnown)
	e.stages = []stage{{"Rules", top}, {"Routes", routes}, {"Profile " + e.decision.Profile, inProfile}}
	return nil
}

func (e *Explanation) ruleSteps(profile string, rules []*policy.Rule) (steps []step, decided bool) {
	for _, rule := range rules {
		did := e.acted[ruleID{profile, rule.Name.Text}]
		steps = append(steps, step{rule.Name, rule.Match, rule, string(did)})
		if did.Final() {
			return steps, true
		}
	}
	return steps, false
}

func (e *Explanation) matches(s step) bool { return e.holds[s.match.Expr] }

// outcome says what became of the packet at a step, and why if the match alone does not say.
func (e *Explanation) outcome(s step) string {
	switch matches := e.matches(s); {
	case s.did == "" && !matches:
		return "no match"
	case s.rule == nil:
		return s.did
	case s.did == "" && s.rule.Action == policy.SynCookie:
		return "matches, but is no SYN that gets a cookie"
	case s.did == "" && s.rule.Action == policy.Challenge && s.rule.Above != nil:
		return "matches, but is known, has met the challenge, cannot be challenged so, or came below the rate of `above`"
	case s.did == "" && s.rule.Action == policy.Challenge:
		return "matches, but is known, has met the challenge, or cannot be challenged so"
	case s.did == string(verdict.Trust) && s.rule.Action == policy.Challenge:
		return "trust, as it answers the challenge"
	case s.did == "" && s.rule.Action == policy.Trust:
		return "matches, but has no source to trust"
	case s.did == "":
		return "matches, but is within the limit"
	case !matches:
		return s.did + ", as the source is banned"
	case s.rule.Limit == nil || verdict.Verdict(s.did).Enforced().Outcome() == verdict.Answered:
		return s.did
	case s.rule.Ban != nil:
		return s.did + ", as it is over the limit or the source is banned"
	default:
		return s.did + ", as it is over the limit"
	}
}

// conjuncts are the conditions that must all hold.
func conjuncts(e expr.Expr) (all []expr.Expr) {
	switch e := e.(type) {
	case nil:
	case *expr.And:
		for _, term := range e.Terms {
			all = append(all, conjuncts(term)...)
		}
	default:
		all = append(all, e)
	}
	return all
}

// score counts the conjuncts of a step that hold, and those that fail.
func (e *Explanation) score(s step) (held, failed int) {
	for _, term := range conjuncts(s.match.Expr) {
		if e.holds[term] {
			held++
		} else {
			failed++
		}
	}
	return held, failed
}
