package lower

import (
	"slices"

	"github.com/baleen-xdp/baleen/internal/lang/expr"
)

// `and` multiplies lists of boxes. A term that would pass a budget stays out of the boxes, and is tested after the lookup.
const (
	// maxProduct bounds the boxes of one width that an `and` may make from shorter lists.
	maxProduct = 1024
	// A match may intersect pairsPerNode pairs of boxes for each of its nodes. For more, it draws on the policy's sparePairs.
	pairsPerNode = 8
	sparePairs   = 1 << 20
	// maxSpilledNodes bounds the terms that become code for want of spare pairs. Many more would not fit in a program.
	maxSpilledNodes = 10_000
)

// A splitter divides the matches of one policy.
type splitter struct {
	// unlimited lifts the budget where a new policy would be refused.
	unlimited bool
	own       int // pairs left for the present match
	drawn     int // of sparePairs
	spilled   int // nodes
}

func (s *splitter) exhausted() bool { return s.spilled > maxSpilledNodes }

// split divides a match into the keys that it allows, and the terms that must hold besides.
func (s *splitter) split(e expr.Expr) (keys region, rest []expr.Expr) {
	s.own = pairsPerNode * countNodes(e)
	return s.term(e)
}

func (s *splitter) term(e expr.Expr) (keys region, rest []expr.Expr) {
	switch e := e.(type) {
	case nil:
		return everyKey(), nil
	case *expr.And:
		keys = everyKey()
		for _, term := range e.Terms {
			switch more, moreRest := s.term(term); {
			case more.isEveryKey():
				rest = append(rest, moreRest...)
			case s.mayIntersect(keys, more, term):
				keys, rest = keys.intersection(more), append(rest, moreRest...)
			default:
				rest = append(rest, term)
			}
		}
		return keys, rest
	case *expr.Or:
		allowsAll := false
		for _, term := range e.Terms {
			more, moreRest := s.term(term)
			if moreRest != nil {
				rest = []expr.Expr{e}
			}
			if allowsAll = allowsAll || more.isEveryKey(); !allowsAll {
				keys = keys.union(more)
			}
		}
		if allowsAll {
			keys = everyKey()
		}
		return keys, rest
	}
	if keys, exact := primitiveKeys(e); exact {
		return keys, nil
	}
	return everyKey(), []expr.Expr{e}
}

// mayIntersect pays for intersecting the keys so far with those of one more term, if the budgets allow that.
func (s *splitter) mayIntersect(keys, more region, term expr.Expr) bool {
	pairs := 0
	for width := range keys {
		a, b := len(keys[width]), len(more[width])
		if a*b > max(maxProduct, a, b) {
			return false
		}
		pairs += a * b
	}
	extra := max(pairs-s.own, 0)
	if s.drawn+extra > sparePairs && (!s.unlimited || !s.exhausted()) {
		s.spilled += countNodes(term)
		return false
	}
	s.own, s.drawn = s.own+extra-pairs, s.drawn+extra
	return true
}

var allKeys = everyKey()

func (r region) isEveryKey() bool {
	return slices.Equal(r[narrow], allKeys[narrow]) && slices.Equal(r[wide], allKeys[wide])
}
