package bytecode

import (
	"unsafe"

	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/packet"
)

// What the interpreter's functions return. A scan returns a dfa.State that is an outcome, or one of the last two.
const (
	rejected = iota
	accepted
	undecided
	needsMore // of the packet than was copied
	unfinished
)

const (
	// firstCopy holds the headers of nearly every packet. The rest is copied only if the program reads there.
	firstCopy = 128
	// stepsPerCall is small because the verifier follows every round of a loop, but a global function only once.
	stepsPerCall = 8
)

var (
	anyInstruction instruction
	anyScratch     scratch

	inOp        = bpfasm.FieldOf(&anyInstruction, &anyInstruction.op)
	inTest      = bpfasm.FieldOf(&anyInstruction, &anyInstruction.test)
	inTo        = bpfasm.FieldOf(&anyInstruction, &anyInstruction.to)
	inYes       = bpfasm.FieldOf(&anyInstruction, &anyInstruction.yes)
	inNo        = bpfasm.FieldOf(&anyInstruction, &anyInstruction.no)
	inAutomaton = bpfasm.FieldOf(&anyInstruction, &anyInstruction.automaton)
	inX         = operandFields(&anyInstruction.x, &anyInstruction.xPlus)
	inY         = operandFields(&anyInstruction.y, &anyInstruction.yPlus)
	inZ         = operandFields(&anyInstruction.z, &anyInstruction.zPlus)

	scratchNext      = bpfasm.FieldOf(&anyScratch, &anyScratch.next)
	scratchCopied    = bpfasm.FieldOf(&anyScratch, &anyScratch.copied)
	scratchAt        = bpfasm.FieldOf(&anyScratch, &anyScratch.at)
	scratchStop      = bpfasm.FieldOf(&anyScratch, &anyScratch.stop)
	scratchState     = bpfasm.FieldOf(&anyScratch, &anyScratch.state)
	scratchAutomaton = bpfasm.FieldOf(&anyScratch, &anyScratch.automaton)
	scratchRegisters = bpfasm.FieldOf(&anyScratch, &anyScratch.registers[0])
	scratchFrame     = bpfasm.FieldOf(&anyScratch, &anyScratch.frame[0])

	programEntry = bpfasm.Field{At: int16(unsafe.Offsetof(Program{}.entry)), Size: asm.Half}
)

func operandFields(r *register, plus *uint32) [2]bpfasm.Field {
	return [2]bpfasm.Field{bpfasm.FieldOf(&anyInstruction, r), bpfasm.FieldOf(&anyInstruction, plus)}
}

// The registers of eBPF that every function here has.
const (
	regProgram = asm.R6
	regScratch = asm.R7
)

// Maps names two arrays of maps, with an entry for each reader: one of ProgramSpec and one of ScratchSpec.
type Maps struct{ Programs, Scratch string }

// NeedMatch goes on if the packet may match a reader's program, and else jumps to e.No. The reader's number is on the stack.
// It changes R0 to R5, and its calls nest four deep.
func NeedMatch(e *bpfasm.Emitter, maps Maps, context asm.Register, number bpfasm.Field) {
	attempt, decided := generateAttempt(e.Builder, maps), e.NewLabel()
	for _, limit := range []int32{firstCopy, maxCopy - packet.VLANSize} {
		e.Emit(
			asm.Mov.Reg(asm.R1, context), number.Load(asm.R2, asm.RFP), asm.Mov.Imm(asm.R3, limit), attempt.Call(),
			asm.JEq.Imm32(asm.R0, rejected, e.No),
			asm.JNE.Imm32(asm.R0, needsMore, decided),
		)
	}
	e.Bind(decided)
}

// An interpreter writes one of the functions.
type interpreter struct{ *bpfasm.Emitter }

// begin starts a function of the program and the scratch.
func begin(b *bpfasm.Builder, name string) interpreter {
	e := b.Function(name, bpfasm.Memory(int(ProgramSpec().ValueSize)), bpfasm.Memory(int(ScratchSpec().ValueSize)))
	e.Emit(asm.JEq.Imm(asm.R1, 0, e.No), asm.JEq.Imm(asm.R2, 0, e.No), asm.Mov.Reg(regProgram, asm.R1), asm.Mov.Reg(regScratch, asm.R2))
	return interpreter{e}
}

func (e interpreter) call(f *bpfasm.Func) {
	e.Emit(asm.Mov.Reg(asm.R1, regProgram), asm.Mov.Reg(asm.R2, regScratch), f.Call())
}

// repeat calls a function until it has finished, and returns what it does.
func (e interpreter) repeat(f *bpfasm.Func, most int) {
	finished := e.OutOfLine(func() { e.Emit(asm.Return()) })
	e.Loop(asm.R9, most, func(string) {
		e.call(f)
		e.Emit(asm.JNE.Imm32(asm.R0, unfinished, finished))
	})
	e.Return(undecided)
}

