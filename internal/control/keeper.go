package control

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/baleen-xdp/baleen/internal/control/fleet"
	"github.com/baleen-xdp/baleen/internal/control/state"
	"github.com/baleen-xdp/baleen/internal/kernel/dataplane"
	"github.com/baleen-xdp/baleen/internal/lang/bundle"
	"github.com/baleen-xdp/baleen/internal/lang/expr"
	"github.com/baleen-xdp/baleen/internal/lang/lint"
	"github.com/baleen-xdp/baleen/internal/retry"
	"github.com/baleen-xdp/baleen/internal/warning"
)

// restoreRetry is the pause after a recorded policy has failed to load, unless its interface or the host changes sooner.
const restoreRetry = 30 * time.Second

// Duty is what a daemon was told to serve.
type Duty struct {
	// Policy is an absolute path. If it is empty, the daemon keeps whatever is recorded, or follows a fleet.
	Policy string
	// Interfaces are as they were typed, and need not exist yet.
	Interfaces []string
	Options    state.Options
	// ConfirmWithin, unless 0, is the time in which a change that was found by watching files must be confirmed.
	ConfirmWithin time.Duration
	// SSH is the connection that the daemon was started in, if any.
	SSH      lint.Connection
	Resolver expr.Resolver
}

// A Keeper makes the changes that a daemon makes by itself: it restores filters, reloads policies and adopts revisions.
// Any goroutine may use it.
type Keeper struct {
	Duty
	c *Controller

	// Transactions guard these two.
	bound    map[string]int  // the index that each of the duty's names was last found under
	restored map[string]bool // the interfaces whose policy this process has loaded again

	keeping  sync.Mutex // for the next three
	restores map[string]restore
	missing  map[string]bool
	started  bool
	health   atomic.Pointer[Health]

	adopting sync.Mutex // held during the change to a revision
	adopted  atomic.Pointer[adoption]
}

// A restore is the last attempt to load an interface's recorded policy.
type restore struct {
	surroundings
	failure error
	backoff retry.Backoff
}

// surroundings is what a load depends on.
type surroundings struct {
	id         string
	index, mtu int
	hostDigest string
	faults     string
}

// NewKeeper returns a keeper that has done nothing yet.
func (c *Controller) NewKeeper(duty Duty) *Keeper {
	k := &Keeper{Duty: duty, c: c, bound: map[string]int{}, restores: map[string]restore{}, restored: map[string]bool{}}
	k.adopted.Store(&adoption{})
	k.health.Store(&Health{Problems: []string{"starting"}})
	return k
}

