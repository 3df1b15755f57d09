package control

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/baleen-xdp/baleen/internal/control/state"
	"github.com/baleen-xdp/baleen/internal/kernel/dataplane"
)

// Commit puts a prepared policy in force, on all its interfaces or on none.
// One that needs no confirmation ends the wait for an earlier one.
func (p *Prepared) Commit(ctx context.Context) (result Result, err error) {
	result.Warnings, err = p.controller.transact(ctx, func(t *transaction) (err error) {
		result.Outcomes, err = t.apply(ctx, p)
		return err
	})
	return result, err
}

func (t *transaction) apply(ctx context.Context, p *Prepared) ([]Outcome, error) {
	names, err := t.namesOf(p)
	if err != nil {
		return nil, err
	}
	if p.change.Options.Monitor && !p.change.Force {
		if err := t.refuseToDisarm(names); err != nil {
			return nil, err
		}
	}
	wait := p.change.ConfirmWithin
	var unfiltered map[string]bool
	if wait > 0 {
		if unfiltered, err = t.recordWayBack(p, names); err != nil {
			return nil, err
		}
	}
	outcomes, err := t.attach(ctx, p)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		t.edit(name, func(entry *state.Interface) {
			if wait > 0 {
				entry.Pending = state.PendingFor(wait, unfiltered[name])
			} else {
				entry.Confirmed, entry.Pending = entry.InForce, nil
			}
		})
	}
	return outcomes, nil
}

// namesOf finds a change's interfaces again, which may have been renamed since it was prepared.
func (t *transaction) namesOf(p *Prepared) ([]string, error) {
	names := make([]string, len(p.indexes))
	for i, index := range p.indexes {
		if names[i] = t.nameOf(index, ""); names[i] == "" {
			return nil, fmt.Errorf("one of %s vanished while the filter was being loaded", strings.Join(p.change.Interfaces, ", "))
		}
	}
	return names, nil
}

func (p *Prepared) applied() *state.Applied {
	return &state.Applied{ID: p.id, Manifest: p.change.Bundle.Manifest, Options: p.change.Options, Watched: p.watched}
}

// attach switches the kernel to a new policy, and records only that it is in force.
func (t *transaction) attach(ctx context.Context, p *Prepared) ([]Outcome, error) {
	outcomes, err := t.switchTo(ctx, p)
	t.store(p.change.Bundle)
	for _, outcome := range outcomes {
		applied := p.applied()
		applied.Attached, applied.Options.Next = outcome.Hook, outcome.Next
		if outcome.Fallback && outcome.Hook == dataplane.TC { // its cause may not outlast a reboot
			applied.Attached = ""
		}
		t.edit(t.nameOf(outcome.Index, outcome.Interface), func(entry *state.Interface) { entry.InForce = applied })
	}
	return outcomes, err
}

func (t *transaction) switchTo(ctx context.Context, p *Prepared) ([]Outcome, error) {
	outcomes, warnings, err := p.loaded.Attach(ctx)
	t.warnings.Add(warnings...)
	return outcomes, err
}

func (t *transaction) refuseToDisarm(names []string) error {
	for _, name := range names {
		if at, filtered := t.running[name]; filtered && !at.Monitor {
			return fmt.Errorf("%s enforces %s, and with --monitor it would drop nothing: add --force to replace it", name, at.Policy)
		}
	}
	return t.runningErr
}

// Detach removes filters, and the daemon leaves them off. It also forgets an interface that has vanished.
// The result names the interfaces as they were given.
func (c *Controller) Detach(ctx context.Context, interfaces []string) (result Result, err error) {
	result.Warnings, err = c.transact(ctx, func(t *transaction) error {
		vanished := func(name string) bool { return t.indexOf(name) == 0 && t.record.Interfaces[name].InForce != nil }
		// One mistyped name leaves every filter in place.
		indexes, err := indexesOf(t.interfaces, slices.DeleteFunc(slices.Clone(interfaces), vanished))
		if err != nil {
			return err
		}
		removed, warnings, err := t.kernel.Detach(ctx, indexes)
		t.warnings.Add(warnings...)
		for _, typed := range interfaces {
			name := t.canonical(typed)
			gone := slices.Contains(removed, t.indexOf(name)) || vanished(name) && err == nil
			if stuck, is := errors.AsType[*dataplane.StuckError](err); gone && (!is || stuck.Index != t.indexOf(name)) {
				result.Changed = append(result.Changed, typed)
			}
			if t.record.Interfaces[name].InForce != nil && (gone || err == nil) {
				t.edit(name, func(entry *state.Interface) { entry.InForce, entry.Pending = nil, nil })
			}
		}
		return err
	})
	return result, err
}
