package opt

import (
	"slices"

	"github.com/baleen-xdp/baleen/internal/ir"
)

// Work is what the passes are unlikely to remove from a function, short of finding whole rules dead.
type Work struct {
	// Tests counts the uses of loads, but not those that a table can stand for. Loads counts those whose value is no longer at hand.
	Tests, Loads int
	// Reaches counts the runs of tests between two actions that have such a load at a variable offset.
	Reaches int
	// Counts and Calls count those operations, with scans among the calls. Choices counts the edges that give a phi its value.
	Counts, Calls, Choices int
}

// LeastWork takes a small part of the time that optimizing does. It leaves out the tests of lengths and of protocols.
func LeastWork(f *ir.Func) (w Work) {
	terms := newTerms(f)
	var recent []*term
	// Between two actions, all the tests of one value may become a table.
	lastTested, lastReach := map[*term]int{}, 0
	for _, b := range f.Blocks {
		for _, v := range b.Values {
			switch {
			case v.Op == ir.Count:
				w.Counts++
			case v.Op == ir.Call || v.Op == ir.Scan:
				w.Calls++
			case v.Op.LoadSize() > 0:
				load, stretch := terms.of(v), 1+w.Counts+w.Calls+w.Choices
				if lastTested[load] == stretch {
					continue
				}
				lastTested[load], w.Tests = stretch, w.Tests+1
				if at := slices.Index(recent, load); at >= 0 {
					recent = slices.Delete(recent, at, at+1)
				} else {
					w.Loads++
					if !v.Args[0].IsConst() && lastReach != stretch {
						lastReach, w.Reaches = stretch, w.Reaches+1
					}
				}
				recent = append(recent[max(len(recent)-maxReusable, 0):], load)
			}
		}
		for _, succ := range b.Succs {
			if len(succ.Block.Phis) > 0 {
				w.Choices++
			}
		}
	}
	return w
}
