package daemon

import (
	"crypto/rand"
	"errors"
	"fmt"
	"slices"

	"github.com/baleen-xdp/baleen/internal/control/fleet"
	"github.com/baleen-xdp/baleen/internal/control/state"
	"github.com/baleen-xdp/baleen/internal/lang/bundle"
	"github.com/baleen-xdp/baleen/internal/service/overlay"
)

const (
	byFleet     cause = "the fleet"
	asCanary    cause = "canary"
	afterCanary cause = "the canary ended"
)

// An adoption is a revision that the daemon has taken.
type adoption struct {
	manifest bundle.Manifest
	trial    bool
}

func isLocal(applied *state.Applied) bool {
	return applied != nil && applied.Manifest.Revision == bundle.Revision{}
}

func isDetached(iface state.Interface) bool { return iface.InForce == nil && iface.Confirmed != nil }

// adopt puts a revision in force, in this order: load it, save it as the next, swap, and save it as the last good.
func (d *Daemon) adopt(b *bundle.Bundle, trial bool, why cause) error {
	return d.controller.withRecord(func(record state.Record) (bool, error) {
		good := record.Fleet.Good
		isNew := good == nil || good.Revision != b.Revision
		takers, stale, missing := d.takers(record, b.Revision, isNew && !trial || why == bySignal)
		waits := func(name string) bool { return record.Interfaces[name].Pending != nil }
		if isNew && (slices.ContainsFunc(d.Interfaces, waits) || len(missing) == len(takers)) {
			return false, fleet.ErrNotNow
		}
		if len(stale) > 0 {
			err := d.swap(record, b, stale, isNew, trial)
			if d.countReload(err); err != nil {
				return false, err
			}
			d.applied(Change{Bundle: b, Interfaces: stale}, why)
		}
		for _, name := range takers {
			iface := record.Interfaces[name]
			if slices.Contains(missing, name) { // keep loads it when the interface comes
				options := d.Options
				if iface.InForce != nil {
					options.Next = iface.InForce.Options.Next
				}
				iface.InForce = &state.Applied{ID: rand.Text(), Manifest: b.Manifest, Options: options}
			}
			if !trial {
				iface.Confirmed = iface.InForce
			}
			iface.Served = ""
			record.Interfaces[name] = iface
		}
		if *record.Fleet = (state.Fleet{Good: &b.Manifest}); trial {
			*record.Fleet = state.Fleet{Good: good, Next: &b.Manifest, Trial: true}
		}
		d.controller.Folder.Add(b)
		d.adopted = adoption{b.Manifest, trial}
		return true, nil
	})
}

// takers are the interfaces that should run a revision. Of those, the stale ones run something else, and the missing ones
// do not exist. That is asked only once, since one may appear during the load.
func (d *Daemon) takers(record state.Record, revision bundle.Revision, overLocal bool) (takers, stale, missing []string) {
	running, _ := d.controller.running() // a load meets the same error
	for _, name := range d.Interfaces {
		iface := record.Interfaces[name]
		now := iface.InForce
		if iface.Pending != nil || isDetached(iface) || isLocal(now) && !overLocal {
			continue
		}
		takers = append(takers, name)
		runs := now != nil && now.Manifest.Revision == revision && running[name].ID == now.ID && sameFlags(now.Options, d.Options)
		if !exists(name) {
			missing = append(missing, name)
		} else if !runs {
			stale = append(stale, name)
		}
	}
	return takers, stale, missing
}

// sameFlags ignores the next program, which serve has no flag for.
func sameFlags(a, b state.Options) bool {
	a.Next, b.Next = "", ""
	return a == b
}

// swap changes the record only in what the interfaces have in force. The last good revision is on the disk
// already, so a node can go back to it when that is full.
func (d *Daemon) swap(record state.Record, b *bundle.Bundle, interfaces []string, isNew, trial bool) error {
	c, staged := d.controller, false
	job := Job{ID: rand.Text(), Bundle: b, Options: d.Options, Interfaces: interfaces, Warn: c.Warn}
	if isNew {
		job.Loaded = func() error {
			next := record.Clone()
			next.Fleet.Next, next.Fleet.Trial, staged = &b.Manifest, trial, true
			c.Folder.Add(b)
			if err := c.Folder.Save(next); err != nil {
				return fmt.Errorf("cannot save it, and so does not run it: %w", err)
			}
			return nil
		}
	}
	outcomes, err := c.Load(job)
	if err != nil && staged {
		_ = c.Folder.Save(record) // or else keep does, when it can
	}
	for _, outcome := range outcomes {
		iface := record.Interfaces[outcome.Interface]
		iface.InForce = &state.Applied{ID: job.ID, Manifest: b.Manifest, Options: d.Options, Attached: outcome.Hook}
		iface.InForce.Options.Next = outcome.Next
		record.Interfaces[outcome.Interface] = iface
	}
	return err
}

