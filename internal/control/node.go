package control

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/baleen-xdp/baleen/internal/control/fleet"
	"github.com/baleen-xdp/baleen/internal/control/state"
	"github.com/baleen-xdp/baleen/internal/lang/bundle"
	"github.com/baleen-xdp/baleen/internal/warning"
)

// An adoption is the revision that a node has last taken.
type adoption struct {
	manifest bundle.Manifest
	canary   bool
}

func isLocal(applied *state.Applied) bool {
	return applied != nil && applied.Manifest.Revision == bundle.Revision{}
}

// Adopt puts a fleet's revision in force. Unless it runs as a canary, it becomes the last good one.
// The error is fleet.ErrNotNow if no interface can take it at present.
func (k *Keeper) Adopt(ctx context.Context, b *bundle.Bundle, canary bool) (report Report, err error) {
	k.adopting.Lock()
	defer k.adopting.Unlock()
	why := byFleet
	if canary {
		why = asCanary
	}
	err = k.adopt(ctx, b, canary, why, &report)
	return report, err
}

// A takeUp says which interfaces should run a revision.
type takeUp struct {
	// isNew is set unless the revision is the last good one.
	isNew bool
	// Of the takers, the stale ones run something else.
	takers, stale []string
}

// adopt goes in this order: load the revision, save it as the next, switch to it, and save it as the last good.
func (k *Keeper) adopt(ctx context.Context, b *bundle.Bundle, canary bool, why Cause, report *Report) error {
	var prepared *Prepared
	commit := func(t *transaction) (stale []string, err error) {
		plan, err := k.planAdoption(t, b.Revision, canary, why)
		if err != nil {
			return nil, err
		}
		if len(plan.stale) > 0 {
			if prepared == nil || !slices.Equal(prepared.indexes, t.indexesIn(plan.stale)) {
				return plan.stale, errOvertaken
			}
			if err := t.switchToRevision(ctx, prepared, plan.isNew, canary); err != nil {
				return plan.stale, err
			}
		}
		k.recordAdoption(t, b, plan, canary)
		return plan.stale, nil
	}
	// The first round has nothing prepared, and only finds out where the revision must be loaded, if anywhere.
	var stale []string
	err := untilNotOvertaken(func() (err error) {
		if len(stale) > 0 {
			var warnings warning.List
			prepared, warnings, err = k.c.Prepare(ctx, Change{Bundle: b, Options: k.Options, Interfaces: stale, SSH: k.SSH})
			report.Warnings.Add(warnings...)
			if err != nil {
				return err
			}
			defer prepared.Close()
		}
		return report.transact(ctx, k.c, func(t *transaction) (err error) {
			stale, err = commit(t)
			return err
		})
	})
	if errors.Is(err, errOvertaken) {
		return fleet.ErrNotNow
	}
	if len(stale) > 0 {
		report.add(Event{Kind: Adopted, Policy: b.Name, Interfaces: stale, Cause: why, Err: err})
	}
	return err
}

func (v view) indexesIn(names []string) []int {
	indexes, _ := indexesOf(v.interfaces, names) // they are all there
	return indexes
}

func (k *Keeper) planAdoption(t *transaction, revision bundle.Revision, canary bool, why Cause) (takeUp, error) {
	good := t.record.Fleet.Good
	plan := takeUp{isNew: good == nil || good.Revision != revision}
	overLocal := plan.isNew && !canary || why.Requested()
	var waits, anyPresent bool
	for _, name := range k.served(t) {
		entry := t.record.Interfaces[name]
		now := entry.InForce
		waits = waits || entry.Pending != nil
		if entry.Pending != nil || entry.Detached() || isLocal(now) && !overLocal {
			continue
		}
		plan.takers = append(plan.takers, name)
		if t.indexOf(name) == 0 {
			continue
		}
		anyPresent = true
		// A request loads it anew, since a filter of an earlier release cannot take added rules.
		if why.Requested() || now == nil || now.Manifest.Revision != revision || t.running[name].ID != now.ID || !sameFlags(now.Options, k.Options) {
			plan.stale = append(plan.stale, name)
		}
	}
	if plan.isNew && (waits || !anyPresent) {
		return plan, fleet.ErrNotNow
	}
	return plan, nil
}

// switchToRevision runs a new revision only once it is on the disk. The last good one is there already,
// so a node can go back to it when the disk is full.
func (t *transaction) switchToRevision(ctx context.Context, p *Prepared, isNew, canary bool) error {
	if isNew {
		ahead := t.record.Clone()
		ahead.Fleet.Next, ahead.Fleet.Canary = &p.change.Bundle.Manifest, canary
		t.store(p.change.Bundle)
		if err := t.saveAhead(ahead); err != nil {
			return fmt.Errorf("cannot save it, and so does not run it: %w", err)
		}
	}
	_, err := t.attach(ctx, p)
	return err
}