func (e interpreter) returning(result int32) string {
	return e.OutOfLine(func() { e.Return(result) })
}

// generateAttempt generates (ctx, reader, limit), which runs the reader's program on at most so many bytes of the packet.
func generateAttempt(b *bpfasm.Builder, maps Maps) *bpfasm.Func {
	const regContext, regSize = asm.R8, asm.R9
	e := interpreter{b.Function("attempt", bpfasm.Context, bpfasm.Scalar, bpfasm.Scalar)}
	readerAt := e.Reserve(8)
	zeroAt := readerAt + 4
	e.Emit(
		asm.Mov.Reg(regContext, asm.R1), asm.Mov.Reg32(regSize, asm.R3),
		asm.StoreMem(asm.RFP, readerAt, asm.R2, asm.Word), asm.StoreImm(asm.RFP, zeroAt, 0, asm.Word),
	)
	find := func(dst asm.Register, outer string) {
		e.Lookup(outer, readerAt, e.No)
		e.Emit(asm.Mov.Reg(asm.R1, asm.R0))
		e.Point(asm.R2, asm.RFP, zeroAt)
		e.Emit(asm.FnMapLookupElem.Call(), asm.JEq.Imm(asm.R0, 0, e.No), asm.Mov.Reg(dst, asm.R0))
	}
	find(regProgram, maps.Programs)
	find(regScratch, maps.Scratch)
	e.copyPacket(regContext, regSize)
	e.Emit(programEntry.Load(asm.R0, regProgram), scratchNext.Store(regScratch, asm.R0))
	e.repeat(generateSteps(b), maxSteps/stepsPerCall)
	return e.Finish()
}

// copyPacket fills the frame with up to size bytes, and the registers of lengths. At TC it puts the outer tag back.
func (e interpreter) copyPacket(context, size asm.Register) {
	const longestSample = 0xffff
	wire, failed := scratchRegisters.Plus(4*int16(wireLength)), e.returning(undecided)
	e.PacketLength(context)
	e.Emit(wire.Store(regScratch, asm.R0))
	e.AtMost(size, asm.R0)
	e.Emit(asm.JLT.Imm(size, 1, failed), asm.JGT.Imm(size, maxCopy-packet.VLANSize, failed))
	copyTo := func(at int16) {
		e.Emit(asm.Mov.Reg(asm.R1, context), asm.Mov.Imm(asm.R2, 0), asm.Mov.Reg(asm.R4, size))
		e.Point(asm.R3, regScratch, scratchFrame.At+at)
		e.Emit(asm.FnXdpLoadBytes.Call(), asm.JNE.Imm32(asm.R0, 0, failed))
	}
	copied := e.NewLabel()
	if e.AtTC() {
		e.Emit(bpfasm.SKBTagPresent.Load(asm.R0, context))
		e.Unless(asm.JEq.Imm(asm.R0, 0, ""), func() {
			copyTo(packet.VLANSize)
			for at := scratchFrame.At; at < scratchFrame.At+packet.EtherTypeAt; at += 4 {
				e.Emit(asm.LoadMem(asm.R0, regScratch, at+packet.VLANSize, asm.Word), asm.StoreMem(regScratch, at, asm.R0, asm.Word))
			}
			tagType := bpfasm.Field{At: scratchFrame.At + packet.EtherTypeAt, Size: asm.Half}
			e.Emit(bpfasm.SKBTagType.Load(asm.R0, context), tagType.Store(regScratch, asm.R0), bpfasm.SKBTag.Load(asm.R0, context))
			e.StoreBigEndian(tagType.Plus(2), regScratch, asm.R0)
			e.Emit(
				wire.Load(asm.R0, regScratch), asm.Add.Imm(asm.R0, packet.VLANSize), wire.Store(regScratch, asm.R0),
				asm.Add.Imm(size, packet.VLANSize), asm.Ja.Label(copied),
			)
		})
	}
	copyTo(0)
	e.Bind(copied)
	e.Emit(scratchCopied.Store(regScratch, size), wire.Load(asm.R0, regScratch))
	e.AtMostImm(asm.R0, longestSample)
	e.Emit(scratchRegisters.Plus(4*int16(length)).Store(regScratch, asm.R0))
}

// regInstruction points at the instruction that runs.
const regInstruction = asm.R8

