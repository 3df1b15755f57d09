package regex

import (
	"context"
	"math"
	"slices"

	"github.com/baleen-xdp/baleen/internal/regex/bitstream"
	"github.com/baleen-xdp/baleen/internal/regex/dfa"
	"github.com/baleen-xdp/baleen/internal/regex/nfa"
	"github.com/baleen-xdp/baleen/internal/regex/prefilter"
	"github.com/baleen-xdp/baleen/internal/regex/syntax"
)

// Automata of one kind share a number of cells, so that a long list compiles in bounded time and memory.
const (
	sharedCells = 1 << 23
	fewestCells = 1 << 10
	mostCells   = 1 << 13 // for one pattern
	spareCells  = 1 << 20
	// mostJoined bounds the positions of patterns that are tried together in one search.
	mostJoined = 1 << 13
	// mostInWhole is lower, since a floating DFA has a state for each position, and a column for most.
	mostInWhole = 1 << 10
)

// FewSearches is the most that the anchored patterns of a list get, before they are given to prefilters.
const FewSearches = 4

type planner struct {
	// Once ctx has ended, no more automata are built, and the database is thrown away.
	ctx      context.Context
	totals   *Totals
	db       *Database
	patterns []prefilter.Pattern
	trees    []syntax.Node
	bounded  []bool // by pattern: it has conditions that only its NFA tests
}

// add returns the size of the pattern's graph.
func (p *planner) add(pattern Pattern) (int, error) {
	graph, outline, err := nfa.Build(pattern.tree)
	if err != nil {
		return 0, err
	}
	graph.WholeCharacters = pattern.flags&syntax.UTF8 != 0 && nfa.MatchesEmpty(pattern.tree)
	exact, err := graph.AtLeast(pattern.minLength)
	if err != nil {
		return 0, err
	}
	bitNFA, err := nfa.NewBitParallel(exact)
	if err != nil {
		return 0, err
	}
	bitNFA.MinEnd, bitNFA.MaxEnd = pattern.minOffset, pattern.maxOffset
	bitNFA.MinLength = max(bitNFA.MinLength, min(bitNFA.MinEnd, math.MaxInt32))
	report := Report{ID: pattern.ID, Once: pattern.once}
	if !pattern.HasID {
		report.ID = uint32(len(p.patterns) + 1)
	}
	if pattern.leftmost {
		if report.Backward, err = nfa.NewBackwardBitParallel(graph); err != nil {
			return 0, err
		}
	}
	p.db.Reports, p.db.lines = append(p.db.Reports, report), append(p.db.lines, pattern.Line)
	p.bounded = append(p.bounded, exact != graph || graph.WholeCharacters || bitNFA.Bounded())
	p.patterns, p.trees = append(p.patterns, prefilter.Pattern{Graph: graph, Outline: outline}), append(p.trees, pattern.tree)
	var program bitstream.Program
	if exact == graph && !graph.WholeCharacters {
		if program = bitstream.Compile(pattern.tree, bitNFA.MinEnd, bitNFA.MaxEnd); len(program) > nfaPrice(bitNFA) {
			program = nil
		}
	}
	p.db.NFAs, p.db.Bitstreams = append(p.db.NFAs, bitNFA), append(p.db.Bitstreams, program)
	p.db.MinLength = min(p.db.MinLength, bitNFA.MinLength)
	return max(graph.Size(), exact.Size()), nil
}

// plan gives each pattern to a search or to a prefilter.
func (p *planner) plan() {
	p.db.WorkBudget = p.db.workBudget()
	var all []int
	for i := range p.patterns {
		all = append(all, i)
	}
	anchored, rest := p.partition(all, (*nfa.Graph).Anchored)
	// A few anchored patterns are done within bytes. Many need so many searches that a prefilter is quicker.
	if searches := p.anchoredSearches(anchored); len(searches) <= FewSearches {
		p.db.Searches = searches
	} else {
		rest = all
	}
	prefilterable, unfiltered := p.partition(rest, (*nfa.Graph).Reversible)
	anchored, floating := p.partition(append(unfiltered, p.addPrefilters(prefilterable)...), (*nfa.Graph).Anchored)
	p.db.Searches = append(p.db.Searches, p.searches(anchored)...)
	floatingSearches := p.searches(floating)
	p.db.Searches = append(p.db.Searches, floatingSearches...)
	p.db.Whole = p.whole()
	p.db.Gate = prefilter.NewGate(p.patterns, p.db.Prefilters, len(floatingSearches))
	p.db.Chains = p.chains()
}

