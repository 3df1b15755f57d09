package regex

import (
	"github.com/baleen-xdp/baleen/internal/regex/dfa"
	"github.com/baleen-xdp/baleen/internal/regex/syntax"
	"github.com/baleen-xdp/baleen/internal/source"
)

// The limits on all the lists of a policy, or all the regexes of a filter. Each is above that on one list.
const (
	maxTotalPatterns  = 8 * MaxPatterns
	maxTotalExpansion = 2 * maxExpansion
)

// Automata only save work in a scan. When these are spent, patterns get cheaper ones, and more fallback scans.
const (
	// maxAutomataWork is in the units of dfa.Table.Work. Past it, an automaton gets leastCells.
	maxAutomataWork = 1 << 29
	leastCells      = 1 << 7
	// maxJoinWork is the part of it that may go on trying several patterns in one search.
	maxJoinWork = 1 << 27
	// maxSiteWork sums a pattern's sites times its size, since each site gets automata of its own.
	maxSiteWork = 1 << 27
	// maxTotalEntries is those of the prefilters of all lists, past which a list gets none.
	maxTotalEntries = 1 << 22
)

// Totals bounds the time and memory that several lists take together. The zero value has nothing spent.
type Totals struct {
	// Unlimited refuses nothing that one list may hold.
	Unlimited bool

	patterns, written, built               int
	automataWork, joinWork, sites, entries int
}

// Admit counts a pattern that was just parsed. So most input that is too large is refused before any automaton is built.
func (t *Totals) Admit(p Pattern) *source.Fault {
	t.patterns++
	t.written += max(writtenSize(p.tree)-sizePerByte*len(p.Line), 0)
	switch {
	case t.Unlimited:
	case t.patterns > maxTotalPatterns:
		return source.Faultf(p.span, "there are more patterns in all than the limit of %d", maxTotalPatterns)
	case t.written > maxTotalExpansion:
		return tooManyRepeats(p)
	}
	return nil
}

func tooManyRepeats(p Pattern) *source.Fault {
	return source.Faultf(p.span, "the patterns are too large in all: their repeats, written out, pass the limit of %d positions and transitions", maxTotalExpansion).
		WithHint("use * or + in place of large repeats")
}

// writtenSize is about the least that a tree's graph has of positions and edges, with its parts that have neither.
func writtenSize(node syntax.Node) int {
	const most = 1 << 20 // a larger regex is refused for itself
	size := 1
	var parts []syntax.Node
	switch node := node.(type) {
	case *syntax.Bytes:
		size = 2
	case *syntax.Repeat:
		size = int(min(int64(writtenSize(node.Body))*int64(max(node.Min, node.Max, 1)), most))
	case syntax.Concat:
		parts = node
	case syntax.Alternate:
		parts = node
	}
	for _, part := range parts {
		size = min(size+writtenSize(part), most)
	}
	return size
}

// automaton builds one of up to so many cells, and counts the work.
func (t *Totals) automaton(cells int, build func(cells int) *dfa.Table) *dfa.Table {
	if t.automataWork > maxAutomataWork {
		cells = leastCells
	}
	table := build(cells)
	t.automataWork += table.Work
	return table
}

func (t *Totals) mayJoin() bool { return t.joinWork < maxJoinWork && t.automataWork < maxAutomataWork }

// affordSites reports whether a pattern of some size may have so many sites in a prefilter, and counts them if so.
func (t *Totals) affordSites(sites, size int) bool {
	if t.entries > maxTotalEntries || sites > 1 && sites > (maxSiteWork-t.sites)/size {
		return false
	}
	t.sites += sites * size
	return true
}

// TableBytes is about the size of the plan's tables.
func (db *Database) TableBytes() (bytes int) {
	const perTable, perEntry, perState, perLink = 256, 24, 68, 72
	ofDFA := func(t *dfa.Table) int {
		if t == nil {
			return 0
		}
		return perTable + 2*len(t.Rows)
	}
	for _, search := range db.Searches {
		bytes += ofDFA(search.Table)
	}
	if db.Whole != nil {
		bytes += ofDFA(db.Whole.Table)
	}
	if db.Chains != nil {
		bytes += perState*len(db.Chains.Rows) + perLink*len(db.Chains.Links)
	}
	for _, trigger := range db.Triggers {
		bytes += ofDFA(trigger.Forward) + ofDFA(trigger.Backward)
	}
	for _, filter := range db.Prefilters {
		bytes += 8*len(filter.Marks) + 4*len(filter.Buckets) + perEntry*len(filter.Entries)
	}
	for _, m := range db.NFAs {
		bytes += perTable + 8*len(m.Reads) + perEntry*len(m.Jumps)
	}
	return bytes
}
