package fleet

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/baleen-xdp/baleen/internal/lang/bundle"
)

const (
	steerInterval = time.Second
	// What has failed is tried again, since the cause may have been the node's, such as a full disk.
	firstRetry, longestRetry = 10 * time.Second, 10 * time.Minute
	// maxErrorText keeps a status small.
	maxErrorText = 1000
)

// steering brings the host in line with the plan.
type steering struct {
	*Follower
	setbacks map[attempt]setback
	// fetched waits for a host that cannot take it now.
	fetched *bundle.Bundle

	entryProblems              []string
	retryEntries, retryTheEnd  time.Time
	unreachable, stuckOnCanary complaint
}

// An attempt is a revision under one mark.
type attempt struct {
	bundle.Revision
	marked int64
}

type setback struct {
	text  string
	pause time.Duration
	retry time.Time
}

func (s *steering) run(ctx context.Context) {
	var last HostState
	for ticks := time.Tick(steerInterval); ctx.Err() == nil; {
		var candidates []Revision
		var g *Group
		var heard time.Time
		s.locked(func() { candidates, g, heard = s.candidates(), s.connection, s.heard })
		// An etcd that has lost its data, or a mistyped group, takes no entry away.
		if len(candidates) > 0 {
			s.steerEntries(ctx)
		}
		s.steerTrial(ctx, candidates, heard)
		failures := s.steerRevision(ctx, g, candidates)

		now := s.host.State()
		changed := now.Revision != last.Revision || now.Mode != last.Mode || !slices.Equal(now.Problems, last.Problems)
		s.locked(func() {
			changed = changed || !slices.Equal(s.failures, failures) || !slices.Equal(s.problems, s.entryProblems)
			s.failures, s.problems = failures, s.entryProblems
		})
		if last = now; changed {
			signal(s.hostChanged)
		}
		select {
		case <-ctx.Done():
		case <-s.planChanged:
		case <-ticks:
		}
	}
}

// candidates are what this node may run, best first. It needs the lock.
func (f *Follower) candidates() []Revision {
	if f.plan == nil {
		return nil
	}
	candidates := f.plan.releases()
	if c := f.plan.canary; c != nil && f.plan.revisions[c.Revision].Phase == InCanary && slices.Contains(c.Nodes, f.Node) {
		return slices.Insert(candidates, 0, f.plan.revisions[c.Revision])
	}
	return candidates
}

func (s *steering) steerEntries(ctx context.Context) {
	var copied *plan
	s.locked(func() {
		if s.entriesChanged || !s.retryEntries.IsZero() && time.Now().After(s.retryEntries) {
			copied, s.entriesChanged = &plan{entries: maps.Clone(s.plan.entries)}, false
		}
	})
	if copied == nil {
		return
	}
	entries, damaged, err := copied.liveEntries()
	if err == nil {
		err = s.host.SetEntries(ctx, entries)
	}
	s.entryProblems, s.retryEntries = nil, time.Time{}
	if len(damaged) > 0 {
		s.entryProblems = append(s.entryProblems, abridge(fmt.Sprintf("ignoring the damaged key %s, of %d in all", damaged[0], len(damaged))))
	}
	if err != nil && ctx.Err() == nil {
		s.Log.Error("cannot take the fleet's entries", "error", err)
		s.entryProblems, s.retryEntries = append(s.entryProblems, abridge("the fleet's entries: "+err.Error())), time.Now().Add(firstRetry)
	}
}

// steerTrial goes back from a revision that nobody vouches for. That needs no etcd, from which it may have cut the node off.
func (s *steering) steerTrial(ctx context.Context, candidates []Revision, heard time.Time) {
	state := s.host.State()
	if !state.Canary || time.Now().Before(s.retryTheEnd) {
		return
	}
	if i := slices.IndexFunc(candidates, func(r Revision) bool { return r.id() == state.Revision && r.Damage() == nil }); i >= 0 {
		tried := candidates[i]
		if tried.Phase == Released || time.Since(heard) < leaseTime {
			return
		}
		s.setbacks[attempt{tried.id(), tried.marked}] = setback{text: "it lost etcd during the trial", retry: time.Now().Add(longestRetry)}
		s.Log.Warn("lost etcd while trying a revision", "revision", tried.Number)
	}
	err := s.host.EndCanary(ctx)
	if s.stuckOnCanary.note(s.Log, "cannot go back from the canary", err); err != nil {
		s.retryTheEnd = time.Now().Add(firstRetry)
	}
}

// steerRevision goes down the candidates until one is in force, and returns why those before it are not.
func (s *steering) steerRevision(ctx context.Context, g *Group, candidates []Revision) (failures []Failure) {
	maps.DeleteFunc(s.setbacks, func(a attempt, _ setback) bool {
		return !slices.ContainsFunc(candidates, func(r Revision) bool { return a == attempt{r.id(), r.marked} })
	})
	for _, r := range candidates {
		state, key := s.host.State(), attempt{r.id(), r.marked}
		if r.Damage() != nil && r.Number == state.Revision.Number && !state.Canary {
			break // its own copy is whole
		} else if r.id() == state.Revision && state.Canary == (r.Phase == InCanary) {
			break
		}
		before, failed := s.setbacks[key]
		if !failed || time.Now().After(before.retry) {
			err := s.adopt(ctx, g, r)
			if err == nil {
				delete(s.setbacks, key)
				break
			}
			if errors.Is(err, ErrNotNow) || ctx.Err() != nil {
				break
			} else if errors.As(err, &etcdError{}) {
				s.unreachable.note(s.Log, "cannot fetch a revision", err)
				break
			}
			pause := min(max(2*before.pause, firstRetry), longestRetry)
			if s.setbacks[key] = (setback{abridge(err.Error()), pause, time.Now().Add(pause)}); s.setbacks[key].text != before.text {
				s.Log.Error("cannot take a revision", "revision", r.Number, "error", err)
			}
		}
		const mostFailures = 3
		if len(failures) < mostFailures {
			failures = append(failures, Failure{r.Number, s.setbacks[key].text, r.marked})
		}
	}
	return failures
}

func (s *steering) adopt(ctx context.Context, g *Group, r Revision) error {
	if err := r.Damage(); err != nil {
		return err
	}
	b := s.fetched
	if s.fetched = nil; b == nil || b.Revision != r.id() {
		if g == nil {
			return ErrNotNow
		}
		var err error
		if b, err = g.fetch(ctx, &r, s.host.Contents(ctx)); err != nil {
			return err
		}
	}
	err := s.host.Adopt(ctx, b, r.Phase == InCanary)
	if errors.Is(err, ErrNotNow) {
		s.fetched = b
	}
	return err
}

func abridge(text string) string {
	if len(text) > maxErrorText {
		return strings.ToValidUTF8(text[:maxErrorText], "") + "..."
	}
	return text
}