// served returns the names in the record of the duty's interfaces. Each follows its interface through a rename.
func (k *Keeper) served(t *transaction) (names []string) {
	for _, typed := range k.Interfaces {
		name := t.nameOf(k.bound[typed], t.canonical(typed))
		if _, recorded := t.record.Interfaces[name]; !recorded {
			name = t.findByFormerName(typed, name)
		}
		k.bound[typed] = t.indexOf(name)
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// findByFormerName is for a typed name that has no entry, and would otherwise go by the name given.
func (t *transaction) findByFormerName(typed, otherwise string) string {
	for _, name := range t.record.Names() {
		entry := t.record.Interfaces[name]
		switch {
		case !slices.Contains(entry.Device.OtherNames, typed):
		case t.indexOf(otherwise) == 0:
			return name
		case t.indexOf(name) == 0: // the renamed interface is gone, and a new one has the name that was typed
			delete(t.record.Interfaces, name)
			t.record.Interfaces[otherwise] = t.stamp(otherwise, entry)
			return otherwise
		}
	}
	return otherwise
}

// Health is how the interfaces stand after a Keep.
type Health struct {
	// Problems say which interfaces lack the filter that they should have.
	Problems []string
	// Pending is set while a policy waits to be confirmed.
	Pending bool
	// Revision is the last that was taken from a fleet, or zero. Canary says whether it is only being tried.
	Revision bundle.Revision
	Canary   bool
	Mode     fleet.Mode
	// Guarded is empty unless a running policy has a guard. It changes with each load of one.
	Guarded string
}

// Start takes over from the last daemon. Run a Rollback before it, and Keep after it.
// With a policy of its own, an interface that was detached stays off until that policy has been read.
func (k *Keeper) Start(ctx context.Context) (report Report, err error) {
	err = report.transact(ctx, k.c, func(t *transaction) error {
		if t.runningErr != nil {
			return t.runningErr
		}
		if t.readErr != nil {
			t.warnings.Addf(warning.Record, "cannot read the record: %v", t.readErr)
		}
		for _, name := range k.served(t) {
			if k.Policy == "" {
				t.undoDetach(name)
			}
		}
		t.dropCanary()
		// The last process may have been killed between the disk and the kernel.
		if err := t.kernel.SyncAdded(ctx); err != nil {
			t.warnings.Addf(warning.Filter, "the entries of `baleen set add` are not restored: %v", err)
		}
		t.syncRules(ctx)
		return nil
	})
	return report, err
}

func (t *transaction) undoDetach(name string) {
	if t.record.Interfaces[name].Detached() {
		t.edit(name, func(entry *state.Interface) { entry.InForce = entry.Confirmed })
	}
}

// Filtering reports whether any interface has a filter.
func (k *Keeper) Filtering(ctx context.Context) bool {
	attachments, _ := k.c.kernel.Attachments(ctx)
	return len(attachments) > 0
}

// Recorded reports whether any interface is meant to have a filter, even one that has yet to appear.
func (k *Keeper) Recorded() bool {
	record, _ := k.c.folder.Read() // Start has reported the error
	return slices.ContainsFunc(record.Names(), func(name string) bool { return record.Interfaces[name].InForce != nil })
}

// Keep loads the recorded policy wherever it is missing, or no longer fits its interface or the host.
func (k *Keeper) Keep(ctx context.Context) Report {
	k.keeping.Lock()
	defer k.keeping.Unlock()
	health, report := k.keep(ctx)
	k.health.Store(&health)
	return report
}

// Health returns what the last Keep found.
func (k *Keeper) Health() Health { return *k.health.Load() }

func (k *Keeper) keep(ctx context.Context) (health Health, report Report) {
	var t *transaction
	var served []string
	var wasUnsaved bool
	err := report.transact(ctx, k.c, func(current *transaction) error {
		t, served, wasUnsaved = current, k.served(current), current.record.Unsaved
		t.tidy = true
		if rules, _ := t.kernel.AddedRules(ctx); slices.ContainsFunc(rules, hasLapsed) { // until they go, they cost each packet time
			_, _ = t.kernel.ChangeRules(ctx, dataplane.RuleChange{}) // the next round tries again
		}
		return t.runningErr
	})
	adopted := k.adopted.Load()
	health = Health{Revision: adopted.manifest.Revision, Canary: adopted.canary, Mode: fleet.Following}
	if err != nil {
		health.Problems = []string{err.Error()}
		return health, report
	}
	if wasUnsaved && !t.record.Unsaved {
		report.add(Event{Kind: Recorded})
	}
	health.Pending, health.Mode = anyPending(t.record), modeOf(t.record, served, adopted.canary)
	health.Problems = k.keepAll(ctx, t, &report)
	for _, name := range slices.Sorted(maps.Keys(t.running)) {
		if at := t.running[name]; at.Guarded {
			health.Guarded += at.Applied.String()
		}
	}
	for _, name := range served {
		if entry := t.record.Interfaces[name]; entry.InForce == nil && entry.Confirmed == nil && t.running[name].Hook == "" {
			health.Problems = append(health.Problems, name+": it has no policy yet")
		}
	}
	k.started = true
	return health, report
}

// keepAll works from what a finished transaction saw.
func (k *Keeper) keepAll(ctx context.Context, seen *transaction, report *Report) (problems []string) {
	wasMissing, restorer := k.missing, k.c.newRestorer(true)
	k.missing = map[string]bool{}
	maps.DeleteFunc(k.restores, func(name string, _ restore) bool { return seen.record.Interfaces[name].InForce == nil })
	for _, name := range seen.record.Names() {
		entry := seen.record.Interfaces[name]
		switch {
		case entry.InForce == nil || overdue(entry):
		case seen.indexOf(name) == 0:
			if k.missing[name] = true; !wasMissing[name] {
				report.add(Event{Kind: Missed, Interfaces: []string{name}})
			}
			problems = append(problems, name+": there is no such interface")
		default:
			if err := k.keepOne(ctx, seen, name, restorer, report); err != nil {
				problems = append(problems, fmt.Sprintf("%s: %v", name, err))
			}
		}
	}
	return problems
}

func (k *Keeper) keepOne(ctx context.Context, seen *transaction, name string, restorer *restorer, report *Report) error {
	applied, at := seen.record.Interfaces[name].InForce, seen.running[name]
	iface, _ := seen.interfaces.Named(name)
	now := surroundings{id: applied.ID, index: iface.Index, mtu: iface.MTU, faults: strings.Join(at.Faults, "; ")}
	if at.UsesCookies {
		now.hostDigest = k.c.kernel.HostDigest()
	}
	why := whyRestore(applied, at, now.hostDigest)
	last, tried := k.restores[name]
	switch again := tried && last.surroundings == now; {
	case why == "":
		delete(k.restores, name)
		return nil
	case again && last.failure == nil && why == linkChanged: // loading it again has not helped
		return errors.New(now.faults)
	case again && !last.backoff.Due():
		return last.failure
	case again && last.failure != nil:
		why = byRetry
	case !k.started:
		why = AtStart
	}
	hook, err := k.restore(ctx, name, applied, at, restorer, report)
	if errors.Is(err, errOvertaken) || ctx.Err() != nil {
		return nil
	}
	report.add(Event{Kind: Restored, Policy: applied.Manifest.Name, Interfaces: []string{name}, Hook: hook, Cause: why, Err: err})
	delete(k.restores, name)
	if err != nil {
		failed := restore{now, err, retry.Backoff{First: restoreRetry}}
		failed.backoff.Failed()
		k.restores[name] = failed
	} else if why == linkChanged {
		k.restores[name] = restore{surroundings: now}
	}
	return err
}

// whyRestore is empty for a filter that can stay. So can one that is not the recorded one, since it is newer than the record.
func whyRestore(applied *state.Applied, at dataplane.Attachment, hostDigest string) Cause {
	switch {
	case at.Hook == "":
		return noFilter
	case at.ID != applied.ID:
		return ""
	case at.Policy != applied.Manifest.Name: // see dropCanary
		return afterCanary
	case at.Misfit:
		return linkChanged
	case at.HostDigest != hostDigest:
		return hostChanged
	}
	return ""
}

// restore returns the hook that the policy got.
func (k *Keeper) restore(ctx context.Context, name string, applied *state.Applied, at dataplane.Attachment, restorer *restorer, report *Report) (hook Hook, err error) {
	b, err := startCall(func() (*bundle.Bundle, error) { return k.c.folder.Bundle(applied.Manifest) }).wait(ctx)
	if err != nil {
		return "", err
	}
	prepared, warnings, err := restorer.prepare(ctx, name, applied, b, false)
	report.Warnings.Add(warnings...)
	if err != nil {
		return "", err
	}
	defer prepared.Close()
	err = report.transact(ctx, k.c, func(t *transaction) error {
		name := t.nameOf(prepared.indexes[0], "")
		if entry := t.record.Interfaces[name]; idOf(entry.InForce) != applied.ID || overdue(entry) || t.running[name].ID != at.ID {
			return errOvertaken
		}
		outcomes, err := t.switchTo(ctx, prepared)
		if err == nil {
			hook, k.restored[name] = outcomes[0].Hook, true
		}
		return err
	})
	return hook, err
}

// Serves reports whether any of these interfaces is one of the duty's.
func (k *Keeper) Serves(ctx context.Context, outcomes []Outcome) (serves bool) {
	_, _ = k.c.transact(ctx, func(t *transaction) error { // it only decides on a warning
		served := k.served(t)
		serves = slices.ContainsFunc(outcomes, func(o Outcome) bool { return slices.Contains(served, t.nameOf(o.Index, "")) })
		return nil
	})
	return serves
}
