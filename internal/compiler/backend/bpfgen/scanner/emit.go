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

// A function is a global function under construction.
type function struct {
	*bpfasm.Func
	*generator
	no, yes   string // return 0 and 1; a check that only the verifier needs fails to no
	usesYes   bool
	frame     int16    // bytes of stack
	epilogues []func() // code that comes after the exits
}

func (g *generator) function(name string, params ...bpfasm.Param) *function {
	f := &function{Func: g.builder.Global(name, params...), generator: g}
	f.no, f.yes = f.NewLabel(), f.NewLabel()
	return f
}

// stage starts a function of the context, the scan and some numbers.
func (g *generator) stage(name string, numbers int) *function {
	params := []bpfasm.Param{bpfasm.Context, scanParam, scalar, scalar, scalar}
	f := g.function(name, params[:2+numbers]...)
	f.Emit(asm.JEq.Imm(r2, 0, f.no), asm.Mov.Reg(ctx, r1), asm.Mov.Reg(scan, r2))
	return f
}

// finish adds the exits. Code that reaches the end returns 0.
func (f *function) finish() *bpfasm.Func {
	f.Bind(f.no)
	f.leave(0)
	if f.usesYes {
		f.Bind(f.yes)
		f.leave(1)
	}
	for _, epilogue := range f.epilogues {
		epilogue()
	}
	return f.Func
}

func (f *function) leave(result int32) { f.Emit(asm.Mov.Imm(r0, result), asm.Return()) }

// found is the label at which the function returns 1.
func (f *function) found() string {
	f.usesYes = true
	return f.yes
}

// slot reserves a double word of stack.
func (f *function) slot() field {
	f.frame += 8
	return field{-f.frame, asm.DWord}
}

// keep stores a register in a new slot.
func (f *function) keep(r asm.Register) field {
	slot := f.slot()
	f.Emit(slot.store(stack, r))
	return slot
}

// try calls a stage whose numbers are in place, and returns 1 if it does.
func (f *function) try(stage *bpfasm.Func) {
	f.Emit(asm.Mov.Reg(r1, ctx), asm.Mov.Reg(r2, scan), stage.Call(), asm.JNE.Imm(r0, 0, f.found()))
}

// locate points dst at the offset in src.
func (f *function) locate(dst, src asm.Register) {
	f.Emit(asm.JGT.Imm(src, int32(f.tablesSize), f.no), f.address(dst, 0), asm.Add.Reg(dst, src))
}

// loop runs body until it jumps to done, and at most the given number of times. It owns the counter.
func (f *function) loop(most int, body func(done string)) {
	head, done := f.NewLabel(), f.NewLabel()
	f.Emit(asm.Mov.Imm(counter, 0))
	f.Bind(head)
	body(done)
	f.Emit(asm.Add.Imm(counter, 1), asm.JLT.Imm(counter, int32(most), head))
	f.Bind(done)
}

// unless runs body if the jump, whose label is left empty, is not taken.
func (f *function) unless(jump asm.Instruction, body func()) {
	after := f.NewLabel()
	f.Emit(jump.WithReference(after))
	body()
	f.Bind(after)
}

func divideUp(n, by int) int { return (n + by - 1) / by }
