// Package dfa builds small deterministic automata that say whether a match exists.
//
// Construction never blows up: it goes breadth first, and what does not fit is left Undecided.
package dfa

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"

	"github.com/baleen-xdp/baleen/internal/regex/nfa"
)

// A State is an outcome, or the index in Table.Rows at which a row starts.
type State uint16

// The outcomes, and the first row.
const (
	Dead      State = iota // nothing can match
	Matched                // something has
	Undecided              // the table ends here: a fallback scan must decide
	Initial
)

// MaxCells keeps the byte offset of every row within 16 bits.
const MaxCells = 1 << 15

// workPerCell bounds the time of construction, where states are large sets of positions.
const workPerCell = 128

// A cell, and a position of the graph, each take about as long as looking at so many edges.
const fixedWork = 16

// A Table is an automaton. A row holds the outcome if the input ends, then the next state for each class of bytes.
type Table struct {
	ClassOf  [256]uint8
	Rows     []State
	Complete bool // no transition is Undecided
	// Work is what building it took, in edges looked at.
	Work int
}

// Step reads one byte. The state must not be an outcome.
func (t *Table) Step(s State, b byte) State { return t.Rows[int(s)+1+int(t.ClassOf[b])] }

// AtEnd returns the outcome if the input ends in s, which must not be an outcome.
func (t *Table) AtEnd(s State) State { return t.Rows[s] }

// Width is the number of cells in a row.
func (t *Table) Width() int { return 2 + int(slices.Max(t.ClassOf[:])) }

// Decides reports whether every input is Dead or Matched within so many bytes.
func (t *Table) Decides(reach int) bool {
	classes := t.Width() - 1
	states := []State{Initial}
	for ; t.Complete && len(states) > 0 && reach > 0; reach-- {
		var next []State
		for _, s := range states {
			for _, to := range t.Rows[s+1:][:classes] {
				if to == s {
					return false
				} else if to >= Initial {
					next = append(next, to)
				}
			}
		}
		slices.Sort(next)
		states = slices.Compact(next)
	}
	return len(states) == 0
}

// MakeMatchesUndecided turns each Matched into Undecided. It is for a pattern with conditions that a DFA cannot test.
func (t *Table) MakeMatchesUndecided() {
	for i, state := range t.Rows {
		if state == Matched {
			t.Rows[i], t.Complete = Undecided, false
		}
	}
}

// Search returns the automaton that reads a payload from its start, and finds a match anywhere in it.
func Search(g *nfa.Graph, maxCells int) *Table {
	b := newBuilder(g, nfa.Start, maxCells)
	b.floating, b.joined = !g.Anchored(), true
	return b.build(g.Next[nfa.Start])
}

// From returns the automaton that reads its first byte at position p, and finds whether a match can be finished.
func From(g *nfa.Graph, p nfa.Position, maxCells int) *Table {
	return newBuilder(g, p, maxCells).build([]nfa.Edge{{To: p, When: nfa.Anywhere}})
}

// A subset is what a state stands for.
type subset struct {
	active []nfa.Position
	before nfa.Kind
	// matchIfLast is set when the byte just read, a newline, satisfies a $ provided that nothing follows it.
	matchIfLast bool
}

type builder struct {
	*Table
	graph    *nfa.Graph
	samples  []byte
	floating bool
	joined   bool // the graph may hold several patterns, and a state must tell which of them matches
	maxCells int
	workLeft int
	states   map[string]State
	queue    []subset
	cells    int // in the rows so far, the queued ones included

	final, sensitive []bool // by position: it ends a match in any context; it has an edge that needs a context

	key     []byte
	reached []nfa.Position
}

func newBuilder(g *nfa.Graph, from nfa.Position, maxCells int) *builder {
	b := &builder{
		Table: &Table{Rows: make([]State, Initial), Complete: true},
		graph: g, maxCells: min(maxCells, MaxCells), workLeft: maxCells * workPerCell, states: map[string]State{},
		final: make([]bool, len(g.Next)), sensitive: make([]bool, len(g.Next)),
	}
	positions := g.Reachable(from)
	b.ClassOf, b.samples = g.Classes(positions)
	b.cells = int(Initial) + 1 + len(b.samples)
	for _, p := range positions {
		for _, e := range g.Next[p] {
			b.final[p] = b.final[p] || e == nfa.Edge{To: g.Accept(), When: nfa.Anywhere}
			b.sensitive[p] = b.sensitive[p] || e.When != nfa.Anywhere
		}
	}
	return b
}

