// Package added describes the rules that are put ahead of a running policy: by the operator, a fleet or the guard.
// They are plain values here, as they are stored. Package policy reads their expressions.
package added

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"time"
)

// The limits.
const (
	// MaxRules holds for the guard's rules, and apart from those for all others together.
	MaxRules = 64
	// MaxMatch is in bytes.
	MaxMatch = 4096
	// Slots is enough to replace every rule at once.
	Slots = 4 * MaxRules
	// CountersPerSlot is for three verdicts, and for the same three of a filter that only monitors.
	CountersPerSlot = 6

	UsualTTL   = time.Hour
	LongestTTL = 366 * 24 * time.Hour
)

// An Origin is who added a rule.
type Origin string

// The origins, in the order in which a packet meets their rules.
const (
	Operator Origin = "operator"
	Fleet    Origin = "fleet"
	Guard    Origin = "guard"
)

// An Action is what a rule does to the packets that match.
type Action string

// The actions. Only the guard's rules have any but Drop.
const (
	Drop      Action = "drop"
	SynCookie Action = "syncookie"
	Challenge Action = "challenge"
)

// Terms are what a rule does. Each is spelled as in a policy.
type Terms struct {
	Match  string `json:"match"`
	Action Action `json:"action"`
	// Limit, unless empty, is the rate that is let through. With PerSource, each source has that rate.
	Limit     string `json:"limit,omitempty"`
	PerSource bool   `json:"per_source,omitempty"`
	Challenge string `json:"challenge,omitempty"`
	Above     string `json:"above,omitempty"`
	Monitor   bool   `json:"monitor,omitempty"`
	// Route, unless empty, is that whose known sources count too.
	Route string `json:"route,omitempty"`
}

// Deed says in a few words what the rule does.
func (t Terms) Deed() string {
	deed := string(t.Action)
	switch {
	case t.Action == Challenge:
		deed += " " + t.Challenge
	case t.PerSource:
		deed += " above " + t.Limit + " from each source"
	case t.Limit != "" && t.Action == Drop:
		deed += " above " + t.Limit
	}
	if t.Monitor {
		deed = "would " + deed
	}
	return deed
}

// A Rule is identified by its name and its origin.
type Rule struct {
	Name   string `json:"name"`
	Origin Origin `json:"origin"`
	Terms
	Expires time.Time `json:"expires"`
}

// Label is the rule's name among the counters. No rule of a policy can have it.
func (r Rule) Label() string {
	if r.Origin == Operator {
		return "added/" + r.Name
	}
	return string(r.Origin) + "/" + r.Name
}

var nameForm = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,64}$`)

// Check refuses a rule that is past a limit. It does not read the expression.
func (r Rule) Check() error {
	switch {
	case !nameForm.MatchString(r.Name):
		return errors.New("the name of a rule is 1 to 64 of A-Z, a-z, 0-9, _, . and -")
	case len(r.Match) > MaxMatch:
		return fmt.Errorf("the expression has %d bytes, and the limit is %d: put so long a rule in the policy", len(r.Match), MaxMatch)
	case time.Until(r.Expires) > LongestTTL:
		return fmt.Errorf("an added rule can last at most %d days: put a lasting one in the policy", LongestTTL/(24*time.Hour))
	}
	return nil
}

// Rules are in the order in which they were first added.
type Rules []Rule

// ErrTooMany says that a change would pass MaxRules.
var ErrTooMany = fmt.Errorf("at most %d rules can be added: delete one, or move some to the policy", MaxRules)

// With returns the rules with more, each of which takes the place of any that has its name and origin.
func (rs Rules) With(more ...Rule) (Rules, error) {
	rs = slices.Clone(rs)
	for _, rule := range more {
		if err := rule.Check(); err != nil {
			return nil, err
		}
		if i := rs.Index(rule.Origin, rule.Name); i >= 0 {
			rs[i] = rule
		} else if rs = append(rs, rule); len(rs) > MaxRules {
			return nil, ErrTooMany
		}
	}
	return rs, nil
}

// Index is -1 if there is no such rule.
func (rs Rules) Index(origin Origin, name string) int {
	return slices.IndexFunc(rs, func(r Rule) bool { return r.Origin == origin && r.Name == name })
}

// Without returns the rules for which a test fails.
func (rs Rules) Without(test func(Rule) bool) Rules { return slices.DeleteFunc(slices.Clone(rs), test) }

// At returns those that have not expired.
func (rs Rules) At(now time.Time) Rules {
	return rs.Without(func(r Rule) bool { return !r.Expires.After(now) })
}

// A Placed rule has a slot, which holds its deadline and its counters for as long as its terms stay the same.
type Placed struct {
	Rule
	Slot int `json:"slot"`
}

// Place gives slots to rules, in the order in which a packet meets them. A new rule gets none that was in use before.
func Place(rules Rules, before []Placed) (after []Placed) {
	var taken [Slots]bool
	for _, old := range before {
		taken[old.Slot] = true
	}
	for _, rule := range rules {
		i := slices.IndexFunc(before, func(old Placed) bool { return old.Label() == rule.Label() && old.Terms == rule.Terms })
		slot := slices.Index(taken[:], false)
		if i >= 0 {
			slot = before[i].Slot
		}
		after, taken[slot] = append(after, Placed{rule, slot}), true
	}
	origins := []Origin{Operator, Fleet, Guard}
	slices.SortStableFunc(after, func(a, b Placed) int {
		return cmp.Compare(slices.Index(origins, a.Origin), slices.Index(origins, b.Origin))
	})
	return after
}

// Lists are what the guard's rules refer to.
type Lists struct {
	Sets  map[string][]netip.Prefix `json:"sets,omitempty"`
	Names map[string][]string       `json:"names,omitempty"`
	// Lifelines, unless empty, matches packets that those rules let by.
	Lifelines string `json:"lifelines,omitempty"`
}
