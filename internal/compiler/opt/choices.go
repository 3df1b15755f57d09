package opt

import (
	"slices"

	"github.com/baleen-xdp/baleen/internal/ir/known"
)

// `port 53` allows three protocols, and after their paths meet only a list of values can tell that the next `port` will hold too.
const (
	maxChoiceValues = 4
	maxChoiceFacts  = 3
)

// A choiceFact says that a term has one of a few values.
type choiceFact struct {
	term   *term
	values []uint32
}

// valuesOf returns the few values that a term may have, or nil.
func (f facts) valuesOf(t *term) []uint32 {
	for _, fact := range slices.Backward(f.choices) {
		if fact.term == t {
			return fact.values
		}
	}
	if n := f.number(t); n.IsConst() {
		return []uint32{n.Low}
	}
	return nil
}

func (f facts) hasChoice(t *term) bool {
	return slices.ContainsFunc(f.choices, func(fact choiceFact) bool { return fact.term == t })
}

// choose keeps the values for which a predicate has the given outcome.
func (f facts) choose(p predicate, holds bool) facts {
	i := slices.IndexFunc(f.choices, func(fact choiceFact) bool { return fact.term == p.x })
	if i < 0 || !p.y.isConst() {
		return f
	}
	values := slices.DeleteFunc(slices.Clone(f.choices[i].values), func(v uint32) bool { return p.test.Holds(v, p.y.imm) != holds })
	if len(values) == 0 {
		return f
	}
	f.choices = slices.Clone(f.choices)
	f.choices[i].values = values
	n := known.Exactly(values[0])
	for _, v := range values {
		n = n.Or(known.Exactly(v))
	}
	return f.learn(p.x, n.And(f.number(p.x)), 0)
}

func (f facts) decideByChoice(p predicate) (holds, sure bool) {
	for _, fact := range f.choices {
		if fact.term == p.x && p.y.isConst() {
			holds = p.test.Holds(fact.values[0], p.y.imm)
			return holds, !slices.ContainsFunc(fact.values, func(v uint32) bool { return p.test.Holds(v, p.y.imm) != holds })
		}
	}
	return false, false
}

// mergeChoices returns the choices that hold where two paths meet, given the numbers that do.
func mergeChoices(f, g facts, numbers []numberFact) (both []choiceFact) {
	for _, fact := range numbers {
		if fact.number.IsConst() {
			continue
		}
		if a, b := f.valuesOf(fact.term), g.valuesOf(fact.term); a != nil && b != nil {
			if values := slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b)))); len(values) <= maxChoiceValues {
				both = appendRecent(both, choiceFact{fact.term, values}, maxChoiceFacts)
			}
		}
	}
	return both
}