func (b *builder) build(entry []nfa.Edge) *Table {
	granted := b.workLeft
	b.addRow(subset{before: nfa.Outside}, slices.Clone(entry))
	var edges []nfa.Edge
	for ; len(b.queue) > 0; b.queue = b.queue[1:] {
		edges = edges[:0]
		for _, p := range b.queue[0].active {
			edges = append(edges, b.graph.Next[p]...)
		}
		b.addRow(b.queue[0], edges)
	}
	b.Rows, b.Work = slices.Clone(b.Rows), granted-b.workLeft+fixedWork*(len(b.Rows)+len(b.graph.Next))
	return b.Table
}

func (b *builder) addRow(from subset, edges []nfa.Edge) {
	slices.SortFunc(edges, func(x, y nfa.Edge) int { return cmp.Compare(x.To, y.To) })
	atEnd := Dead
	if from.matchIfLast || b.accepts(edges, nfa.Between(from.before, nfa.Outside)) {
		atEnd = Matched
	}
	b.Rows = append(b.Rows, atEnd)
	for _, sample := range b.samples {
		b.Rows = append(b.Rows, b.transition(from, edges, sample))
	}
}

// accepts needs edges in the order of their targets.
func (b *builder) accepts(edges []nfa.Edge, context nfa.Context) bool {
	for i := len(edges) - 1; i >= 0 && edges[i].To == b.graph.Accept(); i-- {
		if edges[i].When&context != 0 {
			return true
		}
	}
	return false
}

// advance returns the positions that read c. The result is valid until the next call.
func (b *builder) advance(edges []nfa.Edge, context nfa.Context, c byte) []nfa.Position {
	b.reached = b.reached[:0]
	if b.floating {
		b.reached = append(b.reached, nfa.Start)
	}
	for _, e := range edges {
		if e.When&context != 0 && b.graph.Bytes[e.To].Has(c) {
			b.reached = append(b.reached, e.To)
		}
	}
	b.workLeft -= len(edges)
	return slices.Compact(b.reached)
}

func (b *builder) transition(from subset, edges []nfa.Edge, c byte) State {
	if b.workLeft < 0 {
		b.Complete = false
		return Undecided
	}
	to := subset{before: nfa.KindOf(c), matchIfLast: c == '\n' && b.matchesIfLast(from.before, edges)}
	context := nfa.Between(from.before, to.before)
	to.active = b.advance(edges, context, c)
	switch {
	case b.accepts(edges, context) || slices.ContainsFunc(to.active, func(p nfa.Position) bool { return b.final[p] }):
		return Matched
	case len(to.active) == 0 && !to.matchIfLast:
		return Dead
	case !slices.ContainsFunc(to.active, func(p nfa.Position) bool { return b.sensitive[p] }):
		to.before = nfa.OtherByte
	}
	return b.intern(to, from)
}

func (b *builder) matchesIfLast(before nfa.Kind, edges []nfa.Edge) bool {
	context, end := nfa.Between(before, nfa.LastNewline), nfa.Between(nfa.LastNewline, nfa.Outside)
	return b.accepts(edges, context) || slices.ContainsFunc(b.advance(edges, context, '\n'), func(p nfa.Position) bool {
		return slices.ContainsFunc(b.graph.Next[p], func(e nfa.Edge) bool { return e.To == b.graph.Accept() && e.When&end != 0 })
	})
}

func appendKey(key []byte, before nfa.Kind, active []nfa.Position) []byte {
	key = append(key, byte(before))
	for _, p := range active {
		key = binary.AppendUvarint(key, uint64(p))
	}
	return key
}

func (b *builder) intern(s, from subset) State {
	b.key = appendKey(b.key[:0], s.before, s.active)
	if s.matchIfLast {
		b.key[0] += byte(nfa.Kinds)
	}
	if s.matchIfLast && b.joined { // only the state before knows whose $ it is
		b.key = appendKey(binary.AppendUvarint(b.key, math.MaxUint32), from.before, from.active)
	}
	if state, known := b.states[string(b.key)]; known {
		return state
	}
	width := 1 + len(b.samples)
	if b.cells+width > b.maxCells {
		b.Complete = false
		return Undecided
	}
	state := State(b.cells)
	b.cells += width
	s.active = slices.Clone(s.active)
	b.states[string(b.key)], b.queue = state, append(b.queue, s)
	return state
}
