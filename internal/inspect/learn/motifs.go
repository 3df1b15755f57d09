package learn

import (
	"bytes"
	"encoding/binary"
	"slices"
)

// A motif is a few bytes with gaps between them. It finds the markers that are too short to be literals, and lie where no field does.
const (
	motifReach    = 24 // on each side of its seed
	maxMotifBytes = 8
	// maxSeedDepth is how far from either end of a payload a seed is looked for.
	maxSeedDepth = 512
	// A seed must be in this share of the packets, and so many times rarer in normal ones.
	leastSeedShare = 0.05
	leastSeedRatio = 5
)

// motifTests returns tests for bytes at a fixed distance from the start, from the end, or from each other. Any may be nil.
func motifTests(attack, normal []*packet) []*test {
	attack, normal = subsample(withinBudget(attack), 1000), subsample(normal, 1000)
	return []*test{placedMotif(attack, normal, false), placedMotif(attack, normal, true), floatingMotif(attack, normal)}
}

// bestSeed returns the key that the most attack packets have, among those that are rare in normal traffic.
func bestSeed(attack, normal []*packet, keys int, each func(payload []byte, visit func(key int))) (best int, found bool) {
	count := func(packets []*packet) []gramSlot {
		slots := make([]gramSlot, keys)
		for i, p := range packets {
			each(p.payload, func(key int) { slots[key].add(i) })
		}
		return slots
	}
	usual, most := count(normal), leastSeedShare
	for key, slot := range count(attack) {
		if s := share(int(slot.payloads), len(attack)); s > most && s > leastSeedRatio*share(int(usual[key].payloads), len(normal)) {
			best, found, most = key, true, s
		}
	}
	return best, found
}

// rowAround returns the bytes on which packets agree near a seed, where the seed is among them, and how many are known.
// seedAt is negative for a payload that lacks it.
func rowAround(packets []*packet, seedAt func(payload []byte) int) (row []int, seed, known int) {
	const mostly = 0.9 // some have the seed by chance
	var counts [2*motifReach + 1][256]int
	holding := 0
	for _, p := range packets {
		if at := seedAt(p.payload); at >= 0 {
			holding++
			for i := max(0, at-motifReach); i < min(len(p.payload), at+motifReach+1); i++ {
				counts[i-at+motifReach][p.payload[i]]++
			}
		}
	}
	row = slices.Repeat([]int{unknown}, len(counts))
	from, to := motifReach, motifReach
	for distance := range motifReach + 1 {
		for _, i := range slices.Compact([]int{motifReach + distance, motifReach - distance}) {
			if b := slices.IndexFunc(counts[i][:], func(n int) bool { return share(n, holding) >= mostly }); b != unknown && known < maxMotifBytes {
				row[i], known, from, to = b, known+1, min(from, i), max(to, i)
			}
		}
	}
	return row[from : to+1], motifReach - from, known
}

func hasRowAt(payload []byte, at int, row []int) bool {
	if at < 0 || at+len(row) > len(payload) {
		return false
	}
	for i, b := range row {
		if b != unknown && int(payload[at+i]) != b {
			return false
		}
	}
	return true
}

func placedMotif(attack, normal []*packet, fromEnd bool) *test {
	const leastBytes = 2
	nearest, place := studiedBytes, func(_ []byte, depth int) int { return depth }
	if fromEnd {
		nearest, place = 0, func(payload []byte, depth int) int { return len(payload) - 1 - depth }
	}
	key, found := bestSeed(attack, normal, maxSeedDepth<<8, func(payload []byte, visit func(int)) {
		for depth := nearest; depth < min(len(payload), maxSeedDepth); depth++ {
			visit(depth<<8 | int(payload[place(payload, depth)]))
		}
	})
	if !found {
		return nil
	}
	depth := key >> 8
	row, seed, known := rowAround(attack, func(payload []byte) int {
		if depth >= len(payload) || payload[place(payload, depth)] != byte(key) {
			return -1
		}
		return place(payload, depth)
	})
	if known < leastBytes {
		return nil
	}
	skip := func(count int) []int { return slices.Repeat([]int{unknown}, count) }
	var text string
	if fromEnd {
		text = join(rowAtoms(slices.Concat(row, skip(depth+seed+1-len(row))))) + `\z`
	} else {
		text = "^" + join(rowAtoms(slices.Concat(skip(depth-seed), row)))
	}
	return &test{text: payloadMatches(text, "s"), tier: shape, holds: func(p *packet) bool {
		return hasRowAt(p.payload, place(p.payload, depth)-seed, row)
	}}
}

func floatingMotif(attack, normal []*packet) *test {
	const leastBytes = 3
	key, found := bestSeed(attack, normal, 1<<16, func(payload []byte, visit func(int)) {
		for at := 0; at+2 <= len(payload); at++ {
			visit(int(binary.BigEndian.Uint16(payload[at:])))
		}
	})
	if !found {
		return nil
	}
	pair := binary.BigEndian.AppendUint16(nil, uint16(key))
	row, _, known := rowAround(attack, func(payload []byte) int { return bytes.Index(payload, pair) })
	if known < leastBytes {
		return nil
	}
	return &test{text: payloadMatches(join(rowAtoms(row)), "s"), tier: shape, holds: func(p *packet) bool {
		for at, b := range p.payload {
			if int(b) == row[0] && hasRowAt(p.payload, at, row) {
				return true
			}
		}
		return false
	}}
}
