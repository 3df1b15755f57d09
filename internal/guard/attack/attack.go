// Package attack is what the guard tells people: each flood, its rules, and the record of them on the disk.
// Its JSON is stable, since hooks and scripts read it.
package attack

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/baleen-xdp/baleen/internal/added"
	"github.com/baleen-xdp/baleen/internal/capture"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// An Attack lasts from when its flood was noticed until its last rule has lapsed.
type Attack struct {
	ID    string    `json:"id"`
	Start time.Time `json:"start"`
	// End is nil while it lasts.
	End    *time.Time `json:"end"`
	Target Target     `json:"target"`
	Kind   string     `json:"kind"`
	Peak   Rate       `json:"peak"`
	// Monitor is set if its rules only count.
	Monitor bool   `json:"monitor,omitempty"`
	Rules   []Rule `json:"rules"`
	// Evidence is the path of a capture, if one is kept.
	Evidence string `json:"evidence,omitempty"`
}

// A Target is where a flood goes. What it does not have in common is left out.
type Target struct {
	Prefix   netip.Prefix `json:"prefix"`
	Protocol string       `json:"protocol,omitempty"`
	Port     *uint16      `json:"port,omitempty"`
	Route    string       `json:"route,omitempty"`
}

func (t Target) String() string {
	text := t.Prefix.String()
	if t.Prefix.IsSingleIP() {
		text = t.Prefix.Addr().String()
	}
	if t.Protocol != "" {
		text += " " + t.Protocol
	}
	if t.Port != nil {
		text += fmt.Sprint(" port ", *t.Port)
	}
	return text
}

// A Rate is for one second.
type Rate struct {
	Packets uint64 `json:"packets_per_second"`
	Bits    uint64 `json:"bits_per_second"`
}

// A Rule is one that the guard has added.
type Rule struct {
	Name string `json:"name"`
	added.Terms
	// Why says what the guard saw, and why it chose this.
	Why   string    `json:"why"`
	Start time.Time `json:"start"`
	// Expires is when it lapses, or did.
	Expires time.Time `json:"expires"`
	Lapsed  bool      `json:"lapsed"`
	// Tally is what it has stopped, or would have.
	verdict.Tally
	// FlowSpec is nil unless it matches the very packets that the rule drops.
	FlowSpec *FlowSpec `json:"flowspec,omitempty"`
}

// A FlowSpec is a rule in the terms of BGP FlowSpec (RFC 8955 and 8956).
type FlowSpec struct {
	Destination netip.Prefix `json:"destination"`
	Protocol    uint8        `json:"protocol"`
	SourcePort  uint16       `json:"source_port"`
	// MinLength is that of the whole IP packet.
	MinLength int `json:"min_length"`
}

// Stopped sums the tallies of its rules.
func (a Attack) Stopped() (sum verdict.Tally) {
	for _, rule := range a.Rules {
		sum.Add(rule.Tally)
	}
	return sum
}

// Clone returns a copy that later changes to the attack leave alone.
func (a Attack) Clone() Attack {
	a.Rules = slices.Clone(a.Rules)
	return a
}

// At returns the attack as it stands if nothing has renewed its rules, which the kernel then ends.
func (a Attack) At(now time.Time) Attack {
	a = a.Clone()
	last := a.Start
	for i, rule := range a.Rules {
		if a.Rules[i].Lapsed = rule.Lapsed || !rule.Expires.After(now); rule.Expires.After(last) {
			last = rule.Expires
		}
	}
	if a.End == nil && !slices.ContainsFunc(a.Rules, func(r Rule) bool { return !r.Lapsed }) {
		a.End = new(last.UTC())
	}
	return a
}

// EndedBy returns the attack with any rule that is left cut short.
func (a Attack) EndedBy(now time.Time) Attack {
	a = a.Clone()
	for i, rule := range a.Rules {
		if rule.Expires.After(now) {
			a.Rules[i].Expires = now.UTC()
		}
	}
	return a.At(now)
}

// An EventKind says what has happened to an attack.
type EventKind string

// The kinds. Hooks hear of all but Progress.
const (
	Start EventKind = "start"
	// Change is a rule that was added or has lapsed, or a peak that has risen by half.
	Change EventKind = "change"
	End    EventKind = "end"
	// Progress is new counts and deadlines.
	Progress EventKind = "progress"
)

// An Event has the attack as it stood then.
type Event struct {
	Kind   EventKind
	Attack Attack
	// Evidence is some packets of the flood. It comes with each new rule.
	Evidence []capture.Packet
}
