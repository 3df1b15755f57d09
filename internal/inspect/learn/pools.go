package learn

import (
	"bytes"
	"slices"
	"strings"
)

// poolTest returns one test for a flood that draws on more payloads than could each have a rule, or nil.
// Each gets a gram that normal traffic lacks and that many sources send, so that it is no client's session id.
func poolTest(packets []*packet, short, long *grams) *test {
	const fewest, most, leastSources = maxRules - 2, 256, 4
	const rare = 0.01 // a gram with a part that is more common may be normal text with one odd byte
	packets = withinBudget(packets)
	counted := countGrams(packets, long.size)
	var pool []string
	for left, tries := packets, 0; len(left) > 0 && len(pool) < most && tries < 2*most; tries++ {
		var gram []byte
		payload, copies, least := left[0].payload, int32(leastSources), rare
		counted.each(payload, func(at int, slot uint64) {
			n := counted.slots[slot].payloads
			if n < copies || long.slots[slot].payloads > 0 {
				return
			}
			if usual := short.largestShare(payload[at:][:long.size]); usual < least || usual < rare && n > 2*copies {
				gram, copies, least = payload[at:][:long.size], n, usual
			}
		})
		left = left[1:]
		if gram == nil || int(copies) > 2*len(packets)/fewest {
			continue
		}
		has := func(p *packet) bool { return bytes.Contains(p.payload, gram) }
		if countSources(filter(left, has)) >= leastSources-1 {
			pool, left = append(pool, join(literalAtoms(gram))), filter(left, func(p *packet) bool { return !has(p) })
		}
	}
	if len(pool) < fewest {
		return nil
	}
	slices.Sort(pool)
	return regexTest(strings.Join(pool, "|"), shape)
}

// largestShare returns the largest share of payloads that have one of the grams of some text.
func (g *grams) largestShare(text []byte) (largest float64) {
	g.each(text, func(_ int, slot uint64) { largest = max(largest, g.share(slot)) })
	return largest
}
