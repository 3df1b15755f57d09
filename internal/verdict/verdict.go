// Package verdict names what a policy does to packets, for the compiler and for those who report on it.
package verdict

// A Verdict is what became of a packet, or would have. It is a label in output, so its text is stable.
type Verdict string

// The verdicts. Only Pass, Drop and SynCookie end a packet's way through the policy.
const (
	Pass      Verdict = "pass"
	Drop      Verdict = "drop"
	SynCookie Verdict = "syncookie"
	Count     Verdict = "count"
	WouldPass Verdict = "would-pass"
	WouldDrop Verdict = "would-drop"

	WouldSynCookie Verdict = "would-syncookie"
)

// Final reports whether the verdict decides the packet.
func (v Verdict) Final() bool { return v == Pass || v == Drop || v == SynCookie }

// The rules that no policy spells out, whose names are reserved.
const (
	DefaultRule   = "default"
	MalformedRule = "malformed"
	EssentialRule = "essential"
	// MonitorRule passes what a policy that only monitors would drop.
	MonitorRule = "(monitor)"
)

// A Label names a counter. It is the counter's identity from one version of a policy to the next.
//
// Route and Profile are empty at the top level. A shared rule has a Profile and no Route. So that the
// totals of a route are still whole, the packets that shared rules decide on it are counted a second time
// under a label with no Rule, which is no row of the table by rule.
type Label struct {
	Route   string  `json:"route"`
	Profile string  `json:"profile"`
	Rule    string  `json:"rule"`
	Verdict Verdict `json:"verdict"`
}

// BadCookies counts again the ACKs that are dropped with no valid cookie. It is no row of any table.
var BadCookies = Label{Verdict: Drop}

// Decider is the name under which the label's rule is reported: RULE or PROFILE/RULE.
func (l Label) Decider() string {
	if l.Profile == "" || l.Rule == EssentialRule {
		return l.Rule
	}
	return l.Profile + "/" + l.Rule
}

// A PatternList names the counters of a list's patterns. The name of a regex in an expression is its text.
type PatternList struct {
	Name string   `json:"name"`
	IDs  []uint32 `json:"ids"`
}

// A Tally is the value of a counter, laid out as the kernel's maps hold it.
type Tally struct {
	Packets uint64 `json:"packets"`
	Bytes   uint64 `json:"bytes"`
}

// Add adds other to t.
func (t *Tally) Add(other Tally) {
	t.Packets += other.Packets
	t.Bytes += other.Bytes
}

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
	switch v {
	case Drop:
		action = xdpDrop
	case SynCookie:
		action = xdpTx
	}
	return Decision(counter<<CounterShift | action)
}

// Counter is the index of the label of the deciding rule.
func (d Decision) Counter() int { return int(d >> CounterShift) }
