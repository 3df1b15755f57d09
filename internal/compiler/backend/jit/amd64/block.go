package amd64

import (
	"slices"

	"github.com/baleen-xdp/baleen/internal/compiler/backend/jit/amd64/x86"
	"github.com/baleen-xdp/baleen/internal/compiler/backend/regalloc"
	"github.com/baleen-xdp/baleen/internal/ir"
)

// blocks writes the common blocks, then the rare ones, then what the edges left to be written out of line.
func (g *generator) blocks() {
	g.firstBlock = g.NewLabels(len(g.f.Blocks))
	order := []*ir.Block{g.f.Blocks[0]}
	absorbed := make([]bool, len(g.f.Blocks))
	for _, b := range g.f.Blocks {
		if !absorbed[b.ID] {
			for _, test := range g.finalTests(b) {
				absorbed[test.ID] = test != b
			}
		}
	}
	for _, rare := range []bool{false, true} {
		for _, b := range g.f.Blocks[1:] {
			if b.Rare == rare && isEntered(b) && !absorbed[b.ID] {
				order = append(order, b)
			}
		}
	}
	order = append(order, nil)
	for i, b := range order[:len(order)-1] {
		g.block(b, order[i+1])
	}
	for _, write := range g.outOfLine {
		write()
	}
}

// isEntered is false for a block in whose place every edge returns a constant.
func isEntered(b *ir.Block) bool {
	return slices.ContainsFunc(b.Preds, func(pred ir.Edge) bool { return constantResult(pred.Block.Succs[pred.Index]) == nil })
}

// constantResult returns the constant that is returned at once at the end of an edge, or nil.
func constantResult(e ir.Edge) *ir.Value {
	if e.Block.Exit != ir.Return || len(e.Block.Values) > 0 {
		return nil
	}
	result := e.Block.X
	if result.Block == e.Block {
		result = result.Args[e.Index]
	}
	if !result.IsConst() {
		return nil
	}
	return result
}

func (g *generator) label(b *ir.Block) x86.Label { return g.firstBlock + x86.Label(b.ID) }

func (g *generator) block(b, next *ir.Block) {
	g.Bind(g.label(b))
	g.values(b)
	switch tests := g.finalTests(b); {
	case b.Exit == ir.Return:
		g.finish(b.X)
	case b.Exit == ir.Jump:
		g.follow(b.Succs[0], next)
	case tests != nil:
		g.selectResult(tests)
	default:
		g.branch(b, g.compare(b), next)
	}
}

func (g *generator) values(b *ir.Block) {
	fused := g.fusesLoad(b)
	for _, v := range b.Values {
		if (!fused || v != b.X) && (g.uses[v.ID] > 0 || g.f.HasEffect(v)) {
			g.value(v)
		}
	}
}

func (g *generator) finish(result *ir.Value) {
	g.copyTo(regResult, result)
	g.Return()
}

// fusesLoad reports whether a block's branch can test the packet itself. The load must come last, or its offset
// might be gone. Loads of 16 bits stay apart, because an immediate of that size stalls Intel's decoders.
func (g *generator) fusesLoad(b *ir.Block) bool {
	if !b.Exit.IsBranch() || len(b.Values) == 0 || b.Values[len(b.Values)-1] != b.X || g.uses[b.X.ID] != 1 || !b.Y.IsConst() {
		return false
	}
	return b.X.Op == ir.Load8 && b.Y.Imm <= 0xff || b.X.Op == ir.Load32 && g.unswapped.Has(b.X)
}

// compare returns the condition under which the block's test holds.
func (g *generator) compare(b *ir.Block) x86.Cond {
	op, holds := x86.Cmp, x86.Equal
	switch b.Exit {
	case ir.IfGreater:
		holds = x86.Above
	case ir.IfAnyBit:
		op, holds = x86.Test, x86.NotEqual
	}
	c := g.unswapped.Like(b.X, b.Y).Imm
	switch fused := g.fusesLoad(b); {
	case fused && b.X.Op == ir.Load8:
		g.CheckByte(op, g.inPacket(b.X.Args[0], b.X.Imm), byte(c))
	case fused:
		g.DoConst(x86.W32, op, g.inPacket(b.X.Args[0], b.X.Imm), c)
	case b.Y.IsConst():
		g.DoConst(x86.W32, op, g.operand(b.X, x86.DX), c)
	default:
		g.Do(x86.W32, op, g.register(b.X, x86.DX), g.operand(b.Y, x86.CX))
	}
	return holds
}

func (g *generator) branch(b *ir.Block, holds x86.Cond, next *ir.Block) {
	taken, falls := b.Succs[0], b.Succs[1]
	if taken.Block == next || falls.Block != next && falls.Block.Rare {
		taken, falls, holds = falls, taken, holds.Not()
	}
	g.JumpIf(holds, g.target(taken))
	g.follow(falls, next)
}

func (g *generator) moves(e ir.Edge) []regalloc.Move {
	return g.homes.Moves(e, regalloc.Home{Kind: regalloc.Register, Index: int(regSpare)})
}

// target returns where to jump to follow an edge.
func (g *generator) target(e ir.Edge) x86.Label {
	result := constantResult(e)
	if result == nil && len(g.moves(e)) == 0 {
		return g.label(e.Block)
	}
	if result != nil {
		if shared, exists := g.returns[result.Imm]; exists {
			return shared
		}
	}
	stub := g.NewLabel()
	if result != nil {
		g.returns[result.Imm] = stub
	}
	g.outOfLine = append(g.outOfLine, func() {
		g.Bind(stub)
		g.follow(e, nil)
	})
	return stub
}

// follow sets an edge's phis and goes to its block.
func (g *generator) follow(e ir.Edge, next *ir.Block) {
	if result := constantResult(e); result != nil {
		g.finish(result)
		return
	}
	for _, m := range g.moves(e) {
		if m.From.Kind == regalloc.Nowhere {
			g.copyTo(g.at(m.To), m.Value)
		} else {
			g.move(g.at(m.To), g.at(m.From))
		}
	}
	if e.Block != next {
		g.Jump(g.label(e.Block))
	}
}
