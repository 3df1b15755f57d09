package chain

import "github.com/baleen-xdp/baleen/internal/regex/syntax"

const (
	// Symbols is how many bytes the automaton tells apart: it reads only their low bits. That ignores letter case,
	// and makes a row one cache line. A link tests its piece in full.
	Symbols = 32
	// LongestKey is the most bytes that a state of the automaton depends on.
	LongestKey = 8
	// shortKey is enough for most pieces, and keeps the automaton small.
	shortKey = 4
	// MaxStates leaves a bit to spare in 16.
	MaxStates = 1 << 15
)

// A key is the symbols of a part of a piece.
type key struct {
	symbols string
	end     int
}

type keys struct {
	chosen   map[string]key // by piece
	links    map[string]int // by symbols
	prefixes map[string]bool
}

func newKeys() keys { return keys{map[string]key{}, map[string]int{}, map[string]bool{"": true}} }

// choose returns the last part of a piece that has the most room. A piece always gets the same, so that all its links count against it.
func (k keys) choose(s step) key {
	best, known := k.chosen[s.spelling]
	if known {
		return best
	}
	free := func(symbols string) int { return room(symbols) - k.links[symbols] }
	var literal []byte // the symbols up to here
	for i, set := range s.piece.Bytes {
		symbol := symbolOf(set)
		if literal = append(literal, byte(symbol)); symbol == None {
			literal = nil
		}
		for _, size := range []int{LongestKey, shortKey} {
			if part := string(literal[max(0, len(literal)-size):]); part != "" && free(part) >= free(best.symbols) {
				best = key{part, i + 1}
			}
		}
	}
	k.chosen[s.spelling] = best
	return best
}

// symbolOf returns the symbol of all the bytes of a set, or None if they differ.
func symbolOf(set syntax.ByteSet) int {
	symbol := None
	for b := range set.All() {
		if symbol != None && symbol != int(b%Symbols) {
			return None
		}
		symbol = int(b % Symbols)
	}
	return symbol
}

// room is how many links a key may have. That is less if its hits can follow each other closely.
// A hit at every byte would cost more than dozens of fallback scans, so a key of one symbol has none, unless dozens of chains share it.
func room(symbols string) int {
	period := min(1, len(symbols))
	for period < shortKey && symbols[period:] != symbols[:len(symbols)-period] {
		period++
	}
	return period * (period - 1) / 2
}

// take counts one more link for a key, if there is room. So many chains share that link.
func (k keys) take(symbols string, sharers int) bool {
	const dozens = 32
	most := room(symbols)
	if len(symbols) == 1 && sharers >= dozens {
		most = 1
	}
	if k.links[symbols] >= most || len(k.prefixes)+len(symbols) > MaxStates {
		return false
	}
	k.links[symbols]++
	for i := range len(symbols) {
		k.prefixes[symbols[:i+1]] = true
	}
	return true
}
