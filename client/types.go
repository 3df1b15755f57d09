package client

import "time"

// A Tally is the value of a counter.
type Tally struct {
	Packets uint64 `json:"packets"`
	Bytes   uint64 `json:"bytes"`
}

// Totals count each packet once, by what became of it.
type Totals struct {
	Passed   Tally `json:"passed"`
	Dropped  Tally `json:"dropped"`
	Answered Tally `json:"answered" doc:"Answered with a SYN cookie or a challenge."`
}

// Status is the counters of the host, or of one route.
type Status struct {
	Totals
	Routes     []Route     `json:"routes"`
	Rules      []Counter   `json:"rules"`
	Interfaces []Interface `json:"interfaces,omitempty" doc:"Left out for one route."`
	Feeds      []Feed      `json:"feeds,omitempty" doc:"Left out for one route."`
}

// A Route has the totals of the packets that took it.
type Route struct {
	Route   string `json:"route"`
	Profile string `json:"profile"`
	Totals
}

// A Counter has the packets to which one rule gave one verdict.
type Counter struct {
	Route   string `json:"route" doc:"Empty for a rule at the top level, or a shared one."`
	Profile string `json:"profile"`
	Rule    string `json:"rule"`
	Verdict string `json:"verdict"`
	Tally
}

// An Interface has a filter.
type Interface struct {
	Name    string    `json:"name"`
	Hook    string    `json:"hook"`
	Policy  string    `json:"policy"`
	Applied time.Time `json:"applied"`
	Monitor bool      `json:"monitor,omitempty"`
	Faults  []string  `json:"faults,omitempty"`
	// ConfirmSecondsLeft is 0 unless the policy waits to be confirmed.
	ConfirmSecondsLeft int64 `json:"confirm_seconds_left,omitempty" doc:"Set while the policy waits to be confirmed."`
}

// A Feed is a list that the daemon downloads.
type Feed struct {
	List       string `json:"list"`
	Origin     string `json:"origin"`
	AgeSeconds int64  `json:"age_seconds"`
	InForce    bool   `json:"in_force"`
	Held       bool   `json:"held" doc:"A download has changed too much, and waits to be accepted."`
	Problem    string `json:"problem,omitempty"`
}

// An Attack is a flood that the guard has met.
type Attack struct {
	ID    string    `json:"id"`
	Start time.Time `json:"start"`
	// End is nil while it lasts.
	End     *time.Time   `json:"end" doc:"Null while it lasts."`
	Target  Target       `json:"target"`
	Kind    string       `json:"kind"`
	Peak    Rate         `json:"peak"`
	Monitor bool         `json:"monitor,omitempty"`
	Rules   []AttackRule `json:"rules"`
	// Evidence is the path of a capture on the host, if one is kept.
	Evidence string `json:"evidence,omitempty" doc:"The path of a capture on the host."`
}

// A Target is where a flood goes. What its packets do not have in common is left out.
type Target struct {
	Prefix   string  `json:"prefix"`
	Protocol string  `json:"protocol,omitempty"`
	Port     *uint16 `json:"port,omitempty"`
	Route    string  `json:"route,omitempty"`
}

// A Rate is for one second.
type Rate struct {
	Packets uint64 `json:"packets_per_second"`
	Bits    uint64 `json:"bits_per_second"`
}

// A Rule is one that was put ahead of the policy. Its tally is what it has stopped, or would have.
type Rule struct {
	Name      string    `json:"name"`
	Origin    string    `json:"origin" doc:"operator, fleet or guard."`
	Match     string    `json:"match"`
	Action    string    `json:"action"`
	Limit     string    `json:"limit,omitempty"`
	PerSource bool      `json:"per_source,omitempty"`
	Challenge string    `json:"challenge,omitempty"`
	Monitor   bool      `json:"monitor,omitempty"`
	Expires   time.Time `json:"expires"`
	Tally
}

// An AttackRule is a rule of the guard, with its reason.
type AttackRule struct {
	Rule
	Why    string    `json:"why"`
	Start  time.Time `json:"start"`
	Lapsed bool      `json:"lapsed"`
}

