package amd64

import (
	"math"
	"slices"

	"github.com/baleen-xdp/baleen/internal/compiler/backend/jit/amd64/x86"
	"github.com/baleen-xdp/baleen/internal/ir"
)

// A filter's last tests are the hardest to predict. So many, of so many values each, cost much less than one mispredicted jump.
const (
	maxFinalTests  = 8
	maxFinalValues = 4
)

// findReadable returns, for each block, the bytes that every packet which reaches it is known to have.
func findReadable(f *ir.Func) []uint64 {
	readable := make([]uint64, len(f.Blocks))
	for _, b := range f.Blocks[1:] {
		readable[b.ID] = math.MaxUint32
		for _, pred := range b.Preds {
			from, size := pred.Block, readable[pred.Block.ID]
			if from.Exit == ir.IfGreater && pred.Index == 0 && from.X.Op == ir.Length && from.Y.IsConst() {
				size = max(size, uint64(from.Y.Imm)+1)
			}
			readable[b.ID] = min(readable[b.ID], size)
		}
	}
	return readable
}

// needsGuard reports whether it may be unsafe to compute v when nothing is known but that so many bytes can be read.
func needsGuard(v *ir.Value, readable uint64) bool {
	switch size := uint64(v.Op.LoadSize()); {
	case size == 0:
		return !v.Op.IsArithmetic() || v.Op == ir.Div || v.Op == ir.Mod
	case v.Args[0].IsConst():
		return uint64(v.Args[0].Imm)+uint64(v.Imm)+size > readable
	default: // see harmless
		return size > readable
	}
}

// finalTests returns a run of blocks from first on, if each returns one and the same constant or goes on, the last
// goes on to another constant, and all are safe to run whatever their tests say.
func (g *generator) finalTests(first *ir.Block) (tests []*ir.Block) {
	if !first.Exit.IsBranch() {
		return nil
	}
	early, guarded := earlyResult(first), func(v *ir.Value) bool { return needsGuard(v, g.readable[first.ID]) }
	for b := first; early != nil && b.Exit.IsBranch() && len(tests) < maxFinalTests; {
		side := sideReturning(b, early.Imm)
		if side < 0 {
			break
		}
		tests = append(tests, b)
		onward := b.Succs[1-side]
		if constantResult(onward) != nil {
			return tests
		}
		b = onward.Block
		if len(b.Preds) > 1 || len(b.Phis) > 0 || len(b.Values) > maxFinalValues || slices.ContainsFunc(b.Values, guarded) {
			break
		}
	}
	return nil
}

// earlyResult returns a constant that a branch returns, or nil.
func earlyResult(b *ir.Block) *ir.Value {
	if result := constantResult(b.Succs[0]); result != nil {
		return result
	}
	return constantResult(b.Succs[1])
}

// sideReturning returns the index of an edge that returns c, or -1.
func sideReturning(b *ir.Block, c uint32) int {
	return slices.IndexFunc(b.Succs, func(e ir.Edge) bool {
		result := constantResult(e)
		return result != nil && result.Imm == c
	})
}

// selectResult makes the final tests without jumps. The values of the first are already computed.
func (g *generator) selectResult(tests []*ir.Block) {
	early, last := earlyResult(tests[0]).Imm, tests[len(tests)-1]
	g.Set(regSpare, constantResult(last.Succs[1-sideReturning(last, early)]).Imm)
	for i, b := range tests {
		if i > 0 {
			g.settled = earlyResult(tests[0])
			g.values(b)
		}
		returns := g.compare(b)
		if sideReturning(b, early) == 1 {
			returns = returns.Not()
		}
		g.Set(x86.CX, early)
		g.MoveIf(x86.W32, returns, regSpare, x86.CX)
	}
	g.settled = nil
	g.move(regResult, regSpare)
	g.Return()
}

// harmless returns an offset, or 0 if one of the final tests has settled the result: its guard may be what failed.
func (g *generator) harmless(offset x86.Reg) x86.Reg {
	g.Set(x86.DX, 0)
	g.DoConst(x86.W32, x86.Cmp, regSpare, g.settled.Imm)
	g.MoveIf(x86.W32, x86.NotEqual, x86.DX, offset)
	return x86.DX
}