// generateSteps generates (program, scratch), which runs a few instructions.
func generateSteps(b *bpfasm.Builder) *bpfasm.Func {
	e := begin(b, "steps")
	ended := e.OutOfLine(func() { e.Emit(asm.Sub.Imm(asm.R0, int32(reject)), asm.Return()) })
	e.Emit(scratchNext.Load(asm.R0, regScratch))
	e.Loop(asm.R9, stepsPerCall, func(string) {
		e.Emit(
			asm.JGE.Imm(asm.R0, maxInstructions, ended),
			asm.Mul.Imm(asm.R0, int32(unsafe.Sizeof(instruction{}))),
		)
		e.Point(regInstruction, regProgram, int16(unsafe.Offsetof(Program{}.code)))
		e.Emit(asm.Add.Reg(regInstruction, asm.R0))
		e.operand(asm.R1, inX)
		e.operate()
		e.pointAtRegister(inTo)
		e.Emit(scratchRegisters.Store(asm.R0, asm.R1))
		e.branch()
	})
	e.Emit(scratchNext.Store(regScratch, asm.R0))
	e.Return(unfinished)
	return e.Finish()
}

// pointAtRegister sets R0, so that scratchRegisters is the register that a field of the instruction names.
func (e interpreter) pointAtRegister(number bpfasm.Field) {
	e.Emit(number.Load(asm.R0, regInstruction), asm.And.Imm(asm.R0, maxRegisters-1), asm.LSh.Imm(asm.R0, 2), asm.Add.Reg(asm.R0, regScratch))
}

// operand changes R0.
func (e interpreter) operand(dst asm.Register, fields [2]bpfasm.Field) {
	e.pointAtRegister(fields[0])
	e.Emit(scratchRegisters.Load(dst, asm.R0), fields[1].Load(asm.R0, regInstruction), asm.Add.Reg32(dst, asm.R0))
}

var aluOps = [...]asm.ALUOp{
	and: asm.And, add: asm.Add, shiftLeft: asm.LSh, shiftRight: asm.RSh, subtract: asm.Sub,
	or: asm.Or, xor: asm.Xor, multiply: asm.Mul, divide: asm.Div, modulo: asm.Mod,
}

// operate applies the instruction's operation to R1, whose upper half is then undefined.
func (e interpreter) operate() {
	done := e.NewLabel()
	e.Emit(inOp.Load(asm.R3, regInstruction), asm.JEq.Imm(asm.R3, int32(move), done))
	e.operand(asm.R2, inY)
	when := func(o op, body func()) {
		e.Unless(asm.JNE.Imm(asm.R3, int32(o), ""), func() {
			body()
			e.Emit(asm.Ja.Label(done))
		})
	}
	when(load, func() {
		e.Emit(
			asm.Mov.Reg(asm.R0, asm.R1), asm.Add.Reg(asm.R0, asm.R2), scratchCopied.Load(asm.R4, regScratch),
			asm.JGT.Reg(asm.R0, asm.R4, e.returning(needsMore)),
			asm.And.Imm(asm.R1, maxCopy-1), asm.Add.Reg(asm.R1, regScratch),
			asm.LoadMem(asm.R1, asm.R1, scratchFrame.At, asm.Word), asm.HostTo(asm.BE, asm.R1, asm.Word),
			asm.LSh.Imm(asm.R2, 3), asm.LSh.Reg(asm.R1, asm.R2), asm.RSh.Imm(asm.R1, 32), // keeps the first bytes
		)
	})
	for o := and; o <= modulo; o++ {
		when(o, func() {
			if o == shiftLeft || o == shiftRight { // eBPF takes the count modulo 64
				e.AtMostImm(asm.R2, 32)
			}
			e.Emit(aluOps[o].Reg(asm.R1, asm.R2))
		})
	}
	e.Emit(
		scratchAt.Store(regScratch, asm.R1), scratchStop.Store(regScratch, asm.R2),
		inAutomaton.Load(asm.R0, regInstruction), scratchAutomaton.Store(regScratch, asm.R0),
	)
	e.call(generateScan(e.Builder))
	e.Emit(asm.Mov.Reg32(asm.R1, asm.R0), asm.JGT.Imm32(asm.R0, accepted, e.OutOfLine(func() { e.Emit(asm.Return()) })))
	e.Bind(done)
}

// branch tests R1, and puts the next address in R0.
func (e interpreter) branch() {
	notEqual, notGreater, chosen := e.NewLabel(), e.NewLabel(), e.NewLabel()
	no := e.NewLabel()
	e.operand(asm.R2, inZ)
	e.Emit(inTest.Load(asm.R3, regInstruction), inYes.Load(asm.R0, regInstruction))
	e.Emit(asm.JNE.Imm(asm.R3, int32(equal), notEqual), asm.JEq.Reg32(asm.R1, asm.R2, chosen), asm.Ja.Label(no))
	e.Bind(notEqual)
	e.Emit(asm.JNE.Imm(asm.R3, int32(greater), notGreater), asm.JGT.Reg32(asm.R1, asm.R2, chosen), asm.Ja.Label(no))
	e.Bind(notGreater)
	e.Emit(asm.JSet.Reg32(asm.R1, asm.R2, chosen))
	e.Bind(no)
	e.Emit(inNo.Load(asm.R0, regInstruction))
	e.Bind(chosen)
}
