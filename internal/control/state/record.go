package state

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/baleen-xdp/baleen/internal/kernel/dataplane"
	"github.com/baleen-xdp/baleen/internal/lang/bundle"
)

// A Record is what the interfaces of a network namespace are meant to run.
type Record struct {
	Interfaces map[string]Interface `json:"interfaces"`
	Fleet      Fleet                `json:"fleet,omitzero"`
	// Etcd has the addresses of the members that a node follows, so that every command can warn before it cuts them off.
	Etcd []netip.AddrPort `json:"etcd,omitempty"`
	// Unsaved is set if the record was read from the Fallback.
	Unsaved bool `json:"-"`
}

// Fleet is what a node keeps of its group's revisions, whatever its interfaces run.
type Fleet struct {
	// Good is the last revision that was released, and came into force here.
	Good *bundle.Manifest `json:"good,omitempty"`
	// Next is one that the kernel has accepted, and is about to run. With Canary it runs only as a canary.
	Next   *bundle.Manifest `json:"next,omitempty"`
	Canary bool             `json:"trial,omitempty"`
}

// Names lists the interfaces in order.
func (r Record) Names() []string { return slices.Sorted(maps.Keys(r.Interfaces)) }

// Clone returns a record whose interfaces can be changed apart. What they point to is never changed in place.
func (r Record) Clone() Record {
	r.Interfaces = maps.Clone(r.Interfaces)
	return r
}

func (r Record) digests() map[bundle.Digest]bool {
	manifests := []*bundle.Manifest{r.Fleet.Good, r.Fleet.Next}
	for _, iface := range r.Interfaces {
		for _, applied := range []*Applied{iface.InForce, iface.Confirmed} {
			if applied != nil {
				manifests = append(manifests, &applied.Manifest)
			}
		}
	}
	named := map[bundle.Digest]bool{}
	for _, m := range manifests {
		if m == nil {
			continue
		}
		named[m.Policy] = true
		for _, digest := range m.Files {
			named[digest] = true
		}
		for _, digest := range m.Feeds {
			named[digest] = true
		}
	}
	return named
}

// An Interface is the part of a Record for one interface, whether or not that exists now. It is filed under the interface's name.
type Interface struct {
	Device Device `json:"device,omitzero"`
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

// Detached reports whether the operator has removed the interface's filter.
func (i Interface) Detached() bool { return i.InForce == nil && i.Confirmed != nil }

// A Device is how an interface was last seen, so that it is found again under another name.
type Device struct {
	// Index holds only within Scope, which is one life of the network namespace.
	Index int    `json:"index"`
	Scope string `json:"scope"`
	MAC   string `json:"mac,omitempty"`
	MTU   int    `json:"mtu,omitempty"`
	// OtherNames are its alternative names, and those that it had before.
	OtherNames []string `json:"other_names,omitempty"`
}

// Applied is all that it takes to repeat an apply.
type Applied struct {
	// ID is pinned with the filter too, and so tells whether the kernel runs what the record says.
	ID       string          `json:"id"`
	Manifest bundle.Manifest `json:"bundle"`
	Options  Options         `json:"options"`
	// Attached is the hook that Options.Hook led to. It is empty until there has been an interface to attach to,
	// and if Auto fell back to TC.
	Attached dataplane.Hook `json:"attached,omitempty"`
	// Watched is set if `serve --watch` applied it, and no operator has confirmed it.
	Watched bool `json:"watched,omitempty"`
}

// Options are the flags of an apply that shape the filter.
type Options struct {
	Hook            dataplane.Hook `json:"hook"`
	Monitor         bool           `json:"monitor,omitempty"`
	Tune            bool           `json:"tune,omitempty"`
	AllowForwarding bool           `json:"allow_forwarding,omitempty"`
	Frags           bool           `json:"frags,omitempty"`
	// Next is as in dataplane.Placement. In a record it is the path that this led to, or empty for no program.
	Next string `json:"next,omitempty"`
}

// Pending says when to go back, by a clock that nobody can set.
type Pending struct {
	Boot   string        `json:"boot"`
	Uptime time.Duration `json:"uptime"`
	// Unfiltered is set if the way back is to no filter, and not to the confirmed policy.
	Unfiltered bool `json:"unfiltered,omitempty"`
	// Earlier is the ID of an unconfirmed policy that this one replaces. It still runs if the change was cut short.
	Earlier string `json:"earlier,omitempty"`
}
