package guard

import (
	"slices"
	"time"
)

// A Baseline is what the guard knows of normal traffic: how fast it comes, from whom, and what it looks like.
//
// It learns from each second only once that is quarantine old, and no attack has begun on it meanwhile.
// A second with an unusual rate gives no examples, and raises the levels only slowly. So a flood cannot teach it.
type Baseline struct {
	levels   levels
	regulars regulars
	examples examples
	// seconds counts those that it has learned from.
	seconds int

	began   time.Time
	closed  int // seconds
	waiting []second
}

// A second is the samples of about that long.
type second struct {
	samples
	end    time.Time
	length time.Duration
}

const (
	// quarantine is longer than a ramp takes to be noticed.
	quarantine = 6 * time.Second
	// The first seconds are taken as they come. In the very first, no source can be a regular yet.
	firstSeconds, allStrangersSeconds = 4, 2
	tidyEvery                         = 60 // seconds
)

// WarmUp is how long a guard with no baseline only watches.
const WarmUp = firstSeconds * 3 / 2 * time.Second

// NewBaseline returns one that knows nothing.
func NewBaseline() *Baseline {
	return &Baseline{levels: levels{}, regulars: newRegulars(), examples: examples{lanes: map[laneKey]*lane{}}}
}

func (b *Baseline) ready() bool { return b.seconds >= firstSeconds }

// add takes the second that has just ended. Its calm sources count at once, so that a player who has just joined is spared too.
func (b *Baseline) add(latest second, attacked func(*sample) bool) {
	if b.began.IsZero() {
		b.began = latest.end.Add(-latest.length)
	}
	var unusual map[key]bool
	if b.ready() {
		unusual = b.levels.judge(ratesOf(latest.samples, latest.length), latest.end)
	}
	for _, s := range latest.samples {
		// A service that is in use answers only for its own rate.
		isSuspect := unusual[s.service()] || (unusual[s.keys[ofHost]] || unusual[s.keys[ofSubnet]]) && !b.levels.isInUse(s.service(), latest.end)
		if s.calm = !isSuspect && !attacked(s); s.calm {
			b.regulars.meet(s)
		}
	}
	b.waiting = append(b.waiting, latest)
	wait := quarantine
	if b.seconds < firstSeconds+int(quarantine/time.Second) {
		wait = min(quarantine, latest.end.Sub(b.began)/3)
	}
	for len(b.waiting) > 0 && latest.end.Sub(b.waiting[0].end) >= wait {
		b.learn(b.waiting[0], attacked)
		b.waiting = slices.Delete(b.waiting, 0, 1)
	}
	if b.closed++; b.closed%tidyEvery == 0 {
		b.levels.tidy(latest.end)
		b.regulars.tidy(latest.end)
	}
}

func (b *Baseline) learn(old second, attacked func(*sample) bool) {
	normal := old.where(func(s *sample) bool { return !attacked(s) })
	for _, s := range normal {
		if !s.calm { // perhaps of a crowd
			b.regulars.meet(s)
		}
	}
	rates := ratesOf(normal, old.length)
	for _, s := range normal { // in their order, so that a replay always gives the same
		for _, k := range s.keys {
			if r := rates[k]; r != nil {
				b.levels.teach(k, r, old.end, b.seconds)
				delete(rates, k)
			}
		}
	}
	for _, s := range normal {
		if s.calm {
			b.examples.add(s, s.stranger && b.seconds >= allStrangersSeconds, b.levels.isInUse(s.service(), old.end))
		}
	}
	b.examples.trim()
	b.seconds++
}
