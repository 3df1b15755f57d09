package cli

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/baleen-xdp/baleen/internal/escape"
	"github.com/baleen-xdp/baleen/internal/regex"
)

// What the summary of patterns shows, at most.
const (
	costliestShown = 5
	lineShown      = 60
)

// printEngines says how the patterns are scanned: all of them, or else a count and the costliest few.
func (a *app) printEngines(dbs []*regex.Database, all bool) {
	var patterns []regex.Explanation
	for _, db := range dbs {
		patterns = append(patterns, db.Explain()...)
	}
	if len(patterns) == 0 {
		return
	}
	engines := map[regex.Engine]int{}
	for _, pattern := range patterns {
		engines[pattern.Engine]++
	}
	costly := slices.DeleteFunc(slices.Clone(patterns), func(e regex.Explanation) bool { return !e.Costly() })
	a.printf("%s: %d anchored, %d by filter, %d by automaton; %d costly\n",
		counted(len(patterns), "pattern"), engines[regex.Anchored], engines[regex.Prefiltered], engines[regex.Automaton], len(costly))
	if all {
		for _, pattern := range patterns {
			a.printEngine(pattern, pattern.Line)
		}
		return
	}
	// What every packet pays for comes before what a sender can force.
	slices.SortStableFunc(costly, func(x, y regex.Explanation) int {
		return cmp.Or(cmp.Compare(y.Engine/regex.Automaton, x.Engine/regex.Automaton), cmp.Compare(y.Weight, x.Weight))
	})
	for _, pattern := range costly[:min(len(costly), costliestShown)] {
		a.printEngine(pattern, shortened(pattern.Line))
	}
	if more := len(costly) - costliestShown; more > 0 {
		a.printf("  and %d more: --patterns lists every pattern\n", more)
	}
}

func shortened(line string) string {
	if len(line) > lineShown {
		return line[:lineShown] + "..."
	}
	return line
}

func (a *app) printEngine(pattern regex.Explanation, line string) {
	engine := pattern.Engine.String()
	switch pattern.Engine {
	case regex.Prefiltered:
		engine += fmt.Sprintf(", stride %d", pattern.Stride)
	case regex.Automaton:
		engine += ", reads every byte"
	case regex.Anchored:
	}
	if pattern.Fallback {
		engine += fmt.Sprintf("; a sender can force a pass of its own (weight %d)", pattern.Weight)
	}
	a.printf("  %s  %s\n", escape.Line(line), engine)
}
