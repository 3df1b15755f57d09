package regex

import (
	"slices"
	"sync"

	"github.com/baleen-xdp/baleen/internal/regex/dfa"
	"github.com/baleen-xdp/baleen/internal/regex/prefilter"
	"github.com/baleen-xdp/baleen/internal/regex/sift"
	"github.com/baleen-xdp/baleen/internal/regex/syntax"
)

// userSpace is what the matchers of a database share, built when the first is.
type userSpace struct {
	sieving sync.Once
	sieves  []sift.Sieve
}

func (db *Database) newSieves(portable bool) (sieves []sift.Sieve) {
	factorOf := func(trigger uint32) prefilter.Factor { return required(db.Triggers[trigger].Forward) }
	for _, filter := range db.Prefilters {
		sieves = append(sieves, sift.New(filter, factorOf, portable))
	}
	return sieves
}

// required returns what a text must start with, for an automaton not to die on it.
func required(t *dfa.Table) (factor prefilter.Factor) {
	const longest = 32
	mayEnd := func(s dfa.State) bool { return s < dfa.Initial || t.AtEnd(s) != dfa.Dead }
	for states := []dfa.State{dfa.Initial}; len(states) > 0 && len(factor) < longest && !slices.ContainsFunc(states, mayEnd); {
		var set syntax.ByteSet
		var next []dfa.State
		for _, state := range states {
			for b := range syntax.AnyByte.All() {
				if to := t.Step(state, b); to != dfa.Dead {
					set.Add(b)
					next = append(next, to)
				}
			}
		}
		slices.Sort(next)
		factor, states = append(factor, set), slices.Compact(next)
	}
	return factor
}
