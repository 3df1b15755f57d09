package prefilter

import (
	"context"
	"math"
	"slices"

	"github.com/baleen-xdp/baleen/internal/regex/nfa"
)

// The limits on one database. A pattern that would pass one is given to no prefilter.
const (
	MaxFilters = 3
	MaxBucket  = 256
	maxEntries = 1 << 21
)

// A Pattern is what the choice of factors needs to know.
type Pattern struct {
	Graph   *nfa.Graph
	Outline *nfa.Outline
	// Head, unless nil, marks the positions at which no factor may begin. All others must follow some byte, and
	// their entries may place a factor's start one byte early.
	Head []bool
}

// A Site is where a factor begins.
type Site struct {
	Pattern  int
	Position nfa.Position
}

// Choose builds at most so many prefilters, such that every match of a pattern passes through one of its sites, and is hit there.
// Entry.Factor is an index into sites. A pattern that no prefilter would speed up has no site.
// Nor has one whose sites, given their number and its size, afford refuses. Once ctx has ended, the result is of no use.
func Choose(ctx context.Context, patterns []Pattern, most int, afford func(sites, size int) bool) (filters []*Filter, sites []Site) {
	m := newModel(patterns)
	best := make([]prices, len(patterns))
	var cut []nfa.Position
	for i, pattern := range patterns {
		if ctx.Err() != nil {
			return nil, nil
		}
		price := m.price(pattern)
		for s := range shapes {
			var total float64
			cut, total = pattern.Outline.Cut(cut[:0], func(p nfa.Position) float64 { return float64(price[p][s]) })
			best[i][s] = float32(total)
		}
	}
	chosen := chooseShapes(best, most)
	if len(chosen) == 0 {
		return nil, nil
	}
	index := newIndex(chosen)
	for i, pattern := range patterns {
		if ctx.Err() != nil {
			return nil, nil
		}
		// Priced again, because keeping a price for each shape and position would take more memory than all else.
		price := m.price(pattern)
		var total float64
		cut, total = pattern.Outline.Cut(cut[:0], func(p nfa.Position) float64 {
			return float64(price[p][chosen[price[p].cheapest(chosen)]])
		})
		if total >= unfilteredCost || !afford(len(cut), pattern.Graph.Size()) {
			continue
		}
		index.begin()
		for n, p := range cut {
			index.filters[price[p].cheapest(chosen)].add(pattern.factorAt(p, nil), uint32(len(sites)+n))
		}
		if index.commit() {
			for _, p := range cut {
				sites = append(sites, Site{i, p})
			}
		}
	}
	return index.finish(), sites
}

// cheapest returns an index into chosen.
func (p *prices) cheapest(chosen []int) int {
	best := 0
	for i, s := range chosen {
		if p[s] < p[chosen[best]] {
			best = i
		}
	}
	return best
}

// chooseShapes tries every set of up to so many shapes, so that one short literal does not slow all the rest.
func chooseShapes(patterns []prices, most int) (best []int) {
	var costs [MaxFilters + 1][]float32 // of each pattern, by how many shapes are chosen so far
	for i := range costs {
		costs[i] = slices.Repeat([]float32{unfilteredCost}, len(patterns))
	}
	lowest := math.Inf(1)
	var try func(chosen []int, from int, probing float64)
	try = func(chosen []int, from int, probing float64) {
		total, current := probing, costs[len(chosen)]
		for _, cost := range current {
			total += float64(cost)
		}
		if total < lowest {
			lowest, best = total, slices.Clone(chosen)
		}
		for s := from; s < len(shapes) && len(chosen) < most; s++ {
			if more := probing + shapes[s].cost(); more < lowest {
				for i, cost := range current {
					costs[len(chosen)+1][i] = min(cost, patterns[i][s])
				}
				try(append(chosen, s), s+1, more)
			}
		}
	}
	try(make([]int, 0, MaxFilters), 0, 0)
	return best
}

// An index takes the factors of a pattern all together or not at all.
type index struct {
	filters  []*Filter
	kept     []int          // entries of each prefilter before the pattern in hand
	crowding map[uint32]int // entries in each bucket of the largest table of buckets
}

func newIndex(chosen []int) *index {
	x := &index{kept: make([]int, len(chosen)), crowding: map[uint32]int{}}
	for _, s := range chosen {
		x.filters = append(x.filters, &Filter{Shape: shapes[s]})
	}
	return x
}

func (x *index) begin() {
	for i, f := range x.filters {
		x.kept[i] = len(f.Entries)
	}
}

// commit keeps what was added since begin if it is within the limits, and reports whether it is.
func (x *index) commit() bool {
	if x.count(1) {
		return true
	}
	x.count(-1)
	for i, f := range x.filters {
		f.Entries = f.Entries[:x.kept[i]]
	}
	return false
}

func (x *index) count(delta int) (fits bool) {
	fits = true
	for i, f := range x.filters {
		for _, e := range f.Entries[x.kept[i]:] {
			slot := e.Gram * HashMultiplier >> (32 - maxMarkBits)
			x.crowding[slot] += delta
			fits = fits && x.crowding[slot] <= MaxBucket && len(f.Entries) <= maxEntries
		}
	}
	return fits
}

func (x *index) finish() []*Filter {
	filters := slices.DeleteFunc(x.filters, func(f *Filter) bool { return len(f.Entries) == 0 })
	for _, f := range filters {
		f.seal()
	}
	return filters
}
