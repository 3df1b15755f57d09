package nfa

import "slices"

// A Run is a repeat such as .{0,200}: so many positions in a row that read the same bytes, each of which may be the last.
type Run struct {
	First  Position
	Length int
}

// shortestRun leaves out repeats that cost an automaton few states.
const shortestRun = 24

// Relax returns a graph in which the runs of at least some length have no bound. Its positions are those of g.
// It agrees with g on every text of up to that length, and its deterministic automaton has no need to count.
func (g *Graph) Relax(length int) *Graph {
	relaxed := &Graph{Bytes: g.Bytes, Next: slices.Clone(g.Next)}
	for _, run := range g.Runs {
		if run.Length < length {
			continue
		}
		edges := slices.Clone(g.Next[run.First])
		edges[slices.IndexFunc(edges, func(e Edge) bool { return e.To == run.First+1 })].To = run.First
		clear(relaxed.Next[run.First:][:run.Length])
		relaxed.Next[run.First] = merged(edges)
	}
	return relaxed
}
