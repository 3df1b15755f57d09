package learn

import (
	"bytes"
	"encoding/binary"
	"slices"
)

const (
	gramSlots = 1 << 18
	// gramBudget is the payload, in bytes, in which grams are counted.
	gramBudget  = 1 << 21
	maxLiteral  = 32
	maxLiterals = 4 // for each size of gram
	// nearlyAll allows for the normal packets that hold a gram by chance.
	nearlyAll = 0.98
)

// A literal of text may be made of 4-grams that are each common in normal traffic, so longer grams are counted too.
// Short ones come last, for a marker of only three bytes.
var gramSizes = [...]int{usualGrams: 4, longGrams: 8, 3}

const usualGrams, longGrams = 0, 1

// grams counts how many payloads hold each n-gram, ignoring letter case. Grams that share a slot add up.
type grams struct {
	size     int
	slots    []gramSlot
	payloads int
}

type gramSlot struct{ payloads, last int32 }

// add counts a payload once, however often it comes in a row.
func (s *gramSlot) add(payload int) {
	if s.last != int32(payload+1) {
		s.payloads, s.last = s.payloads+1, int32(payload+1)
	}
}

func (g *grams) each(payload []byte, visit func(at int, slot uint64)) {
	const caseBits = 0x2020202020202020
	var window uint64
	for at, b := range payload {
		window = window<<8 | uint64(b)
		if at >= g.size-1 {
			visit(at+1-g.size, (window|caseBits)<<(64-8*g.size)>>(64-8*g.size)*0x9e3779b97f4a7c15>>40%gramSlots)
		}
	}
}

func withinBudget(packets []*packet) []*packet {
	total := 1
	for _, p := range packets {
		total += len(p.payload)
	}
	return subsample(packets, max(1, int(int64(len(packets))*gramBudget/int64(total))))
}

func countGrams(packets []*packet, size int) *grams {
	g := &grams{size: size, slots: make([]gramSlot, gramSlots), payloads: len(packets)}
	for i, p := range packets {
		g.each(p.payload, func(_ int, slot uint64) { g.slots[slot].add(i) })
	}
	return g
}

func (g *grams) share(slot uint64) float64 { return share(int(g.slots[slot].payloads), g.payloads) }

func lower(text []byte) []byte {
	lowered := slices.Clone(text)
	for i, b := range lowered {
		if 'A' <= b && b <= 'Z' {
			lowered[i] = b + 'a' - 'A'
		}
	}
	return lowered
}

// literalTests returns tests for strings that are at any offset in many of the packets, and in far fewer normal ones.
func literalTests(packets []*packet, normal *grams) (tests []*test) {
	const leastShare, leastRatio = 0.01, 10
	packets = withinBudget(packets)
	counted := countGrams(packets, normal.size)
	for range maxLiterals {
		var seed []byte
		best := leastShare
		for _, p := range subsample(packets, 200) {
			counted.each(p.payload, func(at int, slot uint64) {
				if s := counted.share(slot); s > best && s > leastRatio*normal.share(slot) {
					seed, best = p.payload[at:at+normal.size], s
				}
			})
		}
		if seed == nil {
			break
		}
		literal, caseless := extend(packets, lower(seed))
		counted.each(literal, func(_ int, slot uint64) { counted.slots[slot].payloads = 0 })
		tests = append(tests, literalTest(literal, caseless))
	}
	return tests
}

// An occurrence is a place in a payload, and in its copy in lower case.
type occurrence struct {
	payload, lowered []byte
	at               int
}

// extend grows a seed both ways for as long as nearly all its occurrences agree.
func extend(packets []*packet, seed []byte) (literal []byte, caseless bool) {
	const enough = 300
	var found []occurrence
	for _, p := range subsample(packets, 10*enough) {
		if lowered := lower(p.payload); len(found) < enough && bytes.Contains(lowered, seed) {
			found = append(found, occurrence{p.payload, lowered, bytes.Index(lowered, seed)})
		}
	}
	// agreed returns the byte that nearly all have at a distance from the seed's start, or unknown.
	agreed := func(distance int, text func(occurrence) []byte) int {
		var counts [256]int
		for _, o := range found {
			if at := o.at + distance; at >= 0 && at < len(o.payload) {
				counts[text(o)[at]]++
			}
		}
		return slices.IndexFunc(counts[:], func(n int) bool { return n > 0 && share(n, len(found)) >= nearlyAll })
	}
	anyCase, ownCase := func(o occurrence) []byte { return o.lowered }, func(o occurrence) []byte { return o.payload }
	from, to := 0, len(seed)
	for to-from < maxLiteral && agreed(to, anyCase) != unknown {
		to++
	}
	for to-from < maxLiteral && agreed(from-1, anyCase) != unknown {
		from--
	}
	for distance := from; distance < to; distance++ {
		b := agreed(distance, ownCase)
		if b == unknown {
			b, caseless = agreed(distance, anyCase), true
		}
		if b == unknown { // the seed was in too few of the packets looked at
			return seed, true
		}
		literal = append(literal, byte(b))
	}
	return literal, caseless
}

func literalTest(literal []byte, caseless bool) *test {
	if !caseless {
		return &test{text: payloadMatches(join(literalAtoms(literal)), ""), holds: func(p *packet) bool { return bytes.Contains(p.payload, literal) }}
	}
	literal = lower(literal)
	return &test{text: payloadMatches(join(literalAtoms(literal)), "i"), holds: func(p *packet) bool { return bytes.Contains(lower(p.payload), literal) }}
}

// endingTest returns a test for the bytes with which many of the packets end, or nil.
func endingTest(packets []*packet) *test {
	const shortest = 2
	packets = filter(packets, func(p *packet) bool { return len(p.payload) >= shortest })
	last, count := mostCommon(packets, func(p *packet) uint16 { return binary.BigEndian.Uint16(p.payload[len(p.payload)-shortest:]) })
	if count < minCovered {
		return nil
	}
	ending := binary.BigEndian.AppendUint16(nil, last)
	ends := func(p *packet) bool { return bytes.HasSuffix(p.payload, ending) }
	for packets = filter(packets, ends); len(ending) < maxLiteral/2; {
		before, count := mostCommon(packets, func(p *packet) int {
			if at := len(p.payload) - len(ending) - 1; at >= 0 {
				return int(p.payload[at])
			}
			return unknown
		})
		if before == unknown || share(count, len(packets)) < nearlyAll {
			break
		}
		ending = slices.Insert(ending, 0, byte(before))
	}
	return &test{text: payloadMatches(join(literalAtoms(ending))+`\z`, ""), holds: ends}
}
