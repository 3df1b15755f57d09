package retry

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestPausesDoubleUpToTheLongest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for longest, pauses := range map[time.Duration][]time.Duration{0: {10, 10, 10}, 50: {10, 20, 40, 50, 50}} {
			b := Backoff{First: 10, Longest: longest}
			for range 2 {
				if !b.Due() || b.Failing() {
					t.Fatal("it pauses with no failure")
				}
				for _, want := range pauses {
					b.Failed()
					start := time.Now()
					for !b.Due() {
						time.Sleep(time.Nanosecond)
					}
					if got := time.Since(start); got != want || !b.Failing() {
						t.Errorf("up to %s: paused for %s, want %s", longest, got, want)
					}
				}
				b.Failed()
				b.Reset()
			}
		}
	})
}

func TestWaitHasJitterAndEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, seen := Backoff{First: time.Minute}, map[time.Duration]bool{}
		for range 100 {
			start := time.Now()
			ok := b.Wait(t.Context())
			waited := time.Since(start)
			if !ok || waited < time.Minute/2 || waited > time.Minute {
				t.Fatalf("got %v after %s", ok, waited)
			}
			seen[waited] = true
		}
		if len(seen) == 1 {
			t.Error("every pause was the same")
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		start := time.Now()
		if b.Wait(ctx) || time.Since(start) != time.Second {
			t.Errorf("it went on for %s after a context of 1s", time.Since(start))
		}
	})
}
