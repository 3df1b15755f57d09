package opt

import (
	"slices"

	"github.com/baleen-xdp/baleen/internal/ir"
)

const (
	// maxDecisions keeps the program well within what a socket takes.
	maxDecisions = 256
	// maxMovedTerm is the most operations in an operand of a test that can move.
	maxMovedTerm = 32
	// minSamples is the fewest that say anything about the best order.
	minSamples = 4
)

// orderTests puts first the tests that settle most packets soonest, at the price of copies of the others. It is for
// classic BPF, where every instruction costs the same, and leaves alone what is large or has phis or effects.
func orderTests(f *ir.Func, options Options) (*ir.Func, bool) {
	if !options.Classic || len(f.Blocks) > maxDecisions {
		return f, false
	}
	g := newDiagram(f)
	root := g.at(f.Blocks[0], room{})
	if g.failed() {
		return f, false
	}
	o := &orderer{diagram: g, samples: newSamples(inOrder(root), f.Usual), ordered: map[*decision]*decision{}}
	if ordered := o.order(root, allSamples(), registers{}); !g.failed() && len(inOrder(ordered)) <= maxDecisions {
		root = ordered
	}
	if len(inOrder(root)) > maxDecisions {
		return f, false
	}
	return g.write(root), false
}

type orderer struct {
	*diagram
	samples *samples
	ordered map[*decision]*decision
}

// order returns an equal decision that costs some samples less. Where paths meet, the first to arrive chooses for all.
func (o *orderer) order(d *decision, reaching sampleSet, held registers) *decision {
	if done := o.ordered[d]; done != nil {
		return done
	}
	if d.isLeaf() || reaching.count() < minSamples || o.work < maxDecisionWork/4 {
		return d
	}
	best, least := d, o.cost(d, reaching, held)
	least -= least / 32 // a smaller gain is noise in the samples, and would only shuffle a list
	for _, p := range o.movable(d) {
		moved := o.split(p, d, d)
		if cost := o.cost(moved, reaching, held); cost < least {
			best, least = moved, cost
		}
	}
	if !best.isLeaf() {
		held, _ = held.test(best.predicate)
		in, out := reaching.split(o.samples.where(best.predicate))
		if in.count() < out.count() {
			o.order(best.no, out, held)
		}
		best = o.test(best.predicate, o.order(best.yes, in, held), o.order(best.no, out, held))
	}
	o.ordered[d] = best
	return best
}

// movable returns the later tests that could be made in a decision's place.
func (o *orderer) movable(d *decision) (tests []predicate) {
	for _, later := range inOrder(d)[1:] {
		if !later.isLeaf() && !slices.Contains(tests, later.predicate) && d.room.allows(later.x) && d.room.allows(later.y) {
			tests = append(tests, later.predicate)
		}
	}
	return tests
}

// cost estimates the instructions that some samples run, together.
func (o *orderer) cost(d *decision, reaching sampleSet, held registers) int {
	count := reaching.count()
	if count == 0 || d.isLeaf() {
		return count * held.probes(d.room)
	}
	held, steps := held.test(d.predicate)
	in, out := reaching.split(o.samples.where(d.predicate))
	return count*steps + o.cost(d.yes, in, held) + o.cost(d.no, out, held)
}

// registers is a rough model of the classic machine: what A and X hold, and the furthest loads so far.
type registers struct {
	a, x            *term
	fixed, variable extent
}

func (r registers) test(p predicate) (after registers, steps int) {
	if !p.y.isConst() {
		steps = r.compute(p.y) + 1
		r.x = p.y
	}
	steps += r.compute(p.x) + 1
	return r, steps
}

func (r *registers) compute(t *term) (steps int) {
	switch size := t.op.LoadSize(); {
	case r.a == t:
		return 0
	case size > 0 && t.x.isConst():
		r.fixed.size = max(r.fixed.size, t.imm+size)
	case size > 0:
		if r.x != t.x {
			steps = max(1, t.x.size-2) // a header's length takes one instruction
		}
		r.x, r.fixed.size = t.x, max(r.fixed.size, t.x.number.Low+t.imm+size)
		if r.variable.base != t.x || r.variable.size < t.imm+size {
			r.variable = extent{t.x, t.imm + size}
		}
	case t.op.IsArithmetic():
		if steps = r.compute(t.x); !t.y.isConst() {
			steps, r.x = steps+t.y.size, t.y
		}
	}
	r.a = t
	return steps + 1
}

// probes counts the loads that are made only to see that a packet has the room.
func (r registers) probes(needed room) (steps int) {
	for _, e := range needed.bases() {
		if e.base != r.variable.base || e.size > r.variable.size {
			return 2
		}
	}
	if needed.fixed > r.fixed.size {
		return 1
	}
	return 0
}
