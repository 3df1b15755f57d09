package chain

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/baleen-xdp/baleen/internal/regex/syntax"
)

// These bound the work of cutting one pattern, and the work of a hit.
const (
	mostChains   = 8
	mostTerms    = 256
	longestPiece = 64
)

// A Gap is from Min to Max bytes of a set. Max may be syntax.Unbounded.
type Gap struct {
	Set      syntax.ByteSet
	Min, Max int
}

var anything = Gap{syntax.AnyByte, 0, syntax.Unbounded}

// A Piece is a fixed number of bytes, each of a set.
type Piece struct {
	Bytes []syntax.ByteSet
	// StartsWord and EndsWord forbid a byte of a word before it, and after it.
	StartsWord, EndsWord bool
	// EndsText forbids any byte after it.
	EndsText bool
}

// A step is a piece with the gap before it.
type step struct {
	stepName
	piece Piece
}

// A stepName is the same for steps that are.
type stepName struct {
	gap      Gap
	spelling string // of the piece
}

func (p Piece) spelling() string {
	text := fmt.Append(nil, p.StartsWord, p.EndsWord, p.EndsText)
	for _, set := range p.Bytes {
		for _, word := range set {
			text = binary.AppendUvarint(text, word)
		}
	}
	return string(text)
}

// A term is a run of bytes or, if it asserts, a place between two.
type term struct {
	Gap
	asserts   bool
	assertion syntax.Assertion
}

func (t term) isGap() bool { return t.Min != t.Max }

// cut returns chains, one of which is in a payload if and only if the regex matches. It returns nil if it finds none such.
func cut(tree syntax.Node) (chains [][]step) {
	for _, terms := range spell(trimGroups(tree)) {
		if len(terms) > 0 && terms[0].asserts && terms[0].assertion == syntax.TextStart {
			terms = terms[1:]
		} else {
			terms = slices.Insert(terms, 0, term{Gap: anything})
		}
		terms = absorb(append(terms, term{Gap: anything}))
		slices.Reverse(terms)
		terms = absorb(terms)
		slices.Reverse(terms)
		steps := stepsOf(terms)
		if steps == nil {
			return nil
		}
		chains = append(chains, steps)
	}
	return chains
}

// spell writes out each way through a regex's groups. It returns nil if there are too many.
func spell(node syntax.Node) (ways [][]term) {
	switch node := node.(type) {
	case *syntax.Bytes:
		return [][]term{{{Gap: Gap{node.Set, 1, 1}}}}
	case syntax.Assertion:
		if node == syntax.LastLineEnd {
			end := term{asserts: true, assertion: syntax.TextEnd}
			return [][]term{{end}, {{Gap: Gap{syntax.Single('\n'), 1, 1}}, end}}
		}
		return [][]term{{{asserts: true, assertion: node}}}
	case syntax.Concat:
		ways = [][]term{nil}
		for _, part := range node {
			if ways = product(ways, spell(part)); ways == nil {
				return nil
			}
		}
	case syntax.Alternate:
		for _, branch := range node {
			more := spell(branch)
			if ways = append(ways, more...); more == nil || len(ways) > mostChains {
				return nil
			}
		}
	case *syntax.Repeat:
		return spellRepeat(spell(node.Body), node.Min, node.Max)
	}
	return ways
}

func spellRepeat(body [][]term, least, most int) (ways [][]term) {
	if len(body) == 1 && len(body[0]) == 1 && body[0][0].Min == 1 && body[0][0].Max == 1 {
		return [][]term{{{Gap: Gap{body[0][0].Set, least, most}}}}
	}
	if most == syntax.Unbounded || most > longestPiece {
		return nil
	}
	for count, copies := 0, [][]term{nil}; count <= most; count, copies = count+1, product(copies, body) {
		if count >= least {
			ways = append(ways, copies...)
		}
		if copies == nil || len(ways) > mostChains {
			return nil
		}
	}
	return ways
}

func product(heads, tails [][]term) (ways [][]term) {
	if len(heads)*len(tails) > mostChains {
		return nil
	}
	for _, head := range heads {
		for _, tail := range tails {
			if len(head)+len(tail) > mostTerms {
				return nil
			}
			ways = append(ways, slices.Concat(head, tail))
		}
	}
	return ways
}

// absorb shortens each run that follows an endless gap of its bytes, since the gap can take the rest: .*a{2,5} is .*aa.
func absorb(terms []term) (kept []term) {
	var before term
	for _, t := range terms {
		if before.Max == syntax.Unbounded && within(t.Set, before.Set) {
			t.Max = t.Min
		}
		if t.asserts || t.Max != 0 {
			kept, before = append(kept, t), t
		}
	}
	return kept
}

func within(set, other syntax.ByteSet) bool { return set.Intersect(other) == set }

// stepsOf takes terms that end in anything. It returns nil if two gaps meet, or for an assertion that no piece can test.
func stepsOf(terms []term) (steps []step) {
	var next step
	next.gap.Set = syntax.AnyByte
	for i, t := range terms {
		piece := &next.piece
		switch {
		case t.asserts && t.assertion == syntax.TextEnd && i == len(terms)-2 && piece.Bytes != nil:
			piece.EndsText = true
		case t.asserts && t.assertion != syntax.WordBoundary:
			return nil
		case t.asserts && piece.Bytes == nil:
			piece.StartsWord = true
		case t.asserts:
			piece.EndsWord = true
		case !t.isGap() && (piece.EndsWord || len(piece.Bytes)+t.Min > longestPiece):
			return nil
		case !t.isGap():
			piece.Bytes = append(piece.Bytes, slices.Repeat([]syntax.ByteSet{t.Set}, t.Min)...)
		case i == 0:
			next.gap = t.Gap
		case piece.Bytes == nil,
			piece.StartsWord && !within(piece.Bytes[0], syntax.Word),
			piece.EndsWord && !within(piece.Bytes[len(piece.Bytes)-1], syntax.Word):
			return nil
		default:
			next.spelling = piece.spelling()
			steps, next = append(steps, next), step{stepName: stepName{gap: t.Gap}}
		}
	}
	if next.gap != anything || next.piece.Bytes != nil || next.piece.StartsWord {
		return nil
	}
	return steps
}
