package bpfgen

import (
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/compiler/backend/bpfgen/scanner"
	"github.com/baleen-xdp/baleen/internal/compiler/backend/regalloc"
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/service"
)

// value writes the code of v. The rest of its block follows it.
func (f *function) value(v *ir.Value, rest []*ir.Value) {
	home := f.homes.Home(v)
	if home.Kind == regalloc.Nowhere && !f.f.HasEffect(v) {
		return
	}
	result := asm.R0
	if home.Kind == regalloc.Register && !clobbers(v) {
		result = asm.Register(home.Index)
	}
	switch v.Op {
	case ir.Load8, ir.Load16, ir.Load32:
		f.load(result, v, rest)
	case ir.Flag:
		f.readFlag(result, v.Imm)
	case ir.Table:
		f.readTable(result, v)
	case ir.Classify:
		f.classify(v)
	case ir.InSet32:
		f.inSet32(v)
	case ir.InSet128:
		f.inSet128(v)
	case ir.Scan:
		f.scan(v)
	case ir.Call:
		f.callService(v)
	case ir.Count:
		f.count(v)
	default:
		result = f.arithmetic(result, v)
	}
	if clobbers(v) {
		f.checked.base = nil
	}
	f.store(home, result)
}

var aluOps = [...]asm.ALUOp{
	ir.Add: asm.Add, ir.Sub: asm.Sub, ir.Mul: asm.Mul, ir.Div: asm.Div, ir.Mod: asm.Mod,
	ir.And: asm.And, ir.Or: asm.Or, ir.Xor: asm.Xor, ir.Shl: asm.LSh, ir.Shr: asm.RSh,
}

// arithmetic returns the register of the result: the one it was given, unless that holds the right operand.
func (f *function) arithmetic(result asm.Register, v *ir.Value) asm.Register {
	x, y := v.Args[0], f.unswapped.Like(v, v.Args[1])
	if f.homes.Home(y) == f.homes.Home(v) && v.Op.Commutes() {
		x, y = y, x
	}
	if f.homes.Home(y) == f.homes.Home(v) {
		result = asm.R0
	}
	f.copyTo(result, x)
	switch isShift := v.Op == ir.Shl || v.Op == ir.Shr; {
	case isShift && !y.IsConst(): // eBPF takes the count modulo 32
		count, inRange := f.operand(y, asm.R1), f.NewLabel()
		f.Emit(asm.JLT.Imm32(count, 32, inRange), asm.Mov.Imm32(result, 0))
		f.Bind(inRange)
		f.Emit(asm.Mov.Reg32(asm.R1, count), asm.And.Imm32(asm.R1, 31), aluOps[v.Op].Reg32(result, asm.R1))
	case isShift && y.Imm >= 32:
		f.Emit(asm.Mov.Imm32(result, 0))
	default:
		f.apply(aluOps[v.Op], result, y)
	}
	return result
}

// apply computes dst = dst op y.
func (f *function) apply(op asm.ALUOp, dst asm.Register, y *ir.Value) {
	if y.IsConst() {
		f.Emit(op.Imm32(dst, int32(y.Imm)))
	} else {
		f.Emit(op.Reg32(dst, f.operand(y, asm.R1)))
	}
}

func (f *function) readFlag(dst asm.Register, index uint32) {
	flags := service.FlagsMap
	if index == ir.AheadFlag {
		flags, index = service.AheadFlagMap, 0
	}
	f.object.AddMap(flags.Spec.Copy())
	f.Emit(flags.Address(dst, int32(4*index)), asm.LoadMem(dst, dst, 0, asm.Word))
}

func (f *function) readTable(dst asm.Register, v *ir.Value) {
	f.copyTo(asm.R0, v.Args[0])
	f.Emit(
		asm.JGT.Imm(asm.R0, int32(len(f.f.Tables[v.Imm])-1), f.abort()),
		asm.LSh.Imm(asm.R0, 2),
		f.tables[v.Imm].Address(asm.R1),
		asm.Add.Reg(asm.R1, asm.R0),
		asm.LoadMem(dst, asm.R1, 0, asm.Word),
	)
}

func (f *function) scan(v *ir.Value) {
	if f.options.Hook == bpfasm.TC {
		f.linearize(v.Args[1])
	}
	f.copyTo(asm.R0, v.Args[0])
	f.copyTo(asm.R3, v.Args[1])
	f.Emit(asm.Mov.Reg32(asm.R2, asm.R0), asm.LoadMem(asm.R1, asm.RFP, contextAt, asm.DWord))
	if f.isMain() && f.frameSize()+scanner.GlanceStack <= maxFrameSize {
		f.scanners.Inline(f.Func, int(v.Imm), -f.frameAt)
	} else {
		f.scanners.Call(f.Func, int(v.Imm))
	}
}

func (f *function) callService(v *ir.Value) {
	moves := make([]regalloc.Move, len(v.Args))
	for i, arg := range v.Args {
		moves[i] = regalloc.Move{To: regalloc.Home{Kind: regalloc.Register, Index: int(asm.R2) + i}, From: f.homes.Home(arg), Value: arg}
	}
	for _, move := range regalloc.Order(moves, spare) {
		f.move(move)
	}
	f.Emit(asm.LoadMem(asm.R1, asm.RFP, contextAt, asm.DWord), f.services[v.Imm].Call(), asm.Mov.Reg32(asm.R0, asm.R0))
	// No call that the function goes on from moves the packet. But fresh pointers make the paths that join later look
	// alike to the kernel's verifier, which at TC saves it up to a fifth of its steps.
	f.reloadPacket()
}

