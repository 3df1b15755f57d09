package prefilter

import "github.com/baleen-xdp/baleen/internal/regex/syntax"

// Chance guesses how likely a byte of traffic is to be in set.
func Chance(set syntax.ByteSet) (chance float64) {
	for b := range set.All() {
		chance += frequency[b]
	}
	return chance
}
