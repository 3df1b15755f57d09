// Package verdict names what a policy does to packets, for the compiler and for those who report on it.
package verdict

import "strings"

// A Verdict is what became of a packet, or would have. It is a label in output, so its text is stable.
type Verdict string

// The verdicts. One that starts with "would-" is from a rule that only monitors.
const (
	Pass      Verdict = "pass"
	Drop      Verdict = "drop"
	SynCookie Verdict = "syncookie"
	Count     Verdict = "count"
	WouldPass Verdict = "would-pass"
	WouldDrop Verdict = "would-drop"

	WouldSynCookie Verdict = "would-syncookie"

	Trust      Verdict = "trust"
	WouldTrust Verdict = "would-trust"
	// Expect is for an outgoing packet with a number that its peer has yet to send back.
	Expect Verdict = "expect"

	Challenge      Verdict = "challenge"
	WouldChallenge Verdict = "would-challenge"
)

// All lists the verdicts. A loaded filter knows them by their positions, so a new one goes at the end.
var All = []Verdict{Pass, Drop, SynCookie, Count, WouldPass, WouldDrop, WouldSynCookie, Trust, WouldTrust, Expect, Challenge, WouldChallenge}

// An Outcome is where a verdict sends a packet. Totals go by outcome, so that they need not know each verdict.
type Outcome uint8

// The outcomes.
const (
	Passed Outcome = iota
	Dropped
	// Answered packets get a reply or a challenge from the filter, and do not reach the host.
	Answered
	// Undecided packets go on to the next rule. It comes last, so it is also the number of final outcomes.
	Undecided
)

func (o Outcome) String() string { return [...]string{"passed", "dropped", "answered", "undecided"}[o] }

// Outcome says where the verdict sends a packet.
func (v Verdict) Outcome() Outcome {
	switch v {
	case Pass:
		return Passed
	case Drop:
		return Dropped
	case SynCookie, Challenge:
		return Answered
	}
	return Undecided
}

// Final reports whether the verdict ends a packet's way through the policy.
func (v Verdict) Final() bool { return v.Outcome() != Undecided }

// Enforced returns the verdict that the rule would give if it did not only monitor.
func (v Verdict) Enforced() Verdict { return Verdict(strings.TrimPrefix(string(v), "would-")) }

// A Decision is the result of a policy's program: the deciding counter's index above an XDP action.
type Decision uint32

// CounterShift is the number of low bits of a Decision that hold the XDP action.
const CounterShift = 2

const (
	xdpDrop = 1
	xdpPass = 2
	xdpTx   = 3
)

// Decide returns the decision for a final verdict.
func Decide(v Verdict, counter int) Decision {
	action := xdpPass
	switch v.Outcome() {
	case Dropped:
		action = xdpDrop
	case Answered:
		action = xdpTx
	}
	return Decision(counter<<CounterShift | action)
}

// Counter is the index of the label of the deciding rule.
func (d Decision) Counter() int { return int(d >> CounterShift) }
