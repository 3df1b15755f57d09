package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/baleen-xdp/baleen/client"
	"github.com/baleen-xdp/baleen/internal/control/feed"
	"github.com/baleen-xdp/baleen/internal/control/state"
	"github.com/baleen-xdp/baleen/internal/lang/bundle"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/warning"
)

// A Feed is one of a policy in force.
type Feed struct {
	ID string
	feed.State
	// InForce is set if the filters have its last good copy.
	InForce bool
}

// Summary is the feed as `status` and the API show it.
func (f Feed) Summary() client.Feed {
	return client.Feed{
		List: f.List, Origin: f.Origin, AgeSeconds: int64(time.Since(f.Good.Current).Seconds()),
		InForce: f.InForce, Held: f.Held.Digest != "", Problem: f.Problem,
	}
}

// followsFeeds is false for a fleet's revision, whose copies are frozen.
func followsFeeds(applied *state.Applied) bool {
	return applied != nil && len(applied.Manifest.Feeds) > 0 && applied.Manifest.Revision == bundle.Revision{}
}

// Feeds lists them by name.
func (c *Controller) Feeds() ([]Feed, error) {
	record, err := c.folder.Read()
	byID := map[string]Feed{}
	for _, entry := range record.Interfaces {
		if !followsFeeds(entry.InForce) {
			continue
		}
		for id, digest := range entry.InForce.Manifest.Feeds {
			f, seen := byID[id]
			if !seen {
				f = Feed{id, c.folder.Feeds().State(id), true}
			}
			if f.InForce = f.InForce && digest == f.Good.Digest; f.List != "" {
				byID[id] = f
			}
		}
	}
	return slices.SortedFunc(maps.Values(byID), func(a, b Feed) int { return cmp.Or(cmp.Compare(a.List, b.List), cmp.Compare(a.ID, b.ID)) }), err
}

// AcceptFeed takes the held copies of a list's feeds as good. The daemon, or the next apply, puts them in force.
func (c *Controller) AcceptFeed(list string) error {
	feeds, err := c.Feeds()
	var accepted bool
	for _, f := range feeds {
		if f.List == list {
			was, acceptErr := c.folder.Feeds().Accept(f.ID)
			accepted, err = accepted || was, errors.Join(err, acceptErr)
		}
	}
	if err == nil && !accepted {
		return fmt.Errorf("no download of %q waits to be accepted: `baleen status` shows the feeds", list)
	}
	return err
}

// A Refresher keeps the feeds of the policies in force up to date. It is for one goroutine.
type Refresher struct {
	keeper *Keeper
	// feeds are those of each policy, by its filesDigest.
	feeds map[bundle.Digest][]*policy.Feed
	// unsaved has the states that the disk has refused, so that their downloads are still spaced out.
	unsaved map[string]feed.State
	// failed has the attempts that are not repeated before some time.
	failed map[string]time.Time
}

// NewRefresher returns one that has done nothing yet.
func (k *Keeper) NewRefresher() *Refresher {
	return &Refresher{keeper: k, unsaved: map[string]feed.State{}, failed: map[string]time.Time{}}
}

// Step downloads what is due, and loads each policy again whose copies are outdated.
// It reads none of the operator's files, which may have changes that nobody has applied.
func (r *Refresher) Step(ctx context.Context) (report Report) {
	const afterFailure = 5 * time.Minute
	maps.DeleteFunc(r.failed, func(_ string, until time.Time) bool { return time.Now().After(until) })
	record, _ := r.keeper.c.folder.Read() // the upkeep reports a record that cannot be read
	known := r.feeds
	r.feeds = map[bundle.Digest][]*policy.Feed{}
	for _, name := range record.Names() {
		entry := record.Interfaces[name]
		if !followsFeeds(entry.InForce) || entry.Pending != nil {
			continue
		}
		m := entry.InForce.Manifest
		files := filesDigest(m)
		if known[files] != nil {
			r.feeds[files] = known[files]
		}
		newer := r.download(ctx, r.feeds[files], m, &report)
		attempt := fmt.Sprint(name, entry.InForce.ID, newer)
		if _, failed := r.failed[attempt]; failed || len(newer) == 0 && r.feeds[files] != nil {
			continue
		}
		if err := r.renew(ctx, name, entry, newer, &report); err != nil && !errors.Is(err, errOvertaken) && ctx.Err() == nil {
			report.add(Event{Kind: Applied, Policy: m.Name, Cause: byFeed, Err: err})
			r.failed[attempt] = time.Now().Add(afterFailure)
		}
	}
	return report
}

// download returns the digests of the good copies that a manifest lacks, by ID.
func (r *Refresher) download(ctx context.Context, feeds []*policy.Feed, m bundle.Manifest, report *Report) map[string]bundle.Digest {
	store, newer := r.keeper.c.folder.Feeds(), map[string]bundle.Digest{}
	for _, f := range feeds {
		id := f.ID()
		now := store.State(id)
		if last := r.unsaved[id]; now.IsDue(f, time.Now()) && last.IsDue(f, time.Now()) {
			latest, err := store.Refresh(ctx, f)
			switch delete(r.unsaved, id); {
			case ctx.Err() != nil:
				return nil
			case err != nil:
				r.unsaved[id] = latest
				report.Warnings.Addf(warning.Record, "the feed of %s is not followed: %v", f.List, err)
				continue
			case latest.Problem != "" && latest.Problem != now.Problem:
				report.Warnings.Addf(warning.Policy, "the feed of %s keeps its last good copy: %s", f.List, latest.Problem)
			}
			now = latest
		}
		if now.Good.Digest != "" && now.Good.Digest != m.Feeds[id] {
			newer[id] = now.Good.Digest
		}
	}
	return newer
}

// renew learns a policy's feeds, and loads it with any newer copies.
func (r *Refresher) renew(ctx context.Context, name string, entry state.Interface, newer map[string]bundle.Digest, report *Report) error {
	c, was := r.keeper.c, entry.InForce
	b, err := c.folder.Bundle(was.Manifest)
	if err != nil {
		return err
	}
	for id, digest := range newer {
		content, err := c.folder.Feeds().Content(id, feed.Copy{Digest: digest})
		if err != nil {
			return err
		}
		b.ReplaceFeed(id, content)
	}
	p, err := b.Parse(ctx, policy.Options{Stored: len(newer) == 0})
	if err != nil {
		return err
	}
	if r.feeds[filesDigest(was.Manifest)] = p.Feeds; len(newer) == 0 {
		return nil
	}
	prepared, warnings, err := c.Prepare(ctx, Change{Bundle: b, Policy: p, Options: was.Options, Interfaces: []string{name}, Force: true, SSH: r.keeper.SSH})
	if report.Warnings.Add(warnings...); err != nil {
		return err
	}
	defer prepared.Close()
	prepared.watched = was.Watched
	return report.transact(ctx, c, func(t *transaction) error {
		if t.nameOf(prepared.indexes[0], "") != name || targetOf(name, t.record.Interfaces[name]) != targetOf(name, entry) {
			return errOvertaken
		}
		_, err := t.apply(ctx, prepared)
		if err == nil {
			report.add(Event{Kind: Applied, Policy: was.Manifest.Name, Interfaces: []string{name}, Cause: byFeed})
		}
		return err
	})
}
