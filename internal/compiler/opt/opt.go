// Package opt makes IR faster without changing its result or its counts, on any packet.
//
// Every pass reads one function and writes a new one through a rewriter, which computes a value where it is first
// needed. So a pass only decides where edges go, and never has to repair SSA form or sweep up dead code.
package opt

import (
	"context"
	"slices"

	"github.com/baleen-xdp/baleen/internal/ir"
)

// A pass returns the new function, and whether another round could find more.
type pass struct {
	name string
	run  func(*ir.Func, Options) (*ir.Func, bool)
}

func forAnyTarget(run func(*ir.Func) (*ir.Func, bool)) func(*ir.Func, Options) (*ir.Func, bool) {
	return func(f *ir.Func, _ Options) (*ir.Func, bool) { return run(f) }
}

// first runs once, though every pass folds as it copies.
var first = []pass{{"fold", forAnyTarget(fold)}}

// repeated runs to a fixed point. Merging goes first, so that the others see no empty blocks.
var repeated = []pass{
	{"merge", forAnyTarget(mergeBlocks)},
	{"guards", forAnyTarget(mergeGuards)},
	{"predicates", forAnyTarget(eliminatePredicates)},
}

// final runs once: tables hide constants from the other passes, and they would undo what partial does.
var final = []pass{
	{"order", orderTests},
	{"merge", forAnyTarget(mergeBlocks)},
	{"tables", encapsulateTables},
	{"merge", forAnyTarget(mergeBlocks)},
	{"partial", func(f *ir.Func, options Options) (*ir.Func, bool) {
		if options.Classic { // keeping a value costs a store and a load there
			return fold(f)
		}
		return eliminatePartialRedundancy(f)
	}},
}

// maxRounds ends the search for a fixed point. It would end anyway, because a pass only ever moves an edge further
// forward or raises a guard to one that exists, but the bound keeps the time linear. Real filters settle in two or three rounds.
const maxRounds = 6

// largeFunc is the number of blocks from which the passes give up what gains little.
const largeFunc = 2000

// Options adapts the optimizer to a back end.
type Options struct {
	// Classic is for classic BPF, which has no tables and pays the same for every instruction.
	Classic bool
	// NoTables is for another back end that has none.
	NoTables bool
	// Off makes Verified leave out every pass but folding.
	Off bool
	// After, if set, is shown the function after each run of a pass.
	After func(pass string, f *ir.Func)
}

// Passes lists the names of the passes, in the order in which they first run.
func Passes() []string {
	var names []string
	for _, p := range slices.Concat(first, repeated, final) {
		if !slices.Contains(names, p.name) {
			names = append(names, p.name)
		}
	}
	return names
}

// Optimize returns a function that does what f does. A back end needs the result of Verified instead.
func Optimize(f *ir.Func, options Options) *ir.Func {
	return optimize(context.Background(), f, options)
}

// optimize runs no further pass once ctx has ended.
func optimize(ctx context.Context, f *ir.Func, options Options) *ir.Func {
	run := func(passes []pass) (progress bool) {
		for _, p := range passes {
			if ctx.Err() != nil {
				return false
			}
			var changed bool
			f, changed = p.run(f, options)
			progress = progress || changed
			if options.After != nil {
				options.After(p.name, f)
			}
		}
		return progress
	}
	run(first)
	for range maxRounds {
		// In a long list, each round would only move edges a little further.
		if before := len(f.Blocks); !run(repeated) || before > largeFunc && len(f.Blocks) > before-before/50 {
			break
		}
	}
	run(final)
	return f
}

// Around returns f before and after the first run of one of the Passes.
func Around(f *ir.Func, pass string) (before, after *ir.Func) {
	before = f
	Optimize(f, Options{After: func(name string, code *ir.Func) {
		switch {
		case after != nil:
		case name == pass:
			after = code
		default:
			before = code
		}
	}})
	return before, after
}

// Tidy only folds. It is the least that a back end needs: few values are then alive at once.
func Tidy(f *ir.Func) *ir.Func {
	f, _ = fold(f)
	return f
}
