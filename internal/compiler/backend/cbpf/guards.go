package cbpf

import (
	"math"
	"slices"

	"github.com/baleen-xdp/baleen/internal/ir"
)

// maxBases is how many variable offsets a reach keeps track of.
const maxBases = 4

// An extent is the first size bytes after an offset. The zero extent asks for nothing.
type extent struct {
	base *term // nil for the start of the packet
	size uint32
}

// A guard rejects the packet unless it has an extent. Classic BPF cannot ask how many bytes were captured, but a load
// past them rejects the packet too. So a guard needs no code where it stands. It stays pending until some load goes as far,
// and only a path that would accept the packet with a guard still pending makes a load for it.
type guard struct {
	extent
	// end is set if the guard tests a sum that may be 0 or wrap around, so that a load at the extent's end would ask for too much.
	end    *term
	passed ir.Edge
}

// guardAt recognizes a guard, once the blocks after it are planned.
func (g *generator) guardAt(b *ir.Block, x, y *term) *guard {
	rejects := func(succ int) bool { return g.plans[b.Succs[succ].Block.ID].reach.rejects }
	switch {
	case b.Exit == ir.IfEqual && x.op == ir.Length && y.is(0) && rejects(0):
		return &guard{extent: extent{size: 1}, passed: b.Succs[1]}
	case b.Exit != ir.IfGreater:
	case x.op == ir.Length && y.isConst() && rejects(1):
		return &guard{extent: extent{size: min(y.imm, math.MaxUint32-1) + 1}, passed: b.Succs[0]}
	case x.op == ir.Length && rejects(1):
		return &guard{extent: extent{y, 1}, passed: b.Succs[0]}
	case y.op == ir.Length && rejects(0):
		found := &guard{extent: extent{base: x}, end: x, passed: b.Succs[1]}
		if x.withConst(ir.Add) {
			found.extent = extent{x.x, x.y.imm}
		}
		if found.size > 0 && found.base.number.High <= math.MaxUint32-found.size {
			found.end = nil
		}
		return found
	}
	return nil
}

// A reach is the bytes that every path from some place is sure to ask for, unless it rejects the packet anyway.
type reach struct {
	rejects  bool // all paths do
	fixed    uint32
	variable []extent
}

func (r reach) covers(e extent) bool {
	if r.rejects || e.base == nil {
		return r.rejects || e.size <= r.fixed
	}
	return slices.ContainsFunc(r.variable, func(v extent) bool { return v.base == e.base && v.size >= e.size })
}

func (r reach) with(e extent) reach {
	if e.base != nil && !e.base.is(0) && !r.covers(e) {
		others := slices.DeleteFunc(slices.Clone(r.variable), func(v extent) bool { return v.base == e.base })
		r.variable = slices.Concat(others[max(0, len(others)+1-maxBases):], []extent{e})
	}
	if e.base != nil {
		e.size = uint32(min(uint64(e.size)+uint64(e.base.number.Low), math.MaxUint32))
	}
	r.fixed = max(r.fixed, e.size)
	return r
}

// withLoads adds the loads in some terms. One whose result is still at hand has been made before, which is as good.
func (r reach) withLoads(roots ...*term) reach {
	walk(func(t *term) {
		if size := t.op.LoadSize(); size > 0 {
			r = r.with(extent{t.x, min(t.imm, math.MaxUint32-size) + size})
		}
	}, roots...)
	return r
}

// either is the reach of a choice between two ways.
func (r reach) either(other reach) reach {
	switch {
	case r.rejects:
		return other
	case other.rejects:
		return r
	}
	both := reach{fixed: min(r.fixed, other.fixed)}
	for _, a := range r.variable {
		for _, b := range other.variable {
			if a.base == b.base {
				both.variable = append(both.variable, extent{a.base, min(a.size, b.size)})
			}
		}
	}
	return both
}

// pendingChecks is what the guards on a path have asked for, and no load has checked yet.
type pendingChecks struct{ fixed, variable extent }

// after returns the checks that a path with the given reach will not make by itself.
func (d pendingChecks) after(r reach) pendingChecks {
	if r.covers(d.fixed) {
		d.fixed = extent{}
	}
	if r.covers(d.variable) {
		d.variable = extent{}
	}
	return d
}

// deferGuard makes a guard pending, unless every path ahead loads as far. If it cannot wait, it is checked at once.
func (w *writer) deferGuard(g *guard, ahead reach) {
	switch {
	case ahead.covers(g.extent):
	case g.base == nil:
		w.pending.fixed.size = max(w.pending.fixed.size, g.size)
	case g.end != nil:
		w.probeUpTo(g.end)
	case len(g.base.phis) > 0: // their scratch words may be put to other uses
		w.probe(g.extent)
	case w.pending.variable.base == g.base:
		w.pending.variable.size = max(w.pending.variable.size, g.size)
	default:
		w.probe(w.pending.variable)
		w.pending.variable = g.extent
	}
}

// checkPending makes a load for each pending guard.
func (w *writer) checkPending() {
	w.probe(w.pending.variable)
	w.probe(w.pending.fixed)
}

// probe loads the last byte of an extent.
func (w *writer) probe(e extent) {
	if e.size == 0 {
		return
	}
	if e.base == nil {
		e.base = w.constant(0)
	}
	last := w.load(ir.Load8, e.base, e.size-1)
	w.compute(last)
	w.pending = w.pending.after(reach{}.withLoads(last))
}

// probeUpTo loads the byte before an offset, unless that is 0.
func (w *writer) probeUpTo(end *term) {
	w.compute(end)
	w.code = append(w.code, instruction{Op: opJeq, Jt: 5}, instruction{Op: opSub, K: 1})
	w.rejectAbove(math.MaxInt32)
	w.code = append(w.code, instruction{Op: opTax}, instruction{Op: sizeByte | modeIndirect})
	w.a, w.x = nil, nil
}
