package control

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"path/filepath"
	"slices"
	"time"

	"github.com/baleen-xdp/baleen/internal/control/state"
	"github.com/baleen-xdp/baleen/internal/lang/bundle"
	"github.com/baleen-xdp/baleen/internal/lang/expr"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/warning"
)

// A Reloaded is the outcome of a reload.
type Reloaded struct {
	Report
	// Postponed is set if it left out an interface whose policy waits to be confirmed. Reload again after that.
	Postponed bool
}

// A reload puts the policy of one file in force.
type reload struct {
	*Keeper
	*Reloaded
	why  Cause
	path string
	// began has the ID in force on each interface, by index, before the file was read.
	began map[int]string

	policy *policy.Policy
	bundle *bundle.Bundle
	// unloaded are the interfaces that run this policy from an earlier process.
	unloaded []string
}

// Reload reads the duty's policy or, if there is none, the files that each interface's policy came from.
func (k *Keeper) Reload(ctx context.Context, why Cause, reader *Reader) (result Reloaded, err error) {
	var paths []string
	began, known := map[int]string{}, map[string][]netip.Addr{}
	err = result.transact(ctx, k.c, func(t *transaction) error {
		for name, entry := range t.record.Interfaces {
			began[t.indexOf(name)] = idOf(entry.InForce)
			if entry.InForce != nil && filepath.IsAbs(entry.InForce.Manifest.Name) {
				paths = append(paths, entry.InForce.Manifest.Name)
			}
		}
		// At the start DNS may not be up yet, so names keep the addresses that the record has.
		for _, name := range k.served(t) {
			if confirmed := t.record.Interfaces[name].Confirmed; why == AtStart && confirmed != nil {
				maps.Copy(known, confirmed.Manifest.Hosts)
			}
		}
		return nil
	})
	if err != nil {
		result.add(Event{Kind: Applied, Policy: k.Policy, Cause: why, Err: err})
		return result, err
	}
	if k.Policy != "" {
		paths = []string{k.Policy}
	}
	slices.Sort(paths)
	for _, path := range slices.Compact(paths) {
		r := reload{Keeper: k, Reloaded: &result, why: why, path: path, began: began}
		if failure := r.run(ctx, reader, known); failure != nil {
			result.add(Event{Kind: Applied, Policy: path, Cause: why, Err: failure})
			err = errors.Join(err, failure)
		}
	}
	return result, err
}

func (r *reload) run(ctx context.Context, reader *Reader, known map[string][]netip.Addr) (err error) {
	r.policy, r.bundle, err = reader.read(ctx, r.path, func(host string) ([]netip.Addr, error) {
		if known[host] != nil {
			return known[host], nil
		}
		return r.resolve(host)
	}, func(f *policy.Feed) ([]byte, error) {
		// With a copy at hand, no reload waits for the network. The Refresher downloads, and reports doubts.
		content, _, err := r.c.folder.Feeds().Get(ctx, f, false)
		return content, err
	})
	if err != nil {
		return err
	}
	if r.Policy != "" {
		r.leaveFleet(ctx, &r.Report)
	}
	defer r.warnIfUnloaded(ctx)
	return untilNotOvertaken(func() error {
		var loads map[load][]target
		err := r.transact(ctx, r.c, func(t *transaction) error {
			loads = r.plan(t)
			return nil
		})
		for how, targets := range loads {
			err = errors.Join(err, r.apply(ctx, how, targets))
		}
		return err
	})
}

// warnIfUnloaded runs the preflight, so that the log of each start has the policy's warnings.
func (r *reload) warnIfUnloaded(ctx context.Context) {
	if r.unloaded == nil {
		return
	}
	change := Change{Policy: r.policy, Options: r.Options, Interfaces: r.unloaded, SSH: r.SSH}
	code, err := compile(ctx, change, true)
	if err == nil {
		var found checked
		found, err = r.c.preflight(code, change)
		r.Warnings.Add(found.warnings...)
	}
	if err != nil {
		r.Warnings.Addf(warning.Host, "the filter stays, but could not be loaded again: %v", err)
	}
}

// A load is how the policy goes to some interfaces, which get it in one step.
type load struct {
	options       state.Options
	confirmWithin time.Duration
}

// A target is an interface that gets the policy, unless it has ceased to run what it did when that was decided.
type target struct {
	name    string
	inForce string
	waits   bool
}

func targetOf(name string, entry state.Interface) target {
	return target{name, idOf(entry.InForce), entry.Pending != nil}
}

// plan returns the loads that are needed. What needs no load, it does.
func (r *reload) plan(t *transaction) map[load][]target {
	loads := map[load][]target{}
	for _, name := range r.chosen(t) {
		entry := t.record.Interfaces[name]
		meant := entry
		if r.why == AtStart && entry.Detached() {
			meant.InForce = entry.Confirmed
		}
		wanted, reason := r.wants(t, name, meant)
		if reason != "" {
			r.add(Event{Kind: Skipped, Interfaces: []string{name}, Reason: reason})
		}
		options := r.optionsFor(meant.InForce)
		runs := r.why == AtStart && r.runsAlready(t, name, options)
		if runs && !r.restored[name] {
			r.unloaded = append(r.unloaded, name)
		}
		switch {
		case !wanted:
			if r.why == AtStart {
				t.undoDetach(name)
			}
		case t.indexOf(name) == 0: // Keep loads it when the interface comes
			applied := &state.Applied{ID: rand.Text(), Manifest: r.bundle.Manifest, Options: options}
			t.store(r.bundle)
			t.edit(name, func(entry *state.Interface) { entry.InForce, entry.Confirmed, entry.Pending = applied, applied, nil })
			r.markServed(t, name, r.bundle.Manifest)
		case runs:
			r.markServed(t, name, r.bundle.Manifest)
		default:
			how := load{options: options}
			// Putting the confirmed file back is itself the way back.
			if r.why == ByWatch && (entry.Confirmed == nil || filesDigest(entry.Confirmed.Manifest) != filesDigest(r.bundle.Manifest)) {
				how.confirmWithin = r.ConfirmWithin
			}
			loads[how] = append(loads[how], targetOf(name, entry))
		}
	}
	return loads
}

