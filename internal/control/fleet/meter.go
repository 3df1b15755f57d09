package fleet

import (
	"math"
	"time"

	"github.com/baleen-xdp/baleen/internal/lang/bundle"
)

// shortestWindow keeps two reports in quick succession from making a rate of one packet.
const shortestWindow = time.Second

// A meter turns a host's counters into the traffic of one revision.
type meter struct {
	revision                           bundle.Revision
	counters, total, window, perSecond Traffic
	windowStart                        time.Time
	hasRates                           bool
}

func (m *meter) take(revision bundle.Revision, counters Traffic, now time.Time) {
	if m.windowStart.IsZero() || revision != m.revision {
		*m = meter{revision: revision, counters: counters, windowStart: now}
		return
	}
	// Counters fall when a local apply removes a rule.
	since := Traffic{counters.Passed - min(counters.Passed, m.counters.Passed), counters.Dropped - min(counters.Dropped, m.counters.Dropped)}
	m.counters, m.total, m.window = counters, m.total.plus(since), m.window.plus(since)
	if length := now.Sub(m.windowStart); length >= shortestWindow {
		rate := func(packets uint64) uint64 { return uint64(math.Round(float64(packets) / length.Seconds())) }
		m.perSecond, m.hasRates = Traffic{rate(m.window.Passed), rate(m.window.Dropped)}, true
		m.window, m.windowStart = Traffic{}, now
	}
}
