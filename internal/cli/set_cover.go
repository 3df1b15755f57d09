package cli

import (
	"fmt"
	"net/netip"
	"reflect"
	"slices"

	"go4.org/netipx"

	"github.com/baleen-xdp/baleen/internal/escape"
	"github.com/baleen-xdp/baleen/internal/lang/bundle"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/service/overlay"
)

// A listing is a set as one of the policies in force gives it.
type listing struct {
	manifest  bundle.Manifest
	addresses *netipx.IPSet
	// entries are only those that overlap what was asked about.
	entries []policy.SetEntry
}

// listings reads the stored policies again, for their files may have changed since they were applied.
func (a *app) listings(set string, about ...netipx.IPRange) ([]listing, error) {
	var builder netipx.IPSetBuilder
	for _, r := range about {
		builder.AddRange(r)
	}
	asked, err := builder.IPSet()
	if err != nil {
		return nil, err
	}
	bundles, err := a.bundlesInForce()
	if err != nil {
		return nil, err
	}
	var listings []listing
	for _, b := range bundles {
		l := listing{manifest: b.Manifest}
		p, err := b.Thaw(a.ctx, policy.Options{SeenEntry: func(entry policy.SetEntry) {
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

func (a *app) bundlesInForce() (bundles []*bundle.Bundle, err error) {
	folder := a.setsFolder()
	unlock, err := folder.Lock()
	if err != nil {
		return nil, err
	}
	defer unlock()
	record, err := folder.Read()
	if err != nil {
		return nil, err
	}
	for _, name := range record.Names() {
		applied := record.Interfaces[name].InForce
		if applied == nil || slices.ContainsFunc(bundles, func(b *bundle.Bundle) bool { return reflect.DeepEqual(b.Manifest, applied.Manifest) }) {
			continue
		}
		b, err := folder.Bundle(applied.Manifest)
		if err != nil {
			return nil, err
		}
		bundles = append(bundles, b)
	}
	return bundles, nil
}

func placeOf(entry policy.SetEntry) string {
	at := entry.Text.Position()
	return fmt.Sprintf("%s:%d", at.File, at.Line)
}

func spellRange(r netipx.IPRange) string {
	if r.From() == r.To() {
		return r.From().String()
	}
	if prefix, is := r.Prefix(); is {
		return prefix.String()
	}
	return r.String()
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
func (a *app) explainAbsent(set string, prefix netip.Prefix, added overlay.Entries) error {
	if _, found := added.FindOfFleet(set, prefix); found {
		return fmt.Errorf("%s was added to %s on the whole fleet: delete it with `baleen fleet set del`", prefix, set)
	}
	if len(added) == 0 {
		if err := a.needSet(set); err != nil {
			return err
		}
	}
	listings, err := a.listings(set, netipx.RangeOfPrefix(prefix))
	if err != nil {
		return err
	}
	if entry, found := listedCover(listings, prefix); found {
		return fmt.Errorf("%s was not added to %s, but comes from the entry %s at %s: remove it there, or list it under `except`, and apply the policy",
			prefix, set, spellRange(entry.Addresses), placeOf(entry))
	}
	if entry, found := addedCover(added, prefix); found {
		return fmt.Errorf("%s is not an entry of %s, but overlaps %s, which is: entries are deleted as they were added", prefix, set, entry.Prefix)
	}
	return fmt.Errorf("%s is not in %s, so nothing was deleted", prefix, set)
}

// warnStillCovered keeps the operator from believing that an address has left the set. It names only the first.
func (a *app) warnStillCovered(set string, deleted []netip.Prefix, added overlay.Entries) {
	ranges := make([]netipx.IPRange, len(deleted))
	for i, prefix := range deleted {
		ranges[i] = netipx.RangeOfPrefix(prefix)
	}
	listings, err := a.listings(set, ranges...)
	if err != nil {
		a.warn("cannot tell whether the policy lists them too: %v", err)
	}
	for _, prefix := range deleted {
		if entry, found := listedCover(listings, prefix); found {
			a.warn("%s still has the entry %s, from %s", set, spellRange(entry.Addresses), placeOf(entry))
			return
		}
		if entry, found := addedCover(added, prefix); found {
			a.warn("%s still has the added entry %s%s", set, entry.Prefix, origin(entry))
			return
		}
	}
}

func (a *app) testSet(set string, operands []string) error {
	ranges, err := a.parseRanges(operands)
	if err != nil {
		return err
	}
	if err := a.needSet(set); err != nil {
		return err
	}
	listings, err := a.listings(set, ranges...)
	if err != nil {
		return err
	}
	if len(listings) == 0 {
		return fmt.Errorf("the state folder has no copy of the policy that defines %s: apply it again", set)
	}
	added, err := a.setsFolder().Added().Read()
	if err != nil {
		return err
	}
	allIn := true
	for _, l := range listings {
		if len(listings) > 1 {
			a.printf("under %s:\n", escape.Line(l.manifest.Name))
		}
		for _, r := range ranges {
			allIn = a.printCovers(set, r, l, added.Of(set)) && allIn
		}
	}
	if !allIn {
		return errAnswerIsNo
	}
	return nil
}

// printCovers reports whether all of a range is in the set.
func (a *app) printCovers(set string, r netipx.IPRange, l listing, added overlay.Entries) bool {
	var lines []string
	var builder netipx.IPSetBuilder
	builder.AddSet(l.addresses)
	for _, entry := range added {
		if !netipx.RangeOfPrefix(entry.Prefix).Overlaps(r) {
			continue
		}
		builder.AddPrefix(entry.Prefix)
		line := fmt.Sprint(entry.Prefix, " was added", origin(entry))
		if !entry.Expires.IsZero() {
			line += ", and expires in " + newAddedRow(entry).left()
		}
		lines = append(lines, line)
	}
	for _, entry := range l.entries {
		how := "listed"
		if entry.Except {
			how = "excepted"
		}
		if entry.Addresses.Overlaps(r) {
			lines = append(lines, fmt.Sprintf("%s is %s at %s", spellRange(entry.Addresses), how, placeOf(entry)))
		}
	}
	whole, _ := builder.IPSet() // fails only for an invalid prefix
	answer := "not in"
	if whole.ContainsRange(r) {
		answer = "in"
	} else if whole.OverlapsRange(r) {
		answer = "partly in"
	}
	a.printf("%s is %s %s\n", spellRange(r), answer, escape.Line(set))
	for _, line := range lines {
		a.printf("  %s\n", escape.Line(line))
	}
	return whole.ContainsRange(r)
}
