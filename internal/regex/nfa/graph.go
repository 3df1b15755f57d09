// Package nfa turns a regex into a position automaton, and runs one in time linear in the payload.
//
// A position reads one byte. Assertions are not states: they are conditions on the edges between positions.
package nfa

import (
	"slices"

	"github.com/baleen-xdp/baleen/internal/regex/syntax"
)

// A Position is a state of a Graph. The regex's own are numbered from 1, in the order of its text.
type Position int32

// Start is where every match begins. It reads nothing.
const Start Position = 0

// An Edge leads to a position that may read the next byte.
type Edge struct {
	To   Position
	When Context
}

// A Graph is a Glushkov automaton. Its last position is Accept.
type Graph struct {
	Bytes []syntax.ByteSet // what each position reads
	Next  [][]Edge
	Runs  []Run // the long ones, if the graph is from Build
	// WholeCharacters forbids a match to end before a continuation byte of UTF-8. Only a BitParallel heeds it.
	WholeCharacters bool
}

var startsCharacter = syntax.Range(0x80, 0xbf).Complement()

// Accept is where every match ends. It reads nothing.
func (g *Graph) Accept() Position { return Position(len(g.Next) - 1) }

// Size counts positions and edges.
func (g *Graph) Size() int {
	size := len(g.Next)
	for _, edges := range g.Next {
		size += len(edges)
	}
	return size
}

// Anchored reports whether every match begins at the start of the payload.
func (g *Graph) Anchored() bool {
	return !slices.ContainsFunc(g.Next[Start], func(e Edge) bool { return e.When&^assertions[syntax.TextStart] != 0 })
}

// MinLength is the length of the shortest match, taking every assertion to hold.
func (g *Graph) MinLength() int { return max(g.steps()[g.Accept()]-1, 0) }

// steps counts the edges on the shortest way to each position.
func (g *Graph) steps() []int {
	steps := make([]int, len(g.Next))
	for queue := []Position{Start}; len(queue) > 0; queue = queue[1:] {
		for _, e := range g.Next[queue[0]] {
			if steps[e.To] == 0 {
				steps[e.To] = steps[queue[0]] + 1
				queue = append(queue, e.To)
			}
		}
	}
	return steps
}

// Reversible reports whether a match can be read backwards by one who does not know where the payload ends.
// Only a $ with more to match after it prevents that.
func (g *Graph) Reversible() bool {
	for _, edges := range g.Next {
		for _, e := range edges {
			if e.To != g.Accept() && e.When != Anywhere && e.When.needsLastNewline() {
				return false
			}
		}
	}
	return true
}

// Reverse returns the graph that reads matches backwards. Position p becomes Accept - p.
func (g *Graph) Reverse() *Graph {
	r := &Graph{Bytes: slices.Clone(g.Bytes), Next: make([][]Edge, len(g.Next))}
	slices.Reverse(r.Bytes)
	for from, edges := range g.Next {
		for _, e := range edges {
			mirror := g.Accept() - e.To
			r.Next[mirror] = append(r.Next[mirror], Edge{g.Accept() - Position(from), e.When.mirrored()})
		}
	}
	return r
}

// Union returns a graph that matches where any of graphs does.
func Union(graphs []*Graph) *Graph {
	accept := Position(1)
	for _, g := range graphs {
		accept += g.Accept() - 1
	}
	u := &Graph{Bytes: make([]syntax.ByteSet, accept+1), Next: make([][]Edge, accept+1)}
	var base Position
	for _, g := range graphs {
		moved := func(p Position) Position {
			switch p {
			case Start:
				return Start
			case g.Accept():
				return accept
			}
			return base + p
		}
		for p := range g.Accept() {
			u.Bytes[moved(p)] = g.Bytes[p]
			for _, e := range g.Next[p] {
				u.Next[moved(p)] = append(u.Next[moved(p)], Edge{moved(e.To), e.When})
			}
		}
		base += g.Accept() - 1
	}
	return u
}

// Classes sorts bytes into those that the given positions and their edges cannot tell apart.
// It returns each byte's class, and a member of each class.
func (g *Graph) Classes(positions []Position) (classOf [256]uint8, samples []byte) {
	classes := []syntax.ByteSet{syntax.AnyByte}
	seen := map[syntax.ByteSet]bool{}
	split := func(by syntax.ByteSet) {
		if seen[by] {
			return
		}
		seen[by] = true
		for i, class := range classes {
			if inside := class.Intersect(by); inside != class && inside != (syntax.ByteSet{}) {
				classes[i] = inside
				classes = append(classes, class.Intersect(by.Complement()))
			}
		}
	}
	if g.WholeCharacters {
		split(startsCharacter) // first, so that class 0 can stand for the payload's end
	}
	for _, p := range positions {
		split(g.Bytes[p])
		if slices.ContainsFunc(g.Next[p], func(e Edge) bool { return e.When != Anywhere }) {
			split(syntax.Word)
			split(syntax.Single('\n'))
		}
	}
	for i, class := range classes {
		samples = append(samples, class.Min())
		for b := range class.All() {
			classOf[b] = uint8(i)
		}
	}
	return classOf, samples
}

// Reachable lists from, and every position that it leads to.
func (g *Graph) Reachable(from Position) []Position {
	seen := make([]bool, len(g.Next))
	seen[from] = true
	found := []Position{from}
	for i := 0; i < len(found); i++ {
		for _, e := range g.Next[found[i]] {
			if !seen[e.To] {
				seen[e.To] = true
				found = append(found, e.To)
			}
		}
	}
	return found
}
