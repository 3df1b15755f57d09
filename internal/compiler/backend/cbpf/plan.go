package cbpf

import (
	"math/bits"
	"slices"

	"github.com/baleen-xdp/baleen/internal/ir"
)

// maxWanted is how many terms a block remembers as worth having in a register.
const maxWanted = 12

// A plan is what the code for a block depends on, from its exit and from the blocks after it.
type plan struct {
	x, y  *term // the exit's operands
	guard *guard
	succs []ir.Edge // but for those that a guard has no need of
	reach reach
	// inA and inX are the terms that would save work if a path brought them in that register.
	inA, inX []*term
	// phis are the block's own that something reads, and live is all that are read from here on.
	phis []*ir.Value
	live []*term
	// question is the bit of the block's test if that is followed, and ahead has the bits of all from here on.
	question, ahead uint64
	shows           [2]outcomes // by edge
}

func (g *generator) planBlock(b *ir.Block) {
	p := &g.plans[b.ID]
	p.succs = b.Succs
	if b.Exit != ir.Jump {
		p.x = g.of(b.X)
	}
	if b.Exit.IsBranch() {
		p.y = g.of(b.Y)
		p.guard = g.guardAt(b, p.x, p.y)
	}
	if p.guard != nil {
		p.x, p.y, p.succs = p.guard.base, nil, []ir.Edge{p.guard.passed}
	}

	p.reach.rejects = b.Exit != ir.Return || p.x.is(0)
	for _, e := range p.succs {
		p.reach = p.reach.either(g.plans[e.Block.ID].reach)
	}
	if p.reach.rejects {
		return
	}
	if p.guard == nil || p.guard.end == nil {
		p.reach = p.reach.withLoads(p.x, p.y)
	}
	if p.guard != nil && p.guard.end == nil {
		p.reach = p.reach.with(p.guard.extent)
	}

	p.want(p.x, p.y)
	if p.guard != nil && p.x != nil {
		p.inX = union(p.inX, []*term{p.x})
	}
	for _, e := range p.succs {
		next := &g.plans[e.Block.ID]
		for _, phi := range next.phis {
			p.want(g.of(phi.Args[e.Index]))
		}
		p.live = union(p.live, g.liveThrough(e.Block))
		p.inX = union(p.inX, next.inX)
	}
	p.inX = p.inX[:min(len(p.inX), maxWanted)]
	for _, phi := range b.Phis {
		if slices.Contains(p.live, g.of(phi)) {
			p.phis = append(p.phis, phi)
		}
	}
	if len(p.live) > scratchWords {
		g.err = errScratch
	}
}

// want notes that the block computes some terms.
func (p *plan) want(roots ...*term) {
	walk(func(t *term) {
		if t.op == ir.Phi {
			p.live = union(p.live, t.phis)
		}
		if len(p.inA) < maxWanted {
			p.inA = append(p.inA, t)
			if t.isNibble() {
				p.inX = union(p.inX, []*term{t})
			}
			if t.op.LoadSize() > 0 && !t.x.isConst() {
				p.inX = union(p.inX, []*term{t.x})
			}
		}
	}, roots...)
}

// liveThrough returns the phis of earlier blocks that are read in a block or after it.
func (g *generator) liveThrough(b *ir.Block) []*term {
	p := &g.plans[b.ID]
	return slices.DeleteFunc(slices.Clone(p.live), func(t *term) bool {
		return slices.ContainsFunc(p.phis, func(phi *ir.Value) bool { return g.of(phi) == t })
	})
}

func slotsOf(phis []*term) (slots uint16) {
	for _, phi := range phis {
		slots |= 1 << phi.slot
	}
	return slots
}

// placePhis gives each phi of a block a scratch word. An edge sets them in order, so none may take a word that a later one reads.
func (g *generator) placePhis(b *ir.Block) {
	taken, phis := slotsOf(g.liveThrough(b)), g.plans[b.ID].phis
	var readLater uint16
	for _, phi := range slices.Backward(phis) {
		var read, copied uint16
		for _, arg := range phi.Args {
			t := g.of(arg)
			if read |= slotsOf(t.phis); t.op == ir.Phi {
				copied |= 1 << t.slot
			}
		}
		free := ^(taken | readLater)
		if free == 0 {
			g.err = errScratch
			return
		}
		if free&copied != 0 { // saves a move
			free &= copied
		}
		g.of(phi).slot = uint32(bits.TrailingZeros16(free))
		taken, readLater = taken|free&-free, readLater|read
	}
}
