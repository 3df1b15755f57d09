package lint

// A field is a number that a packet has. The solver takes all fields to be independent.
type field struct {
	id    int
	width int // in bits
}

type connective uint8

const (
	within connective = iota
	allOf
	anyOf
)

// A formula is a condition on fields.
type formula struct {
	connective connective
	terms      []literal // of allOf and anyOf
	field      field     // of within, which holds for the values inside and for none outside
	inside     ranges
	outside    ranges
}

// A literal is a formula or its negation.
type literal struct {
	*formula
	negated bool
}

var (
	always = literal{formula: &formula{connective: allOf}}
	never  = always.not()
)

func (l literal) not() literal { return literal{l.formula, !l.negated} }

// term returns a term with l's negation pushed into it.
func (l literal) term(i int) literal {
	return literal{l.terms[i].formula, l.terms[i].negated != l.negated}
}

// needsAll tells a conjunction from a disjunction, once the negation is pushed in.
func (l literal) needsAll() bool { return (l.connective == allOf) != l.negated }

// values returns the values of its field for which a `within` holds.
func (l literal) values() ranges {
	if l.negated {
		return l.outside
	}
	return l.inside
}

func (f field) in(values ranges) literal {
	outside := values.complement(f.width)
	switch {
	case len(values) == 0:
		return never
	case len(outside) == 0:
		return always
	}
	return literal{formula: &formula{field: f, inside: values, outside: outside}}
}

func and(terms ...literal) literal { return join(allOf, always, terms) }
func or(terms ...literal) literal  { return join(anyOf, never, terms) }

func join(c connective, neutral literal, terms []literal) literal {
	kept := make([]literal, 0, len(terms))
	for _, term := range terms {
		if term == neutral.not() {
			return term
		}
		if term != neutral {
			kept = append(kept, term)
		}
	}
	switch len(kept) {
	case 0:
		return neutral
	case 1:
		return kept[0]
	}
	return literal{formula: &formula{connective: c, terms: kept}}
}

// with returns l as it is when f has the given value.
func (l literal) with(f field, value uint64) literal {
	if l.connective == within {
		switch {
		case l.field != f:
			return l
		case l.values().overlaps(oneOf(value)):
			return always
		}
		return never
	}
	terms := make([]literal, len(l.terms))
	for i := range terms {
		terms[i] = l.term(i).with(f, value)
	}
	if l.needsAll() {
		return and(terms...)
	}
	return or(terms...)
}
