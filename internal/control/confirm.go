package control

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/baleen-xdp/baleen/internal/control/state"
	"github.com/baleen-xdp/baleen/internal/kernel/pindir"
	"github.com/baleen-xdp/baleen/internal/lang/bundle"
	"github.com/baleen-xdp/baleen/internal/warning"
)

// IsTimeToConfirm reports whether a change may wait so long to be confirmed.
func IsTimeToConfirm(within time.Duration) bool {
	return within >= time.Second && within <= 24*time.Hour
}

// recordWayBack comes before the change, so that a command that is killed halfway is taken back too.
// A second change that waits keeps the way back of the first. It returns the interfaces whose way back is to no filter.
func (t *transaction) recordWayBack(p *Prepared, names []string) (unfiltered map[string]bool, err error) {
	if t.runningErr != nil {
		return nil, t.runningErr
	}
	ahead, unfiltered := t.record.Clone(), map[string]bool{}
	for _, name := range names {
		entry := t.record.Interfaces[name]
		at, filtered := t.running[name]
		pending := state.PendingFor(p.change.ConfirmWithin, !filtered)
		if entry.Pending != nil {
			pending.Unfiltered, pending.Earlier = entry.Pending.Unfiltered, at.ID
		} else if filtered && (entry.Confirmed == nil || entry.Confirmed.ID != at.ID) {
			return nil, fmt.Errorf("--confirm has no way back, since the policy on %s is not recorded: apply %s again first", name, at.Policy)
		}
		if !pending.Unfiltered && entry.Confirmed != nil {
			if err := t.checkWayBack(name, entry.Confirmed, p.applied()); err != nil {
				return nil, err
			}
		}
		entry.InForce, entry.Pending, unfiltered[name] = p.applied(), pending, pending.Unfiltered
		ahead.Interfaces[name] = t.stamp(name, entry)
	}
	t.store(p.change.Bundle)
	if err := t.saveAhead(ahead); err != nil {
		return nil, fmt.Errorf("--confirm cannot record the way back, so nothing was changed: %w", err)
	}
	return unfiltered, nil
}

// checkWayBack makes sure that going back is possible, and would change something.
func (t *transaction) checkWayBack(name string, back, next *state.Applied) error {
	if _, err := t.folder.Bundle(back.Manifest); err != nil {
		return fmt.Errorf("--confirm has no way back on %s: %w", name, err)
	}
	if filesDigest(back.Manifest) != filesDigest(next.Manifest) || back.Options.Monitor != next.Options.Monitor {
		return nil
	}
	if back.Watched {
		return fmt.Errorf("--confirm has no way back on %s, since `baleen serve --watch` has already put this policy in force: "+
			"add --confirm TIME to serve, or edit a copy of the file and apply that", name)
	}
	if sameFlags(back.Options, next.Options) && maps.EqualFunc(back.Manifest.Hosts, next.Manifest.Hosts, slices.Equal) {
		t.warnings.Addf(warning.Policy, "the last confirmed policy on %s is this one, so going back will not change its rules", name)
	}
	return nil
}

// Confirm keeps the policies that wait on these interfaces, or on all if there are none.
func (c *Controller) Confirm(ctx context.Context, interfaces []string) (result Result, err error) {
	result.Warnings, err = c.transact(ctx, func(t *transaction) (err error) {
		result.Changed, err = t.confirm(interfaces)
		return err
	})
	if errors.Is(err, os.ErrPermission) {
		err = fmt.Errorf("%w: %w", pindir.NeedRoot("confirming a policy"), err)
	}
	return result, err
}

var errNothingWaits = errors.New("no policy waits to be confirmed: if its time ran out, it has been taken back")

func (t *transaction) confirm(typed []string) (confirmed []string, err error) {
	if err := cmp.Or(t.lockErr, t.readErr, t.runningErr); err != nil {
		return nil, err
	}
	after := t.record.Clone()
	for _, name := range t.record.Names() {
		entry := t.record.Interfaces[name]
		chosen := len(typed) == 0 || slices.ContainsFunc(typed, func(typed string) bool { return t.canonical(typed) == name })
		if !chosen || entry.Pending == nil || overdue(entry) {
			continue
		}
		if entry.InForce == nil || t.running[name].ID != entry.InForce.ID {
			return nil, fmt.Errorf("%s does not run the policy that waits: apply it again", name)
		}
		kept := *entry.InForce
		kept.Watched = false
		entry.InForce, entry.Confirmed, entry.Pending = &kept, &kept, nil
		after.Interfaces[name], confirmed = entry, append(confirmed, name)
	}
	if confirmed == nil {
		return nil, errNothingWaits
	}
	if err := t.saveAhead(after); err != nil {
		return nil, fmt.Errorf("the confirmation cannot be recorded, so the policy will be taken back: %w", err)
	}
	// A rollback does not wait for the lock, so it may have begun while the disk was written.
	if slices.ContainsFunc(confirmed, func(name string) bool { return overdue(t.record.Interfaces[name]) }) {
		return nil, errNothingWaits
	}
	t.record = after
	return confirmed, nil
}

func overdue(entry state.Interface) bool { return entry.Pending != nil && entry.Pending.Left() == 0 }

// A Wait is a policy that is taken back unless it is confirmed.
type Wait struct {
	Interface string
	Left      time.Duration
}

// Waits lists them. It takes no lock.
func (c *Controller) Waits() ([]Wait, error) {
	record, err := c.folder.Read()
	if err != nil {
		return nil, err
	}
	v, err := c.viewOf(record)
	var waits []Wait
	for _, name := range v.record.Names() {
		if pending := v.record.Interfaces[name].Pending; pending != nil {
			waits = append(waits, Wait{name, pending.Left()})
		}
	}
	return waits, err
}

// filesDigest identifies what the operator wrote, wherever it is and whatever its names resolve to.
func filesDigest(m bundle.Manifest) bundle.Digest { return fingerprint(m, state.Options{}) }

// fingerprint is filesDigest with the flags. It is stored in the record, so it must not change.
func fingerprint(m bundle.Manifest, options state.Options) bundle.Digest {
	m.Name, m.Hosts, m.Feeds = "", nil, nil
	text, _ := json.Marshal([]any{m, options}) // has nothing that can fail
	return bundle.DigestOf(text)
}

// sameFlags ignores the next program, which an interface keeps unless it is told otherwise.
func sameFlags(a, b state.Options) bool {
	a.Next, b.Next = "", ""
	return a == b
}
