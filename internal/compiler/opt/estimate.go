package opt

import (
	"slices"

	"github.com/baleen-xdp/baleen/internal/ir"
)

// Work is what the passes are unlikely to remove from a function, short of finding whole rules dead.
type Work struct {
	// Tests counts the uses of loads, but not of one load in a row, for which a table can stand. Loads counts those
	// whose value is no longer at hand, and Reaches those of them that are at a variable offset and tested at once.
	Tests, Loads, Reaches int
	// Counts and Calls count those operations, with scans among the calls. Choices counts the edges that give a phi its value.
	Counts, Calls, Choices int
}

// LeastWork takes a small part of the time that optimizing does. It leaves out the tests of lengths and of protocols.
func LeastWork(f *ir.Func) (w Work) {
	terms := newTerms(f)
	var recent []*term
	for _, b := range f.Blocks {
		for _, v := range b.Values {
			switch {
			case v.Op == ir.Count:
				w.Counts++
			case v.Op == ir.Call || v.Op == ir.Scan:
				w.Calls++
			case v.Op.LoadSize() > 0:
				load := terms.of(v)
				at := slices.Index(recent, load)
				switch {
				case at >= 0 && at == len(recent)-1:
					continue
				case at >= 0:
					recent = slices.Delete(recent, at, at+1)
				case v.Args[0].IsConst() || b.X != v:
					w.Loads++
				default:
					w.Loads, w.Reaches = w.Loads+1, w.Reaches+1
				}
				w.Tests++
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
