// Package dataplane puts compiled policies to work in the kernel, where they outlive the process.
//
// Everything is pinned in a BPF file system, so that any later command can take over:
//
//	format-1/
//	  links/HOOK_ID          an XDP or TC link
//	  entries/ID/            the entry program of an XDP link, by its ID
//	    slot, about          the array that holds the generation's program; how the entry was loaded
//	  net-COOKIE/            a network namespace; the kernel never reuses its cookie
//	    carried              the counts of generations that are gone
//	    NAME, NAME-vN        a lasting map of a service, in version 1 or N, from the first policy that needs it
//	    cookies              the sysctls before --tune, and where the kernel's counts of cookies stood
//	    devices              why interfaces did not get native XDP, and the offloads that generic XDP turned off
//	    added-rules, -lists  the added rules with their slots, and the lists of the guard's
//	    egress-INDEX         the link that runs an interface's outbound rules, or a note of the clsact filter that does
//	    gen-ID/              a generation: what one apply loaded, by the ID of its program
//	      program, counters, matches, about; no program if a clsact filter holds it
//	      outbound           the program of the outbound rules
//	      light-DIGEST       the light buckets, shared with the generations that number theirs alike
//	      next               the array that holds the next program
//	      site, ahead        what added rules are compiled for, and which of them it runs
//	      baleen_*           the maps that it shares with them
//	  notes-COOKIE/          what a namespace's state folder could not store
//	  scratch*               whatever is half made or half removed
//
// Each change is one rename, or one update of a link or a slot, so the process may be killed at any point.
// Links are not filed by namespace or name, since an interface can change both and keep its program.
package dataplane

import (
	"errors"
	"net/netip"
	"time"

	"github.com/cilium/ebpf"

	"github.com/baleen-xdp/baleen/internal/added"
	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/kernel/attachpoint"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/service"
	"github.com/baleen-xdp/baleen/internal/service/known"
	"github.com/baleen-xdp/baleen/internal/service/limit"
	"github.com/baleen-xdp/baleen/internal/service/overlay"
	"github.com/baleen-xdp/baleen/internal/verdict"
	"github.com/baleen-xdp/baleen/internal/warning"
)

// A Dataplane is the filters of the calling thread's network namespace.
type Dataplane struct {
	PinDir string
	// Added holds the entries that were added to sets.
	Added overlay.File
	// Rules holds the added rules, and CompileRules is needed to put them in force.
	Rules        added.File
	CompileRules RuleCompiler
	// Patience, unless 0, is how long an operation waits for the lock of the pins before it goes on without.
	// It is for taking back a policy, which must not depend on a process that hangs.
	Patience time.Duration
}

// A Hook is a place to attach a filter.
type Hook = attachpoint.Hook

// The hooks.
const (
	Auto    = attachpoint.Auto
	Native  = attachpoint.Native
	Generic = attachpoint.Generic
	TC      = attachpoint.TC
)

// A Filter is a compiled policy.
type Filter struct {
	// Programs has the code for each kind of hook that the Requirements named.
	Programs map[bpfasm.Hook]*ebpf.CollectionSpec
	// Outbound, unless nil, is the code for the packets that leave.
	Outbound *ebpf.CollectionSpec
	// Maps describes the maps of the programs' services. The namespace keeps those whose lifetime says so.
	Maps []*service.Map
	// Counters names the entries of the program's map of counters.
	Counters verdict.Numbering
	// Patterns name the entries of its map of matches.
	Patterns []verdict.PatternList
	// BanRules are the rules that ban.
	BanRules []limit.BanRule
	// Sets names the sets of the policy.
	Sets []string
	// Ground is for the added rules that may come.
	Ground policy.Ground
	// Policy says where the policy came from.
	Policy string
	// ID is the caller's name for this apply. Monitor is set if the policy drops nothing.
	ID      string
	Monitor bool
	// HidesTags is set if the code was compiled for Requirements that say so.
	HidesTags bool
	// UsesCookies has them counted. Tune also sets their sysctls, until the namespace has no filter.
	UsesCookies, Tune bool
	// HostDigest identifies the facts of the host that the code was fitted to, if any.
	HostDigest string
}

