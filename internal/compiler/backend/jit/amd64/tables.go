package amd64

import (
	"github.com/baleen-xdp/baleen/internal/compiler/backend/jit/amd64/x86"
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/ir/table"
)

type dataKey struct {
	op    ir.Op
	index uint32
}

// addressOf loads the address of the array that v reads. The image gets its own copy, so it points to nothing of Go's.
func addressOf[T ~uint32 | ~uint64](g *generator, to x86.Reg, v *ir.Value, items []T) {
	key := dataKey{v.Op, v.Imm}
	if _, added := g.data[key]; !added {
		g.data[key] = x86.AddData(&g.Assembler, items)
	}
	g.Address(to, g.data[key])
}

func (g *generator) lookUp(result x86.Reg, v *ir.Value) {
	addressOf(g, x86.DX, v, g.f.Tables[v.Imm])
	g.move(result, x86.Mem{Base: x86.DX, Index: g.register(v.Args[0], x86.CX), Scale: 4})
}

// The registers of a lookup in a table.Classifier.
const (
	regCells = x86.R8
	regBest  = x86.R9
	regAt    = x86.R10
	regBox   = x86.R11
)

func cell(index x86.Reg, plus int) x86.Mem {
	return x86.Mem{Base: regCells, Index: index, Scale: 4, Offset: int32(4 * plus)}
}

// classify gives each tree its own code, so that its branches are predicted on their own.
func (g *generator) classify(result x86.Reg, v *ir.Value) {
	c := g.f.Classifiers[v.Imm]
	head := c.Words - c.Tail
	for i, arg := range v.Args[:head] {
		g.copyTo(argument(i), arg)
	}
	for i := range c.Tail {
		g.move(x86.DX, g.inPacket(v.Args[len(v.Args)-1], uint32(4*i)))
		g.Swap(x86.W32, x86.DX)
		g.Store(argument(head+i), x86.DX)
	}
	addressOf(g, regCells, v, c.Cells)
	g.Set(regBest, table.NoRule)
	done := g.NewLabel()
	for _, tree := range c.Trees {
		g.DoConst(x86.W32, x86.Cmp, regBest, tree.FirstRule)
		g.JumpIf(x86.BelowOrEqual, done)
		g.findLeaf(tree.Root)
		g.searchLeaf(c.Words)
	}
	g.Bind(done)
	g.move(result, regBest)
}

// findLeaf leaves the key's leaf in CX and regAt.
func (g *generator) findLeaf(root table.Branch) {
	g.Set(regAt, root.At)
	g.Set(x86.CX, root.Head)
	if !root.IsNode() {
		return
	}
	node := g.Here()
	g.move(x86.DX, x86.CX)
	g.Shift(x86.W32, x86.Right, x86.DX, 16)
	g.DoConst(x86.W32, x86.And, x86.DX, table.CutWordMask)
	g.move(x86.DX, x86.Mem{Base: regFrame, Index: x86.DX, Scale: slotSize, Offset: argsAt})
	g.pickBits(x86.W32, x86.DX)
	g.Do(x86.W32, x86.Lea, x86.DX, x86.Mem{Base: regAt, Index: x86.DX, Scale: 2})
	g.move(x86.CX, cell(x86.DX, 0))
	g.move(regAt, cell(x86.DX, 1))
	g.DoConst(x86.W32, x86.Cmp, x86.CX, table.NoRule)
	g.JumpIf(x86.Above, node)
}

// searchLeaf lowers regBest to the rule of the first box that holds the key.
func (g *generator) searchLeaf(words int) {
	try, done := g.NewLabel(), g.NewLabel()
	g.Jump(try)
	nextBox := g.Here()
	g.move(x86.CX, cell(regAt, 1))
	g.DoConst(x86.W32, x86.Add, regAt, 2)
	g.Bind(try)
	g.Do(x86.W32, x86.Cmp, x86.CX, regBest)
	g.JumpIf(x86.AboveOrEqual, done)
	g.move(regBox, cell(regAt, 0))
	for i := range words {
		g.move(x86.DX, argument(i))
		g.Do(x86.W32, x86.Sub, x86.DX, cell(regBox, 2*i))
		g.Do(x86.W32, x86.Cmp, x86.DX, cell(regBox, 2*i+1))
		g.JumpIf(x86.Above, nextBox)
	}
	g.move(regBest, x86.CX)
	g.Bind(done)
}
