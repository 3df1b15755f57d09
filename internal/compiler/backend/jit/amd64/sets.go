package amd64

import (
	"github.com/baleen-xdp/baleen/internal/compiler/backend/jit/amd64/x86"
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/ir/table"
)

// The registers of a lookup in a table.Prefixes.
const (
	regEntries = x86.R8
	regHigh    = x86.R9
	regLow     = x86.R10
	regChild   = x86.R11
	regEntry   = x86.DX
)

// descend walks to the leaf for the key, and leaves its low half in CX and its high half in regEntry.
func (g *generator) descend(set *table.Prefixes) {
	g.Set64(regEntry, uint64(set.Root))
	split := func() {
		g.move(x86.CX, regEntry)
		g.Shift(x86.W64, x86.Right, regEntry, 32)
	}
	split()
	if !set.Root.IsNode() {
		return
	}
	node := g.Here()
	g.Do(x86.W64, x86.Mov, regChild, regHigh)
	if set.Wide {
		g.DoConst(x86.W32, x86.Test, x86.CX, table.LowHalfFlag)
		g.MoveIf(x86.W64, x86.NotEqual, regChild, regLow)
	}
	g.pickBits(x86.W64, regChild)
	g.Do(x86.W64, x86.Add, regChild, regEntry)
	g.Do(x86.W64, x86.Mov, regEntry, x86.Mem{Base: regEntries, Index: regChild, Scale: 8})
	split()
	g.DoConst(x86.W32, x86.Test, x86.CX, table.NodeFlag)
	g.JumpIf(x86.NotEqual, node)
}

// pickBits shifts left by the first byte of CX, and right by the second.
func (g *generator) pickBits(w x86.Width, reg x86.Reg) {
	g.ShiftByCX(w, x86.Left, reg)
	g.Shift(x86.W32, x86.Right, x86.CX, 8)
	g.ShiftByCX(w, x86.Right, reg)
}

// isZero sets result to 1 if all 64 bits of reg are 0, and else to 0.
func (g *generator) isZero(result, reg x86.Reg) {
	g.DoConst(x86.W64, x86.Cmp, reg, 1)
	g.Do(x86.W32, x86.Sbb, result, result)
	g.DoConst(x86.W32, x86.And, result, 1)
}

func (g *generator) inSet32(result x86.Reg, v *ir.Value) {
	const regKey = regLow
	g.copyTo(regKey, v.Args[0])
	g.move(regHigh, regKey)
	g.Shift(x86.W64, x86.Left, regHigh, 32)
	set, answered := g.f.Sets[v.Imm], g.NewLabel()
	addressOf(g, regEntries, v, set.Entries)
	g.searchBucket(set.Buckets, answered)
	g.sift(set.Sieves, answered)
	g.descend(set)
	g.Do(x86.W32, x86.Xor, regKey, regEntry)
	g.ShiftByCX(x86.W64, x86.Right, regKey)
	g.Bind(answered)
	g.isZero(result, regKey)
}

// searchBucket is that of table.Prefixes. If it has the answer, it jumps with regLow 0 for yes.
func (g *generator) searchBucket(b table.Buckets, answered x86.Label) {
	if b.Width == 0 {
		return
	}
	const keys, word, scratch = regChild, x86.DX, x86.CX
	load := func(i int32) {
		g.Do(x86.W64, x86.Mov, word, regHigh)
		g.Shift(x86.W64, x86.Right, word, uint8(64-b.Width))
		g.Do(x86.W64, x86.Add, word, word)
		g.Do(x86.W64, x86.Mov, word, x86.Mem{Base: regEntries, Index: word, Scale: 8, Offset: 8 * i})
	}
	subtract := func() {
		g.Set64(scratch, table.LaneOnes-1)
		g.Do(x86.W64, x86.Sub, scratch, word)
	}
	g.DoConst(x86.W32, x86.And, regLow, b.KeyMask())
	g.Set64(keys, table.LaneOnes<<1)
	g.Do(x86.W64, x86.Mul, keys, regLow)
	g.Set64(regLow, table.LaneTops)
	for i := range int32(2) {
		load(i)
		subtract()
		g.Do(x86.W64, x86.Xor, scratch, word)
		g.Do(x86.W64, x86.Xor, word, keys)
		g.Do(x86.W64, x86.And, word, scratch)
		subtract()
		g.Do(x86.W64, x86.Or, word, scratch)
		g.Do(x86.W64, x86.And, regLow, word)
	}
	g.Set64(scratch, table.LaneTops)
	g.Do(x86.W64, x86.Cmp, regLow, scratch)
	g.Set(regLow, 0)
	g.JumpIf(x86.NotEqual, answered)
	g.Set(regLow, 1)
	load(1)
	g.Shift(x86.W64, x86.Right, word, 48)
	g.DoConst(x86.W32, x86.Cmp, word, table.Spilled)
	g.JumpIf(x86.NotEqual, answered)
	g.Do(x86.W64, x86.Mov, regLow, regHigh)
	g.Shift(x86.W64, x86.Right, regLow, 32)
}

