package lint

import "slices"

// An answer is three-valued: a search that runs out of steps says maybe, on which nothing is reported.
type answer uint8

const (
	maybe answer = iota
	yes
	no
)

// A solver looks for values of fields that satisfy a formula. It narrows each field's ranges by what must hold,
// and tries the terms of what is left in turn, undoing as it backs out.
type solver struct {
	steps   int
	allowed []ranges // by field; nil allows everything
	trail   []narrowing
}

type narrowing struct {
	field  int
	before ranges
}

// solve reports whether l can hold. After a yes, and until the next call, example tells how.
func (s *solver) solve(l literal) answer {
	s.undo(0)
	var choices []literal
	found := s.assume(l, &choices) && s.search(choices)
	switch {
	case s.steps < 0:
		return maybe
	case found:
		return yes
	}
	return no
}

func (s *solver) rangesOf(f field) ranges {
	if f.id >= len(s.allowed) {
		return nil
	}
	return s.allowed[f.id]
}

func (s *solver) example(f field) number {
	if allowed := s.rangesOf(f); allowed != nil {
		return allowed[0].first
	}
	return number{}
}

// holdsInExample evaluates any formula on the example.
func (s *solver) holdsInExample(l literal) bool {
	s.steps--
	if l.connective == within {
		value := s.example(l.field)
		return l.values().overlapsInterval(interval{value, value})
	}
	for i := range l.terms {
		if s.holdsInExample(l.term(i)) != l.needsAll() {
			return !l.needsAll()
		}
	}
	return l.needsAll()
}

func (s *solver) undo(to int) {
	for _, n := range slices.Backward(s.trail[to:]) {
		s.allowed[n.field] = n.before
	}
	s.trail = s.trail[:to]
}

// assume narrows the fields by l, and adds its disjunctions to choices. It is false on a contradiction.
func (s *solver) assume(l literal, choices *[]literal) bool {
	s.steps--
	switch {
	case l.connective == within:
		return s.narrow(l.field, l.values())
	case !l.needsAll():
		*choices = append(*choices, l)
		return true
	}
	for i := range l.terms {
		if s.steps < 0 || !s.assume(l.term(i), choices) {
			return false
		}
	}
	return true
}

func (s *solver) narrow(f field, values ranges) bool {
	before := s.rangesOf(f)
	if before != nil {
		s.steps -= min(len(before), len(values))
		values = before.intersect(values)
		s.steps -= len(values)
	}
	if len(values) == 0 {
		return false
	}
	for len(s.allowed) <= f.id {
		s.allowed = append(s.allowed, nil)
	}
	s.trail, s.allowed[f.id] = append(s.trail, narrowing{f.id, before}), values
	return true
}

// known reports whether l holds for all of the values still allowed, or for none.
func (s *solver) known(l literal) answer {
	s.steps--
	if s.steps < 0 {
		return maybe
	}
	if l.connective == within {
		allowed := s.rangesOf(l.field)
		s.steps -= min(len(allowed), len(l.inside))
		switch {
		case allowed == nil:
		case !allowed.overlaps(l.values()):
			return no
		case !allowed.overlaps(l.not().values()):
			return yes
		}
		return maybe
	}
	result, decisive := no, yes
	if l.needsAll() {
		result, decisive = yes, no
	}
	for i := range l.terms {
		switch s.known(l.term(i)) {
		case decisive:
			return decisive
		case maybe:
			result = maybe
		}
	}
	return result
}

// openTerms returns the terms of a disjunction that may still hold, unless one already does.
func (s *solver) openTerms(choice literal) (open []literal, satisfied bool) {
	for i := range choice.terms {
		switch s.known(choice.term(i)) {
		case yes:
			return nil, true
		case maybe:
			open = append(open, choice.term(i))
		case no:
		}
	}
	return open, false
}

// search satisfies every one of the disjunctions, starting with the one that has the fewest ways left.
func (s *solver) search(choices []literal) bool {
	var (
		undecided []literal
		fewest    []literal
		chosen    int
	)
	for _, choice := range choices {
		open, satisfied := s.openTerms(choice)
		switch {
		case satisfied:
			continue
		case len(open) == 0 || s.steps < 0:
			return false
		case fewest == nil || len(open) < len(fewest):
			fewest, chosen = open, len(undecided)
		}
		undecided = append(undecided, choice)
	}
	if fewest == nil {
		return true
	}
	undecided = slices.Clip(slices.Delete(undecided, chosen, chosen+1))
	for _, term := range fewest {
		mark, rest := len(s.trail), undecided
		if s.assume(term, &rest) && s.search(rest) {
			return true
		}
		s.undo(mark)
		if s.steps < 0 {
			break
		}
	}
	return false
}
