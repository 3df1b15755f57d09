// Package amd64 turns IR into machine code and runs it. The code checks nothing, and relies on the verifier.
//
// Go calls the code as it calls any function value, with the arguments in registers. The code calls nothing, moves
// no stack pointer and keeps no Go pointer past its return. The runtime neither preempts nor scans a goroutine at an
// address that it does not know, so it only ever sees the caller. For a regex or a service, the code returns
// to Go and is called again.
package amd64

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
	"unsafe"

	"github.com/baleen-xdp/baleen/internal/compiler/backend/jit/amd64/x86"
	"github.com/baleen-xdp/baleen/internal/compiler/verify"
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/regex"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// maxDirectCode is the most code that Run enters with no Go function in between. Such a function lets the
// scheduler in, which a caller's loop might otherwise keep waiting for long.
const maxDirectCode = 2048

// A Program is native code. Its memory is freed when neither it nor a machine of it is reachable.
type Program struct {
	run       func(packet []byte, wireLength uint32) uint32
	start     framedCode
	requests  []request
	resume    []framedCode // by request
	data      *ir.Data
	talliesAt int
}

type framedCode = func(packet []byte, wireLength uint32, frame *frameHeader) uint32

// Compile fails where native code is not Supported, or the system refuses executable memory. The interpreter is then left.
func Compile(safe verify.Safe) (*Program, error) {
	if err := checkConvention(); err != nil {
		return nil, err
	}
	o, err := generate(safe.Func())
	if err != nil {
		return nil, err
	}
	code, err := load(o.Image)
	if err != nil {
		return nil, err
	}
	p := &Program{start: funcAt[framedCode](code, 0), requests: o.requests, data: safe.Func().Data, talliesAt: o.talliesAt}
	for _, r := range o.requests {
		p.resume = append(p.resume, funcAt[framedCode](code, o.Offset(r.resume)))
	}
	switch {
	case o.framed:
		machines := &sync.Pool{New: func() any { return p.NewMachine() }}
		p.run = func(packet []byte, wireLength uint32) uint32 {
			m := machines.Get().(*Machine)
			result := m.Run(packet, wireLength)
			machines.Put(m)
			return result
		}
	case o.CodeSize > maxDirectCode:
		p.run = func(packet []byte, wireLength uint32) uint32 { return p.start(packet, wireLength, nil) }
	default:
		p.run = funcAt[func([]byte, uint32) uint32](code, 0)
	}
	return p, nil
}

// Run returns the function's result for a packet. It is safe from many goroutines, and allocates nothing but,
// for a function that needs one, a machine for its pool. A function that counts or has services needs NewMachine.
func (p *Program) Run(packet []byte, wireLength uint32) uint32 { return p.run(packet, wireLength) }

// Func returns Run as a function value. Unlike the method value p.Run, it costs no second call.
func (p *Program) Func() func(packet []byte, wireLength uint32) uint32 { return p.run }

// A Machine runs a program on one goroutine at a time.
type Machine struct {
	// Tallies holds the function's counters.
	Tallies []verdict.Tally
	// Host must be set if the function has services.
	Host ir.Host

	program  *Program
	frame    *frameHeader
	matchers []*regex.Matcher
}

// NewMachine returns a machine whose counters are 0.
func (p *Program) NewMachine() *Machine {
	first := p.talliesAt / tallySize
	memory := make([]verdict.Tally, first+p.data.Counters)
	m := &Machine{Tallies: memory[first:], program: p, frame: (*frameHeader)(unsafe.Pointer(&memory[0]))}
	for _, db := range p.data.Databases {
		m.matchers = append(m.matchers, db.NewMatcher())
	}
	return m
}

// Run returns the function's result for a packet. It allocates nothing.
func (m *Machine) Run(packet []byte, wireLength uint32) uint32 {
	p, frame := m.program, m.frame
	result := p.start(packet, wireLength, frame)
	for frame.request != 0 {
		i := frame.request - 1
		frame.request = 0
		frame.args[0] = m.answer(&p.requests[i], packet)
		result = p.resume[i](packet, wireLength, frame)
	}
	return result
}

func (m *Machine) answer(r *request, packet []byte) uint32 {
	args := m.frame.args[:r.args]
	switch {
	case r.op == ir.Call:
		return m.Host(m.program.data.Services[r.imm], args, packet)
	case m.matchers[r.imm].Match(packet[args[0]:args[1]:len(packet)]):
		return 1
	default:
		return 0
	}
}

// A mapping is an image in executable memory.
type mapping struct{ bytes []byte }

func load(image *x86.Image) (*mapping, error) {
	bytes, err := allocate(len(image.Bytes))
	if err != nil {
		return nil, fmt.Errorf("no memory for native code: %w", err)
	}
	copy(bytes, image.Bytes)
	if err := seal(bytes, image.CodeSize); err != nil {
		release(bytes)
		return nil, fmt.Errorf("the system refuses to run native code: %w", err)
	}
	m := &mapping{bytes}
	runtime.AddCleanup(m, release, bytes)
	return m, nil
}

// funcAt returns code as a function of type F. A function value points to a closure that starts with the address of
// its code. This one also holds the mapping until the call, and no collection can start before the call returns.
func funcAt[F any](code *mapping, offset int32) F {
	closure := &struct {
		address uintptr
		code    *mapping
	}{uintptr(unsafe.Pointer(&code.bytes[offset])), code}
	return *(*F)(unsafe.Pointer(&closure))
}

// checkConvention tries out the registers in which Go passes arguments, since a release of Go may change them.
var checkConvention = sync.OnceValue(func() error {
	if !Supported {
		return fmt.Errorf("no native code for %s/%s: %w", runtime.GOOS, runtime.GOARCH, errors.ErrUnsupported)
	}
	var a x86.Assembler
	for _, reg := range []x86.Reg{regLength, regWireLength, regFrame} {
		a.Do(x86.W32, x86.Add, regPacket, regPacket)
		a.Do(x86.W32, x86.Add, regPacket, reg)
	}
	a.Return()
	code, err := load(a.Link())
	if err != nil {
		return err
	}
	const wireLength = 1000
	packet, frame := make([]byte, 3, 7), new(frameHeader)
	got := funcAt[framedCode](code, 0)(packet, wireLength, frame)
	if got != uint32(8*uintptr(unsafe.Pointer(&packet[0]))+4*uintptr(len(packet))+2*wireLength+uintptr(unsafe.Pointer(frame))) {
		return fmt.Errorf("no native code for the calling convention of %s: %w", runtime.Version(), errors.ErrUnsupported)
	}
	return nil
})
