// Package policy reads a policy, with the lists and patterns that it names, and checks that it is whole.
package policy

import (
	"time"

	"go4.org/netipx"

	"github.com/baleen-xdp/baleen/internal/lang/addrlist"
	"github.com/baleen-xdp/baleen/internal/lang/expr"
	"github.com/baleen-xdp/baleen/internal/regex"
	"github.com/baleen-xdp/baleen/internal/source"
)

// A Policy is valid: every name in it refers to something, and every expression and pattern is parsed.
type Policy struct {
	// Name is that of its file, and Size the file's length. FileSizes adds up those of Files.
	Name            string
	Size, FileSizes int
	// Stored is as in Options.
	Stored bool

	Sets     map[string]*Set
	Patterns map[string]*Patterns
	Names    map[string]*Names
	// Regexes holds the pattern of each `payload ~ /regex/`, by expr.Regex.Literal.
	Regexes map[string]*Patterns
	// JudgeMalformed sends a malformed packet through the rules instead of dropping it.
	JudgeMalformed bool
	Unwrap         Tunnels
	Rules          []*Rule
	// Outbound are the rules for the packets that leave.
	Outbound []*Rule
	Routes   []*Route
	Profiles []*Profile // in the order of the file
	Default  Default
	// Guard is nil unless the policy has one, and Ahead unless it comes from Added.
	Guard *Guard
	Ahead *Ahead
	// Monitor is set by Monitoring.
	Monitor bool
	// Files are the paths of the included, list and pattern files that were read.
	Files []string
	// Feeds are in the order of the policy. Several may have one URL.
	Feeds []*Feed
	// Lists tell how each address list was read, in the order of the policy.
	Lists []List
	// Warnings are what reading alone shows to be doubtful.
	Warnings []*source.Diagnostic
}

// Tunnels says in which tunnels the inner packet is judged, in place of the outer one.
type Tunnels struct{ GRE, IPIP, VXLAN, ERSPAN, PPPoE bool }

// A Set is a named set of addresses, with its exceptions already taken out.
type Set struct {
	Name      source.Snippet
	Addresses *netipx.IPSet
	// FilledAtRunTime marks a set that is declared with no entry and no file, as `[]`, to take what `baleen set add` gives it.
	FilledAtRunTime bool
}

// A List is a file of a set, or of its exceptions.
type List struct {
	Set    string
	Except bool
	File   string // as the policy names it
	addrlist.Contents
}

// A SetEntry is an entry of a set, or of its exceptions, where the policy or a list has it.
type SetEntry struct {
	Set       string
	Addresses netipx.IPRange
	Text      source.Snippet
	Except    bool
}

// Patterns is a list of payload patterns, of which any may match. It may be empty.
type Patterns struct {
	Name source.Snippet // for an inline regex, its literal
	List []regex.Pattern
	// Lines holds the text that each pattern of List was parsed from.
	Lines []source.Snippet
}

// An Action is what a rule does to a packet that it matches.
type Action uint8

// The actions.
const (
	Pass Action = iota
	Drop
	Count
	SynCookie
	Trust
	Challenge
)

// A Match is an expression and its text, to which the expression's spans refer.
type Match struct {
	Text source.Snippet
	Expr expr.Expr // nil matches every packet
}

// A Rule acts on the packets that match.
type Rule struct {
	Name   source.Snippet
	Match  Match
	Action Action
	// Monitor counts what the rule would have done, and goes on.
	Monitor bool
	// Shared keeps one counter, and the same buckets and bans, for all the routes that lead to the rule's profile.
	Shared bool
	// Limit and Ban may be nil. In a profile, they have the defaults of its parameters: see Route.Rule.
	Limit *Limit
	Ban   *Ban
	// For is how long a rule trusts, and 0 if it never does. Echo is nil but for some outbound rules that do.
	For  time.Duration
	Echo *Echo
	// Method is empty unless the rule challenges. Above is nil if it always does.
	Method Method
	Above  *Limit
}

// Decides reports whether a packet that matches goes no further.
func (r *Rule) Decides() bool {
	return (r.Action == Pass || r.Action == Drop) && !r.Monitor && r.Limit == nil
}

// A Route leads the packets that match to a profile. Names are unique among routes.
type Route struct {
	Name    source.Snippet
	Match   Match
	Profile *Profile
	// Params are those that the route gives. Rule has their effect.
	Params  []Param
	changed map[int]*Rule // by the index of a rule
}

// A Profile is the rules for the packets of one or more routes.
type Profile struct {
	Name            source.Snippet
	Rules, Outbound []*Rule
	Default         Default
}

// A Default is the verdict on packets that no rule decides.
type Default struct {
	Action Action         // Pass or Drop
	Text   source.Snippet // zero if the file gives none
}
