package prefilter

import (
	"slices"

	"github.com/baleen-xdp/baleen/internal/regex/nfa"
	"github.com/baleen-xdp/baleen/internal/regex/syntax"
)

const (
	maxFactor   = 32
	maxFrontier = 16 // past this many branches, their union says little
)

// factorAt is that of the graph, with a byte before one that would be too short for any gram.
func (pattern Pattern) factorAt(p nfa.Position, f Factor) Factor {
	if f = factorAt(pattern.Graph, p, f); len(f) == 1 && pattern.Head != nil {
		return append(f[:0], syntax.AnyByte, f[0])
	}
	return f
}

// factorAt appends to f what every match holds from position p on.
func factorAt(g *nfa.Graph, p nfa.Position, f Factor) Factor {
	var buffers [2][maxFrontier]nfa.Position
	frontier, next := append(buffers[0][:0], p), buffers[1][:0]
	for {
		var set syntax.ByteSet
		for _, p := range frontier {
			set = set.Union(g.Bytes[p])
		}
		if f = append(f, set); len(f) == maxFactor {
			return f
		}
		for _, p := range frontier {
			for _, e := range g.Next[p] {
				if slices.Contains(next, e.To) {
					continue
				}
				if e.To == g.Accept() || len(next) == maxFrontier {
					return f
				}
				next = append(next, e.To)
			}
		}
		frontier, next = next, frontier[:0]
	}
}

// isLiteral reports whether a set is one byte, in one case or both.
func isLiteral(set syntax.ByteSet) bool { return folded(set).Len() == 1 }

// IsGap reports whether p is a loop such as .* that an automaton may never leave.
func IsGap(g *nfa.Graph, p nfa.Position) bool {
	return g.Bytes[p].Len() > 128 && slices.ContainsFunc(g.Next[p], func(e nfa.Edge) bool { return e.To == p })
}

// weaklyGuarded marks the positions from which a gap is reached on less evidence than from others.
// In foo.*bar.{0,30}baz, each foo would start a scan of the whole payload, while bar must first find its baz.
func weaklyGuarded(g *nfa.Graph) []bool {
	const shortestLiteral = 3
	stretchOf, literals, run := make([]int, g.Accept()), []int{0}, 0
	for p := range g.Accept() {
		if IsGap(g, p) {
			literals = append(literals, 0)
		}
		stretchOf[p] = len(literals) - 1
		if run++; !isLiteral(g.Bytes[p]) {
			run = 0
		} else if run == shortestLiteral {
			literals[stretchOf[p]]++
		}
	}
	weak, enough := make([]bool, g.Accept()), min(slices.Max(literals), 2)
	for p, stretch := range stretchOf {
		weak[p] = literals[stretch] < enough
	}
	return weak
}