func (k *Keeper) recordAdoption(t *transaction, b *bundle.Bundle, plan takeUp, canary bool) {
	t.store(b)
	for _, name := range plan.takers {
		t.edit(name, func(entry *state.Interface) {
			if t.indexOf(name) == 0 { // Keep loads it when the interface comes
				options := k.Options
				if entry.InForce != nil {
					options.Next = entry.InForce.Options.Next
				}
				entry.InForce = &state.Applied{ID: rand.Text(), Manifest: b.Manifest, Options: options}
			}
			if !canary {
				entry.Confirmed = entry.InForce
			}
			entry.Served = ""
		})
	}
	if canary {
		t.record.Fleet.Next, t.record.Fleet.Canary = &b.Manifest, true
	} else {
		t.record.Fleet = state.Fleet{Good: &b.Manifest}
	}
	k.adopted.Store(&adoption{b.Manifest, canary})
}

func (k *Keeper) adoptStored(ctx context.Context, m bundle.Manifest, canary bool, why Cause, report *Report) error {
	b, err := k.c.folder.Bundle(m)
	if err != nil {
		return err
	}
	return k.adopt(ctx, b, canary, why, report)
}

// Rejoin puts in force the revision that the node should run, with no need of etcd. At the start that is one whose
// adoption was cut short, or else the last good one. On request it also ends what a local apply has put in its place.
func (k *Keeper) Rejoin(ctx context.Context, why Cause) (report Report, err error) {
	k.adopting.Lock()
	defer k.adopting.Unlock()
	adopted := k.adopted.Load()
	candidates := []*bundle.Manifest{&adopted.manifest}
	if adopted.manifest.Revision.Number == 0 {
		record, _ := k.c.folder.Read() // Start has reported the error
		if candidates = []*bundle.Manifest{record.Fleet.Next, record.Fleet.Good}; record.Fleet.Canary {
			candidates = candidates[1:]
		}
	}
	for _, m := range candidates {
		if m == nil {
			continue
		}
		failure := k.adoptStored(ctx, *m, adopted.canary, why, &report)
		if failure == nil {
			break
		} else if !errors.Is(failure, fleet.ErrNotNow) {
			err = errors.Join(err, fmt.Errorf("%s: %w", m.Name, failure))
		}
	}
	return report, err
}

// EndCanary goes back to the last good revision, if the node is trying another.
func (k *Keeper) EndCanary(ctx context.Context) (report Report, err error) {
	k.adopting.Lock()
	defer k.adopting.Unlock()
	record, err := k.c.folder.Read()
	switch {
	case !k.adopted.Load().canary || err != nil:
		return report, err
	case record.Fleet.Good == nil:
		return report, errors.New("there is no last good revision")
	}
	err = k.adoptStored(ctx, *record.Fleet.Good, false, afterCanary, &report)
	return report, err
}

// dropCanary is for a start after the daemon was killed as a canary. The ID stays, so that Keep replaces the filter.
func (t *transaction) dropCanary() {
	for name, entry := range t.record.Interfaces {
		if now, back := entry.InForce, entry.Confirmed; now != nil && back != nil && !isLocal(now) && now.Manifest.Revision != back.Manifest.Revision {
			again := *back
			again.ID = now.ID
			t.edit(name, func(entry *state.Interface) { entry.InForce, entry.Confirmed = &again, &again })
		}
	}
}

// Contents returns the files of the revisions that the node has.
func (k *Keeper) Contents() state.Contents {
	contents := state.Contents{}
	record, _ := k.c.folder.Read() // what is not at hand is fetched
	for _, m := range []*bundle.Manifest{record.Fleet.Good, record.Fleet.Next} {
		if m == nil {
			continue
		}
		if b, err := k.c.folder.Bundle(*m); err == nil {
			maps.Copy(contents, b.Contents)
		}
	}
	return contents
}

// NoteEtcd records where the node's etcd is, so that a change that would cut it off is warned of.
func (k *Keeper) NoteEtcd(ctx context.Context, members []netip.AddrPort) (report Report, err error) {
	err = report.transact(ctx, k.c, func(t *transaction) error {
		if t.readErr == nil {
			t.record.Etcd = members
		}
		return nil
	})
	return report, err
}

// leaveFleet is for a daemon that has a policy of its own. Nothing else could delete the fleet's entries and rules.
func (k *Keeper) leaveFleet(ctx context.Context, report *Report) {
	_ = report.transact(ctx, k.c, func(t *transaction) error { // the reload meets the same error
		wasNode := t.record.Fleet != state.Fleet{}
		t.record.Fleet, t.record.Etcd = state.Fleet{}, nil
		if wasNode {
			_, err := t.replaceFleetEntries(ctx, nil)
			report.add(Event{Kind: LeftFleet, Err: errors.Join(err, t.replaceFleetRules(ctx, nil))})
		}
		return nil
	})
}

func modeOf(record state.Record, served []string, canary bool) fleet.Mode {
	some := func(is func(state.Interface) bool) bool {
		return slices.ContainsFunc(served, func(name string) bool { return is(record.Interfaces[name]) })
	}
	switch {
	case some(func(entry state.Interface) bool { return entry.Pending != nil }):
		return fleet.Unconfirmed
	case some(state.Interface.Detached):
		return fleet.Detached
	case some(func(entry state.Interface) bool { return isLocal(entry.InForce) }):
		return fleet.Local
	case canary:
		return fleet.Canary
	}
	return fleet.Following
}
