package scanner

import (
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
)

// The registers. Those that calls preserve have one role throughout, unless a function says otherwise.
const (
	r0, r1, r2, r3, r4, r5 = asm.R0, asm.R1, asm.R2, asm.R3, asm.R4, asm.R5

	ctx     = asm.R6
	text    = ctx // in a text stage
	scan    = asm.R7
	cursor  = asm.R8
	counter = asm.R9
	stack   = asm.RFP
)

var (
	scalar    = bpfasm.Scalar
	scanParam = bpfasm.Memory(int(scanSize))
)

// A function is an emitter that also knows the scanner's tables and shared functions.
type function struct {
	*bpfasm.Emitter
	*generator
}

func (g *generator) function(name string, params ...bpfasm.Param) *function {
	return &function{Emitter: g.builder.Function(name, params...), generator: g}
}

// stage starts a function whose parameters are the context, the scan and so many numbers.
func (g *generator) stage(name string, numbers int) *function {
	return g.stageOn(bpfasm.Context, name, numbers)
}

// textStage is the same with the text in place of the context.
func (g *generator) textStage(name string, numbers int) *function {
	f := g.stageOn(textParam, name, numbers)
	f.Emit(asm.JEq.Imm(text, 0, f.No))
	return f
}

func (g *generator) stageOn(source bpfasm.Param, name string, numbers int) *function {
	params := []bpfasm.Param{source, scanParam, scalar, scalar, scalar}
	f := g.function(name, params[:2+numbers]...)
	f.Emit(asm.JEq.Imm(r2, 0, f.No), asm.Mov.Reg(ctx, r1), asm.Mov.Reg(scan, r2))
	return f
}

// keepWords stores two 32-bit numbers in one slot. The verifier forgets what it knew of them, which lets it join more paths.
func (f *function) keepWords(first, second asm.Register) (low, high bpfasm.Field) {
	low = bpfasm.Field{At: f.Reserve(8), Size: asm.Word}
	f.Emit(low.Store(stack, first), low.Plus(4).Store(stack, second))
	return low, low.Plus(4)
}

// try calls a stage whose numbers are already in R3 to R5. If the stage returns 1, so does this function.
func (f *function) try(stage *bpfasm.Func) {
	f.Emit(asm.Mov.Reg(r1, ctx), asm.Mov.Reg(r2, scan), stage.Call(), asm.JNE.Imm(r0, 0, f.Yes()))
}

// locate turns the offset in src into a pointer into the tables, in dst.
func (f *function) locate(dst, src asm.Register) {
	f.Emit(asm.JGT.Imm(src, int32(f.tablesSize), f.No), f.address(dst, 0), asm.Add.Reg(dst, src))
}

// lowerTo is AtMost for 32-bit numbers, with no branch for the verifier to follow. It clobbers limit and R5.
func (f *function) lowerTo(x, limit asm.Register) {
	f.Emit(asm.Sub.Reg(limit, x), asm.Mov.Reg(r5, limit), asm.ArSh.Imm(r5, 63), asm.And.Reg(limit, r5), asm.Add.Reg(x, limit))
}

// raiseTo is the same for AtLeast.
func (f *function) raiseTo(x, limit asm.Register) {
	f.Emit(asm.Sub.Reg(x, limit), asm.Mov.Reg(r5, x), asm.ArSh.Imm(r5, 63), asm.And.Reg(r5, x), asm.Sub.Reg(x, r5), asm.Add.Reg(x, limit))
}

// loop is Loop with the register that the scanner keeps for counting.
func (f *function) loop(most int, body func(done string)) { f.Loop(counter, most, body) }

func divideUp(n, by int) int { return (n + by - 1) / by }
