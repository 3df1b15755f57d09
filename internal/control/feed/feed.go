// Package feed downloads the lists that a policy names by URL, and keeps the last good copy of each.
//
// Commands and the daemon share the copies with no lock, so that no download can hold up a change. Each file is replaced whole.
package feed

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/baleen-xdp/baleen/internal/lang/bundle"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
)

// A State is what is known of a feed.
type State struct {
	List   string `json:"list"`
	Origin string `json:"origin"`
	// Good is the last good copy, and Held one that waits to be accepted.
	Good Copy `json:"good,omitzero"`
	Held Copy `json:"held,omitzero"`
	// Tried is the time of the last download. Problem says why that was not taken, and Failures how many in a row have failed.
	Tried    time.Time `json:"tried"`
	Problem  string    `json:"problem,omitempty"`
	Failures int       `json:"failures,omitempty"`
}

// A Copy describes one download.
type Copy struct {
	Digest bundle.Digest `json:"digest"`
	policy.Extent
	validators
	// Current is when the server last had it.
	Current time.Time `json:"current"`
}

// IsDue reports whether it is time for a download.
func (s State) IsDue(f *policy.Feed, now time.Time) bool {
	const firstPause, mostDoublings = 5 * time.Second, 20
	pause := f.Refresh
	if s.Failures > 0 {
		pause = min(pause, firstPause<<min(s.Failures-1, mostDoublings))
	}
	return now.Sub(s.Tried).Abs() >= pause // the clock may have been set back
}

// Get returns the last good copy. It downloads if there is none or, with fresh, if that is due.
// The doubt says why the copy may be outdated.
func (s Store) Get(ctx context.Context, f *policy.Feed, fresh bool) (content []byte, doubt, err error) {
	state := s.State(f.ID())
	content, err = s.Content(f.ID(), state.Good)
	if err != nil {
		state = State{}
	}
	if err != nil || fresh && state.IsDue(f, time.Now()) {
		var latest []byte
		state, latest = state.refreshed(ctx, f)
		if state.Good.Digest == "" {
			return nil, nil, errors.New(state.Problem)
		}
		if doubt = s.save(f.ID(), state, latest); latest != nil && state.Problem == "" {
			content = latest
		}
	}
	if state.Problem != "" {
		doubt = fmt.Errorf("%s, so the copy from %s stays", state.Problem, state.Good.Current.Local().Format(time.RFC3339))
	}
	return content, doubt, ctx.Err()
}

// Refresh downloads a feed, whether that is due or not. A bad download is no error, but the state's problem.
func (s Store) Refresh(ctx context.Context, f *policy.Feed) (State, error) {
	was := s.State(f.ID())
	state, latest := was.refreshed(ctx, f)
	if now := s.State(f.ID()); now.Good.Digest != was.Good.Digest || ctx.Err() != nil { // a command has accepted or downloaded a copy meanwhile
		return now, ctx.Err()
	}
	return state, s.save(f.ID(), state, latest)
}

// refreshed also returns the content of a new copy, be that good or held.
func (s State) refreshed(ctx context.Context, f *policy.Feed) (State, []byte) {
	s.List, s.Origin, s.Tried = f.List, f.Origin, time.Now().UTC()
	content, validators, err := download(ctx, f.URL, s.Good.validators)
	latest := Copy{bundle.DigestOf(content), s.Good.Extent, validators, s.Tried}
	switch {
	case errors.Is(err, errUnchanged), err == nil && latest.Digest == s.Good.Digest:
		latest.Digest, content, err = s.Good.Digest, nil, nil
	case err == nil:
		latest.Extent, err = f.Measure(ctx, content)
	}
	if err != nil {
		s.Problem, s.Failures = err.Error(), s.Failures+1
		return s, nil
	}
	s.Held, s.Problem, s.Failures = Copy{}, "", 0
	if s.Good.Digest != "" {
		s.Problem = excessiveChange(s.Good.Extent, latest.Extent, f.MaxChange)
	}
	if s.Problem == "" {
		s.Good = latest
	} else {
		s.Held = latest
	}
	return s, content
}

func excessiveChange(old, latest policy.Extent, most float64) string {
	for _, c := range []struct {
		what        string
		old, latest float64
	}{{"entries", old.Entries, latest.Entries}, {"IPv4 addresses", old.IPv4, latest.IPv4}, {"IPv6 addresses", old.IPv6, latest.IPv6}} {
		if min(c.old, c.latest) < (1-most)*max(c.old, c.latest) {
			return fmt.Sprintf("the list has gone from %.10g to %.10g %s, and waits for `baleen feed accept`", c.old, c.latest, c.what)
		}
	}
	return ""
}

// Accept makes the held copy the good one, and reports whether there was one.
func (s Store) Accept(id string) (bool, error) {
	state := s.State(id)
	if state.Held.Digest == "" {
		return false, nil
	}
	state.Good, state.Held, state.Problem = state.Held, Copy{}, ""
	return true, s.save(id, state, nil)
}