// chosen returns the interfaces that this file is for.
func (r *reload) chosen(t *transaction) []string {
	if r.Policy != "" {
		return r.served(t)
	}
	return slices.DeleteFunc(t.record.Names(), func(name string) bool {
		now := t.record.Interfaces[name].InForce
		return now == nil || now.Manifest.Name != r.path
	})
}

// wants keeps a reload from undoing what the operator did on the side. One that the operator requests undoes more.
// The reason is empty where there is simply nothing to do.
func (r *reload) wants(t *transaction, name string, entry state.Interface) (wanted bool, reason string) {
	now, files, index := entry.InForce, filesDigest(r.bundle.Manifest), t.indexOf(name)
	switch {
	case entry.Pending != nil && (r.why != ByWatch || now == nil || !now.Watched):
		r.Postponed = true
		return false, "its policy waits to be confirmed"
	case entry.Detached():
		return false, "it was detached"
	case r.why != ByWatch && index != 0 && r.began[index] != idOf(t.record.Interfaces[name].InForce):
		return false, "a command changed it while the policy was being read"
	case r.why.Requested():
		return true, ""
	case entry.Rejected == files:
		return false, "this policy was taken back; a reload or apply puts it in force"
	case now == nil:
		return true, ""
	case r.why == ByWatch && now.Manifest.Name != r.path:
		return false, fmt.Sprintf("it runs %s from an apply; a reload goes back to the daemon's policy", now.Manifest.Name)
	case r.why == ByWatch:
		return filesDigest(now.Manifest) != files, ""
	}
	// At the start the record stands, unless the files or flags have changed, or it could not be restored.
	unrestored := index != 0 && t.record.Interfaces[name].InForce != nil && t.running[name].Hook == ""
	return entry.Served != fingerprint(r.bundle.Manifest, r.Options) || unrestored, ""
}

func (r *reload) optionsFor(now *state.Applied) state.Options {
	options := r.Options
	switch {
	case now == nil:
	case now.Manifest.Name == r.path && (r.why != AtStart || now.Options.Monitor):
		options = now.Options // those of an apply on the side: a reload must not start to enforce
	default:
		options.Next = now.Options.Next
	}
	return options
}

// runsAlready reports whether an apply has put in force just what the daemon would.
func (r *reload) runsAlready(t *transaction, name string, options state.Options) bool {
	now := t.record.Interfaces[name].InForce
	return now != nil && t.running[name].ID == now.ID && now.Manifest.Name == r.path &&
		fingerprint(now.Manifest, now.Options) == fingerprint(r.bundle.Manifest, options)
}

func (k *Keeper) markServed(t *transaction, name string, m bundle.Manifest) {
	t.edit(name, func(entry *state.Interface) {
		entry.Served, entry.Rejected = fingerprint(m, k.Options), ""
	})
}

func (r *reload) apply(ctx context.Context, how load, targets []target) error {
	change := Change{Bundle: r.bundle, Policy: r.policy, Options: how.options, Force: true, ConfirmWithin: how.confirmWithin, SSH: r.SSH}
	return r.replace(ctx, &r.Report, change, targets, r.why)
}

// replace puts a change in force on its targets, unless another has overtaken it.
func (k *Keeper) replace(ctx context.Context, report *Report, change Change, targets []target, why Cause) error {
	for _, planned := range targets {
		change.Interfaces = append(change.Interfaces, planned.name)
	}
	prepared, warnings, err := k.c.Prepare(ctx, change)
	report.Warnings.Add(warnings...)
	if err != nil {
		return err
	}
	defer prepared.Close()
	prepared.watched = why == ByWatch
	if change.ConfirmWithin > 0 {
		done, err := k.c.StartWatchdog()
		if err != nil {
			return err
		}
		defer done()
	}
	return report.transact(ctx, k.c, func(t *transaction) error {
		for i, planned := range targets {
			if t.nameOf(prepared.indexes[i], "") != planned.name || targetOf(planned.name, t.record.Interfaces[planned.name]) != planned {
				return errOvertaken
			}
		}
		if _, err := t.apply(ctx, prepared); err != nil {
			return err
		}
		for _, planned := range targets {
			if change.Bundle.Name != sentName {
				k.markServed(t, planned.name, change.Bundle.Manifest)
			}
		}
		report.add(Event{Kind: Applied, Policy: change.Bundle.Name, Interfaces: change.Interfaces, Cause: why, ConfirmWithin: change.ConfirmWithin})
		return nil
	})
}

func (k *Keeper) resolve(host string) ([]netip.Addr, error) {
	if k.Resolver != nil {
		return k.Resolver(host)
	}
	return expr.SystemResolver(host)
}