// A Placement says where a filter goes.
type Placement struct {
	// Interfaces are indexes, which a rename does not change.
	Interfaces []int
	Hook       Hook
	// Next is the path of a pinned XDP program that gets the packets that pass, or NoNext. If it is empty, each interface keeps what it has.
	Next string
	// Frags asks for a program that takes frames of several buffers, whatever the MTU is now.
	Frags bool
	// The rest are as in attachpoint.Request.
	Needs     attachpoint.Needs
	Prefer    Hook
	Restoring bool
}

// Requirements are what a Placement asks of the code.
type Requirements struct {
	Kinds []bpfasm.Hook
	// HidesTags is set if a frame that looks untagged at XDP may be from a VLAN.
	HidesTags bool
}

// ErrPlacementChanged says that an interface needs other code than it did when the filter was loaded.
var ErrPlacementChanged = errors.New("its MTU, hook or members changed while the filter was being loaded: try again")

// NoNext leaves the packets that pass to the kernel.
const NoNext = "none"

// ErrNoFilter says that the namespace has none.
var ErrNoFilter = errors.New("no filter is attached")

// An Outcome is what Attach did on one interface.
type Outcome struct {
	Interface string `json:"interface"`
	Index     int    `json:"index"`
	Hook      Hook   `json:"hook"`
	// Replaced is set if the interface had a filter before.
	Replaced bool `json:"replaced"`
	// Next is the path of the program that gets the packets that pass, if any does.
	Next string `json:"next,omitempty"`
	// Devices are where the filter is attached, if that is not just the interface itself.
	Devices []Device `json:"devices,omitempty"`
	// Fallback is set if Auto chose the hook for want of a better one, and may choose otherwise after a reboot.
	Fallback bool `json:"fallback,omitempty"`
}

// A Device is one that runs the filter of a bond, a bridge or a VLAN.
type Device struct {
	Name string `json:"name"`
	Hook Hook   `json:"hook"`
}

// A StuckError says that a driver will not let go of its program.
type StuckError struct {
	// Index is that of the filtered interface.
	Index int
	error
}

// An Attachment is a filter at work on an interface.
type Attachment struct {
	Interface string    `json:"name"`
	Hook      Hook      `json:"hook"`
	Policy    string    `json:"policy"`
	Applied   time.Time `json:"applied"`
	Monitor   bool      `json:"monitor,omitempty"`
	Next      string    `json:"next,omitempty"`
	Devices   []Device  `json:"devices,omitempty"`
	// Leftover marks a filter that should be gone: a move was killed before it removed it, or its device has left the
	// interface that it was for.
	Leftover bool `json:"leftover,omitempty"`
	// Faults say how what the kernel has differs from what the interface needs.
	Faults []string `json:"faults,omitempty"`

	Index int `json:"-"`
	// Misfit is set if loading the policy again would mend a fault.
	Misfit bool `json:"-"`
	// The rest are those of the Filter.
	ID          string   `json:"-"`
	UsesCookies bool     `json:"-"`
	HostDigest  string   `json:"-"`
	Sets        []string `json:"-"`
	Guarded     bool     `json:"-"`
}

// A Ban is a source that a rule drops for a time.
type Ban struct {
	verdict.Label
	Source netip.Prefix
	Left   time.Duration
}

// Known is the known sources of a namespace. It is valid only during WithKnown.
type Known struct {
	known.Table
	Now known.Tick
	// Routes names the scopes that are in force. The top level has the empty name.
	Routes map[known.Scope]string
}

// ErrNoKnown says that the namespace keeps no known sources.
var ErrNoKnown = errors.New("no running filter keeps known sources: its policy needs `known`, or a rule that trusts")

// Status is the filters of a namespace, and their counters summed by label.
type Status struct {
	Attachments []Attachment
	verdict.Reading
	Matches []Match
	// Added are the added rules that are in force. The Reading has their counters too.
	Added []CountedRule
	// Cookies is nil unless a policy has used them.
	Cookies *CookieCounts
	// Warnings name the filters whose pins are elsewhere.
	Warnings warning.List
}

// A Match counts the scans of a list that ended at a pattern with this ID.
type Match struct {
	List, ID string
	Scans    uint64
}

// CookieCounts are the final ACKs that the kernel has checked, whether the cookie came from it or from a filter.
type CookieCounts struct {
	Accepted uint64 `json:"accepted"`
	Refused  uint64 `json:"refused"`
}
