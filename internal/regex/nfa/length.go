package nfa

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/baleen-xdp/baleen/internal/regex/syntax"
)

// A counted position also knows how many more bytes the match needs. That is 0 once any way on is long enough.
type counted struct {
	Position
	needs int
}

// AtLeast returns a graph for those matches of g that have at least length bytes: g itself, if all have.
func (g *Graph) AtLeast(length int) (*Graph, error) {
	if length == 0 || length <= g.MinLength() {
		return g, nil
	}
	shortest, longest := g.remaining()
	// follow reports false if every match over the edge is too short.
	follow := func(from counted, e Edge) (counted, bool) {
		to := counted{e.To, from.needs}
		if e.To != g.Accept() {
			to.needs--
		}
		if to.needs <= shortest[e.To] {
			to.needs = 0
		}
		return to, to.needs <= longest[e.To]
	}
	queue := []counted{{Start, length}}
	numbers := map[counted]Position{queue[0]: 0, {g.Accept(), 0}: 0}
	for edges := 0; len(queue) > 0; queue = queue[1:] {
		for _, e := range g.Next[queue[0].Position] {
			to, viable := follow(queue[0], e)
			if _, known := numbers[to]; viable && !known {
				numbers[to], queue = 0, append(queue, to)
			}
		}
		if edges += len(g.Next[queue[0].Position]); edges > maxEdges {
			return nil, tooLarge(maxEdges, "transitions")
		} else if len(numbers) > MaxPositions {
			return nil, tooLarge(MaxPositions, "positions")
		}
	}
	// In this order a loop becomes a row of positions, which an NFA shifts along.
	order := slices.SortedFunc(maps.Keys(numbers), func(a, b counted) int {
		return cmp.Or(cmp.Compare(a.Position, b.Position), cmp.Compare(b.needs, a.needs))
	})
	for i, c := range order {
		numbers[c] = Position(i)
	}
	long := &Graph{Bytes: make([]syntax.ByteSet, len(order)), Next: make([][]Edge, len(order))}
	for i, from := range order {
		long.Bytes[i] = g.Bytes[from.Position]
		for _, e := range g.Next[from.Position] {
			if to, viable := follow(from, e); viable {
				long.Next[i] = append(long.Next[i], Edge{numbers[to], e.When})
			}
		}
	}
	return long, nil
}

// remaining bounds the bytes that a match reads after each position.
func (g *Graph) remaining() (shortest, longest []int) {
	steps := g.Reverse().steps()
	shortest, longest = make([]int, len(g.Next)), make([]int, len(g.Next))
	for p := g.Accept() - 1; p >= Start; p-- {
		shortest[p] = max(steps[g.Accept()-p]-1, 0)
		for _, e := range g.Next[p] {
			switch {
			case e.To <= p || longest[e.To] == math.MaxInt: // only a loop leads back
				longest[p] = math.MaxInt
			case e.To != g.Accept():
				longest[p] = max(longest[p], longest[e.To]+1)
			}
		}
	}
	return shortest, longest
}