// sift is that of table.Prefixes. If the trie cannot hold the key, it jumps with regLow 1.
func (g *generator) sift(sieves []table.Sieve, answered x86.Label) {
	if sieves == nil {
		return
	}
	const hash, word, scratch = x86.CX, x86.DX, regChild
	shifted := func(to, from x86.Reg, count int) {
		g.Do(x86.W64, x86.Mov, to, from)
		g.Shift(x86.W64, x86.Right, to, uint8(count))
	}
	passed := g.NewLabel()
	for _, s := range sieves {
		g.Set64(scratch, table.Multiplier)
		shifted(hash, regHigh, max(64-s.Length, 0))
		if s.Length > 64 {
			g.Do(x86.W64, x86.Mul, hash, scratch)
			shifted(word, hash, 32)
			g.Do(x86.W64, x86.Xor, hash, word)
			shifted(word, regLow, 128-s.Length)
			g.Do(x86.W64, x86.Add, hash, word)
		}
		g.Do(x86.W64, x86.Mul, hash, scratch)
		shifted(word, hash, 64-s.Width)
		g.DoConst(x86.W64, x86.Add, word, uint32(s.At))
		g.Do(x86.W64, x86.Mov, word, x86.Mem{Base: regEntries, Index: word, Scale: 8})
		g.Do(x86.W64, x86.Mov, scratch, word)
		first, second := s.BitShifts()
		g.Shift(x86.W64, x86.Right, hash, uint8(first))
		g.ShiftByCX(x86.W64, x86.Right, word)
		g.Shift(x86.W64, x86.Right, hash, uint8(second-first))
		g.ShiftByCX(x86.W64, x86.Right, scratch)
		g.Do(x86.W32, x86.And, word, scratch)
		g.DoConst(x86.W32, x86.Test, word, 1)
		g.JumpIf(x86.NotEqual, passed)
	}
	g.Set(regLow, 1)
	g.Jump(answered)
	g.Bind(passed)
}

func (g *generator) inSet128(result x86.Reg, v *ir.Value) {
	halves := []x86.Reg{regHigh, regLow}
	g.Do(x86.W64, x86.Lea, x86.CX, g.inPacket(v.Args[0], 0))
	for i, half := range halves {
		g.Do(x86.W64, x86.Mov, half, x86.Mem{Base: x86.CX, Offset: int32(8 * i)})
		g.Swap(x86.W64, half)
	}
	set, answered := g.f.Sets[v.Imm], g.NewLabel()
	addressOf(g, regEntries, v, set.Entries)
	g.sift(set.Sieves, answered)
	g.descend(set)
	for i, half := range halves {
		g.Do(x86.W64, x86.Xor, half, x86.Mem{Base: regEntries, Index: regEntry, Scale: 8, Offset: int32(8 * i)})
	}
	// A prefix that ends in the high half is compared as if that were the low one.
	g.Set(regChild, 0)
	g.DoConst(x86.W32, x86.Test, x86.CX, table.LowHalfFlag)
	g.MoveIf(x86.W64, x86.Equal, regLow, regHigh)
	g.MoveIf(x86.W64, x86.Equal, regHigh, regChild)
	g.DoConst(x86.W32, x86.Xor, x86.CX, 63)
	g.ShiftByCX(x86.W64, x86.Right, regLow)
	g.Do(x86.W64, x86.Or, regLow, regHigh)
	g.Bind(answered)
	g.isZero(result, regLow)
}
