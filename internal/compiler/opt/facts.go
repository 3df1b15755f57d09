package opt

import (
	"slices"

	"github.com/baleen-xdp/baleen/internal/ir/known"
)

// Facts are few and looked at shallowly, which keeps the pass linear. The oldest give way.
const (
	maxNumberFacts    = 16
	maxPredicateFacts = 16
	maxFactDepth      = 4
)

// facts is what holds on every path to some place. Its slices are shared, and never changed in place.
type facts struct {
	numbers    []numberFact
	predicates []predicateFact // the outcomes that numbers cannot express, such as x != 5 or x > y
	choices    []choiceFact
}

type numberFact struct {
	term   *term
	number known.Number
}

type predicateFact struct {
	predicate
	holds bool
}

func (f facts) number(t *term) known.Number { return f.numberWithin(t, maxFactDepth) }

func (f facts) numberWithin(t *term, depth int) known.Number {
	n := t.number
	if t.isConst() {
		return n
	}
	if t.op.IsArithmetic() && depth > 0 {
		n = known.Compute(t.op, f.numberWithin(t.x, depth-1), f.numberWithin(t.y, depth-1))
	}
	for i := range f.numbers {
		if f.numbers[i].term == t {
			n = n.And(f.numbers[i].number)
		}
	}
	if n.Impossible() { // so is this path, and anything may be said of it
		return t.number
	}
	return n
}

func (f facts) decide(p predicate) (holds, sure bool) {
	for _, fact := range f.predicates {
		if fact.predicate == p {
			return fact.holds, true
		}
	}
	if holds, sure = f.decideByChoice(p); sure {
		return holds, true
	}
	return known.Decide(p.test, f.number(p.x), f.number(p.y))
}

func (f facts) assume(p predicate, holds bool) facts {
	x, y := known.Assume(p.test, holds, f.number(p.x), f.number(p.y))
	if x.Impossible() || y.Impossible() {
		return f
	}
	f = f.learn(p.x, x, maxFactDepth).learn(p.y, y, maxFactDepth).choose(p, holds)
	if _, sure := known.Decide(p.test, x, y); !sure {
		return f.note(p, holds)
	}
	return f
}

// note keeps an outcome, and draws nothing from it.
func (f facts) note(p predicate, holds bool) facts {
	if len(f.predicates) >= maxPredicateFacts { // a list of constants must not push out the guard of the value that it tests
		if i := slices.IndexFunc(f.predicates, func(fact predicateFact) bool { return fact.y.isConst() && fact.x == p.x }); i >= 0 {
			f.predicates = slices.Concat(f.predicates[:i], f.predicates[i+1:])
		}
	}
	f.predicates = appendRecent(f.predicates, predicateFact{p, holds}, maxPredicateFacts)
	return f
}

func (f facts) learn(t *term, n known.Number, depth int) facts {
	if n.Impossible() || n == f.number(t) {
		return f
	}
	if t.op.IsArithmetic() && t.y.isConst() && depth > 0 {
		f = f.learn(t.x, known.Operand(t.op, n, f.number(t.x), t.y.imm), depth-1)
	}
	if i := slices.IndexFunc(f.numbers, func(fact numberFact) bool { return fact.term == t }); i >= 0 {
		f.numbers = slices.Concat(f.numbers[:i], f.numbers[i+1:], []numberFact{{t, n}})
	} else {
		f.numbers = appendRecent(f.numbers, numberFact{t, n}, maxNumberFacts)
	}
	return f
}

func appendRecent[T any](list []T, item T, limit int) []T {
	return slices.Concat(list[max(0, len(list)+1-limit):], []T{item})
}

// or returns what holds where paths with these facts meet.
func (f facts) or(g facts) facts {
	var both facts
	for _, fact := range f.numbers {
		if n := fact.number.Or(g.number(fact.term)); n != fact.term.number {
			both.numbers = append(both.numbers, numberFact{fact.term, n})
		}
	}
	keep := func(from, other facts) {
		for _, fact := range from.predicates {
			if holds, sure := other.decide(fact.predicate); sure && holds == fact.holds &&
				len(both.predicates) < maxPredicateFacts && !slices.Contains(both.predicates, fact) {
				both.predicates = append(both.predicates, fact)
			}
		}
	}
	both.choices = mergeChoices(f, g, both.numbers)
	keep(f, g)
	keep(g, f)
	return both
}
