package opt

import (
	"math"
	"slices"

	"github.com/baleen-xdp/baleen/internal/ir"
)

// mergeGuards raises a length check that rejects the packet to the length that every accepting path from it goes on to
// demand. A packet in between is rejected sooner, and the next run of the predicate pass removes the later checks.
func mergeGuards(f *ir.Func) (*ir.Func, bool) {
	r, terms := newRewriter(f), newTerms(f)
	g := &guardRaiser{rewriter: r, raised: map[*ir.Block]uint32{}}
	demands := make([]demand, len(f.Blocks))
	for _, b := range slices.Backward(f.Blocks) {
		d := &demands[b.ID]
		switch {
		case slices.ContainsFunc(b.Values, f.HasEffect):
		case b.Exit == ir.Return:
			d.rejects = b.X.Is(0)
		case b.Exit == ir.Jump:
			*d = demands[b.Succs[0].Block.ID]
		default:
			br := terms.branchOf(b)
			*d = demands[br.succs[0].Block.ID].or(demands[br.succs[1].Block.ID])
			if check, is := guardOf(br.predicate); is && demands[br.succ(!check.passes).Block.ID].rejects && !d.rejects {
				if more := d.raise(check); more > 0 {
					g.raised[b] = more
				}
			}
		}
	}
	if len(g.raised) == 0 {
		return f, false
	}
	return r.run(g), true
}

// A guard tests that the packet has an extent.
type guard struct {
	extent
	passes bool // the predicate's outcome if it has
}

func guardOf(p predicate) (guard, bool) {
	switch {
	case p.test == ir.IfEqual && p.x.op == ir.Length && p.y.isConst() && p.y.imm == 0:
		return guard{extent{nil, 1}, false}, true
	case p.test != ir.IfGreater:
	case p.x.op == ir.Length && p.y.isConst() && p.y.imm < math.MaxUint32:
		return guard{extent{nil, p.y.imm + 1}, true}, true
	case p.y.op == ir.Length && p.x.withConst(ir.Add) && !mayWrap(p.x.x.number.High, p.x.y.imm):
		return guard{extent{p.x.x, p.x.y.imm}, false}, true
	}
	return guard{}, false
}

// A demand is what a packet must have for any path from a block to do more than return 0.
type demand struct {
	rejects  bool // no path does
	fixed    uint32
	base     *term
	fromBase uint32
}

func (d demand) or(other demand) demand {
	switch {
	case d.rejects:
		return other
	case other.rejects:
		return d
	case d.base != other.base:
		return demand{fixed: min(d.fixed, other.fixed)}
	default:
		return demand{false, min(d.fixed, other.fixed), d.base, min(d.fromBase, other.fromBase)}
	}
}

// raise adds a guard to the demand, and returns by how much the guard can ask for more.
func (d *demand) raise(g guard) uint32 {
	size := &d.fixed
	if g.base != nil {
		if size = &d.fromBase; d.base != g.base {
			d.base, d.fromBase = g.base, 0
		}
	}
	*size = max(*size, g.size)
	return *size - g.size
}

type guardRaiser struct {
	*rewriter
	stayOnEdges
	raised map[*ir.Block]uint32
}

func (g *guardRaiser) replaceExit(b *ir.Block) bool {
	more := g.raised[b]
	if more == 0 {
		return false
	}
	// The phis are known by now, and may have changed the test's form.
	br := g.branchOf(b)
	check, is := guardOf(br.predicate)
	if is {
		g.branch(g.lacking(extent{check.base, check.size + more}), br.succ(!check.passes), br.succ(check.passes))
	}
	return is
}

// lacking returns the test that the packet is too short for an extent.
func (ts *terms) lacking(e extent) predicate {
	end := ts.constant(e.size)
	if e.base != nil {
		end = ts.withConst(ir.Add, e.base, e.size)
	}
	return predicate{ir.IfGreater, end, ts.intern(shape{op: ir.Length})}
}
