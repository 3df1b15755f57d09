package control

import (
	"context"
	"time"

	"github.com/baleen-xdp/baleen/internal/added"
	"github.com/baleen-xdp/baleen/internal/kernel/dataplane"
	"github.com/baleen-xdp/baleen/internal/kernel/host"
	"github.com/baleen-xdp/baleen/internal/warning"
)

// A Kernel is all that a Controller needs of the machine, so that tests can put a model in its place.
// Packages host and dataplane describe the methods.
type Kernel interface {
	Interfaces() (host.Interfaces, error)
	InterfaceChanges(context.Context) <-chan struct{}
	Survey(host.Query) (host.Facts, error)
	HostDigest() string

	Attachments(context.Context) ([]dataplane.Attachment, error)
	Requirements(context.Context, dataplane.Placement) (dataplane.Requirements, error)
	Load(context.Context, dataplane.Filter, dataplane.Placement) (Loaded, error)
	Detach(ctx context.Context, interfaces []int) (removed []int, _ warning.List, _ error)
	RemoveLeftovers(context.Context) (warning.List, error)
	SyncAdded(context.Context) error
	Sites(context.Context) ([]dataplane.Site, error)
	ChangeRules(context.Context, dataplane.RuleChange) (warning.List, error)
	RenewRules(context.Context, added.Rules) error
	AddedRules(context.Context) ([]CountedRule, error)
	RuleLists(context.Context) (added.Lists, error)
	Watch(context.Context) (dataplane.Watcher, error)
	WithKnown(ctx context.Context, f func(dataplane.Known) error) error
	LiftBans(ctx context.Context, chosen func(Ban) bool) (int, error)

	// Impatient returns the same kernel for a caller that waits for a lock only so long, and does not touch the disk.
	Impatient(patience time.Duration) Kernel
}

// Loaded is a filter that the kernel has accepted, and that no packet meets yet.
type Loaded interface {
	// Attach switches all of the interfaces, or none.
	Attach(context.Context) ([]Outcome, warning.List, error)
	Close()
}

type linux struct {
	dataplane.Dataplane
	*host.Surveyor
}

func (linux) Interfaces() (host.Interfaces, error) { return host.List() }

func (linux) InterfaceChanges(ctx context.Context) <-chan struct{} { return host.InterfaceChanges(ctx) }

func (k linux) HostDigest() string { return k.Digest() }

func (k linux) Load(ctx context.Context, filter dataplane.Filter, where dataplane.Placement) (Loaded, error) {
	loaded, err := k.Dataplane.Load(ctx, filter, where)
	if err != nil {
		return nil, err
	}
	return loaded, nil
}

// Impatient leaves the added entries and rules as they are in the kernel, since reading their files could hang.
func (k linux) Impatient(patience time.Duration) Kernel {
	k.Patience, k.Added, k.Rules = patience, "", ""
	return k
}
