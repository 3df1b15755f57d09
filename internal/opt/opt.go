// Package opt makes IR faster without changing its result or its counts, on any packet.
//
// Every pass reads one function and writes a new one through a rewriter, which computes a value where it is first
// needed. So a pass only decides where edges go, and never has to repair SSA form or sweep up dead code.
package opt

import "github.com/baleen-xdp/baleen/internal/ir"

// A pass returns the new function, and whether another round could find more.
type pass struct {
	name string
	run  func(*ir.Func) (*ir.Func, bool)
}

var passes = []pass{
	{"fold", fold},
	{"predicates", eliminatePredicates},
	{"merge", mergeBlocks},
}

// maxRounds ends the search for a fixed point. It would end anyway, because a pass only ever moves an edge further
// forward, but the bound keeps the time linear. Real filters settle in two or three rounds.
const maxRounds = 6

// Options adapts the optimizer to a back end.
type Options struct {
	// Classic is for classic BPF, which has no tables and pays the same for every instruction.
	Classic bool
	// After, if set, is shown the function after each run of a pass.
	After func(pass string, f *ir.Func)
}

// Passes lists the names of the passes, in the order in which they first run.
func Passes() []string {
	var names []string
	for _, p := range passes {
		names = append(names, p.name)
	}
	return names
}

// Optimize returns a function that does what f does.
func Optimize(f *ir.Func, options Options) *ir.Func {
	for range maxRounds {
		progress := false
		for _, p := range passes {
			var changed bool
			f, changed = p.run(f)
			progress = progress || changed
			if options.After != nil {
				options.After(p.name, f)
			}
		}
		if !progress {
			break
		}
	}
	return Tidy(f)
}

// Tidy only folds. It is the least that a back end needs: few values are then alive at once.
func Tidy(f *ir.Func) *ir.Func {
	f, _ = fold(f)
	return f
}
