package regex

import (
	"slices"

	"github.com/baleen-xdp/baleen/internal/regex/dfa"
	"github.com/baleen-xdp/baleen/internal/regex/nfa"
	"github.com/baleen-xdp/baleen/internal/regex/prefilter"
)

// A confirmer builds the triggers of one pattern.
//
// An automaton that counts through .{0,200} runs out of states within a few bytes. One that takes it for .* is small,
// and is right for as long as it has read no more than 200.
type confirmer struct {
	totals            *Totals
	cells             int
	spare             *int   // cells that the list has left for automata that need more
	forward, backward []view // from the most exact to the least
}

// A view is a graph that stands for the pattern's on texts of up to reach bytes.
type view struct {
	*nfa.Graph
	reach int
}

func newConfirmer(g *nfa.Graph, cells int, spare *int, totals *Totals) *confirmer {
	var lengths []int
	for _, run := range g.Runs {
		if run.Length < LongReach {
			lengths = append(lengths, run.Length)
		}
	}
	reaches := []int{LongReach}
	if lengths != nil {
		reaches = slices.Compact(append(reaches, slices.Max(lengths), slices.Min(lengths)))
	}
	c := &confirmer{totals: totals, cells: cells, spare: spare}
	for _, reach := range reaches {
		relaxed := g.Relax(reach)
		c.forward, c.backward = append(c.forward, view{relaxed, reach}), append(c.backward, view{relaxed.Reverse(), reach})
	}
	return c
}

func (c *confirmer) trigger(at nfa.Position) Trigger {
	var t Trigger
	graph := c.forward[0]
	t.Forward, t.Reach.Forward, t.LateReach.Forward = c.automaton(c.forward, at)
	if !slices.Contains(graph.Next[nfa.Start], nfa.Edge{To: at, When: nfa.Anywhere}) {
		t.Backward, t.Reach.Backward, t.LateReach.Backward = c.automaton(c.backward, graph.Accept()-at)
		t.BackwardFirst = t.LateReach.Forward < t.Reach.Forward && t.LateReach.Backward == t.Reach.Backward
	}
	return t
}

// automaton returns that of the first view for which it is complete, or else of the last.
func (c *confirmer) automaton(views []view, from nfa.Position) (table *dfa.Table, reach, lateReach int) {
	var v view
	build := func(cells int) *dfa.Table { return dfa.From(v.Graph, from, cells) }
	for _, v = range views {
		if table = c.totals.automaton(c.cells, build); table.Complete {
			break
		}
	}
	// A long choice of words needs a state for each position, and would be undecided after two or three bytes.
	if !table.Complete && *c.spare > 0 && len(v.Reachable(from))*table.Width() > c.cells/2 {
		table = c.totals.automaton(dfa.MaxCells, build)
		*c.spare -= dfa.MaxCells
	}
	return table, v.reach, lateReachOf(views[0], from, v.reach)
}

// lateReachOf is enough to rule out what lies before a gap, and is less than reach only if there is one.
func lateReachOf(v view, from nfa.Position, reach int) int {
	seen, gapped := map[nfa.Position]bool{from: true}, false
	for queue := []nfa.Position{from}; len(queue) > 0 && len(seen) < LongReach; queue = queue[1:] {
		if prefilter.IsGap(v.Graph, queue[0]) {
			gapped = true
			continue
		}
		for _, e := range v.Next[queue[0]] {
			if !seen[e.To] {
				seen[e.To], queue = true, append(queue, e.To)
			}
		}
	}
	if !gapped {
		return reach
	}
	return min(max(len(seen), ShortReach), reach-1)
}
