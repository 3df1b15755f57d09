package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/baleen-xdp/baleen/internal/kernel/dataplane"
	"github.com/baleen-xdp/baleen/internal/lang/lint"
	"github.com/baleen-xdp/baleen/internal/service/overlay"
	"github.com/baleen-xdp/baleen/internal/source"
	"github.com/baleen-xdp/baleen/internal/warning"
)

// A SetChange adds entries to a set of the running filters, or deletes them.
type SetChange struct {
	Set      string
	Prefixes []netip.Prefix
	Delete   bool
	// TTL, unless 0, is the time after which added entries expire.
	TTL time.Duration
	// SSH is the operator's connection, if there is one.
	SSH lint.Connection
}

// ChangeSet takes effect at once, and compiles nothing. Show the warnings of CheckSetChange first.
// Deleting needs no filter, and no policy that still has the set, as long as the entries were added.
func (c *Controller) ChangeSet(ctx context.Context, change SetChange) (warning.List, error) {
	var missing netip.Prefix
	var left overlay.Entries
	warnings, err := c.transact(ctx, func(t *transaction) error {
		if !change.Delete {
			if err := cmp.Or(t.runningErr, needSet(slices.Collect(maps.Values(t.running)), change.Set)); err != nil {
				return err
			}
		}
		before, err := t.readAdded()
		if err != nil {
			return err
		}
		for _, prefix := range change.Prefixes {
			old, there := before.Find(change.Set, prefix)
			if change.Delete && !there {
				missing, left = prefix, before
				return nil
			} else if there && old.Expires.IsZero() && change.TTL > 0 {
				t.warnings.Addf(warning.Filter, "%s was in %s for good, and now expires", prefix, change.Set)
			}
		}
		if left, err = change.applyTo(before); err != nil {
			return err
		}
		return t.replaceAdded(ctx, before, left)
	})
	// Both of these read whole policies, so they wait until the lock is free.
	switch {
	case missing.IsValid():
		err = c.explainAbsent(ctx, change.Set, missing, left.Of(change.Set))
	case err == nil && change.Delete:
		warnings.Add(c.stillCovered(ctx, change.Set, change.Prefixes, left.Of(change.Set))...)
	}
	return warnings, err
}

func (change SetChange) applyTo(entries overlay.Entries) (overlay.Entries, error) {
	if change.Delete {
		return entries.Without(change.Set, change.Prefixes...), nil
	}
	var expires time.Time
	if change.TTL > 0 {
		expires = time.Now().Add(change.TTL).UTC()
	}
	added := make([]overlay.Entry, len(change.Prefixes))
	for i, prefix := range change.Prefixes {
		added[i] = overlay.Entry{Set: change.Set, Prefix: prefix, Expires: expires}
	}
	return entries.With(added...)
}

func (t *transaction) readAdded() (overlay.Entries, error) {
	if t.lockErr != nil {
		return nil, t.lockErr
	}
	return t.folder.Added().Read()
}

// replaceAdded writes the disk first. If the process dies before the kernel follows, the next change or start makes up for that.
func (t *transaction) replaceAdded(ctx context.Context, before, after overlay.Entries) error {
	if err := t.folder.SaveAdded(after); err != nil {
		return err
	}
	err := t.kernel.SyncAdded(ctx)
	if err != nil {
		err = errors.Join(err, t.folder.SaveAdded(before))
		_ = t.kernel.SyncAdded(ctx) // takes back what it can, and has just said why it might fail
	}
	return err
}

// SetFleetEntries replaces all that the fleet has added to sets.
func (c *Controller) SetFleetEntries(ctx context.Context, entries overlay.Entries) (report Report, err error) {
	var before overlay.Entries
	err = report.transact(ctx, c, func(t *transaction) (err error) {
		before, err = t.replaceFleetEntries(ctx, entries)
		return err
	})
	if err != nil {
		return report, err
	}
	fresh := map[string][]netip.Prefix{}
	for _, entry := range entries {
		if _, known := before.FindOfFleet(entry.Set, entry.Prefix); !known {
			fresh[entry.Set] = append(fresh[entry.Set], entry.Prefix)
		}
	}
	if after, _ := before.WithFleet(entries); !slices.Equal(before, after) {
		report.add(Event{Kind: TookEntries, Entries: len(entries)})
	}
	for set, prefixes := range fresh {
		report.Warnings.Add(c.CheckSetChange(ctx, SetChange{Set: set, Prefixes: prefixes})...)
	}
	return report, nil
}

// replaceFleetEntries returns all the entries as they were.
func (t *transaction) replaceFleetEntries(ctx context.Context, entries overlay.Entries) (before overlay.Entries, err error) {
	if before, err = t.readAdded(); err != nil {
		return nil, err
	}
	after, err := before.WithFleet(entries)
	switch {
	case err != nil:
		return nil, err
	case slices.Equal(before, after):
		return before, t.kernel.SyncAdded(ctx)
	}
	return before, t.replaceAdded(ctx, before, after)
}

// AddedEntries lists those of all sets.
func (c *Controller) AddedEntries() (overlay.Entries, error) { return c.folder.Added().Read() }

// SetNames lists those of the policies in force, in order.
func (c *Controller) SetNames(ctx context.Context) ([]string, error) {
	attachments, err := c.kernel.Attachments(ctx)
	return setNames(attachments), err
}

func setNames(attachments []dataplane.Attachment) (names []string) {
	for _, at := range attachments {
		names = append(names, at.Sets...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// NeedSet fails unless a policy in force has the set.
func (c *Controller) NeedSet(ctx context.Context, set string) error {
	attachments, err := c.kernel.Attachments(ctx)
	if err != nil {
		return err
	}
	return needSet(attachments, set)
}

func needSet(attachments []dataplane.Attachment, set string) error {
	names := setNames(attachments)
	unknown := func(format string, args ...any) error {
		return &Error{Kind: UnknownSet, Message: fmt.Sprintf(format, args...)}
	}
	switch {
	case len(attachments) == 0:
		return dataplane.ErrNoFilter
	case slices.Contains(names, set):
		return nil
	case len(names) == 0:
		return unknown("the policy in force has no sets: define one, such as `%s: []`, test it in a rule, and apply that", set)
	case source.Closest(set, names) != "":
		return unknown("the policy in force has no set %q: did you mean %q?", set, source.Closest(set, names))
	}
	return unknown("the policy in force has no set %q, only %s", set, source.Abbreviate(strings.Join(names, ", ")))
}

// LiftBans ends the chosen bans, and returns how many of them were in force.
func (c *Controller) LiftBans(ctx context.Context, chosen func(Ban) bool) (lifted int, warnings warning.List, err error) {
	warnings, err = c.transact(ctx, func(t *transaction) (err error) {
		lifted, err = t.kernel.LiftBans(ctx, chosen)
		return err
	})
	return lifted, warnings, err
}
