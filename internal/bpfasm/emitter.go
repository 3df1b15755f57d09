package bpfasm

import "github.com/cilium/ebpf/asm"

// An Emitter writes one global function. It provides the exits, a stack frame, structured control flow, and the
// common calls of helpers. A method changes no register but those that it names, unless it calls a helper.
type Emitter struct {
	*Func
	Builder *Builder
	// No is the label at which the function returns 0. A check that only the verifier needs fails to it.
	No string
	// Frame is the number of bytes of stack in use. Setting it back frees the later slots.
	Frame int16

	yes       string // empty until it is used, for the verifier refuses code that nothing reaches
	outOfLine []func()
}

// Function starts a function that the verifier checks once, on its own. The name is made unique.
func (b *Builder) Function(name string, params ...Param) *Emitter {
	f := b.Global(name, params...)
	return &Emitter{Func: f, Builder: b, No: f.NewLabel()}
}

// Yes is the label at which the function returns 1.
func (e *Emitter) Yes() string {
	if e.yes == "" {
		e.yes = e.NewLabel()
	}
	return e.yes
}

// TakeYes returns the label Yes for the caller to bind, so that the jumps to it so far do not return yet.
// Later calls of Yes give a new label.
func (e *Emitter) TakeYes() string {
	label := e.Yes()
	e.yes = ""
	return label
}

// Finish adds the exits, so that code that runs to its end returns 0, and then the code that is out of line.
// A function that has written all its own returns, and uses none of these, needs no Finish.
func (e *Emitter) Finish() *Func {
	e.Bind(e.No)
	e.Return(0)
	if e.yes != "" {
		e.Bind(e.yes)
		e.Return(1)
	}
	for _, write := range e.outOfLine {
		write()
	}
	return e.Func
}

// Return leaves the function with a constant.
func (e *Emitter) Return(result int32) { e.Emit(asm.Mov.Imm(asm.R0, result), asm.Return()) }

// OutOfLine returns the label of rare code, which Finish places after the exits. The code must end in a jump or a return.
// If it jumps to Yes, that label must have been asked for before Finish.
func (e *Emitter) OutOfLine(body func()) string {
	label := e.NewLabel()
	e.outOfLine = append(e.outOfLine, func() {
		e.Bind(label)
		body()
	})
	return label
}

// Reserve takes room on the stack, in whole double words, and returns its offset from the frame pointer.
func (e *Emitter) Reserve(bytes int16) int16 {
	e.Frame += (bytes + 7) &^ 7
	return -e.Frame
}

// Slot reserves a double word of stack.
func (e *Emitter) Slot() Field { return Field{e.Reserve(8), asm.DWord} }

// Keep stores a register in a new slot.
func (e *Emitter) Keep(r asm.Register) Field {
	slot := e.Slot()
	e.Emit(slot.Store(asm.RFP, r))
	return slot
}

// Unless runs body if the jump, whose label is left empty, is not taken.
func (e *Emitter) Unless(jump asm.Instruction, body func()) {
	after := e.NewLabel()
	e.Emit(jump.WithReference(after))
	body()
	e.Bind(after)
}

// Loop runs body until it jumps to done, and at most the given number of times, which it counts in a register.
func (e *Emitter) Loop(counter asm.Register, most int, body func(done string)) {
	head, done := e.NewLabel(), e.NewLabel()
	e.Emit(asm.Mov.Imm(counter, 0))
	e.BindLoop(head, most)
	body(done)
	e.Emit(asm.Add.Imm(counter, 1), asm.JLT.Imm(counter, int32(most), head))
	e.Bind(done)
}

// AtMost lowers x to limit, as unsigned numbers.
func (e *Emitter) AtMost(x, limit asm.Register) {
	e.Unless(asm.JLE.Reg(x, limit, ""), func() { e.Emit(asm.Mov.Reg(x, limit)) })
}

// AtMostImm lowers x to a constant.
func (e *Emitter) AtMostImm(x asm.Register, limit int32) {
	e.Unless(asm.JLE.Imm(x, limit, ""), func() { e.Emit(asm.Mov.Imm(x, limit)) })
}

// AtLeast raises x to limit, as unsigned numbers.
func (e *Emitter) AtLeast(x, limit asm.Register) {
	e.Unless(asm.JGE.Reg(x, limit, ""), func() { e.Emit(asm.Mov.Reg(x, limit)) })
}

// Point sets dst to base plus offset.
func (e *Emitter) Point(dst, base asm.Register, offset int16) {
	e.Emit(asm.Mov.Reg(dst, base), asm.Add.Imm(dst, int32(offset)))
}

// StoreBigEndian writes src to a field in network byte order, and leaves src in that order too.
func (e *Emitter) StoreBigEndian(to Field, base, src asm.Register) {
	e.Emit(asm.HostTo(asm.BE, src, to.Size), to.Store(base, src))
}

// Lookup points R0 at a map's value for the key on the stack, or jumps to absent.
func (e *Emitter) Lookup(mapName string, keyAt int16, absent string) {
	e.Emit(asm.LoadMapPtr(asm.R1, 0).WithReference(mapName))
	e.Point(asm.R2, asm.RFP, keyAt)
	e.Emit(asm.FnMapLookupElem.Call(), asm.JEq.Imm(asm.R0, 0, absent))
}

// AtTC reports whether the context is a socket buffer.
func (e *Emitter) AtTC() bool { return e.Builder.Hook == TC }

// PacketLength puts in R0 the length of the packet, over all its buffers.
func (e *Emitter) PacketLength(context asm.Register) {
	if e.AtTC() {
		e.Emit(SKBLength.Load(asm.R0, context))
	} else {
		e.Emit(asm.Mov.Reg(asm.R1, context), asm.FnXdpGetBuffLen.Call())
	}
}

// CopyToStack copies size bytes of the packet, from the offset in a register, or jumps to failed. The context is in R1.
func (e *Emitter) CopyToStack(at int16, offset asm.Register, size int32, failed string) {
	e.Emit(asm.Mov.Reg32(asm.R2, offset))
	e.Point(asm.R3, asm.RFP, at)
	e.Emit(asm.Mov.Imm(asm.R4, size), asm.FnXdpLoadBytes.Call(), asm.JNE.Imm32(asm.R0, 0, failed))
}
