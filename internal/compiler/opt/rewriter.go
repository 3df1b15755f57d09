package opt

import (
	"slices"

	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/ir/known"
)

// maxReusable bounds the values that are kept for reuse, and with it the values alive at once: an eBPF program
// has little stack to spill to. What is forgotten is computed again.
const maxReusable = 12

// A router tells the rewriter where edges go. It sees the reachable blocks in order.
type router interface {
	// enter is called for each block, before its exit is written.
	enter(b *ir.Block)
	// replaceExit may write the block's exit itself, and reports whether it did.
	replaceExit(b *ir.Block) bool
	// decide reports the outcome of the present block's branch, if it is sure.
	decide(p predicate) (holds, sure bool)
	// route returns the edge to take in place of one that leaves the present block, where the predicate,
	// if it is a branch, has the given outcome. The blocks that it skips must have no effect and no live phi.
	route(e ir.Edge, p predicate, holds bool) ir.Edge
}

type stayOnEdges struct{}

func (stayOnEdges) enter(*ir.Block) {}

func (stayOnEdges) replaceExit(*ir.Block) bool { return false }

func (stayOnEdges) decide(p predicate) (holds, sure bool) {
	return known.Decide(p.test, p.x.number, p.y.number)
}

func (stayOnEdges) route(e ir.Edge, _ predicate, _ bool) ir.Edge { return e }

// A rewriter copies the live part of a function.
type rewriter struct {
	*ir.Builder
	*terms
	old      *ir.Func
	live     []bool   // by old value
	targets  []target // by old block
	reusable []instance
	scratch  map[*term]*ir.Value
}

// A target is an old block that the new function is yet to reach.
type target struct {
	label    ir.Label
	phis     []*ir.Value  // the live ones, and any values to be computed on the edges and merged likewise
	arrivals [][]instance // the phis' arguments, for each new edge
}

// An instance is a value of the new function, and its term.
type instance struct {
	term  *term
	value *ir.Value
}

func newRewriter(f *ir.Func) *rewriter {
	r := &rewriter{
		Builder: ir.NewBuilder(f.Data), terms: newTerms(f), old: f, live: liveValues(f),
		targets: make([]target, len(f.Blocks)), scratch: map[*term]*ir.Value{},
	}
	for _, b := range f.Blocks {
		for _, phi := range b.Phis {
			if r.live[phi.ID] {
				r.targets[b.ID].phis = append(r.targets[b.ID].phis, phi)
			}
		}
	}
	return r
}

func liveValues(f *ir.Func) []bool {
	live := make([]bool, f.NumValues)
	keepArgs := func(values []*ir.Value) {
		for _, v := range slices.Backward(values) {
			if live[v.ID] || f.HasEffect(v) {
				for _, arg := range v.Args {
					live[arg.ID] = true
				}
			}
		}
	}
	for _, b := range slices.Backward(f.Blocks) {
		for _, v := range b.Operands() {
			live[v.ID] = true
		}
		keepArgs(b.Values)
		keepArgs(b.Phis)
	}
	return live
}

// skippable reports whether a path that knows the way out of a block need not enter it.
func (r *rewriter) skippable(b *ir.Block) bool {
	return len(r.targets[b.ID].phis) == 0 && !slices.ContainsFunc(b.Values, func(v *ir.Value) bool { return r.stays(v) })
}

func (r *rewriter) run(router router) *ir.Func {
	for _, b := range r.old.Blocks {
		r.Rare = b.Rare
		r.Bind(&r.targets[b.ID].label)
		if r.Reachable() {
			r.copyPhis(&r.targets[b.ID])
			r.copyPinned(b)
			router.enter(b)
			if !router.replaceExit(b) {
				r.copyExit(b, router)
			}
		}
		r.targets[b.ID].arrivals = nil
	}
	return r.Finish()
}

func (r *rewriter) copyPhis(t *target) {
	for i, phi := range t.phis {
		first := t.arrivals[0][i].term
		number, alike, args := first.number, true, make([]*ir.Value, len(t.arrivals))
		for edge, arrival := range t.arrivals {
			number, alike, args[edge] = number.Or(arrival[i].term.number), alike && arrival[i].term == first, arrival[i].value
		}
		switch {
		case phi.Op != ir.Phi:
			r.remember(first, r.Phi(args))
		case alike:
			r.byValue[phi.ID] = first
		default:
			r.byValue[phi.ID] = &term{shape: shape{op: ir.Phi}, number: number, value: r.Phi(args)}
		}
	}
}

func (r *rewriter) stays(v *ir.Value) bool {
	return r.old.HasEffect(v) || v.Op.IsPinned() && r.live[v.ID]
}

