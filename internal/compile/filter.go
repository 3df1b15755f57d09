package compile

import (
	"sync"

	"github.com/cilium/ebpf"

	"github.com/baleen-xdp/baleen/internal/backend/amd64"
	bpf "github.com/baleen-xdp/baleen/internal/backend/ebpf"
	"github.com/baleen-xdp/baleen/internal/backend/interp"
	"github.com/baleen-xdp/baleen/internal/capture"
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/lower"
	"github.com/baleen-xdp/baleen/internal/opt"
	"github.com/baleen-xdp/baleen/internal/syntax"
)

// A Filter is an expression with tcpdump's meaning, or a classic program, on its way to any back end.
type Filter struct {
	// Unoptimized leaves out every pass but folding.
	Unoptimized bool

	expr    syntax.Expr // nil for a classic program
	lowered *ir.Func
}

// Expression lowers an expression for one link type. The error is a *source.Fault.
func Expression(e syntax.Expr, link capture.LinkType) (*Filter, error) {
	lowered, err := lower.Filter(e, link)
	if err != nil {
		return nil, err
	}
	return &Filter{expr: e, lowered: lowered}, nil
}

// Code returns the function that every back end but classic BPF gets.
func (f *Filter) Code() (*ir.Func, error) {
	if f.Unoptimized {
		return opt.Tidy(f.lowered), nil
	}
	return opt.Optimize(f.lowered, opt.Options{}), nil
}

// Around returns the function before and after the first run of one of opt.Passes.
func (f *Filter) Around(pass string) (before, after *ir.Func) {
	before = f.lowered
	opt.Optimize(f.lowered, opt.Options{After: func(name string, code *ir.Func) {
		switch {
		case after != nil:
		case name == pass:
			after = code
		default:
			before = code
		}
	}})
	return before, after
}

// FilterXDP returns a program for test runs, which returns the result of a filter's Code.
func FilterXDP(code *ir.Func) (*ebpf.CollectionSpec, error) { return bpf.Generate(code, bpf.Options{}) }

// A Runner returns a filter's result for the captured bytes of a packet: 0 if it does not match.
// It is safe from many goroutines.
type Runner func(packet []byte, wireLength uint32) uint32

// Interpreted runs a filter's Code on the interpreter.
func Interpreted(code *ir.Func) Runner {
	machines := &sync.Pool{New: func() any { return interp.New(code) }}
	return func(packet []byte, wireLength uint32) uint32 {
		machine := machines.Get().(*interp.Machine)
		result := machine.Run(packet, wireLength)
		machines.Put(machine)
		return result
	}
}

// Native runs a filter's Code as machine code. It interprets on other processors, and where the system gives no
// executable memory.
func Native(code *ir.Func) Runner {
	if program, err := amd64.Compile(code); err == nil {
		return program.Func()
	}
	return Interpreted(code)
}
