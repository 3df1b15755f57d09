package nfa

import (
	"cmp"
	"maps"
	"math"
	"slices"
)

// MaxJumps bounds the work for one byte of payload.
const MaxJumps = 1 << 14

// NoMaxEnd is the MaxEnd of an NFA whose matches may end anywhere.
const NoMaxEnd = math.MaxInt

// A BitParallel is a Graph as bit vectors, with a bit for each position. One step advances all positions at once.
// It runs any regex, in the same time for each byte whatever the payload holds.
//
// Accept is treated as a position that reads anything, the end of the payload included,
// so its bit is set one step after a match ends. The end of the payload is read as class 0.
type BitParallel struct {
	Words     int // in each vector
	MinLength int
	// MinEnd and MaxEnd bound the offset at which a match may end. Whoever runs the NFA checks them.
	MinEnd, MaxEnd int
	Accept         Position
	ClassOf        [256]uint8
	Reads          []uint64 // a vector for each class of bytes: the positions that read it
	Shifts         []uint64 // the positions that follow the one before them
	Loops          []uint64 // the positions that follow themselves
	Jumps          []Jump   // all other edges
}

// A Jump enters all the positions of To if any of From is active.
type Jump struct {
	From, To         uint64
	FromWord, ToWord uint16
	When             Context
}

// NewBitParallel lays out g. Unless g is anchored, Start stays active, so that a match may begin anywhere.
func NewBitParallel(g *Graph) (*BitParallel, error) {
	words := int(g.Accept())/64 + 1
	m := &BitParallel{
		Words: words, MinLength: g.MinLength(), MaxEnd: NoMaxEnd, Accept: g.Accept(),
		Shifts: make([]uint64, words), Loops: make([]uint64, words),
	}
	var samples []byte
	m.ClassOf, samples = g.Classes(g.Reachable(Start))
	m.Reads = make([]uint64, len(samples)*words)
	for class, sample := range samples {
		reads := m.Reads[class*words:]
		for p := range Position(len(g.Bytes)) {
			if p == Start || p == m.Accept && (!g.WholeCharacters || startsCharacter.Has(sample)) || g.Bytes[p].Has(sample) {
				set(reads, p)
			}
		}
	}
	if !g.Anchored() {
		set(m.Loops, Start)
	}
	sources := map[Jump]uint64{}
	for from := range m.Accept {
		for _, jump := range m.addEdges(from, g.Next[from]) {
			sources[jump] |= 1 << (from % 64)
		}
		if len(sources) > MaxJumps {
			return nil, tooLarge(MaxJumps, "branches")
		}
	}
	m.Jumps = slices.SortedFunc(maps.Keys(sources), func(a, b Jump) int {
		return cmp.Or(cmp.Compare(a.FromWord, b.FromWord), cmp.Compare(a.ToWord, b.ToWord),
			cmp.Compare(a.To, b.To), cmp.Compare(a.When, b.When))
	})
	for i, jump := range m.Jumps {
		m.Jumps[i].From = sources[jump]
	}
	return m, nil
}

// NewBackwardBitParallel lays out the NFA that reads a match of g from its end, and accepts at each of its starts.
func NewBackwardBitParallel(g *Graph) (*BitParallel, error) {
	m, err := NewBitParallel(g.Reverse())
	if err == nil {
		m.Loops[0] &^= 1 << Start
	}
	return m, err
}

// addEdges records shifts and loops, and returns the other edges as jumps whose From is not filled in.
func (m *BitParallel) addEdges(from Position, edges []Edge) []Jump {
	var jumps []Jump
	for _, e := range edges {
		word, last := uint16(e.To/64), len(jumps)-1
		switch {
		case e.When == Anywhere && e.To == from+1:
			set(m.Shifts, e.To)
		case e.When == Anywhere && e.To == from:
			set(m.Loops, e.To)
		case last >= 0 && jumps[last].ToWord == word && jumps[last].When == e.When:
			jumps[last].To |= 1 << (e.To % 64)
		default:
			jumps = append(jumps, Jump{FromWord: uint16(from / 64), ToWord: word, To: 1 << (e.To % 64), When: e.When})
		}
	}
	return jumps
}

// Bounded reports whether it matters where a match ends.
func (m *BitParallel) Bounded() bool { return m.MinEnd > 0 || m.MaxEnd != NoMaxEnd }

// NarrowJumps is the most that a narrow NFA has.
const NarrowJumps = 4

// Narrow reports whether a back end can run m in one register, without inner loops.
func (m *BitParallel) Narrow() bool { return m.Words == 1 && len(m.Jumps) <= NarrowJumps }

func set(vector []uint64, p Position) { vector[p/64] |= 1 << (p % 64) }
