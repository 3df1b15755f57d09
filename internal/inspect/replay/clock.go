package replay

import "time"

// maxDisorder is how far a packet can be out of order. A longer step back is a new capture, or a clock that was set.
const maxDisorder = time.Second

// maxPause outlasts any ban. Longer pauses are cut to it, so that one wild timestamp cannot overflow the clock.
const maxPause = 1 << 59

// A clock turns the timestamps of captures into nanoseconds since the first, and never goes back.
type clock struct {
	started bool
	latest  time.Time
	now     uint64
}

func (c *clock) advance(to time.Time) uint64 {
	switch step := to.Sub(c.latest); {
	case !c.started || step < -maxDisorder:
		c.started, c.latest = true, to
	case step > 0:
		c.now, c.latest = c.now+uint64(min(step, maxPause)), to
	}
	return c.now
}
