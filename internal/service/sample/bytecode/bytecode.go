// Package bytecode lets a running filter test a reader's expression before it samples.
//
// The expression is data: a Program in a map, which a small interpreter in every filter runs. So it holds for every hook,
// and through a reload, from the moment that it is stored. A program of its own would run faster, but the tail call to it
// would slow every packet of an idle filter, and the kernel would refuse some large policies for the depth of their stack.
//
// The interpreter never refuses a packet that matches. Where it reaches a limit it accepts, and the reader must test again.
package bytecode

import (
	"unsafe"

	"github.com/cilium/ebpf"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
)

// The limits. Each size is a power of two, so that a mask shows the verifier that an index is in range.
const (
	maxInstructions = 1 << 14
	maxRegisters    = 1 << 10
	maxCells        = 1 << 18 // eight automata of the largest size
	// maxCopy keeps the scratch within the 32 KiB that a per-CPU value may have.
	maxCopy = 1 << 14
	// maxSteps bounds the time that one packet takes.
	maxSteps = 1 << 10
)

// A Program is an expression as the kernel reads it.
type Program struct {
	entry address
	_     [30]byte
	code  [maxInstructions]instruction
	// cells holds automata. Each is the class of every byte, and then the rows of a dfa.Table.
	cells [maxCells]uint16
}

// Bytes returns the value for a map of ProgramSpec.
func (p *Program) Bytes() []byte { return bpfasm.BytesOf(unsafe.Slice(p, 1)) }

// An address is the index of an instruction, or an outcome.
type address uint16

const (
	reject address = maxInstructions + iota
	accept
)

// An instruction computes `x op y` into a register, compares that with z, and goes to yes or no.
// Each operand is a register plus a constant.
type instruction struct {
	op                  op
	test                test
	to, x, y, z         register
	yes, no             address
	xPlus, yPlus, zPlus uint32
	automaton           uint32 // the index of its first cell
}

// An op has a number of its own, and not that of the IR, because a filter outlives the release that loaded it.
type op uint8

// The operations, the most frequent first.
const (
	move op = iota // x
	load           // y bytes at the offset x
	and
	add
	shiftLeft
	shiftRight
	subtract
	or
	xor
	multiply
	divide
	modulo
	scan // 1 if the automaton matches from the offset x up to y, else 0
)

type test uint8

const (
	equal test = iota
	greater
	anyBit
)

type register uint16

// The registers that have a fixed job.
const (
	zero register = iota
	length
	wireLength
	discard
	firstFree
)

// scratch is the interpreter's memory on one CPU.
type scratch struct {
	next, copied uint32
	// The scan in progress.
	at, stop, state, automaton uint32

	registers [maxRegisters]uint32
	// frame is a copy of the packet's start, as the reader would get it. Every load reads four bytes.
	frame [maxCopy + 8]byte
}

// ProgramSpec describes the map that holds one Program.
func ProgramSpec() *ebpf.MapSpec {
	return &ebpf.MapSpec{Name: "baleen_test", Type: ebpf.Array, KeySize: 4, ValueSize: uint32(unsafe.Sizeof(Program{})), MaxEntries: 1}
}

// ScratchSpec describes the map in which a Program runs.
func ScratchSpec() *ebpf.MapSpec {
	return &ebpf.MapSpec{Name: "baleen_pad", Type: ebpf.PerCPUArray, KeySize: 4, ValueSize: uint32(unsafe.Sizeof(scratch{})), MaxEntries: 1}
}
