package learn

import (
	"math"
	"slices"
	"strings"
)

// alphabetTest returns a test for filler that is drawn from only some of the bytes, or nil.
func alphabetTest(packets []*packet) *test {
	const wantedBits = 20
	packets = subsample(packets, 400)
	c, size := alphabetOf(packets)
	if size == 0 {
		return nil
	}
	length := int(math.Ceil(wantedBits / math.Log2(256/float64(size))))
	var best *test
	most := len(packets) / 20
	for at := range studiedBytes {
		holds := func(p *packet) bool { return len(p.payload) >= at+length && c.holds(p.payload[at:at+length]) }
		if count := len(filter(packets, holds)); count > most {
			text := "^" + repeat(anyByte, at, at) + repeat(c.atom, length, length)
			best, most = &test{text: payloadMatches(text, "s"), tier: shape, holds: holds}, count
		}
	}
	return best
}

// alphabetOf returns the bytes that are all far more common than any other, past the usual headers, and their number.
func alphabetOf(packets []*packet) (c class, size int) {
	const header, largest, leastGap, mostRanges = 8, 160, 3, 16
	var counts [256]int
	for _, p := range packets {
		for _, b := range p.payload[min(header, len(p.payload)):min(studiedBytes, len(p.payload))] {
			counts[b]++
		}
	}
	sorted := slices.Sorted(slices.Values(counts[:]))
	slices.Reverse(sorted)
	gap := float64(leastGap)
	for n := 2; n <= largest; n++ {
		if ratio := float64(sorted[n-1]) / float64(sorted[n]+1); ratio > gap {
			size, gap = n, ratio
		}
	}
	if size == 0 {
		return class{}, 0
	}
	c.members = new([256]bool)
	for b, count := range counts {
		c.members[b] = count >= sorted[size-1]
	}
	ranges := spellRanges(c.members)
	if len(ranges) > mostRanges { // those are the bytes that a few payloads happen to have
		return class{}, 0
	}
	c.atom = "[" + strings.Join(ranges, "") + "]"
	return c, size
}

func spellRanges(members *[256]bool) (ranges []string) {
	for b := 0; b < len(members); b++ {
		first := b
		for members[first] && b+1 < len(members) && members[b+1] {
			b++
		}
		if b > first {
			ranges = append(ranges, hexAtom(byte(first))+"-"+hexAtom(byte(b)))
		} else if members[b] {
			ranges = append(ranges, hexAtom(byte(b)))
		}
	}
	return ranges
}
