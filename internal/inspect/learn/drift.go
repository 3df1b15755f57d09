package learn

import (
	"net/netip"
	"slices"
)

// studiedBytes is how many bytes at the start of a payload are studied one by one.
const studiedBytes = 64

// A drift says why a byte that seems steady in a sample will not stay so. It is empty for one that will.
type drift string

const (
	counter   drift = "a counter or a timestamp"
	sessionID drift = "a session id"
)

type drifts [studiedBytes]drift

// A history is how one byte changes from packet to packet.
type history struct {
	values                [256]int
	pairs, changes, steps int // steps are small changes upward
}

func (h *history) add(before, after byte) {
	h.pairs++
	h.values[after]++
	if after != before {
		h.changes++
		if after-before <= 8 {
			h.steps++
		}
	}
}

// chance is how often two values drawn at random would differ.
func (h *history) chance() float64 {
	same := 0.0
	for _, n := range h.values {
		same += float64(n) * float64(n)
	}
	return 1 - same/float64(max(h.pairs*h.pairs, 1))
}

// steady reports whether the byte has one value, but for the odd message of another kind.
func (h *history) steady() bool { return 5*slices.Max(h.values[:]) >= 4*h.pairs }

// climbs reports whether the byte mostly steps upward, or changes far less often than a shuffle of its values would.
func (h *history) climbs() bool {
	const enough = 8
	expected := h.chance() * float64(h.pairs)
	return h.changes >= enough && 5*h.steps >= 4*h.changes || h.changes > 0 && expected >= enough && float64(h.changes) < expected/5 && 2*h.steps >= h.changes
}

// findDrifts studies packets of one kind, in the order in which they were sent.
func findDrifts(packets []*packet) (d drifts) {
	var overall, bySender [studiedBytes]history
	last := map[netip.AddrPort][]byte{}
	var previous []byte
	for _, p := range packets {
		own := last[p.sender]
		for at, b := range p.payload[:min(len(p.payload), studiedBytes)] {
			if at < len(previous) {
				overall[at].add(previous[at], b)
			}
			if at < len(own) {
				bySender[at].add(own[at], b)
			}
		}
		previous, last[p.sender] = p.payload, p.payload
	}
	for at := range d {
		switch own := &bySender[at]; {
		case own.climbs() || overall[at].climbs() && (own.changes > 0 || own.pairs < 20):
			d[at] = counter
		case own.pairs >= 20 && own.changes <= own.pairs/50 && own.chance() > 0.4:
			d[at] = sessionID
		}
	}
	d.carry(&overall, &bySender)
	return d
}

// carry marks the steady bytes into which a counter of up to 32 bits would carry. They are on the side away from its
// fastest byte or, if it shows only one, on a side where there are zeros.
func (d *drifts) carry(overall, bySender *[studiedBytes]history) {
	const width = 4
	changes := func(at int) int { return overall[at].changes + bySender[at].changes }
	moving := func(at int) bool {
		return at >= 0 && at < studiedBytes && 2*overall[at].changes > overall[at].pairs && overall[at].chance() > 0.9
	}
	found := *d
	for low := 0; low < studiedBytes; low++ {
		if found[low] != counter {
			continue
		}
		high := low
		for high+1 < studiedBytes && found[high+1] == counter {
			high++
		}
		// The lowest byte of a quick clock looks random.
		left, right := changes(low) < changes(high) || moving(high+1) && !moving(high), changes(low) > changes(high) || moving(low-1) && !moving(low)
		zero := func(at int) bool { return overall[at].values[0] > 0 }
		for at := low - 1; at >= 0 && high-at < width && overall[at].steady() && (left || !right && zero(at)); at-- {
			d[at] = counter
		}
		for at := high + 1; at < studiedBytes && at-low < width && overall[at].steady() && (right || !left && zero(at)); at++ {
			d[at] = counter
		}
		low = high
	}
}