// A NewRule drops what it matches.
type NewRule struct {
	Match   string `json:"match" example:"udp src port 123"`
	TTL     string `json:"ttl,omitempty" minLength:"1" example:"10m" doc:"The default is 1h."`
	Limit   string `json:"limit,omitempty" minLength:"1" example:"1000/s" doc:"Drop only what exceeds this rate."`
	Monitor bool   `json:"monitor,omitempty" doc:"Only count."`
	Force   bool   `json:"force,omitempty" doc:"Add it even if it cuts a node off from etcd."`
}

// An Entry was added to a set.
type Entry struct {
	Prefix  string    `json:"prefix"`
	Expires time.Time `json:"expires,omitzero" doc:"Left out for an entry that stays."`
	Fleet   bool      `json:"fleet,omitempty" doc:"It was added on the whole fleet."`
}

// NewEntries are added to a set in one step.
type NewEntries struct {
	Prefixes []string `json:"prefixes" minItems:"1" doc:"Addresses, prefixes or ranges."`
	TTL      string   `json:"ttl,omitempty" minLength:"1" example:"1h" doc:"Without it, the entries stay."`
}

// A Ban is a source that a rule drops for a time.
type Ban struct {
	Source      string `json:"source"`
	Route       string `json:"route"`
	Profile     string `json:"profile"`
	Rule        string `json:"rule"`
	Verdict     string `json:"verdict"`
	SecondsLeft int64  `json:"seconds_left"`
}

// A KnownSource is trusted for a time.
type KnownSource struct {
	Source      string `json:"source"`
	Route       string `json:"route" doc:"Empty for a source that is trusted on every route."`
	SecondsLeft int64  `json:"seconds_left"`
}

// NewKnown are addresses to trust.
type NewKnown struct {
	Addresses []string `json:"addresses" minItems:"1"`
	Route     string   `json:"route,omitempty" minLength:"1" doc:"Without it, they are trusted on every route."`
	TTL       string   `json:"ttl,omitempty" minLength:"1" example:"10m"`
}

// A Policy says what to check or apply. Its zero value is the files from which the policy in force came, as they are now.
type Policy struct {
	// Text, unless empty, is a whole policy. It can name only the Files.
	Text string `json:"policy,omitempty" minLength:"1" doc:"A whole policy, which can name only the files that are sent with it. Without it, the daemon reads its own files."`
	// Files have the paths that the policy gives them. With no Text, they stand in for those on the disk, and are only for Check.
	Files map[string]string `json:"files,omitempty" doc:"Texts, by the paths that the policy gives them. With no policy, they stand in for those on the disk, and are only for check."`
	// Interfaces may be left out if all run the same policy.
	Interfaces []string `json:"interfaces,omitempty" minItems:"1" doc:"The default is all that the daemon filters."`
}

// A Change is a policy to put in force.
type Change struct {
	Policy
	// Confirm, unless empty, is the time after which the change is taken back, unless Confirm is called.
	Confirm string `json:"confirm,omitempty" minLength:"1" example:"60s" doc:"Take the change back unless it is confirmed within this time."`
}

// A Result says what a call has done.
type Result struct {
	// Count is of the entries, rules, bans, sources or interfaces that it changed. For Check, it is of the policy's routes.
	Count    int       `json:"count" doc:"The entries, rules, bans, sources or interfaces that were changed. For check, the policy's routes."`
	Warnings []Problem `json:"warnings"`
}

// A Problem is a warning, or the cause of an error. It has a place if it is in a policy or an expression.
type Problem struct {
	Message string `json:"message"`
	Hint    string `json:"hint,omitempty"`
	File    string `json:"file,omitempty"`
	Line    int    `json:"line,omitempty"`
	Column  int    `json:"column,omitempty"`
}

// An Error is the daemon's refusal of a call.
type Error struct {
	// Status is that of HTTP.
	Status int `json:"status"`
	// Message is the whole cause, as a command would print it.
	Message string `json:"error" doc:"The whole cause, as a command would print it."`
	// Mistakes are the same cause in parts, if it is in a policy or an expression.
	Mistakes []Problem `json:"mistakes,omitempty" doc:"The same cause in parts, if it is in a policy or an expression."`
}

func (e *Error) Error() string { return e.Message }
