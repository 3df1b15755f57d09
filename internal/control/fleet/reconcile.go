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
	"github.com/baleen-xdp/baleen/internal/retry"
)

const (
	reconcileInterval = time.Second
	// What has failed is tried again, since the cause may have been the node's, such as a full disk.
	firstRetry, longestRetry = 10 * time.Second, 10 * time.Minute
	// These keep a status small.
	maxErrorText, maxFailures = 1000, 3
)

// A reconciler brings the host in line with the plan.
type reconciler struct {
	*Follower
	failed map[attempt]*failedAttempt
	// fetched is a revision that the host could not take yet, kept so that it is not fetched again.
	fetched *bundle.Bundle

	// rulesTriedOn is the state of the host when it was last given the rules.
	rulesTriedOn HostState

	entryProblems, ruleProblems              []string
	entriesRetry, rulesRetry, endCanaryRetry retry.Backoff
	fetchErrors, endCanaryErrors             errorLog
}

// An attempt is a revision under one write of its mark. A revision that is released again is a new attempt.
type attempt struct {
	bundle.Revision
	marked int64
}

func (r *Revision) attempt() attempt { return attempt{r.id(), r.marked} }

type failedAttempt struct {
	reason string
	retry.Backoff
}

func newReconciler(f *Follower) *reconciler {
	return &reconciler{
		Follower: f, failed: map[attempt]*failedAttempt{},
		entriesRetry: retry.Backoff{First: firstRetry}, endCanaryRetry: retry.Backoff{First: firstRetry},
		rulesRetry: retry.Backoff{First: firstRetry, Longest: time.Minute},
	}
}

func (c *reconciler) run(ctx context.Context) {
	var last HostState
	for ticks := time.Tick(reconcileInterval); ctx.Err() == nil; {
		var candidates []Revision
		var g *Group
		var lastContact time.Time
		c.locked(func() { candidates, g, lastContact = c.candidates(), c.connection, c.lastContact })
		// With no revision, etcd may have lost its data or the group may be mistyped. Neither should remove entries or rules.
		if len(candidates) > 0 {
			c.syncEntries(ctx)
			c.syncRules(ctx) // they do not wait for a revision to load
		}
		c.endStaleCanary(ctx, candidates, lastContact)
		failures := c.syncRevision(ctx, g, candidates)
		if len(candidates) > 0 {
			c.syncRules(ctx)
		}

		now, problems := c.host.State(), slices.Concat(c.entryProblems, c.ruleProblems)
		changed := !now.equal(last)
		last = now
		c.locked(func() {
			changed = changed || !slices.Equal(c.failures, failures) || !slices.Equal(c.problems, problems)
			c.failures, c.problems = failures, problems
		})
		if changed {
			signal(c.hostChanged)
		}
		select {
		case <-ctx.Done():
		case <-c.planChanged:
		case <-ticks:
		}
	}
}

// candidates are the revisions that this node may run, best first. The caller holds the lock.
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

func (c *reconciler) syncEntries(ctx context.Context) {
	var copied *plan
	c.locked(func() {
		if c.entriesChanged || c.entriesRetry.Failing() && c.entriesRetry.Due() {
			copied, c.entriesChanged = &plan{entries: maps.Clone(c.plan.entries)}, false
		}
	})
	if copied == nil {
		return
	}
	entries, damaged, err := copied.liveEntries()
	if err == nil {
		err = c.host.SetEntries(ctx, entries)
	}
	c.entryProblems = damageProblems(damaged)
	if err == nil || ctx.Err() != nil {
		c.entriesRetry.Reset()
		return
	}
	c.Log.Error("cannot take the fleet's entries", "error", err)
	c.entryProblems = append(c.entryProblems, truncate("the fleet's entries: "+err.Error()))
	c.entriesRetry.Failed()
}

func damageProblems(paths []string) []string {
	if len(paths) == 0 {
		return nil
	}
	return []string{truncate(fmt.Sprintf("ignoring the damaged key %s, of %d in all", paths[0], len(paths)))}
}

