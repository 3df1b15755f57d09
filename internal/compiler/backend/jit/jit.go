// Package jit runs verified IR in user space. It uses native code where it can. On other processors, and where the
// system gives no executable memory, it uses the interpreter.
package jit

import (
	"sync"

	"github.com/baleen-xdp/baleen/internal/compiler/backend/interp"
	"github.com/baleen-xdp/baleen/internal/compiler/backend/jit/amd64"
	"github.com/baleen-xdp/baleen/internal/compiler/verify"
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// A Func returns a function's result for the captured bytes of a packet. It allocates nothing.
type Func = func(packet []byte, wireLength uint32) uint32

// A Program is a function that is ready to run.
type Program interface {
	// Func runs a function that has no counters and no services. It is safe from many goroutines.
	Func() Func
	// NewMachine returns a machine whose counters are 0. The host provides the function's services.
	NewMachine(host ir.Host) Machine
}

// A Machine runs a program on one goroutine at a time.
type Machine struct {
	Run Func
	// Tallies holds the function's counters.
	Tallies []verdict.Tally
}

// Compile returns the fastest program that this system can run.
func Compile(code verify.Safe) Program {
	program, err := amd64.Compile(code)
	if err != nil {
		return Interpret(code)
	}
	return native{program}
}

// Interpret returns a program that is slower, and is the reference for the other engines.
func Interpret(code verify.Safe) Program { return interpreted{code.Func()} }

type native struct{ *amd64.Program }

func (p native) NewMachine(host ir.Host) Machine {
	m := p.Program.NewMachine()
	m.Host = host
	return Machine{m.Run, m.Tallies}
}

type interpreted struct{ f *ir.Func }

func (p interpreted) NewMachine(host ir.Host) Machine {
	m := interp.New(p.f)
	m.Host = host
	return Machine{m.Run, m.Tallies}
}

func (p interpreted) Func() Func {
	machines := &sync.Pool{New: func() any { return interp.New(p.f) }}
	return func(packet []byte, wireLength uint32) uint32 {
		m := machines.Get().(*interp.Machine)
		result := m.Run(packet, wireLength)
		machines.Put(m)
		return result
	}
}
