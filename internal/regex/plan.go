package regex

import (
	"slices"

	"github.com/baleen-xdp/baleen/internal/regex/dfa"
	"github.com/baleen-xdp/baleen/internal/regex/nfa"
	"github.com/baleen-xdp/baleen/internal/regex/prefilter"
)

// Automata of one kind share a number of cells, so that a long list compiles in bounded time and memory.
const (
	sharedCells = 1 << 23
	fewestCells = 1 << 10
	// partialCells is for a search that cannot be complete. It need only turn most payloads away.
	partialCells = 1 << 12
	// mostJoined bounds the positions of patterns that are tried together in one search.
	mostJoined = 1 << 13
)

type planner struct {
	db       *Database
	patterns []prefilter.Pattern
}

// add returns the size of the pattern's graph.
func (p *planner) add(pattern Pattern) (int, error) {
	graph, outline, err := nfa.Build(pattern.tree)
	if err != nil {
		return 0, err
	}
	machine, err := nfa.NewMachine(graph)
	if err != nil {
		return 0, err
	}
	p.patterns = append(p.patterns, prefilter.Pattern{Graph: graph, Outline: outline})
	p.db.Machines = append(p.db.Machines, machine)
	p.db.MinLength = min(p.db.MinLength, machine.MinLength)
	return graph.Size(), nil
}

// plan gives each pattern to a search or to a filter.
func (p *planner) plan() {
	var all []int
	for i := range p.patterns {
		all = append(all, i)
	}
	anchored, rest := p.partition(all, (*nfa.Graph).Anchored)
	// A few anchored patterns are done within bytes. Many need so many searches that a filter is quicker.
	const fewSearches = 4
	if searches := p.searches(anchored); len(searches) <= fewSearches {
		p.db.Searches = searches
	} else {
		rest = all
	}
	filterable, unfiltered := p.partition(rest, (*nfa.Graph).Reversible)
	anchored, floating := p.partition(append(unfiltered, p.filter(filterable)...), (*nfa.Graph).Anchored)
	p.db.Searches = slices.Concat(p.db.Searches, p.searches(anchored), p.searches(floating))
}

func (p *planner) partition(patterns []int, test func(*nfa.Graph) bool) (yes, no []int) {
	for _, i := range patterns {
		if test(p.patterns[i].Graph) {
			yes = append(yes, i)
		} else {
			no = append(no, i)
		}
	}
	return yes, no
}

func share(automata int) int {
	return min(max(sharedCells/max(automata, 1), fewestCells), dfa.MaxCells)
}

// searches joins patterns into as few automata as halving the list finds.
func (p *planner) searches(patterns []int) []Search {
	return p.join(patterns, share(len(patterns)))
}

func (p *planner) join(patterns []int, cellsEach int) []Search {
	if len(patterns) == 0 {
		return nil
	}
	var graphs []*nfa.Graph
	positions := 0
	for _, i := range patterns {
		graphs = append(graphs, p.patterns[i].Graph)
		positions += len(p.patterns[i].Graph.Next)
	}
	if len(patterns) == 1 || positions <= mostJoined {
		union := nfa.Union(graphs)
		table := dfa.Search(union, min(cellsEach*len(patterns), dfa.MaxCells))
		if !table.Complete && len(patterns) == 1 && cellsEach > partialCells {
			table = dfa.Search(union, partialCells)
		}
		if table.Complete || len(patterns) == 1 {
			return []Search{{Table: table, Patterns: patterns, Anchored: union.Anchored()}}
		}
	}
	half := len(patterns) / 2
	return append(p.join(patterns[:half], cellsEach), p.join(patterns[half:], cellsEach)...)
}

// filter builds the filters and their triggers, and returns the patterns that they do not cover.
func (p *planner) filter(patterns []int) (left []int) {
	candidates := make([]prefilter.Pattern, len(patterns))
	for n, i := range patterns {
		candidates[n] = p.patterns[i]
	}
	var sites []prefilter.Site
	p.db.Filters, sites = prefilter.Choose(candidates)
	cells := share(2 * len(sites))
	for n, i := range patterns {
		if len(sites) == 0 || sites[0].Pattern != n {
			left = append(left, i)
			continue
		}
		graph := p.patterns[i].Graph
		reverse := graph.Reverse()
		for ; len(sites) > 0 && sites[0].Pattern == n; sites = sites[1:] {
			trigger := newTrigger(graph, reverse, sites[0].Position, cells)
			trigger.Pattern = i
			p.db.Triggers = append(p.db.Triggers, trigger)
		}
	}
	return left
}

func newTrigger(graph, reverse *nfa.Graph, at nfa.Position, cells int) Trigger {
	t := Trigger{Forward: dfa.From(graph, at, cells)}
	if !slices.Contains(graph.Next[nfa.Start], nfa.Edge{To: at, When: nfa.Anywhere}) {
		mirror := graph.Accept() - at
		t.Backward = dfa.From(reverse, mirror, cells)
		t.BackwardFirst = reachesGap(graph, at) && !reachesGap(reverse, mirror)
	}
	return t
}

func reachesGap(g *nfa.Graph, from nfa.Position) bool {
	return slices.ContainsFunc(g.Reachable(from), func(p nfa.Position) bool { return prefilter.IsGap(g, p) })
}
