package regex

import (
	"github.com/baleen-xdp/baleen/internal/regex/dfa"
	"github.com/baleen-xdp/baleen/internal/regex/nfa"
	"github.com/baleen-xdp/baleen/internal/regex/syntax"
)

// Automaton returns one DFA that stands for a database of one pattern, or nil for any other. It is for a caller with
// no room for the whole plan: where the plan would need a fallback scan, the DFA ends undecided.
func (db *Database) Automaton() *dfa.Table {
	if len(db.lines) != 1 {
		return nil
	}
	pattern, _, err := ParseLine(db.lines[0])
	if err != nil {
		return nil
	}
	graph, _, err := nfa.Build(pattern.tree)
	if err != nil {
		return nil
	}
	table := dfa.Search(graph, dfa.MaxCells)
	if !table.Complete && len(graph.Runs) > 0 {
		// An automaton that does not count rules out more than one that gives up within a few bytes.
		table = dfa.Search(graph.Relax(0), dfa.MaxCells)
		table.MakeMatchesUndecided()
	}
	if pattern.minLength > 0 || db.NFAs[0].Bounded() || pattern.flags&syntax.UTF8 != 0 && nfa.MatchesEmpty(pattern.tree) {
		table.MakeMatchesUndecided()
	}
	return table
}
