package table

import (
	"cmp"
	"slices"
)

// A Range is the values from Low to High, both included.
type Range struct{ Low, High uint32 }

// Meet returns the values in both ranges, and whether there are any.
func (r Range) Meet(other Range) (Range, bool) {
	r = Range{max(r.Low, other.Low), min(r.High, other.High)}
	return r, r.Low <= r.High
}

// A Box is the keys whose words are each in their range. A rule may have several boxes.
type Box struct {
	Rule  uint32
	Words [MaxKeyWords]Range
}

// Meet returns the keys in both boxes, and whether there are any.
func (b *Box) Meet(other *Box) (Box, bool) {
	both := *b
	for w := range both.Words {
		var some bool
		if both.Words[w], some = b.Words[w].Meet(other.Words[w]); !some {
			return both, false
		}
	}
	return both, true
}

// mostTelling returns the word in which the boxes that pass a test have the most different starts.
func mostTelling(boxes []*Box, counts func(r Range, word int) bool) (word, starts int) {
	var lows []uint32
	for w := range MaxKeyWords {
		lows = lows[:0]
		for _, box := range boxes {
			if counts(box.Words[w], w) {
				lows = append(lows, box.Words[w].Low)
			}
		}
		slices.Sort(lows)
		if distinct := len(slices.Compact(lows)); distinct > starts {
			word, starts = w, distinct
		}
	}
	return word, starts
}

// Overlaps calls found for pairs of rules that hold a key in common. To stay near linear time it gives up on a rule in a crowd,
// for which it calls crowded. It finds every pair of the others.
func Overlaps(boxes []Box, found func(a, b uint32), crowded func(rule uint32)) {
	const maxOpen, maxFound = 1024, 16
	sorted := pointers(boxes)
	word, _ := mostTelling(sorted, func(Range, int) bool { return true })
	slices.SortStableFunc(sorted, func(a, b *Box) int { return cmp.Compare(a.Words[word].Low, b.Words[word].Low) })
	var open []*Box
	givenUp := map[uint32]bool{}
	for _, box := range sorted {
		if givenUp[box.Rule] {
			continue
		}
		open = slices.DeleteFunc(open, func(other *Box) bool { return other.Words[word].High < box.Words[word].Low })
		var others []uint32
		for _, other := range open {
			if len(others) <= maxFound && other.Rule != box.Rule && other.touches(box) {
				others = append(others, other.Rule)
			}
		}
		if len(open) == maxOpen || len(others) > maxFound {
			givenUp[box.Rule] = true
			crowded(box.Rule)
			continue
		}
		for _, other := range others {
			found(box.Rule, other)
		}
		open = append(open, box)
	}
}

func (b *Box) touches(other *Box) bool {
	for w := range b.Words {
		if b.Words[w].Low > other.Words[w].High || other.Words[w].Low > b.Words[w].High {
			return false
		}
	}
	return true
}

func pointers(boxes []Box) []*Box {
	all := make([]*Box, len(boxes))
	for i := range boxes {
		all[i] = &boxes[i]
	}
	return all
}
