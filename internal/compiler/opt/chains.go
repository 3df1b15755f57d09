package opt

import (
	"cmp"
	"container/heap"
	"math"
	"slices"

	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/ir/table"
)

// A rangeTest leaves by hit if x is in a range, and else by miss.
type rangeTest struct {
	x *term
	table.Range
	hit, miss ir.Edge
	// above is the second edge that leads where miss does, if the test takes two blocks.
	above ir.Edge
}

func (t rangeTest) blocks() int {
	if t.above.Block != nil {
		return 2
	}
	return 1
}

// rangeTestAt recognizes x == c, a prefix of x, a bound on x, and a pair of blocks that bound x from both sides.
func (r *rewriter) rangeTestAt(b *ir.Block) (rangeTest, bool) {
	if !b.Exit.IsBranch() {
		return rangeTest{}, false
	}
	br := r.branchOf(b)
	if !br.y.isConst() || br.x.isConst() {
		return rangeTest{}, false
	}
	t := rangeTest{br.x, table.Range{Low: br.y.imm, High: br.y.imm}, br.succs[0], br.succs[1], ir.Edge{}}
	switch inner := t.hit.Block; {
	case br.test == ir.IfEqual && br.x.withConst(ir.And):
		if free := ^(br.x.y.imm | br.x.x.number.Zeros); free&(free+1) == 0 && t.Low&^br.x.y.imm == 0 && t.Low&free == 0 {
			t.x, t.High = br.x.x, t.Low|free
		}
		return t, true
	case br.test == ir.IfEqual:
		return t, true
	case br.test != ir.IfGreater || br.y.imm == math.MaxUint32:
		return rangeTest{}, false
	case len(inner.Preds) == 1 && inner.Exit.IsBranch() && r.skippable(inner):
		if upper := r.branchOf(inner); upper.test == ir.IfGreater && upper.x == t.x && upper.y.isConst() && upper.y.imm > t.Low &&
			r.sameWay(upper.succs[0], t.miss) {
			t.Low, t.High, t.hit, t.above = t.Low+1, upper.y.imm, upper.succs[1], upper.succs[0]
			return t, true
		}
	}
	if t.hit.Block.ID < t.miss.Block.ID { // the chain goes on in the nearer block
		t.Low, t.hit, t.miss = 0, t.miss, t.hit
	} else {
		t.Low, t.High = t.Low+1, math.MaxUint32
	}
	return t, true
}

// chainAt returns the tests from b on, each reached only when the one before misses. They all test one value, or else
// all lead to one place, so that those of each value can be made together.
func (r *rewriter) chainAt(b *ir.Block) (chain []rangeTest) {
	oneValue, onePlace := true, true
	for {
		t, is := r.rangeTestAt(b)
		if !is {
			return chain
		}
		if len(chain) > 0 {
			if oneValue, onePlace = oneValue && t.x == chain[0].x, onePlace && r.sameWay(t.hit, chain[0].hit); !oneValue && !onePlace {
				return chain
			}
		}
		chain, b = append(chain, t), t.miss.Block
		if len(b.Preds) != t.blocks() || !r.skippable(b) || b.Rare != r.Rare {
			return chain
		}
	}
}

// A span is a range of a value and the place that it leads to, as an index among its chain's places.
type span struct {
	table.Range
	place int
}

// disjoint returns the spans in ascending order, with overlaps given to the earlier one and neighbours joined.
func disjoint(spans []span) (sorted []span) {
	order := make([]int, len(spans))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(spans[a].Low, spans[b].Low) })
	var open lowestFirst
	for at := uint64(0); len(order) > 0 || len(open) > 0; {
		if len(open) == 0 {
			at = uint64(spans[order[0]].Low)
		}
		for ; len(order) > 0 && uint64(spans[order[0]].Low) == at; order = order[1:] {
			heap.Push(&open, order[0])
		}
		next := span{table.Range{Low: uint32(at), High: spans[open[0]].High}, spans[open[0]].place}
		if len(order) > 0 {
			next.High = min(next.High, spans[order[0]].Low-1)
		}
		if last := len(sorted) - 1; last >= 0 && sorted[last].place == next.place && sorted[last].High+1 == next.Low {
			sorted[last].High = next.High
		} else {
			sorted = append(sorted, next)
		}
		for at = uint64(next.High) + 1; len(open) > 0 && uint64(spans[open[0]].High) < at; {
			heap.Pop(&open)
		}
	}
	return sorted
}

type lowestFirst []int

func (h lowestFirst) Len() int           { return len(h) }
func (h lowestFirst) Less(i, j int) bool { return h[i] < h[j] }
func (h lowestFirst) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *lowestFirst) Push(x any)        { *h = append(*h, x.(int)) }

func (h *lowestFirst) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
