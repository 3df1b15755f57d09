package state

import (
	"maps"
	"slices"
	"time"

	"github.com/baleen-xdp/baleen/internal/bundle"
	"github.com/baleen-xdp/baleen/internal/dataplane"
)

// A Record is what the interfaces of a network namespace are meant to run.
type Record struct {
	Interfaces map[string]Interface `json:"interfaces"`
}

// Names lists the interfaces in order.
func (r Record) Names() []string { return slices.Sorted(maps.Keys(r.Interfaces)) }

// Clone returns a record whose interfaces can be changed apart. What they point to is never changed in place.
func (r Record) Clone() Record { return Record{maps.Clone(r.Interfaces)} }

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
