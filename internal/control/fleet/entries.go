package fleet

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	etcd "go.etcd.io/etcd/client/v3"

	"github.com/baleen-xdp/baleen/internal/duration"
	"github.com/baleen-xdp/baleen/internal/service/overlay"
	"github.com/baleen-xdp/baleen/internal/source"
)

const (
	// maxEntries leaves half of a node's room to its own entries.
	maxEntries = overlay.MaxEntries / 2
	// leaseGrace makes the lease of an entry or a rule outlast its TTL. The lease only tidies up: each node goes by its own clock.
	leaseGrace = time.Minute
	// MaxTTL is well within what a lease can be.
	MaxTTL = 3650 * duration.Day
)

type storedEntry struct {
	versioned
	Expires time.Time `json:"expires,omitzero"`
}

func entryPath(set string, prefix netip.Prefix) string {
	return entriesPrefix + set + "/" + prefix.String()
}

// decodeEntry returns zero for one that is damaged.
func decodeEntry(it item) overlay.Entry {
	set, text, _ := strings.Cut(strings.TrimPrefix(it.path, entriesPrefix), "/")
	prefix, err := netip.ParsePrefix(text)
	var stored storedEntry
	if err != nil || set == "" || entryPath(set, prefix.Masked()) != it.path || decode(it.value, &stored) != nil {
		return overlay.Entry{}
	}
	return overlay.Entry{Set: set, Prefix: prefix, Expires: stored.Expires, Fleet: true}
}

// liveEntries leaves out those that have expired, and the damaged ones, of which it returns the paths.
func (p *plan) liveEntries() (entries overlay.Entries, damaged []string, err error) {
	for path, entry := range p.entries {
		if entry.Set == "" {
			damaged = append(damaged, path)
		} else {
			entries = append(entries, entry)
		}
	}
	slices.Sort(damaged)
	entries, err = overlay.Entries{}.With(entries.At(time.Now())...)
	return entries, damaged, err
}

// Entries lists what has been added to the group's sets.
func (g *Group) Entries(ctx context.Context) (overlay.Entries, error) {
	p, _, err := g.readPlan(ctx, entriesPrefix)
	if err != nil {
		return nil, err
	}
	entries, damaged, err := p.liveEntries()
	for _, path := range damaged {
		g.Warn("nodes ignore the damaged key %s", g.key(path))
	}
	return entries, err
}

// An UnknownSetError says that the current revision lacks a set.
type UnknownSetError struct{ error }

func (c *change) needSet(set string) error {
	for _, r := range c.plan.releases() {
		switch closest := source.Closest(set, r.Sets); {
		case r.Damage() != nil:
			continue
		case slices.Contains(r.Sets, set):
			return nil
		case closest != "":
			return UnknownSetError{fmt.Errorf("revision %d has no set %q: did you mean %q?", r.Number, set, closest)}
		default:
			return UnknownSetError{fmt.Errorf("revision %d has no set %q: define it, such as `%[2]s: []`, test it in a rule, and push that", r.Number, set)}
		}
	}
	return c.errNoRevision()
}

// Add puts distinct prefixes in a set on every node, for good if ttl is 0. One that is there already takes the new expiry.
func (g *Group) Add(ctx context.Context, set string, prefixes []netip.Prefix, ttl time.Duration) error {
	return g.change(ctx, func(c *change) error {
		if err := c.needSet(set); err != nil {
			return err
		}
		entries, err := g.Entries(ctx)
		if err != nil {
			return err
		}
		stored, count := storedEntry{versioned: thisFormat}, len(entries)
		var lease etcd.LeaseID
		if ttl > 0 {
			stored.Expires = time.Now().Add(ttl).UTC()
			if lease, err = g.grant(ctx, ttl+leaseGrace); err != nil {
				return err
			}
		}
		var puts []etcd.Op
		for _, prefix := range prefixes {
			if old, there := entries.FindOfFleet(set, prefix); !there {
				count++
			} else if old.Expires.IsZero() && ttl > 0 {
				g.Warn("%s was in %s for good, and now expires", prefix, set)
			}
			puts = append(puts, etcd.OpPut(g.key(entryPath(set, prefix)), encode(stored), etcd.WithLease(lease)))
		}
		if count > maxEntries {
			return fmt.Errorf("that makes %d added entries, and the limit is %d: put long lists in a file of the policy", count, maxEntries)
		}
		return c.publish(ctx, puts...)
	})
}

// Delete takes distinct prefixes out of a set, as they were added. If one is not there, nothing changes.
func (g *Group) Delete(ctx context.Context, set string, prefixes []netip.Prefix) error {
	return g.change(ctx, func(c *change) error {
		p, _, err := g.readPlan(ctx, entriesPrefix+set+"/")
		if err != nil {
			return err
		}
		var deletes []etcd.Op
		for _, prefix := range prefixes {
			path := entryPath(set, prefix)
			if _, there := p.entries[path]; !there {
				return fmt.Errorf("%s was not added to %s, so nothing was deleted: see `baleen fleet set list`; an entry of the policy goes with a push", prefix, set)
			}
			delete(p.entries, path)
			deletes = append(deletes, etcd.OpDelete(g.key(path)))
		}
		if err := c.publish(ctx, deletes...); err != nil {
			return err
		}
		left, _, err := p.liveEntries()
		if i := slices.IndexFunc(left, func(entry overlay.Entry) bool { return slices.ContainsFunc(prefixes, entry.Prefix.Overlaps) }); i >= 0 {
			g.Warn("%s still has the added entry %s", set, left[i].Prefix)
		}
		return err
	})
}
