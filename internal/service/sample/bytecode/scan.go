package bytecode

import (
	"unsafe"

	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/regex/dfa"
)

const bytesPerCall = 64

// generateScan generates (program, scratch), which runs the scan that the scratch describes.
func generateScan(b *bpfasm.Builder) *bpfasm.Func {
	e := begin(b, "search")
	e.Emit(scratchState.Set(regScratch, int32(dfa.Initial)))
	e.repeat(generateChunk(b), maxCopy/bytesPerCall+1)
	return e.Finish()
}

// generateChunk generates (program, scratch), which takes a scan a few bytes further.
func generateChunk(b *bpfasm.Builder) *bpfasm.Func {
	const (
		regAt, regEnd, regState  = asm.R2, asm.R3, asm.R4
		regAutomaton, regOutcome = asm.R5, asm.R0
		rowsAt                   = int32(len(dfa.Table{}.ClassOf))
	)
	e := begin(b, "chunk")
	// cell replaces an index in the automaton by what is there.
	cell := func(index asm.Register) {
		e.Emit(
			asm.Add.Reg(index, regAutomaton), asm.And.Imm(index, maxCells-1), asm.LSh.Imm(index, 1),
			asm.Add.Reg(index, regProgram), asm.LoadMem(index, index, 0, asm.Half),
		)
	}
	e.Emit(
		asm.Add.Imm(regProgram, int32(unsafe.Offsetof(Program{}.cells))),
		scratchAt.Load(regAt, regScratch), scratchState.Load(regState, regScratch), scratchAutomaton.Load(regAutomaton, regScratch),
		scratchStop.Load(regEnd, regScratch), scratchCopied.Load(asm.R0, regScratch),
	)
	e.AtMost(regEnd, asm.R0)
	decided := e.OutOfLine(func() { e.Emit(asm.Mov.Reg(regOutcome, regState), asm.Return()) })
	short := e.returning(needsMore)
	atEnd := e.OutOfLine(func() {
		e.Emit(scratchStop.Load(regEnd, regScratch), asm.JLT.Reg(regAt, regEnd, short), asm.Add.Imm(regState, rowsAt))
		cell(regState)
		e.Emit(asm.Ja.Label(decided))
	})
	e.Loop(asm.R9, bytesPerCall, func(string) {
		e.Emit(
			asm.JGE.Reg(regAt, regEnd, atEnd),
			asm.Mov.Reg(asm.R0, regAt), asm.And.Imm(asm.R0, maxCopy-1), asm.Add.Reg(asm.R0, regScratch), scratchFrame.Load(asm.R0, asm.R0),
			asm.Add.Imm(regAt, 1),
		)
		cell(asm.R0)
		e.Emit(asm.Add.Imm(asm.R0, rowsAt+1), asm.Add.Reg(regState, asm.R0))
		cell(regState)
		e.Emit(asm.JLT.Imm(regState, int32(dfa.Initial), decided))
	})
	e.Emit(scratchAt.Store(regScratch, regAt), scratchState.Store(regScratch, regState))
	e.Return(unfinished)
	return e.Finish()
}
