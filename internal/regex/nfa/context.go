package nfa

import "github.com/baleen-xdp/baleen/internal/regex/syntax"

// A Kind is all that an assertion can ask about the byte on one side of it.
type Kind uint8

// The kinds.
const (
	Outside     Kind = iota // no byte: the payload starts or ends here
	Newline                 // \n
	LastNewline             // \n as the payload's last byte
	WordByte                // \w
	OtherByte
	Kinds // how many there are
)

// KindOf returns the kind of a byte that is not the payload's last.
func KindOf(b byte) Kind {
	switch {
	case b == '\n':
		return Newline
	case syntax.Word.Has(b):
		return WordByte
	}
	return OtherByte
}

// A Context is a set of pairs of kinds: the surroundings in which an edge may be taken.
type Context uint32

// Anywhere is the context of an edge that crosses no assertion.
const Anywhere Context = 1<<(Kinds*Kinds) - 1

// Between returns the context of one pair.
func Between(before, after Kind) Context { return 1 << (before*Kinds + after) }

func where(holds func(before, after Kind) bool) Context {
	var c Context
	for before := range Kinds {
		for after := range Kinds {
			if holds(before, after) {
				c |= Between(before, after)
			}
		}
	}
	return c
}

var assertions = [...]Context{
	syntax.TextStart:       where(func(before, _ Kind) bool { return before == Outside }),
	syntax.TextEnd:         where(func(_, after Kind) bool { return after == Outside }),
	syntax.LastLineEnd:     where(func(_, after Kind) bool { return after == Outside || after == LastNewline }),
	syntax.LineStart:       where(startsLine),
	syntax.LineEnd:         where(func(_, after Kind) bool { return after <= LastNewline }),
	syntax.WordBoundary:    where(func(before, after Kind) bool { return (before == WordByte) != (after == WordByte) }),
	syntax.NotWordBoundary: where(func(before, after Kind) bool { return (before == WordByte) == (after == WordByte) }),
}

// startsLine follows PCRE: no line starts after a newline that ends the payload.
func startsLine(before, after Kind) bool {
	return before == Outside || before <= LastNewline && after != Outside
}

// mirrored is the context as one who reads backwards sees it.
func (c Context) mirrored() Context {
	if c == Anywhere {
		return c
	}
	return where(func(before, after Kind) bool { return c&Between(after, before) != 0 })
}

// needsLastNewline reports whether it matters that a newline ahead is the last byte.
func (c Context) needsLastNewline() bool {
	for before := range Kinds {
		if (c&Between(before, Newline) == 0) != (c&Between(before, LastNewline) == 0) {
			return true
		}
	}
	return false
}

// emptyContext returns where a regex matches the empty string.
func emptyContext(node syntax.Node) Context {
	var c Context
	switch node := node.(type) {
	case syntax.Assertion:
		c = assertions[node]
	case syntax.Concat:
		c = Anywhere
		for _, part := range node {
			c &= emptyContext(part)
		}
	case syntax.Alternate:
		for _, branch := range node {
			c |= emptyContext(branch)
		}
	case *syntax.Repeat:
		if c = Anywhere; node.Min > 0 {
			c = emptyContext(node.Body)
		}
	}
	return c
}

// MatchesEmpty reports whether a regex matches the empty string anywhere.
func MatchesEmpty(tree syntax.Node) bool { return emptyContext(tree) != 0 }

// Vacuous reports whether a regex matches the empty string without the help of any assertion.
func Vacuous(tree syntax.Node) bool { return emptyContext(tree) == Anywhere }

// MatchesAnything reports whether a regex matches the empty string at the start, or at the end, of every payload.
func MatchesAnything(tree syntax.Node) bool {
	c, start, end := emptyContext(tree), assertions[syntax.TextStart], assertions[syntax.TextEnd]
	return c&start == start || c&end == end
}
