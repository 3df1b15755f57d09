// Package retry spaces out the attempts at something that fails.
package retry

import (
	"context"
	"math/rand/v2"
	"time"
)

// A Backoff doubles the pause after each failure, from First up to Longest. With no Longest, the pause stays at First.
//
// A loop with one job calls Wait after a failure. A loop with other work calls Failed, and tries again once Due.
type Backoff struct {
	First, Longest time.Duration

	pause time.Duration
	next  time.Time
}

// Failed starts the next pause.
func (b *Backoff) Failed() {
	b.pause = max(b.First, min(2*b.pause, b.Longest))
	b.next = time.Now().Add(b.pause)
}

// Due reports whether the pause is over. Before any failure it is.
func (b *Backoff) Due() bool { return !time.Now().Before(b.next) }

// Failing reports whether there has been a failure since the last Reset.
func (b *Backoff) Failing() bool { return !b.next.IsZero() }

// Reset forgets the failures.
func (b *Backoff) Reset() { b.pause, b.next = 0, time.Time{} }

// Wait notes a failure and sleeps through its pause, with Jitter. It returns false if the context has ended.
func (b *Backoff) Wait(ctx context.Context) bool {
	b.Failed()
	return Sleep(ctx, Jitter(b.pause))
}

// Sleep returns false, without delay, if the context ends first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// Jitter returns between half of d and all of it, so that a thousand nodes do not act at once.
func Jitter(d time.Duration) time.Duration { return d - rand.N(d/2+1) }
