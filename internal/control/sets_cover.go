package control

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"

	"go4.org/netipx"

	"github.com/baleen-xdp/baleen/internal/lang/bundle"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/service/overlay"
	"github.com/baleen-xdp/baleen/internal/warning"
)

// A listing is a set as one of the policies in force gives it.
type listing struct {
	policy    string
	addresses *netipx.IPSet
	// entries are only those that overlap what was asked about.
	entries []policy.SetEntry
}

// listings reads the stored policies again, for their files may have changed since they were applied.
func (c *Controller) listings(ctx context.Context, set string, asked *netipx.IPSet) ([]listing, error) {
	var bundles []*bundle.Bundle
	_, err := c.transact(ctx, func(t *transaction) error {
		for _, group := range t.policiesInForce() {
			b, err := t.folder.Bundle(group.applied.Manifest)
			if err != nil {
				return err
			}
			bundles = append(bundles, b)
		}
		return cmp.Or(t.lockErr, t.readErr)
	})
	if err != nil {
		return nil, err
	}
	var listings []listing
	for _, b := range bundles {
		l := listing{policy: b.Name}
		p, err := b.Thaw(ctx, policy.Options{SeenEntry: func(entry policy.SetEntry) {
			if entry.Set == set && asked.OverlapsRange(entry.Addresses) {
				l.entries = append(l.entries, entry)
			}
		}})
		if err != nil {
			return nil, err
		}
		if found := p.Sets[set]; found != nil {
			l.addresses = found.Addresses
			listings = append(listings, l)
		}
	}
	return listings, nil
}

// PlaceOf returns the file and line of an entry.
func PlaceOf(entry policy.SetEntry) string {
	at := entry.Text.Position()
	return fmt.Sprintf("%s:%d", at.File, at.Line)
}

// SpellRange writes a range as an address or a prefix where it is one.
func SpellRange(r netipx.IPRange) string {
	if r.From() == r.To() {
		return r.From().String()
	}
	if prefix, is := r.Prefix(); is {
		return prefix.String()
	}
	return r.String()
}

// SpellOrigin is what follows an added entry to say that it is the fleet's.
func SpellOrigin(entry overlay.Entry) string {
	if entry.Fleet {
		return " (fleet)"
	}
	return ""
}

// listedCover finds an entry of a policy that puts some of a prefix in the set.
func listedCover(listings []listing, prefix netip.Prefix) (policy.SetEntry, bool) {
	for _, l := range listings {
		for _, entry := range l.entries {
			if !entry.Except && entry.Addresses.Overlaps(netipx.RangeOfPrefix(prefix)) && l.addresses.OverlapsPrefix(prefix) {
				return entry, true
			}
		}
	}
	return policy.SetEntry{}, false
}

func addedCover(added overlay.Entries, prefix netip.Prefix) (overlay.Entry, bool) {
	for _, entry := range added {
		if entry.Prefix.Overlaps(prefix) {
			return entry, true
		}
	}
	return overlay.Entry{}, false
}

// explainAbsent says why a prefix that was not added cannot be deleted.
func (c *Controller) explainAbsent(ctx context.Context, set string, prefix netip.Prefix, added overlay.Entries) error {
	if _, found := added.FindOfFleet(set, prefix); found {
		return fmt.Errorf("%s was added to %s on the whole fleet: delete it with `baleen fleet set del`", prefix, set)
	}
	if len(added) == 0 {
		if err := c.NeedSet(ctx, set); err != nil {
			return err
		}
	}
	listings, err := c.listings(ctx, set, setOf([]netip.Prefix{prefix}))
	if err != nil {
		return err
	}
	if entry, found := listedCover(listings, prefix); found {
		return fmt.Errorf("%s was not added to %s, but comes from the entry %s at %s: remove it there, or list it under `except`, and apply the policy",
			prefix, set, SpellRange(entry.Addresses), PlaceOf(entry))
	}
	if entry, found := addedCover(added, prefix); found {
		return fmt.Errorf("%s is not an entry of %s, but overlaps %s, which is: entries are deleted as they were added", prefix, set, entry.Prefix)
	}
	return absent("%s is not in %s, so nothing was deleted", prefix, set)
}

// stillCovered keeps the operator from believing that an address has left the set. It names only the first.
func (c *Controller) stillCovered(ctx context.Context, set string, deleted []netip.Prefix, added overlay.Entries) (warnings warning.List) {
	listings, err := c.listings(ctx, set, setOf(deleted))
	if err != nil {
		warnings.Addf(warning.Record, "cannot tell whether the policy lists them too: %v", err)
	}
	for _, prefix := range deleted {
		if entry, found := listedCover(listings, prefix); found {
			warnings.Addf(warning.Filter, "%s still has the entry %s, from %s", set, SpellRange(entry.Addresses), PlaceOf(entry))
			break
		}
		if entry, found := addedCover(added, prefix); found {
			warnings.Addf(warning.Filter, "%s still has the added entry %s%s", set, entry.Prefix, SpellOrigin(entry))
			break
		}
	}
	return warnings
}

// A SetTest is the answer of one of the policies in force, with a Cover for each range that was asked about.
type SetTest struct {
	Policy string
	Covers []Cover
}

// A Cover says how much of a range is in a set, and which entries overlap it.
type Cover struct {
	Range      netipx.IPRange
	Whole, Any bool
	Added      overlay.Entries
	Listed     []policy.SetEntry
}

// TestSet looks ranges up in a set.
func (c *Controller) TestSet(ctx context.Context, set string, ranges []netipx.IPRange) ([]SetTest, error) {
	if err := c.NeedSet(ctx, set); err != nil {
		return nil, err
	}
	var prefixes []netip.Prefix
	for _, r := range ranges {
		prefixes = r.AppendPrefixes(prefixes)
	}
	listings, err := c.listings(ctx, set, setOf(prefixes))
	if err != nil {
		return nil, err
	}
	if len(listings) == 0 {
		return nil, fmt.Errorf("the state folder has no copy of the policy that defines %s: apply it again", set)
	}
	added, err := c.folder.Added().Read()
	if err != nil {
		return nil, err
	}
	tests := make([]SetTest, len(listings))
	for i, l := range listings {
		tests[i] = l.test(ranges, added.Of(set))
	}
	return tests, nil
}

func (l listing) test(ranges []netipx.IPRange, added overlay.Entries) SetTest {
	test, whole := SetTest{Policy: l.policy}, withEntries(l.addresses, added)
	for _, r := range ranges {
		test.Covers = append(test.Covers, Cover{
			Range: r, Whole: whole.ContainsRange(r), Any: whole.OverlapsRange(r),
			Added:  slices.DeleteFunc(slices.Clone(added), func(e overlay.Entry) bool { return !netipx.RangeOfPrefix(e.Prefix).Overlaps(r) }),
			Listed: slices.DeleteFunc(slices.Clone(l.entries), func(e policy.SetEntry) bool { return !e.Addresses.Overlaps(r) }),
		})
	}
	return test
}
