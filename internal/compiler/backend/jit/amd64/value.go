package amd64

import (
	"math"

	"github.com/baleen-xdp/baleen/internal/compiler/backend/jit/amd64/x86"
	"github.com/baleen-xdp/baleen/internal/compiler/backend/regalloc"
	"github.com/baleen-xdp/baleen/internal/ir"
)

func (g *generator) value(v *ir.Value) {
	home, result := g.homes.Home(v), x86.DX
	if home.Kind == regalloc.Register {
		result = x86.Reg(home.Index)
	}
	switch v.Op {
	case ir.Load8, ir.Load16, ir.Load32:
		g.load(result, v)
	case ir.Div, ir.Mod:
		g.divide(result, v)
	case ir.Shl, ir.Shr:
		g.shift(result, v)
	case ir.Flag:
		g.copyTo(result, &ir.Value{Op: ir.Const})
	case ir.Table:
		g.lookUp(result, v)
	case ir.InSet32:
		g.inSet32(result, v)
	case ir.InSet128:
		g.inSet128(result, v)
	case ir.Classify:
		g.classify(result, v)
	case ir.Scan, ir.Call:
		g.askGo(result, v)
	case ir.Count:
		g.count(v.Args[0])
	default:
		g.arithmetic(result, v)
	}
	if home.Kind == regalloc.Slot {
		g.Store(g.at(home), result)
	}
}

// inPacket returns the address of the byte at base + offset, a sum that wraps at 32 bits. It may use CX.
func (g *generator) inPacket(base *ir.Value, offset uint32) x86.Mem {
	if fixed := base.Imm + offset; base.IsConst() && fixed <= math.MaxInt32 {
		return x86.Mem{Base: regPacket, Offset: int32(fixed)}
	}
	index := g.register(base, x86.CX)
	if offset != 0 {
		g.Do(x86.W32, x86.Lea, x86.CX, x86.Mem{Base: index, Offset: int32(offset)})
		index = x86.CX
	}
	if g.settled != nil {
		index = g.harmless(index)
	}
	return x86.Mem{Base: regPacket, Index: index, Scale: 1}
}

var loads = map[ir.Op]x86.Op{ir.Load8: x86.LoadByte, ir.Load16: x86.LoadWord, ir.Load32: x86.Mov}

func (g *generator) load(result x86.Reg, v *ir.Value) {
	g.Do(x86.W32, loads[v.Op], result, g.inPacket(v.Args[0], v.Imm))
	if v.Op == ir.Load8 || g.unswapped.Has(v) {
		return
	}
	g.Swap(x86.W32, result)
	if v.Op == ir.Load16 {
		g.Shift(x86.W32, x86.Right, result, 16)
	}
}

var operations = map[ir.Op]x86.Op{ir.Add: x86.Add, ir.Sub: x86.Sub, ir.Mul: x86.Mul, ir.And: x86.And, ir.Or: x86.Or, ir.Xor: x86.Xor}

func (g *generator) arithmetic(result x86.Reg, v *ir.Value) {
	x, y := v.Args[0], g.unswapped.Like(v, v.Args[1])
	inResult := regalloc.Home{Kind: regalloc.Register, Index: int(result)}
	if v.Op.Commutes() && (x.IsConst() || g.homes.Home(y) == inResult) {
		x, y = y, x
	}
	switch {
	case y.IsConst() && v.Op == ir.Mul:
		g.MulConst(result, g.operand(x, result), y.Imm)
	case y.IsConst() && v.Op == ir.Add:
		g.Do(x86.W32, x86.Lea, result, x86.Mem{Base: g.register(x, result), Offset: int32(y.Imm)})
	case y.IsConst():
		g.copyTo(result, x)
		g.DoConst(x86.W32, operations[v.Op], result, y.Imm)
	default:
		right := g.operand(y, x86.CX)
		if right == result {
			g.move(x86.CX, right)
			right = x86.CX
		}
		g.copyTo(result, x)
		g.Do(x86.W32, operations[v.Op], result, right)
	}
}

func (g *generator) divide(result x86.Reg, v *ir.Value) {
	divisor := g.register(v.Args[1], x86.CX)
	g.Do(x86.W64, x86.Mov, regSpare, regPacket)
	g.copyTo(x86.AX, v.Args[0])
	g.Set(x86.DX, 0)
	g.Divide(divisor)
	if v.Op == ir.Div {
		g.move(result, x86.AX)
	} else {
		g.move(result, x86.DX)
	}
	g.Do(x86.W64, x86.Mov, regPacket, regSpare)
}

func (g *generator) shift(result x86.Reg, v *ir.Value) {
	x, count, direction := v.Args[0], v.Args[1], x86.Left
	if v.Op == ir.Shr {
		direction = x86.Right
	}
	switch {
	case !count.IsConst():
		g.copyTo(x86.CX, count)
		g.copyTo(result, x)
		g.ShiftByCX(x86.W32, direction, result)
		// The processor takes the count modulo 32, so mask the result with all ones or, from 32 on, with 0.
		g.DoConst(x86.W32, x86.Cmp, x86.CX, 32)
		g.Do(x86.W32, x86.Sbb, x86.CX, x86.CX)
		g.Do(x86.W32, x86.And, result, x86.CX)
	case count.Imm < 32:
		g.copyTo(result, x)
		g.Shift(x86.W32, direction, result, uint8(count.Imm))
	default:
		g.Set(result, 0)
	}
}

func (g *generator) count(counter *ir.Value) {
	tally := inFrame(g.talliesAt)
	if counter.IsConst() {
		tally.Offset += int32(counter.Imm) * tallySize
	} else {
		g.MulConst(x86.CX, g.operand(counter, x86.CX), tallySize)
		tally.Index, tally.Scale = x86.CX, 1
	}
	g.DoConst(x86.W64, x86.Add, tally, 1)
	tally.Offset += tallySize / 2
	g.AddTo(tally, regLength)
}

func argument(i int) x86.Mem { return inFrame(argsAt + slotSize*i) }

// askGo returns to Machine.Run, which answers the request and calls the code that follows.
func (g *generator) askGo(result x86.Reg, v *ir.Value) {
	for i, arg := range v.Args {
		g.copyTo(argument(i), arg)
	}
	for i, reg := range preserved {
		g.Store(inFrame(savedAt+slotSize*i), x86.Reg(reg))
	}
	g.Set(inFrame(requestAt), uint32(len(g.requests)+1))
	g.Return()

	g.requests = append(g.requests, request{v.Op, v.Imm, len(v.Args), g.Here()})
	for i, reg := range preserved {
		g.move(x86.Reg(reg), inFrame(savedAt+slotSize*i))
	}
	g.move(result, argument(0))
}
