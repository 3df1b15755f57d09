package verdict

import "strconv"

// The rules that no policy spells out, whose names are reserved.
const (
	DefaultRule   = "default"
	MalformedRule = "malformed"
	EssentialRule = "essential"
	// MonitorRule passes what a policy that only monitors would drop.
	MonitorRule = "(monitor)"
	// OutboundPrefix comes before the name of an outbound rule.
	OutboundPrefix = "outbound/"
)

// A Label names a counter. It is the counter's identity from one version of a policy to the next.
//
// Route and Profile are empty at the top level. A shared rule has a Profile and no Route.
// Not every counter is a rule's: see Kind.
type Label struct {
	Route   string  `json:"route"`
	Profile string  `json:"profile"`
	Rule    string  `json:"rule"`
	Verdict Verdict `json:"verdict"`
}

// A Kind says what a counter counts.
type Kind uint8

// The kinds. All but OfRule count packets that a rule's counter has too, so they are no part of the grand total.
const (
	// OfRule is the packets to which a rule gave a verdict.
	OfRule Kind = iota
	// OfSharedRules is the packets that shared rules decided on one route, or that added rules dropped on their way to it.
	// It keeps the route's totals whole.
	OfSharedRules
	// OfBadCookies is the ACKs that were dropped with no valid SYN cookie.
	OfBadCookies
	// OfPattern is the scans in which one pattern of a list matched.
	OfPattern
)

// patternMatch stands in the place of the verdict in a label of the kind OfPattern.
const patternMatch Verdict = "match"

// Kind is encoded in the other fields. Labels are pinned as JSON, and releases that run side by side match counters by
// them, so they cannot gain a field. Only this method and the constructors below know the encoding.
func (l Label) Kind() Kind {
	switch {
	case l.Verdict == patternMatch:
		return OfPattern
	case l.Rule != "":
		return OfRule
	case l.Route != "":
		return OfSharedRules
	}
	return OfBadCookies
}

// SharedRulesLabel returns a label of the kind OfSharedRules.
func SharedRulesLabel(route, profile string, v Verdict) Label {
	return Label{Route: route, Profile: profile, Verdict: v}
}

// BadCookiesLabel returns the label of the kind OfBadCookies.
func BadCookiesLabel() Label { return Label{Verdict: Drop} }

// PatternLabel returns a label of the kind OfPattern.
func PatternLabel(list string, id uint32) Label {
	return Label{Profile: list, Rule: strconv.FormatUint(uint64(id), 10), Verdict: patternMatch}
}

// Pattern returns what a label of the kind OfPattern names.
func (l Label) Pattern() (list, id string) { return l.Profile, l.Rule }

// Shared reports whether the label is that of a rule with one counter for all the routes to its profile.
func (l Label) Shared() bool { return l.Kind() == OfRule && l.Route == "" && l.Profile != "" }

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