// flatCounting takes a length and a counter. As a function it takes less of the rules' instructions than count does.
func (g *generator) flatCounting() *bpfasm.Func {
	const length, counter = asm.R6, asm.R7
	e := g.object.Function("count", bpfasm.Scalar, bpfasm.Scalar)
	e.Emit(asm.Mov.Reg(length, asm.R1), asm.Mov.Reg(counter, asm.R2))
	e.FindCopy(g.counters, asm.RFP, e.Slot(), e.No)
	e.Emit(asm.Mov.Reg(asm.R1, length), asm.Mov.Reg(asm.R2, counter))
	e.CountInCopy(g.counters, e.No)
	return e.Finish()
}

// countInArray spares the call at the end of the program, where every packet is counted. With a head, the stack has no room for the key.
func (f *function) countInArray(counter *ir.Value, b *ir.Block) {
	if !f.layout.inEnd(b) || f.keepsHead() {
		f.Emit(asm.Mov.Reg32(asm.R2, f.operand(counter, asm.R0)))
		f.wireLength(asm.R1)
		f.Emit(f.countFlat.Call())
		return
	}
	done, e := f.NewLabel(), bpfasm.Emitter{Func: f.Func}
	f.store(f.resultSlot(), f.operand(counter, asm.R0))
	e.FindCopy(f.counters, asm.RFP, bpfasm.Field{At: counterKeyAt}, done)
	f.fetch(asm.R2, f.resultSlot())
	f.wireLength(asm.R1)
	e.CountInCopy(f.counters, done)
	f.Bind(done)
}

// count needs no atomic operation on counters that are per CPU, since XDP does not run twice at once on one.
func (f *function) count(v *ir.Value) {
	counter := v.Args[0]
	if f.counters.Flat() {
		f.countInArray(counter, v.Block)
		return
	}
	done, keyBase, keyAt := f.NewLabel(), asm.RFP, int16(counterKeyAt)
	if f.keepsHead() {
		keyBase, keyAt = asm.R2, headCounterKeyAt
		f.Emit(pointAtHead(keyBase))
	}
	f.Emit(
		asm.StoreMem(keyBase, keyAt, f.operand(counter, asm.R0), asm.Word),
		f.counters.Load,
		asm.Mov.Reg(asm.R2, keyBase),
		asm.Add.Imm(asm.R2, int32(keyAt)),
		asm.FnMapLookupElem.Call(),
		asm.JEq.Imm(asm.R0, 0, done),
		bpfasm.TallyPackets.Load(asm.R1, asm.R0),
		asm.Add.Imm(asm.R1, 1),
		bpfasm.TallyPackets.Store(asm.R0, asm.R1),
		bpfasm.TallyBytes.Load(asm.R2, asm.R0),
	)
	f.wireLength(asm.R1)
	f.Emit(asm.Add.Reg(asm.R2, asm.R1), bpfasm.TallyBytes.Store(asm.R0, asm.R2))
	f.Bind(done)
}

// operand returns a register that holds v: its home, or else scratch.
func (f *function) operand(v *ir.Value, scratch asm.Register) asm.Register {
	if home := f.homes.Home(v); home.Kind == regalloc.Register {
		return asm.Register(home.Index)
	}
	f.copyTo(scratch, v)
	return scratch
}

func (f *function) copyTo(dst asm.Register, v *ir.Value) {
	switch v.Op {
	case ir.Const:
		f.Emit(asm.Mov.Imm32(dst, int32(v.Imm)))
	case ir.Length:
		f.length(dst)
	case ir.WireLength:
		f.wireLength(dst)
	default:
		f.fetch(dst, f.homes.Home(v))
	}
}

// slotAt fills the upper halves of the frame's words first. The verifier follows a value onto main's
// stack only at the start of a word, and is better off not following.
func (f *function) slotAt(home regalloc.Home) int16 {
	if home.Index < f.maxFrameWords() {
		return f.frameAt + int16(home.Index*wordSize+slotSize)
	}
	return f.frameAt + int16((home.Index-f.maxFrameWords())*wordSize)
}

func (f *function) fetch(dst asm.Register, from regalloc.Home) {
	if from.Kind == regalloc.Slot {
		f.Emit(asm.LoadMem(dst, f.frame, f.slotAt(from), asm.Word))
	} else if src := asm.Register(from.Index); src != dst {
		f.Emit(asm.Mov.Reg32(dst, src))
	}
}

func (f *function) store(to regalloc.Home, src asm.Register) {
	if to.Kind == regalloc.Slot {
		f.Emit(asm.StoreMem(f.frame, f.slotAt(to), src, asm.Word))
	} else if dst := asm.Register(to.Index); to.Kind == regalloc.Register && dst != src {
		f.Emit(asm.Mov.Reg32(dst, src))
	}
}
