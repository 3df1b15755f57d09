package guard

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/baleen-xdp/baleen/internal/packet"
	"github.com/baleen-xdp/baleen/internal/service/watch"
)

// The window is the latest windowSamples, if they are no older than longestWindow. So it is short under a flood.
// Until an attack has begun, it goes back past quickWindow only for a third as many, so that a small flood soon shows too.
const (
	windowSamples                 = 1200
	quickWindow                   = 400 * time.Millisecond
	shortestWindow, longestWindow = 150 * time.Millisecond, 2 * time.Second
)

// A key is flooded if strangers send so many times its level, or all sources together do, and some floor more.
const strangersFactor, allFactor = 3, 2

// fewestSamples tell a rate, and something of the packets.
const fewestSamples = 60

// A flood is a key that gets far more than is usual.
type flood struct {
	key
	samples
	length time.Duration
	usual  rates
	// floor is the excess that would start an attack. During one, less is enough for a signature.
	floor float64
}

func (f *flood) rate(some samples) float64 { return some.packets() / f.length.Seconds() }

// strangersExceed reports whether the strangers among some samples are a flood by themselves.
func (f *flood) strangersExceed(some samples, floor float64) bool {
	strangers := some.where(isStranger)
	return len(strangers) >= fewestSamples && f.rate(strangers) > strangersFactor*f.usual.Strangers+floor
}

func (f *flood) exceeds(some samples, floor float64) bool {
	return f.strangersExceed(some, floor) || len(some) >= fewestSamples && f.rate(some) > allFactor*f.usual.All+floor
}

// trimWindow returns its length, or 0 if it is too short to go by.
func (g *Guard) trimWindow(now time.Time) time.Duration {
	startNoSooner := func(start time.Time) {
		if start.After(g.windowStart) {
			g.windowStart = start
		}
	}
	startNoSooner(now.Add(-longestWindow))
	if first := len(g.window) - windowSamples/3; first > 0 && !g.isBusy() {
		startNoSooner(now.Add(-max(now.Sub(g.window[first].At), quickWindow)))
	}
	isFull := len(g.window) > windowSamples
	if isFull {
		startNoSooner(g.window[len(g.window)-windowSamples].At)
	}
	g.window = slices.DeleteFunc(g.window, func(s *sample) bool { return s.At.Before(g.windowStart) })
	g.window = slices.Delete(g.window, 0, max(len(g.window)-windowSamples, 0))
	if length := now.Sub(g.windowStart); length >= shortestWindow || isFull && length > 0 {
		return length
	}
	return 0
}

// detect returns the floods, largest first. Each sample belongs to the narrowest key that is flooded.
func (g *Guard) detect(now time.Time) (floods []*flood) {
	length := g.trimWindow(now)
	if length == 0 {
		return nil
	}
	above := g.config.Guard.Above
	if g.config.Guard.InBytes {
		above *= g.window.packets() / max(g.window.bytes(), 1)
	}
	isAbove := g.window.packets()/length.Seconds() > above
	var left samples
	if g.baseline.ready() && (isAbove && g.mayHoldAFlood(length, now, above/3) || g.isBusy()) {
		left = g.withoutTransfers(g.window, length, now)
	}
	for width := range widths {
		claimed := map[key]bool{}
		for k, some := range groupBy(left, func(s *sample) key { return s.keys[width] }) {
			if len(some) < fewestSamples {
				continue
			}
			f := &flood{k, some, length, g.baseline.levels.of(k, now), above / 3}
			if isAbove && f.exceeds(some, f.floor) || g.isStillFlooded(f) && f.exceeds(some, above/100) {
				floods, claimed[k] = append(floods, f), true
			}
		}
		left = left.where(func(s *sample) bool { return !claimed[s.keys[width]] })
	}
	slices.SortFunc(floods, func(a, b *flood) int { return cmp.Or(cmp.Compare(b.packets(), a.packets()), a.compare(b.key)) })
	maps.DeleteFunc(g.suspicions, func(k key, _ *suspicion) bool {
		return !slices.ContainsFunc(floods, func(f *flood) bool { return f.key == k })
	})
	for _, f := range floods {
		if g.suspicions[f.key] == nil {
			g.suspicions[f.key] = &suspicion{since: now}
		}
	}
	return floods
}

