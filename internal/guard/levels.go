package guard

import (
	"maps"
	"math"
	"net/netip"
	"time"
)

// Rates are in packets a second.
type rates struct {
	All       float64 `json:"all"`
	Strangers float64 `json:"strangers"`
	// Top is the rate of the busiest source of a service, and Sources the number of its regulars that sent.
	Top     float64 `json:"top,omitempty"`
	Sources float64 `json:"sources,omitempty"`
}

// A measure is the rates of some samples.
type measure struct {
	rates
	samples int
	// grain is what one sample adds to a rate.
	grain float64
}

func ratesOf(all samples, length time.Duration) map[key]*measure {
	type client struct {
		service key
		source  netip.Prefix
	}
	measures, sent := map[key]*measure{}, map[client]float64{}
	for _, s := range all {
		rate := s.weight / length.Seconds()
		for _, k := range s.keys {
			m := measures[k]
			if m == nil {
				m = &measure{}
				measures[k] = m
			}
			if m.All, m.samples, m.grain = m.All+rate, m.samples+1, max(m.grain, rate); s.stranger {
				m.Strangers += rate
			}
		}
		m, c := measures[s.service()], client{s.service(), s.source()}
		if sent[c] == 0 && !s.stranger {
			m.Sources++
		}
		sent[c] += rate
		m.Top = max(m.Top, sent[c])
	}
	return measures
}

// A level is the highest rates that a key has had, which fade.
type level struct {
	rates
	at time.Time
	// unusualSince is zero unless the last second was unusual.
	unusualSince time.Time
}

type levels map[key]*level

const (
	maxLevels = 1 << 16
	halfLife  = 10 * time.Minute
	// A level can double in so many seconds. Forged traffic comes from strangers, and so is the slowest to count as normal.
	secondsToDouble, secondsToDoubleStrangers = 60, 300
	// A second is unusual past this many times the level, and slack more.
	unusualFactor, slack = 2, 50
	// A service is in use from this rate on. Below faded, a level is forgotten.
	inUse, faded = 3, 0.5
)

// of is zero for a key that has none.
func (l levels) of(k key, now time.Time) rates {
	old := l[k]
	if old == nil {
		return rates{}
	}
	left := math.Exp2(-max(now.Sub(old.at), 0).Seconds() / halfLife.Seconds())
	return rates{old.All * left, old.Strangers * left, old.Top * left, old.Sources * left}
}

func (l levels) isInUse(service key, now time.Time) bool { return l.of(service, now).All >= inUse }

// allowance is what a rate may exceed its level by through chance.
func (m *measure) allowance() float64 { return slack + 3*m.grain }

// judge returns the keys for which a second was unusual.
func (l levels) judge(measures map[key]*measure, now time.Time) map[key]bool {
	unusual := map[key]bool{}
	for k, m := range measures {
		usual := l.of(k, now)
		unusual[k] = m.All > unusualFactor*usual.All+m.allowance() || m.Strangers > unusualFactor*usual.Strangers+m.allowance()
		switch old := l[k]; {
		case old == nil:
		case !unusual[k]:
			old.unusualSince = time.Time{}
		case old.unusualSince.IsZero():
			old.unusualSince = now
		}
	}
	return unusual
}

// rampStart guesses when a key's rate began to rise, if it has been unusual for a while. What came later may be of the flood.
func (l levels) rampStart(k key, now time.Time) (_ time.Time, ramps bool) {
	const shortestRamp, longestLead = 2 * time.Second, 30 * time.Second
	if l[k] == nil || l[k].unusualSince.IsZero() {
		return time.Time{}, false
	}
	since := l[k].unusualSince
	return since.Add(-min(now.Sub(since), longestLead)), now.Sub(since) >= shortestRamp
}

// teach takes how many seconds have been learned before this one.
func (l levels) teach(k key, m *measure, now time.Time, learned int) {
	// One packet from a stranger makes no service, or each port of a scan would be one.
	if l[k] == nil && (len(l) >= maxLevels || k.isService() && m.samples < 2 && m.Strangers > 0) {
		return
	}
	raise := func(old, seen, secondsToDouble float64) float64 {
		if learned >= firstSeconds {
			seen = min(seen, max(old*math.Exp2(1/secondsToDouble), m.allowance()))
		}
		return max(old, seen)
	}
	r := l.of(k, now)
	r.All, r.Top, r.Sources = raise(r.All, m.All, secondsToDouble), raise(r.Top, m.Top, secondsToDouble), max(r.Sources, m.Sources)
	if learned >= allStrangersSeconds {
		r.Strangers = raise(r.Strangers, m.Strangers, secondsToDoubleStrangers)
	}
	if l[k] == nil {
		l[k] = &level{}
	}
	l[k].rates, l[k].at = r, now
}

func (l levels) tidy(now time.Time) {
	maps.DeleteFunc(l, func(k key, _ *level) bool { return l.of(k, now).All < faded })
}