// syncRules also acts when the host has changed, since what a rule drops depends on the sets of the policy behind it.
func (c *reconciler) syncRules(ctx context.Context) {
	state := c.host.State()
	var copied *plan
	c.locked(func() {
		if c.rulesChanged || !state.equal(c.rulesTriedOn) || c.rulesRetry.Failing() && c.rulesRetry.Due() {
			copied, c.rulesChanged = &plan{rules: maps.Clone(c.plan.rules)}, false
		}
	})
	if copied == nil {
		return
	}
	rules, damaged := copied.liveRules()
	leftOut, err := c.host.SetRules(ctx, rules)
	if c.rulesTriedOn = state; ctx.Err() != nil {
		return
	}
	if len(leftOut) > maxFailures {
		leftOut = append(leftOut[:maxFailures], fmt.Errorf("%d of the fleet's %d rules are not in force", len(leftOut), len(rules)))
	}
	if err != nil {
		leftOut = append(leftOut, fmt.Errorf("the fleet's rules: %w", err))
	}
	problems := damageProblems(damaged)
	for _, why := range leftOut {
		if problems = append(problems, truncate(why.Error())); !slices.Contains(c.ruleProblems, truncate(why.Error())) {
			c.Log.Warn("cannot take all of the fleet's rules", "error", why)
		}
	}
	if c.ruleProblems = problems; len(leftOut) == 0 {
		c.rulesRetry.Reset()
	} else {
		c.rulesRetry.Failed()
	}
}

// endStaleCanary leaves a canary revision that the plan has withdrawn. It also does so when etcd is lost for a lease's
// time, since the revision itself may have cut the node off.
func (c *reconciler) endStaleCanary(ctx context.Context, candidates []Revision, lastContact time.Time) {
	state := c.host.State()
	if !state.Canary || !c.endCanaryRetry.Due() {
		return
	}
	if i := slices.IndexFunc(candidates, func(r Revision) bool { return r.id() == state.Revision && r.Damage() == nil }); i >= 0 {
		running := candidates[i]
		if running.Phase == Released || time.Since(lastContact) < leaseTime {
			return
		}
		failed := &failedAttempt{"it lost etcd during the trial", retry.Backoff{First: longestRetry}}
		failed.Failed()
		c.failed[running.attempt()] = failed
		c.Log.Warn("lost etcd while trying a revision", "revision", running.Number)
	}
	err := c.host.EndCanary(ctx)
	c.endCanaryErrors.note(c.Log, "cannot go back from the canary", err)
	if err != nil {
		c.endCanaryRetry.Failed()
	}
}

// syncRevision goes down the candidates until one is in force, and returns why those before it are not.
func (c *reconciler) syncRevision(ctx context.Context, g *Group, candidates []Revision) (failures []Failure) {
	maps.DeleteFunc(c.failed, func(a attempt, _ *failedAttempt) bool {
		return !slices.ContainsFunc(candidates, func(r Revision) bool { return a == r.attempt() })
	})
	for _, r := range candidates {
		if c.host.State().runs(r) {
			break
		}
		failed := c.failed[r.attempt()]
		if failed == nil || failed.Due() {
			failed = c.try(ctx, g, r)
		}
		if failed == nil {
			break
		}
		if len(failures) < maxFailures {
			failures = append(failures, Failure{r.Number, failed.reason, r.marked})
		}
	}
	return failures
}

func (s HostState) runs(r Revision) bool {
	if r.Damage() != nil && r.Number == s.Revision.Number && !s.Canary {
		return true // the host's own copy is whole
	}
	return r.id() == s.Revision && s.Canary == (r.Phase == InCanary)
}

// try returns nil if the revision is now in force, or if the fault is not the revision's, so that an older one would do no better.
func (c *reconciler) try(ctx context.Context, g *Group, r Revision) *failedAttempt {
	err := c.adopt(ctx, g, r)
	switch {
	case err == nil:
		delete(c.failed, r.attempt())
		return nil
	case errors.Is(err, ErrNotNow) || ctx.Err() != nil:
		return nil
	case errors.As(err, &etcdError{}):
		c.fetchErrors.note(c.Log, "cannot fetch a revision", err)
		return nil
	}
	failed := c.failed[r.attempt()]
	if failed == nil {
		failed = &failedAttempt{Backoff: retry.Backoff{First: firstRetry, Longest: longestRetry}}
		c.failed[r.attempt()] = failed
	}
	failed.Failed()
	if reason := truncate(err.Error()); reason != failed.reason {
		failed.reason = reason
		c.Log.Error("cannot take a revision", "revision", r.Number, "error", err)
	}
	return failed
}

func (c *reconciler) adopt(ctx context.Context, g *Group, r Revision) error {
	if err := r.Damage(); err != nil {
		return err
	}
	b := c.fetched
	c.fetched = nil
	if b == nil || b.Revision != r.id() {
		if g == nil {
			return ErrNotNow
		}
		var err error
		if b, err = g.fetch(ctx, &r, c.host.Contents(ctx)); err != nil {
			return err
		}
	}
	err := c.host.Adopt(ctx, b, r.Phase == InCanary)
	if errors.Is(err, ErrNotNow) {
		c.fetched = b
	}
	return err
}

func truncate(text string) string {
	if len(text) > maxErrorText {
		return strings.ToValidUTF8(text[:maxErrorText], "") + "..."
	}
	return text
}