// mayHoldAFlood saves the work of a closer look at peace. Most samples are for a service that is within its level, and so no part of a flood.
func (g *Guard) mayHoldAFlood(length time.Duration, now time.Time, floor float64) bool {
	excess := 0.0
	for k, some := range groupBy(g.window, (*sample).service) {
		usual := g.baseline.levels.of(k, now)
		excess += max(some.packets()/length.Seconds()-usual.All, some.where(isStranger).packets()/length.Seconds()-usual.Strangers, 0)
	}
	return excess > floor
}

func (g *Guard) isBusy() bool {
	return slices.ContainsFunc(g.defences, func(d *defence) bool { return d.busy })
}

// isStillFlooded reports whether a key lies under an attack whose rules are at work.
func (g *Guard) isStillFlooded(f *flood) bool {
	return slices.ContainsFunc(g.defences, func(d *defence) bool {
		return d.busy && d.Target.Prefix.Overlaps(f.Prefix) && d.Target.Prefix.Bits() <= f.Prefix.Bits()
	})
}

const (
	// A flow of transferRate or more may be a transfer. So may a few such flows of datagrams for one service.
	transferRate, transferSamples, fewTransfers = 100, 5, 4
	// A service with manyClients shows what one of them sends.
	manyClients = 8
)

// withoutTransfers leaves out what looks like a download, a backup or a tunnel, however fast it is.
func (g *Guard) withoutTransfers(all samples, length time.Duration, now time.Time) samples {
	transfers, byService := map[flow]bool{}, map[key]int{}
	for f, some := range groupBy(all, (*sample).flow) {
		if len(some) < transferSamples || some.packets()/length.Seconds() < transferRate {
			continue
		}
		switch {
		case f.to.Protocol == packet.ProtoTCP:
			transfers[f] = !slices.ContainsFunc(some[1:len(some)-1], func(s *sample) bool { return s.tcpFlags&(packet.SYN|packet.ACK|packet.RST) != packet.ACK })
		case packet.IsICMP(uint8(f.to.Protocol)), g.baseline.levels.of(f.to, now).Sources >= manyClients:
		case 2*len(groupBy(some, func(s *sample) uint32 { return s.digest })) > len(some):
			transfers[f] = true
			byService[f.to]++
		}
	}
	return all.where(func(s *sample) bool { return !transfers[s.flow()] || byService[s.service()] > fewTransfers })
}

// A suspicion is of a key that has been flooded at every step since some time.
type suspicion struct {
	since time.Time
	// After a plan, the next is put off for a pause, unless the rate rises far above what it was.
	next  time.Time
	pause time.Duration
	rate  float64
}

const (
	// A burst that is shorter than lasting gets no rule.
	lasting                  = 150 * time.Millisecond
	firstPause, longestPause = time.Second / 2, 8 * time.Second
)

func (s *suspicion) isDue(f *flood, now time.Time) bool {
	if now.Sub(s.since) < lasting || now.Before(s.next) && f.rate(f.samples) <= 2*s.rate {
		return false
	}
	// A burst stays in the window for a while after it has ended.
	excess := f.samples
	if f.strangersExceed(excess, 0) {
		excess = excess.where(isStranger)
	}
	latest := excess.where(func(s *sample) bool { return now.Sub(s.At) < watch.Tick })
	return 2*latest.packets()/min(watch.Tick, f.length).Seconds() >= f.rate(excess)
}

func (s *suspicion) putOff(f *flood, now time.Time) {
	s.pause = min(max(2*s.pause, firstPause), longestPause)
	s.next, s.rate = now.Add(s.pause), f.rate(f.samples)
}

func (s *suspicion) lookAgainSoon() { s.next, s.pause = time.Time{}, 0 }
