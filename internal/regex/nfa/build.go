package nfa

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/baleen-xdp/baleen/internal/regex/syntax"
)

// The limits on one regex, with its repeats written out.
const (
	MaxPositions = 1 << 16 // two state vectors must fit in a per-CPU map value
	maxEdges     = 1 << 20 // optional parts in a row need edges in the square of their number
	maxParts     = 1 << 20 // assertions and empty groups take time, though no positions
)

func tooLarge(limit int, what string) error {
	return fmt.Errorf("the regex is too large: with its repeats written out, it passes the limit of %d %s", limit, what)
}

// A fragment is the automaton of a part of a regex, not yet joined to its neighbours.
type fragment struct {
	first, last []Edge  // the positions where it is entered and left, and in which context
	empty       Context // where it matches the empty string
	outline     *Outline
}

type builder struct {
	Graph
	edges, parts int
	err          error
}

// Build returns the automaton of a regex, and its outline.
func Build(tree syntax.Node) (*Graph, *Outline, error) {
	b := &builder{}
	b.position(syntax.ByteSet{})
	whole := b.fragment(tree)
	accept := b.position(syntax.ByteSet{})
	started := b.join(fragment{last: []Edge{{Start, Anywhere}}}, whole)
	b.link(started.last, []Edge{{accept, Anywhere}})
	if b.err != nil {
		return nil, nil, b.err
	}
	for p, edges := range b.Next {
		b.Next[p] = merged(edges)
	}
	return &b.Graph, whole.outline, nil
}

// merged leaves one edge to each position, in their order.
func merged(edges []Edge) []Edge {
	slices.SortFunc(edges, func(a, b Edge) int { return cmp.Compare(a.To, b.To) })
	kept := edges[:0]
	for _, e := range edges {
		if n := len(kept); n > 0 && kept[n-1].To == e.To {
			kept[n-1].When |= e.When
		} else {
			kept = append(kept, e)
		}
	}
	return kept
}

func (b *builder) position(set syntax.ByteSet) Position {
	if len(b.Next) == MaxPositions {
		b.err = tooLarge(MaxPositions, "positions")
	}
	b.Bytes, b.Next = append(b.Bytes, set), append(b.Next, nil)
	return b.Accept()
}

func (b *builder) fragment(node syntax.Node) fragment {
	if b.parts++; b.parts > maxParts {
		b.err = tooLarge(maxParts, "parts")
	}
	if b.err != nil {
		return fragment{}
	}
	switch node := node.(type) {
	case *syntax.Bytes:
		p := b.position(node.Set)
		return fragment{first: []Edge{{p, Anywhere}}, last: []Edge{{p, Anywhere}}, outline: &Outline{position: p}}
	case syntax.Assertion:
		return fragment{empty: assertions[node]}
	case syntax.Concat:
		return b.concat(len(node), func(i int) fragment { return b.fragment(node[i]) })
	case syntax.Alternate:
		whole := fragment{outline: &Outline{branching: true}}
		for _, branch := range node {
			f := b.fragment(branch)
			whole.first, whole.last = append(whole.first, f.first...), append(whole.last, f.last...)
			whole.empty |= f.empty
			whole.outline.parts = append(whole.outline.parts, f.outline)
		}
		return whole
	case *syntax.Repeat:
		return b.repeat(node)
	}
	panic(fmt.Sprintf("nfa: unknown node %T", node))
}

func (b *builder) concat(count int, part func(i int) fragment) fragment {
	whole, outline := fragment{empty: Anywhere}, &Outline{}
	for i := 0; i < count && b.err == nil; i++ {
		f := part(i)
		whole = b.join(whole, f)
		outline.parts = append(outline.parts, f.outline)
	}
	whole.outline = outline
	return whole
}

func (b *builder) repeat(r *syntax.Repeat) fragment {
	// Where the body can be empty, any copy stands for the ones skipped before it.
	low := r.Min
	if emptyContext(r.Body) == Anywhere {
		low = 0
	}
	if r.Max == syntax.Unbounded {
		copies := max(low, 1)
		whole := b.concat(copies, func(i int) fragment {
			f := b.fragment(r.Body)
			if i == copies-1 {
				b.link(f.last, f.first)
			}
			return f
		})
		if low == 0 {
			whole.empty, whole.outline = Anywhere, nil
		}
		return whole
	}
	required := b.concat(low, func(int) fragment { return b.fragment(r.Body) })
	whole := b.join(required, b.optional(r.Body, r.Max-low))
	whole.outline = required.outline
	return whole
}

// optional builds x{0,n} as (x(x(x)?)?)?, which needs edges in proportion to n.
func (b *builder) optional(body syntax.Node, copies int) fragment {
	whole := fragment{empty: Anywhere}
	if _, single := body.(*syntax.Bytes); single && copies >= shortestRun {
		b.Runs = append(b.Runs, Run{b.Accept() + 1, copies})
	}
	var previous []Edge
	for i := 0; i < copies && b.err == nil; i++ {
		f := b.fragment(body)
		if i == 0 {
			whole.first = f.first
		}
		b.link(previous, f.first)
		whole.last, previous = append(whole.last, f.last...), f.last
	}
	return whole
}

// join puts y after x. It uses up both.
func (b *builder) join(x, y fragment) fragment {
	b.link(x.last, y.first)
	return fragment{
		first: b.appendWhen(x.first, y.first, x.empty),
		last:  b.appendWhen(y.last, x.last, y.empty),
		empty: x.empty & y.empty,
	}
}

func (b *builder) link(from, to []Edge) {
	for _, e := range from {
		b.Next[e.To] = b.appendWhen(b.Next[e.To], to, e.When)
	}
}

// appendWhen appends edges, narrowed to a context.
func (b *builder) appendWhen(list, edges []Edge, when Context) []Edge {
	if when == 0 || b.err != nil {
		return list
	}
	if b.edges += len(edges); b.edges > maxEdges {
		b.err = tooLarge(maxEdges, "transitions")
	}
	for _, e := range edges {
		if e.When &= when; e.When != 0 {
			list = append(list, e)
		}
	}
	return list
}
