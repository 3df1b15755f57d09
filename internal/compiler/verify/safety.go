package verify

import (
	"fmt"

	"github.com/baleen-xdp/baleen/internal/ir"
)

type prover struct {
	terms
	f       *ir.Func
	tree    dominators
	length  *term
	byValue []*term
	keys    int                // given to terms so far
	rooms   map[[2]*term]int64 // the answers of roomOnEdges

	arrivals [][]arrival // by block
	// searchSteps is the work that safeOnEveryPath may still do.
	searchSteps int
}

// An arrival is an edge that some packet may take, by its index in Preds.
type arrival struct {
	place
	index int
}

// checkSafety checks every operation that can fail, in a function whose form is right.
// The first walk nearly always succeeds. Only the second keeps the facts of every edge, which takes much more memory.
func checkSafety(f *ir.Func, tree dominators) error {
	if walk(f, tree, 0) == nil {
		return nil
	}
	return walk(f, tree, leastSearchSteps+searchStepsPerBlock*len(f.Blocks))
}

func walk(f *ir.Func, tree dominators, searchSteps int) error {
	p := &prover{
		terms: terms{tables: f.Tables, contents: map[uint32]span{}, byFormula: map[formula]*term{}},
		f:     f, tree: tree, byValue: make([]*term, f.NumValues), rooms: map[[2]*term]int64{},
		arrivals: make([][]arrival, len(f.Blocks)), searchSteps: searchSteps,
	}
	p.length = p.intern(formula{op: ir.Length})
	p.arrivals[0] = []arrival{{}}
	for _, b := range f.Blocks {
		if len(p.arrivals[b.ID]) == 0 {
			continue
		}
		here := p.enter(b, p.arrivals[b.ID])
		if searchSteps == 0 {
			p.arrivals[b.ID] = nil
		}
		for _, v := range b.Values {
			if danger := here.danger(v); danger != "" && !here.safeOnEveryPath(v) {
				return valueError(b, v, danger)
			}
			p.byValue[v.ID] = p.number(v)
		}
		for i, e := range b.Succs {
			if onEdge := here; b.Exit == ir.Jump || onEdge.assume(b.Exit, p.of(b.X), p.of(b.Y), i == 0) {
				p.arrivals[e.Block.ID] = append(p.arrivals[e.Block.ID], arrival{onEdge, e.Index})
			}
		}
	}
	return nil
}

func (p *prover) enter(b *ir.Block, arrivals []arrival) place {
	for _, phi := range b.Phis {
		p.byValue[phi.ID] = p.merge(phi, arrivals)
	}
	here := place{p, b, arrivals[0].facts}
	if len(b.Succs) == 0 && len(b.Values) == 0 {
		return here // nothing will ask
	}
	// Phis have no value on an edge yet, so the proofs of a join stand in the block above.
	above := place{p, p.f.Blocks[p.tree[b.ID].parent], here.facts}
	for i := 1; i < len(arrivals); i++ {
		above.facts = above.join(&arrivals[i].place)
	}
	here.facts = above.facts
	return here
}

func (p *prover) merge(phi *ir.Value, arrivals []arrival) *term {
	args, alike := make([]*term, len(arrivals)), true
	for i, a := range arrivals {
		args[i] = p.of(phi.Args[a.index])
		alike = alike && args[i] == args[0]
	}
	if alike {
		return args[0]
	}
	always := arrivals[0].facts.span(args[0])
	for i, a := range arrivals {
		always = always.join(a.facts.span(args[i]))
	}
	t := p.opaque(ir.Phi, always)
	t.phi = &merge{phi.Block, arrivals, args}
	return t
}

func (p *prover) of(v *ir.Value) *term {
	if p.byValue[v.ID] == nil { // a constant or a length
		f := formula{op: v.Op}
		if v.IsConst() {
			f.imm = v.Imm
		}
		p.byValue[v.ID] = p.intern(f)
	}
	return p.byValue[v.ID]
}

func (p *prover) number(v *ir.Value) *term {
	switch {
	case v.Op.IsArithmetic():
		return p.arithmetic(v.Op, p.of(v.Args[0]), p.of(v.Args[1]))
	case v.Op.LoadSize() > 0:
		return p.intern(formula{op: v.Op, x: p.plus(p.of(v.Args[0]), v.Imm)})
	case v.Op == ir.Table || v.Op == ir.InSet32 || v.Op == ir.InSet128:
		return p.intern(formula{op: v.Op, imm: v.Imm, x: p.of(v.Args[0])})
	case v.Op == ir.Scan:
		return p.intern(formula{v.Op, v.Imm, p.of(v.Args[0]), p.of(v.Args[1])})
	default:
		return p.opaque(v.Op, anything)
	}
}

// danger says how a value may fail here.
func (p *place) danger(v *ir.Value) string {
	const addressSize, wordSize = 16, 4
	switch v.Op {
	case ir.Load8, ir.Load16, ir.Load32:
		return p.overrun(v.Args[0], int64(v.Imm)+int64(v.Op.LoadSize()))
	case ir.InSet128:
		return p.overrun(v.Args[0], addressSize)
	case ir.Classify:
		if tail := p.f.Classifiers[v.Imm].Tail; tail > 0 {
			return p.overrun(v.Args[len(v.Args)-1], wordSize*int64(tail))
		}
	case ir.Scan:
		if p.room(p.of(v.Args[0]), p.of(v.Args[1]), 0, maxChain) < 0 {
			return "it may start after its end"
		}
		return p.overrun(v.Args[1], 0)
	case ir.Div, ir.Mod:
		if p.mayEqual(p.of(v.Args[1]), 0, maxSpanDepth) {
			return "it may divide by zero"
		}
	case ir.Table:
		return p.outOfRange(v.Args[0], len(p.f.Tables[v.Imm]))
	case ir.Count:
		return p.outOfRange(v.Args[0], p.f.Counters)
	}
	return ""
}

func (p *place) overrun(offset *ir.Value, size int64) string {
	if room := p.room(p.of(offset), p.length, size, maxChain); room < size {
		return fmt.Sprintf("it may read past the packet: it needs %d bytes after its base, and is sure of %d", size, max(room, 0))
	}
	return ""
}

func (p *place) outOfRange(index *ir.Value, count int) string {
	if high := p.facts.span(p.of(index)).high; int64(high) >= int64(count) {
		return fmt.Sprintf("its index may be %d, and must be below %d", high, count)
	}
	return ""
}