// whole returns one search for all the patterns of the prefilters, if they fit in one.
func (p *planner) whole() *Search {
	var patterns []int
	positions := 0
	for _, trigger := range p.db.Triggers {
		if i := trigger.Pattern; len(patterns) == 0 || patterns[len(patterns)-1] != i {
			patterns, positions = append(patterns, i), positions+len(p.patterns[i].Graph.Next)
		}
	}
	if len(patterns) == 0 || positions > mostInWhole || !p.totals.mayJoin() || slices.ContainsFunc(patterns, func(i int) bool { return p.bounded[i] }) {
		return nil
	}
	whole := p.search(patterns, dfa.MaxCells)
	if p.totals.joinWork += whole.Table.Work; !whole.Table.Complete {
		return nil
	}
	if len(patterns) == 1 {
		return &whole
	}
	for _, i := range patterns {
		alone := p.search([]int{i}, dfa.MaxCells).Table
		if whole.Alone = append(whole.Alone, alone); !alone.Complete {
			return nil
		}
	}
	return &whole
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

func share(automata int) int { return min(max(sharedCells/max(automata, 1), fewestCells), mostCells) }

// searches builds a search for each pattern, and joins those whose DFAs are complete.
func (p *planner) searches(patterns []int) []Search {
	cells := share(len(patterns))
	var whole, partial []Search
	for _, i := range patterns {
		if p.ctx.Err() != nil {
			return nil
		}
		search := p.search([]int{i}, cells)
		if p.bounded[i] {
			search.Table.MakeMatchesUndecided()
		}
		if search.Table.Complete && !p.bounded[i] {
			whole = append(whole, search)
		} else {
			partial = append(partial, search)
		}
	}
	return append(p.join(whole, cells), partial...)
}

func (p *planner) search(patterns []int, cells int) Search {
	graphs := make([]*nfa.Graph, len(patterns))
	for n, i := range patterns {
		graphs[n] = p.patterns[i].Graph
	}
	union := nfa.Union(graphs)
	table := p.totals.automaton(cells, func(cells int) *dfa.Table { return dfa.Search(union, cells) })
	search := Search{Table: table, Patterns: patterns, Anchored: union.Anchored()}
	search.Price, search.Lead = p.db.priceSearch(&search)
	return search
}

// join unites searches of one pattern each. If their union is too large, it tries each half of the list.
func (p *planner) join(singles []Search, cellsEach int) []Search {
	if len(singles) < 2 || !p.totals.mayJoin() || p.ctx.Err() != nil {
		return singles
	}
	var patterns []int
	positions := 0
	for _, single := range singles {
		patterns = append(patterns, single.Patterns[0])
		positions += len(p.patterns[single.Patterns[0]].Graph.Next)
	}
	if positions <= mostJoined {
		joined := p.search(patterns, min(cellsEach*len(patterns), dfa.MaxCells))
		if p.totals.joinWork += joined.Table.Work; joined.Table.Complete {
			for _, single := range singles {
				joined.Alone = append(joined.Alone, single.Table)
			}
			return []Search{joined}
		}
	}
	half := len(singles) / 2
	return slices.Concat(p.join(singles[:half], cellsEach), p.join(singles[half:], cellsEach))
}

// addPrefilters builds the prefilters and their triggers, and returns the patterns that they do not cover.
func (p *planner) addPrefilters(patterns []int) (left []int) {
	candidates := make([]prefilter.Pattern, len(patterns))
	for n, i := range patterns {
		candidates[n] = p.patterns[i]
	}
	var sites []prefilter.Site
	p.db.Prefilters, sites = prefilter.Choose(p.ctx, candidates, prefilter.MaxFilters, p.totals.affordSites)
	for _, filter := range p.db.Prefilters {
		p.totals.entries += len(filter.Entries)
	}
	cells, spare := share(2*len(sites)), spareCells
	for n, i := range patterns {
		if p.ctx.Err() != nil {
			return nil
		}
		if len(sites) == 0 || sites[0].Pattern != n {
			left = append(left, i)
			continue
		}
		confirmer := newConfirmer(p.patterns[i].Graph, cells, &spare, p.totals)
		for ; len(sites) > 0 && sites[0].Pattern == n; sites = sites[1:] {
			trigger := confirmer.trigger(sites[0].Position)
			if trigger.Pattern, trigger.Price = i, min(triggerMarkup*p.db.price(i), MaxWorkBudget); p.bounded[i] {
				trigger.Forward.MakeMatchesUndecided()
			}
			p.db.Triggers = append(p.db.Triggers, trigger)
		}
	}
	return left
}
