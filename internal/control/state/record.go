package state

import (
	"maps"
	"slices"
	"time"

	"github.com/baleen-xdp/baleen/internal/kernel/dataplane"
	"github.com/baleen-xdp/baleen/internal/lang/bundle"
)

// A Record is what the interfaces of a network namespace are meant to run.
type Record struct {
	Interfaces map[string]Interface `json:"interfaces"`
	// Fleet is never nil in a record from Read or Clone. Like the map, it is shared by copies of the record.
	Fleet *Fleet `json:"fleet,omitzero"`
}

// Fleet is what a node keeps of its group's revisions, whatever its interfaces run.
type Fleet struct {
	// Good is the last revision that was released, and came into force here.
	Good *bundle.Manifest `json:"good,omitempty"`
	// Next is one that the kernel has accepted, and is about to run. With Trial it runs only as a canary.
	Next  *bundle.Manifest `json:"next,omitempty"`
	Trial bool             `json:"trial,omitempty"`
}

// IsZero keeps it out of the record of a server that is in no fleet.
func (f *Fleet) IsZero() bool { return f == nil || *f == Fleet{} }

// Names lists the interfaces in order.
func (r Record) Names() []string { return slices.Sorted(maps.Keys(r.Interfaces)) }

// Clone returns a record whose interfaces can be changed apart. What they point to is never changed in place.
func (r Record) Clone() Record {
	clone := Record{maps.Clone(r.Interfaces), &Fleet{}}
	if r.Fleet != nil {
		*clone.Fleet = *r.Fleet
	}
	return clone
}

// An Interface is the part of a Record under one name, whether or not the kernel has such an interface now.
type Interface struct {
	// InForce is nil after a detach.
	InForce *Applied `json:"in_force,omitempty"`
	// Confirmed is the last policy that was confirmed, or applied with no need to be. A detach leaves it.
	Confirmed *Applied `json:"confirmed,omitempty"`
	// Pending is set while InForce waits to be confirmed.
	Pending *Pending `json:"pending,omitempty"`
	// Served identifies the files and flags that serve last applied, and Rejected the files that were last taken back.
	Served   bundle.Digest `json:"served,omitempty"`
	Rejected bundle.Digest `json:"rejected,omitempty"`
}

// Applied is all that it takes to repeat an apply.
type Applied struct {
	// ID is pinned with the filter too, and so tells whether the kernel runs what the record says.
	ID       string          `json:"id"`
	Manifest bundle.Manifest `json:"bundle"`
	Options  Options         `json:"options"`
	// Attached is the hook that Options.Hook led to. It is empty until there has been an interface to attach to.
	Attached dataplane.Hook `json:"attached,omitempty"`
}

// Options are the flags of an apply that shape the filter.
type Options struct {
	Hook            dataplane.Hook `json:"hook"`
	Monitor         bool           `json:"monitor,omitempty"`
	Tune            bool           `json:"tune,omitempty"`
	AllowForwarding bool           `json:"allow_forwarding,omitempty"`
	// Next is as in dataplane.Filter. In a record it is the path that this led to, or empty for no program.
	Next string `json:"next,omitempty"`
}

// Pending says when to go back, by a clock that nobody can set.
type Pending struct {
	Boot   string        `json:"boot"`
	Uptime time.Duration `json:"uptime"`
	// Unfiltered is set if the way back is to no filter, and not to the confirmed policy.
	Unfiltered bool `json:"unfiltered,omitempty"`
}
