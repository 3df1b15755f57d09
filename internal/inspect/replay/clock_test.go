package replay

import (
	"testing"
	"time"
)

func TestClockNeverGoesBack(t *testing.T) {
	const ms = time.Millisecond
	var c clock
	start := time.Unix(1_700_000_000, 0)
	for i, step := range []struct{ stamp, want time.Duration }{
		{0, 0}, {0, 0}, {10 * ms, 10 * ms},
		{4 * ms, 10 * ms}, {11 * ms, 11 * ms}, // out of order
		{-time.Hour, 11 * ms}, {-time.Hour + ms, 12 * ms}, // an older capture
		{1 << 62, 12*ms + maxPause}, {0, 12*ms + maxPause}, {ms, 13*ms + maxPause}, // a wild timestamp
	} {
		if got := time.Duration(c.advance(start.Add(step.stamp))); got != step.want {
			t.Errorf("packet %d is at %v, want %v", i, got, step.want)
		}
	}
}