func (d *Daemon) adoptStored(m bundle.Manifest, trial bool, why cause) error {
	b, err := d.controller.Folder.Bundle(m)
	if err != nil {
		return err
	}
	return d.adopt(b, trial, why)
}

// resume finishes an adoption that was cut short, or else takes the last good revision.
func (d *Daemon) resume(why cause) {
	record, _ := d.controller.Folder.Read() // start has logged the error
	stored := []*bundle.Manifest{record.Fleet.Good}
	if !record.Fleet.Trial {
		stored = slices.Insert(stored, 0, record.Fleet.Next)
	}
	for _, m := range stored {
		if m == nil {
			continue
		}
		err := d.adoptStored(*m, false, why)
		if err == nil {
			return
		} else if !errors.Is(err, fleet.ErrNotNow) {
			d.Log.Error("cannot load a stored revision", "policy", m.Name, "error", err)
		}
	}
}

// rejoin ends what a local apply has put in place of the revision.
func (d *Daemon) rejoin() {
	if d.adopted.manifest.Revision.Number == 0 {
		d.resume(bySignal)
	} else if err := d.adoptStored(d.adopted.manifest, d.adopted.trial, bySignal); err != nil {
		d.Log.Error("cannot load the revision; what is in force stays", "policy", d.adopted.manifest.Name, "error", err)
	}
}

func (d *Daemon) endTrial() error {
	record, err := d.controller.Folder.Read()
	switch {
	case !d.adopted.trial || err != nil:
		return err
	case record.Fleet.Good == nil:
		return errors.New("there is no last good revision")
	}
	return d.adoptStored(*record.Fleet.Good, false, afterCanary)
}

// dropTrial is for a start after the daemon was killed as a canary. The ID stays, so that keep replaces the filter.
func dropTrial(record state.Record) (changed bool) {
	for name, iface := range record.Interfaces {
		if now, back := iface.InForce, iface.Confirmed; now != nil && back != nil && !isLocal(now) && now.Manifest.Revision != back.Manifest.Revision {
			again := *back
			again.ID = now.ID
			iface.InForce, iface.Confirmed = &again, &again
			record.Interfaces[name], changed = iface, true
		}
	}
	return changed
}

// leaveFleet is for a daemon that has a policy of its own. Nothing else could delete the fleet's entries.
func (d *Daemon) leaveFleet() {
	var left bool
	_ = d.controller.withRecord(func(record state.Record) (bool, error) { // it warns
		left, *record.Fleet = !record.Fleet.IsZero(), state.Fleet{}
		return left, nil
	})
	if !left {
		return
	}
	d.Log.Info("left the fleet")
	if err := d.setEntries(nil); err != nil {
		d.Log.Error("cannot remove the fleet's entries", "error", err)
	}
}

func (d *Daemon) setEntries(entries overlay.Entries) error {
	folder, plane := d.controller.Folder, d.controller.dataplane()
	plane.Added = folder.Added()
	errSame := errors.New("nothing changes")
	err := folder.ChangeAdded(func(before overlay.Entries) (overlay.Entries, error) {
		after, err := before.WithFleet(entries)
		if err == nil && slices.Equal(before, after) {
			err = errSame
		}
		return after, err
	}, plane.SyncAdded)
	if errors.Is(err, errSame) {
		return plane.SyncAdded() // the last process may have been killed between the disk and the kernel
	} else if err == nil {
		d.Log.Info("took the fleet's entries", "entries", len(entries))
	}
	return err
}

func (d *Daemon) mode(record state.Record) fleet.Mode {
	some := func(is func(state.Interface) bool) bool {
		return slices.ContainsFunc(d.Interfaces, func(name string) bool { return is(record.Interfaces[name]) })
	}
	switch {
	case some(func(iface state.Interface) bool { return iface.Pending != nil }):
		return fleet.Unconfirmed
	case some(isDetached):
		return fleet.Detached
	case some(func(iface state.Interface) bool { return isLocal(iface.InForce) }):
		return fleet.Local
	case d.adopted.trial:
		return fleet.Canary
	}
	return fleet.Following
}
