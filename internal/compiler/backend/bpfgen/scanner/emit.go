package scanner

import (
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
)

// The registers. Those that calls preserve have one role throughout, unless a function says otherwise.
const (
	r0, r1, r2, r3, r4, r5 = asm.R0, asm.R1, asm.R2, asm.R3, asm.R4, asm.R5

	ctx     = asm.R6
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
	// frameCopy is where the gathered reader keeps its pointer.
	frameCopy bpfasm.Field
}

func (g *generator) function(name string, params ...bpfasm.Param) *function {
	return &function{Emitter: g.builder.Function(name, params...), generator: g}
}

// stage starts a function whose parameters are the context, the scan and so many numbers.
func (g *generator) stage(name string, numbers int) *function {
	params := []bpfasm.Param{bpfasm.Context, scanParam, scalar, scalar, scalar}
	f := g.function(name, params[:2+numbers]...)
	f.Emit(asm.JEq.Imm(r2, 0, f.No), asm.Mov.Reg(ctx, r1), asm.Mov.Reg(scan, r2))
	return f
}

// try calls a stage whose numbers are already in R3 to R5. If the stage returns 1, so does this function.
func (f *function) try(stage *bpfasm.Func) {
	f.Emit(asm.Mov.Reg(r1, ctx), asm.Mov.Reg(r2, scan), stage.Call(), asm.JNE.Imm(r0, 0, f.Yes()))
}

// locate turns the offset in src into a pointer into the tables, in dst.
func (f *function) locate(dst, src asm.Register) {
	f.Emit(asm.JGT.Imm(src, int32(f.tablesSize), f.No), f.address(dst, 0), asm.Add.Reg(dst, src))
}

// loop is Loop with the register that the scanner keeps for counting.
func (f *function) loop(most int, body func(done string)) { f.Loop(counter, most, body) }

func divideUp(n, by int) int { return (n + by - 1) / by }
