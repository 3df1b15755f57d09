// Package chain plans one pass over a payload that decides many patterns with gaps, at a cost that does not grow with their number.
//
// A pattern such as foo.*bar.{0,30}baz is cut into a chain: pieces of fixed length, with a gap before each. An automaton finds
// a key, which is a few bytes, of every piece. Each hit is offered to the key's links. A link holds if its piece is there, and
// the link before it has held at a distance that the gap allows. When the last link of a chain holds, the pattern matches.
//
// A history is the places where a link has held. Only the nearest that is far enough back matters to the next link.
// So a history needs only the last Memory bytes, and one place before them.
//
// A piece that many patterns have in common would multiply the work of a hit. So chains that begin alike share those links,
// and so do chains that end alike. Beyond that a key has only a few links. A pattern that finds no room is left out.
package chain

import (
	"slices"

	"github.com/baleen-xdp/baleen/internal/regex/syntax"
)

const (
	// Memory is more than the Near of any link.
	Memory = 64
	// MaxClasses bounds the different sets of bytes in gaps, since the pass measures the runs of each.
	MaxClasses = 6
	// None stands for no link, class or pattern.
	None = -1
)

// Fewer than fewestWide patterns with a gap that varies by wideGap cost less in fallback scans than the pass does.
const (
	fewestWide = 8
	wideGap    = 16
)

// A Set is the chains of a list.
type Set struct {
	Patterns []int // those that it decides, in order
	Links    []Link
	// Named says of each history whether several patterns write to it, so that it must keep the pattern of each place.
	// History 0 holds only the payload's start.
	Named   []bool
	Classes []syntax.ByteSet
	Automaton
}

// A Link is a piece of a chain. Its place in a payload is where its key ends.
type Link struct {
	Piece
	KeyEnd   int // in the piece
	From, To int // the histories that it reads and writes
	// From must have a place from Near to Far bytes earlier. Far may be syntax.Unbounded.
	Near, Far int
	Fixed     int // so many of those bytes are of the two pieces
	Class     int // the others are of this class, unless it is None
	Ends      bool
	// Pattern is what matches if the link Ends a chain, or what it writes to a named history. If From is named, that supplies it.
	Pattern int
	Next    int // the next link to be offered the same hit, or None

	key string
}

// Build takes a regex for each pattern, or nil for one to leave out. It returns nil if the list has no use for the pass.
func Build(trees []syntax.Node) *Set {
	cutAll := func(wide bool) (patterns []pattern) {
		for i, tree := range trees {
			if tree != nil && hasWideGap(tree) == wide {
				patterns = append(patterns, pattern{i, cut(tree)})
			}
		}
		return patterns
	}
	// These gain the most, so they come first where room is short. If most are left out, a sender wakes those, and the pass only adds.
	offered := cutAll(true)
	_, wide := join(offered)
	if len(wide) < max(fewestWide, len(offered)/2) {
		return nil
	}
	// A pattern that finds room for only a part leaves links behind, so the last round has only those that fit.
	_, fitting := join(append(wide, cutAll(false)...))
	set, fitting := join(fitting)
	for _, p := range fitting {
		set.Patterns = append(set.Patterns, p.index)
	}
	slices.Sort(set.Patterns)
	set.Automaton = newAutomaton(set.Links)
	return &set
}

func hasWideGap(node syntax.Node) bool {
	switch node := node.(type) {
	case syntax.Concat:
		return slices.ContainsFunc(node, hasWideGap)
	case syntax.Alternate:
		return slices.ContainsFunc(node, hasWideGap)
	case *syntax.Repeat:
		return node.Max == syntax.Unbounded || node.Max-node.Min >= wideGap || hasWideGap(node.Body)
	}
	return false
}
