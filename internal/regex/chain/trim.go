package chain

import (
	"slices"

	"github.com/baleen-xdp/baleen/internal/regex/syntax"
)

// trimGroups cuts a repeated group down to its fewest turns if what is beside it can take the others: .*(ab)+c is .*abc.
// The edges of a regex can take anything.
func trimGroups(tree syntax.Node) syntax.Node {
	parts, isConcat := tree.(syntax.Concat)
	if !isConcat {
		return tree
	}
	takes := func(i int, group syntax.Node) bool {
		if i < 0 || i == len(parts) {
			return true
		}
		gap, isRepeat := parts[i].(*syntax.Repeat)
		if !isRepeat || gap.Max != syntax.Unbounded {
			return false
		}
		class, isClass := gap.Body.(*syntax.Bytes)
		return isClass && readsOnly(group, class.Set)
	}
	trimmed := slices.Clone(parts)
	for i, part := range parts {
		if repeat, is := part.(*syntax.Repeat); is {
			if _, isClass := repeat.Body.(*syntax.Bytes); !isClass && (takes(i-1, repeat.Body) || takes(i+1, repeat.Body)) {
				trimmed[i] = &syntax.Repeat{Body: repeat.Body, Min: repeat.Min, Max: repeat.Min}
			}
		}
	}
	return trimmed
}

func readsOnly(node syntax.Node, set syntax.ByteSet) bool {
	strays := func(part syntax.Node) bool { return !readsOnly(part, set) }
	switch node := node.(type) {
	case *syntax.Bytes:
		return within(node.Set, set)
	case syntax.Concat:
		return !slices.ContainsFunc(node, strays)
	case syntax.Alternate:
		return !slices.ContainsFunc(node, strays)
	case *syntax.Repeat:
		return readsOnly(node.Body, set)
	}
	return true
}