func (r *rewriter) copyPinned(b *ir.Block) {
	for _, v := range b.Values {
		if r.stays(v) {
			args := make([]*ir.Value, len(v.Args))
			for i, arg := range v.Args {
				args[i] = r.compute(r.of(arg))
			}
			r.byValue[v.ID] = &term{shape: shape{op: v.Op}, number: known.Result(v.Op, v.Imm), value: r.Value(v.Op, v.Imm, args...)}
		}
	}
}

func (r *rewriter) copyExit(b *ir.Block, router router) {
	switch b.Exit {
	case ir.Return:
		r.Return(r.compute(r.of(b.X)))
	case ir.Jump:
		r.jump(router.route(b.Succs[0], predicate{}, true))
	default:
		br := r.branchOf(b)
		if holds, sure := router.decide(br.predicate); sure {
			r.jump(router.route(br.succ(holds), predicate{}, true))
			return
		}
		r.branch(br.predicate, router.route(br.succs[0], br.predicate, true), router.route(br.succs[1], br.predicate, false))
	}
}

func (br branch) succ(holds bool) ir.Edge {
	if holds {
		return br.succs[0]
	}
	return br.succs[1]
}

func (r *rewriter) onEdge(phi *ir.Value, e ir.Edge) *term {
	if phi.Op == ir.Phi {
		return r.of(phi.Args[e.Index])
	}
	return r.of(phi)
}

// sameWay reports whether two edges lead to one block with the same values for its phis.
func (r *rewriter) sameWay(a, b ir.Edge) bool {
	return a.Block == b.Block && !slices.ContainsFunc(r.targets[a.Block.ID].phis, func(phi *ir.Value) bool {
		return r.onEdge(phi, a) != r.onEdge(phi, b)
	})
}

func (r *rewriter) jump(e ir.Edge) {
	t := &r.targets[e.Block.ID]
	if len(t.phis) > 0 {
		args := make([]instance, len(t.phis))
		for i, phi := range t.phis {
			arg := r.onEdge(phi, e)
			args[i] = instance{arg, r.compute(arg)}
		}
		t.arrivals = append(t.arrivals, args)
	}
	r.Jump(&t.label)
}

// branch gives an edge that carries phi arguments a block of its own, in which they are computed.
func (r *rewriter) branch(p predicate, yes, no ir.Edge) {
	if r.sameWay(yes, no) {
		r.jump(yes)
		return
	}
	edges, detours := [2]ir.Edge{yes, no}, [2]ir.Label{}
	labels := [2]*ir.Label{&detours[0], &detours[1]}
	for i, e := range edges {
		if t := &r.targets[e.Block.ID]; len(t.phis) == 0 {
			labels[i] = &t.label
		}
	}
	r.Branch(p.test, r.compute(p.x), r.compute(p.y), labels[0], labels[1])
	// The detour to the later block comes first, so that the other can fall into its target.
	order := [2]int{0, 1}
	if no.Block.ID > yes.Block.ID {
		order = [2]int{1, 0}
	}
	for _, i := range order {
		if r.Bind(&detours[i]); r.Reachable() {
			r.jump(edges[i])
		}
	}
}

// compute returns a value for the term at the place where the builder stands.
func (r *rewriter) compute(t *term) *ir.Value {
	clear(r.scratch)
	return r.computeOnce(t)
}

func (r *rewriter) computeOnce(t *term) *ir.Value {
	switch {
	case t.value != nil:
		return t.value
	case t.x == nil:
		return r.Value(t.op, t.imm)
	}
	if v := r.scratch[t]; v != nil {
		return v
	}
	v := r.reuse(t)
	if v == nil {
		v = r.Value(t.op, t.imm, r.computeArgs(t)...)
		r.remember(t, v)
	}
	r.scratch[t] = v
	return v
}

// computeArgs starts with the operand that needs more registers, which keeps few values alive.
func (r *rewriter) computeArgs(t *term) []*ir.Value {
	if t.y == nil {
		return []*ir.Value{r.computeOnce(t.x)}
	}
	if t.y.registers > t.x.registers {
		r.computeOnce(t.y)
	}
	return []*ir.Value{r.computeOnce(t.x), r.computeOnce(t.y)}
}

func (r *rewriter) remember(t *term, v *ir.Value) {
	if v.Block == nil {
		return
	}
	if len(r.reusable) == maxReusable {
		r.reusable = slices.Delete(r.reusable, 0, 1)
	}
	r.reusable = append(r.reusable, instance{t, v})
}

func (r *rewriter) reuse(t *term) *ir.Value {
	for i, kept := range slices.Backward(r.reusable) {
		if kept.term == t && kept.value.Block.Rare == r.Rare && kept.value.Block.Dominates(r.Current()) {
			r.reusable = append(slices.Delete(r.reusable, i, i+1), kept)
			return kept.value
		}
	}
	return nil
}
