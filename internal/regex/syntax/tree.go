// Package syntax parses regular expressions over bytes, with the meaning that Hyperscan gives them.
//
// The tree keeps only what decides where a match can end: groups do not capture, lazy and greedy repeats are
// the same, and flags are already applied. So is UTF-8: a character is spelled out as its bytes.
package syntax

// A Node is a *Bytes, Concat, Alternate, *Repeat or Assertion.
type Node interface{ node() }

// Bytes matches one byte of a set.
type Bytes struct{ Set ByteSet }

// Concat matches its parts in order. With none, it matches the empty string.
type Concat []Node

// Alternate matches any one of its branches.
type Alternate []Node

func (a Alternate) simplest() Node {
	if len(a) == 1 {
		return a[0]
	}
	return a
}

// Repeat matches Body from Min to Max times.
type Repeat struct {
	Body     Node
	Min, Max int
}

// Unbounded is the Max of a Repeat that has none.
const Unbounded = -1

// An Assertion matches between bytes.
type Assertion uint8

// The assertions.
const (
	TextStart       Assertion = iota // \A, and ^
	TextEnd                          // \z
	LastLineEnd                      // \Z, and $: at the end, or before a newline that is the last byte
	LineStart                        // ^ with flag m
	LineEnd                          // $ with flag m
	WordBoundary                     // \b
	NotWordBoundary                  // \B
)

func (*Bytes) node()    {}
func (Concat) node()    {}
func (Alternate) node() {}
func (*Repeat) node()   {}
func (Assertion) node() {}

// Flags change how a regex is read.
type Flags uint8

// The flags, with their letters.
const (
	Caseless  Flags = 1 << iota // i
	DotAll                      // s
	Multiline                   // m
	Extended                    // x, inline only
	UTF8                        // 8, never inline
)

// FlagOf returns the flag that a letter stands for, or 0.
func FlagOf(letter byte) Flags {
	switch letter {
	case 'i':
		return Caseless
	case 's':
		return DotAll
	case 'm':
		return Multiline
	case 'x':
		return Extended
	}
	return 0
}
