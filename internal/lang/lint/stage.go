package lint

import (
	"iter"
	"math"
	"slices"

	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/source"
)

// A step is a rule or a route.
type step struct {
	kind    string // "rule" or "route"
	name    source.Snippet
	match   policy.Match
	holds   literal
	takes   bool // the packets that match go to no later step
	passing bool // and they pass
}

// A stage is a list of steps, with an index that finds those which take a given packet without trying them all.
// A step is filed under prefixes of addresses or ports, one of which every packet that it matches must have.
type stage struct {
	steps   []*step
	buckets map[bucket][]int
	shapes  []shape // of the buckets in use
	unfiled []int
}

// A shape is a field less some of its low bits.
type shape struct {
	field    field
	freeBits int
}

type bucket struct {
	shape
	prefix number
}

const (
	// maxFiledRanges keeps a large set from being filed again for every step that names it.
	maxFiledRanges = 16
	// wideBucketCost is what a bucket that every packet falls into costs, in steps already filed.
	wideBucketCost = 256
)

func newStage(steps []*step) *stage {
	s := &stage{steps: steps, buckets: map[bucket][]int{}}
	for i, st := range steps {
		if !st.takes {
			continue
		}
		places, cost := s.places(st.holds)
		if math.IsInf(cost, 1) {
			s.unfiled = append(s.unfiled, i)
		}
		for _, b := range places {
			if filed := s.buckets[b]; len(filed) == 0 || filed[len(filed)-1] != i {
				s.buckets[b] = append(filed, i)
			}
			if !slices.Contains(s.shapes, b.shape) {
				s.shapes = append(s.shapes, b.shape)
			}
		}
	}
	return s
}

// places returns the emptiest and narrowest buckets that hold every packet for which l holds.
// The cost is infinite if there are none.
func (s *stage) places(l literal) (places []bucket, cost float64) {
	switch {
	case l.connective == within:
		if l.field.id > port[1].id || len(l.values()) > maxFiledRanges {
			return nil, math.Inf(1)
		}
		for _, i := range l.values() {
			free := i.freeBits()
			b := bucket{shape{l.field, free}, i.first.shiftedRight(free)}
			places = append(places, b)
			cost += float64(len(s.buckets[b])) + math.Ldexp(wideBucketCost, free-l.field.width)
		}
	case l.needsAll():
		cost = math.Inf(1)
		for i := range l.terms {
			if p, c := s.places(l.term(i)); c < cost {
				places, cost = p, c
			}
		}
	default:
		for i := range l.terms {
			p, c := s.places(l.term(i))
			if math.IsInf(c, 1) {
				return nil, c
			}
			places, cost = append(places, p...), cost+c
		}
	}
	return places, cost
}

// A stretch is the steps of a stage that come before one of them.
type stretch struct {
	*stage
	end int
}

func (s *stage) before(i int) stretch { return stretch{s, i} }
func (s *stage) whole() stretch       { return stretch{s, len(s.steps)} }

// takers yields the steps that take the solver's example, in no order, until the solver is out of steps.
func (s stretch) takers(solver *solver) iter.Seq[*step] {
	return func(yield func(*step) bool) {
		try := func(candidates []int) bool {
			for _, i := range candidates {
				if i >= s.end {
					break
				}
				if solver.steps < 0 || solver.holdsInExample(s.steps[i].holds) && !yield(s.steps[i]) {
					return false
				}
			}
			return true
		}
		for _, shape := range s.shapes {
			if !try(s.buckets[bucket{shape, solver.example(shape.field).shiftedRight(shape.freeBits)}]) {
				return
			}
		}
		try(s.unfiled)
	}
}
