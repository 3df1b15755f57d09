// Package overlay holds the entries that are added to a policy's sets while it runs.
//
// The entries are stored in a file. The kernel has a copy, in one trie for all sets. A filter looks there only for a set
// whose flag is up. Keys and flags are derived from the set's name, so they stay valid when the policy changes.
package overlay

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"time"
)

// MaxEntries bounds the entries of all sets together, since each change rewrites the file.
const MaxEntries = 1 << 16

// An Entry is a prefix that was added to a set.
type Entry struct {
	Set    string       `json:"set"`
	Prefix netip.Prefix `json:"prefix"`
	// Expires is zero for an entry that stays.
	Expires time.Time `json:"expires,omitzero"`
	// Fleet is set if it came from etcd. It may have the prefix of one that did not, and each ends by itself.
	Fleet bool `json:"fleet,omitempty"`
}

// compare puts a prefix before those that it covers.
func compare(a, b Entry) int {
	if a.Set != b.Set {
		return cmp.Compare(a.Set, b.Set)
	}
	order := cmp.Or(a.Prefix.Addr().Compare(b.Prefix.Addr()), cmp.Compare(a.Prefix.Bits(), b.Prefix.Bits()))
	switch {
	case order != 0 || a.Fleet == b.Fleet:
		return order
	case a.Fleet:
		return 1
	}
	return -1
}

// Entries are in order of set and address, and have each prefix of a set once from this host and once from a fleet.
// Their methods leave them as they are.
type Entries []Entry

// With adds entries. One that is there already takes the new expiry.
func (e Entries) With(added ...Entry) (Entries, error) {
	all := slices.Concat(Entries(added), e)
	for _, entry := range added {
		if entry.Set == "" || !entry.Prefix.IsValid() || entry.Prefix != entry.Prefix.Masked() {
			return nil, fmt.Errorf("%s is no entry for the set %q", entry.Prefix, entry.Set)
		}
	}
	slices.SortStableFunc(all, compare)
	all = slices.CompactFunc(all, func(a, b Entry) bool { return compare(a, b) == 0 })
	if len(all) > MaxEntries {
		return nil, fmt.Errorf("that makes %d added entries, and the limit is %d: put long lists in a file of the policy", len(all), MaxEntries)
	}
	return all, nil
}

// WithFleet replaces all the entries that came from a fleet.
func (e Entries) WithFleet(entries Entries) (Entries, error) {
	return e.where(func(entry Entry) bool { return !entry.Fleet }).With(entries...)
}

// Find returns this host's entry of exactly this prefix.
func (e Entries) Find(set string, prefix netip.Prefix) (Entry, bool) {
	return e.find(Entry{Set: set, Prefix: prefix})
}

// FindOfFleet returns the fleet's entry of exactly this prefix.
func (e Entries) FindOfFleet(set string, prefix netip.Prefix) (Entry, bool) {
	return e.find(Entry{Set: set, Prefix: prefix, Fleet: true})
}

func (e Entries) find(like Entry) (Entry, bool) {
	if i, found := slices.BinarySearchFunc(e, like, compare); found {
		return e[i], true
	}
	return Entry{}, false
}

// Without removes this host's entries of exactly these prefixes.
func (e Entries) Without(set string, prefixes ...netip.Prefix) Entries {
	gone := map[netip.Prefix]bool{}
	for _, prefix := range prefixes {
		gone[prefix] = true
	}
	return e.where(func(entry Entry) bool { return entry.Set != set || entry.Fleet || !gone[entry.Prefix] })
}

// Of returns the entries of one set.
func (e Entries) Of(set string) Entries {
	return e.where(func(entry Entry) bool { return entry.Set == set })
}

// At returns the entries that have not expired.
func (e Entries) At(now time.Time) Entries {
	return e.where(func(entry Entry) bool { return entry.Expires.IsZero() || entry.Expires.After(now) })
}

func (e Entries) where(keep func(Entry) bool) Entries {
	return slices.DeleteFunc(slices.Clone(e), func(entry Entry) bool { return !keep(entry) })
}
