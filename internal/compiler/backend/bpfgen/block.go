package bpfgen

import (
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/compiler/backend/regalloc"
	"github.com/baleen-xdp/baleen/internal/ir"
)

func (f *function) blocks(p *piece) {
	for _, b := range p.blocks {
		f.Bind(f.label(b))
		f.checked, f.noted = f.generator.checked[b.ID], f.Size()
		values := b.Values
		if f.roomCheck(b) != nil {
			values = values[:len(values)-1]
		}
		for i, v := range values {
			if isPart(v) {
				f.note(b, nil)
			}
			f.value(v, values[i+1:])
			if isPart(v) {
				f.note(b, v)
			}
		}
		switch b.Exit {
		case ir.Return:
			f.copyTo(asm.R0, b.X)
			f.returnR0()
		case ir.Jump:
			f.follow(b, b.Succs[0], f.checked, true)
		default:
			f.branch(b)
		}
		f.note(b, nil)
	}
	f.writeExits()
}

var (
	jumpIf     = map[ir.Exit]asm.JumpOp{ir.IfEqual: asm.JEq, ir.IfGreater: asm.JGT, ir.IfAnyBit: asm.JSet}
	jumpUnless = map[ir.Exit]asm.JumpOp{ir.IfEqual: asm.JNE, ir.IfGreater: asm.JLE}
)

func (f *function) branch(b *ir.Block) {
	checks := [2]checked{f.checked, f.checked}
	if size, isCheck := f.lengthCheck(b); isCheck {
		checks[0].fixed = max(checks[0].fixed, size)
	}
	if sum := f.roomCheck(b); sum != nil {
		checks[0].base, checks[1].base, checks[1].fromBase = nil, sum.Args[0], sum.Args[1].Imm
	}
	// One edge is taken by a conditional jump, and the other falls through it.
	taken, falls := 0, 1
	if f.needsMoves(b.Succs[0]) || !f.needsMoves(b.Succs[1]) && b.Succs[0].Block.ID == b.ID+1 {
		taken, falls = 1, 0
	}
	if !f.needsMoves(b.Succs[taken]) {
		f.jumpOn(b, taken == 0, f.labelFrom(b, b.Succs[taken].Block))
		f.arrive(b, b.Succs[taken], checks[taken])
		f.follow(b, b.Succs[falls], checks[falls], true)
		return
	}
	moves := f.NewLabel()
	f.jumpOn(b, taken == 0, moves)
	f.follow(b, b.Succs[falls], checks[falls], false)
	f.Bind(moves)
	f.follow(b, b.Succs[taken], checks[taken], true)
}

// jumpOn jumps if the block's test has the given outcome.
func (f *function) jumpOn(b *ir.Block, holds bool, to string) {
	if size, isCheck := f.lengthCheck(b); isCheck {
		f.jumpOnRoom(f.data, size, holds, to)
		return
	}
	if sum := f.roomCheck(b); sum != nil {
		f.pointAt(sum.Args[0], sum.Args[1].Imm)
		f.jumpOnRoom(regPointer, sum.Args[1].Imm, !holds, to)
		return
	}
	y := f.unswapped.Like(b.X, b.Y)
	if b.Exit == ir.IfAnyBit && !holds {
		f.copyTo(asm.R0, b.X)
		f.apply(asm.And, asm.R0, y)
		f.Emit(asm.JEq.Imm32(asm.R0, 0, to))
		return
	}
	op := jumpIf[b.Exit]
	if !holds {
		op = jumpUnless[b.Exit]
	}
	// 32-bit jumps do not sign-extend their constants.
	if x := f.operand(b.X, asm.R0); y.IsConst() {
		f.Emit(op.Imm32(x, int32(y.Imm), to))
	} else {
		f.Emit(op.Reg32(x, f.operand(y, asm.R1), to))
	}
}

var spare = regalloc.Home{Kind: regalloc.Register, Index: int(asm.R1)}

func (f *function) needsMoves(e ir.Edge) bool { return len(f.homes.Moves(e, spare)) > 0 }

// follow sets an edge's phis and goes to its block. last says that no code of this block comes after.
func (f *function) follow(from *ir.Block, e ir.Edge, c checked, last bool) {
	for _, move := range f.homes.Moves(e, spare) {
		f.move(move)
	}
	f.arrive(from, e, c)
	if !last || e.Block.ID != from.ID+1 || f.layout.of(from) != f.layout.of(e.Block) {
		f.Emit(asm.Ja.Label(f.labelFrom(from, e.Block)))
	}
}

func (f *function) move(m regalloc.Move) {
	through := asm.R0
	if m.To.Kind == regalloc.Register {
		through = asm.Register(m.To.Index)
	}
	switch {
	case m.From.Kind == regalloc.Register:
		through = asm.Register(m.From.Index)
	case m.From.Kind == regalloc.Slot:
		f.fetch(through, m.From)
	case m.Value.IsConst() && m.To.Kind == regalloc.Slot:
		f.Emit(asm.StoreImm(f.frame, f.slotAt(m.To), int64(int32(m.Value.Imm)), asm.Word))
		return
	default:
		f.copyTo(through, m.Value)
	}
	f.store(m.To, through)
}
