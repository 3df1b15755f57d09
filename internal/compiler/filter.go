package compiler

import (
	"fmt"
	"sync"

	"github.com/cilium/ebpf"
	classic "golang.org/x/net/bpf"

	"github.com/baleen-xdp/baleen/internal/capture"
	"github.com/baleen-xdp/baleen/internal/compiler/backend/bpfgen"
	"github.com/baleen-xdp/baleen/internal/compiler/backend/cbpf"
	"github.com/baleen-xdp/baleen/internal/compiler/backend/interp"
	"github.com/baleen-xdp/baleen/internal/compiler/backend/jit/amd64"
	"github.com/baleen-xdp/baleen/internal/compiler/lower"
	"github.com/baleen-xdp/baleen/internal/compiler/opt"
	"github.com/baleen-xdp/baleen/internal/compiler/verify"
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/lang/expr"
	"github.com/baleen-xdp/baleen/internal/source"
)

// A Filter is an expression with tcpdump's meaning, or a classic program, on its way to any back end.
type Filter struct {
	// Unoptimized leaves out every pass but folding.
	Unoptimized bool

	expr    expr.Expr // nil for a classic program
	lowered *ir.Func
}

// Expression lowers an expression for one link type. The error is a *source.Fault.
func Expression(e expr.Expr, link capture.LinkType) (*Filter, error) {
	lowered, err := lower.Filter(e, link)
	if err != nil {
		return nil, err
	}
	return &Filter{expr: e, lowered: lowered}, nil
}

// Classic verifies a classic BPF program and lifts it.
func Classic(program []classic.RawInstruction) (*Filter, error) {
	lifted, err := cbpf.Lift(program)
	if err != nil {
		return nil, err
	}
	return &Filter{lowered: lifted}, nil
}

// verified is the only way to a back end. The verifier may fail to follow what the optimizer has proved: the filter
// then runs as it was written.
func (f *Filter) verified(options opt.Options) (*ir.Func, error) {
	if !f.Unoptimized {
		if code := opt.Optimize(f.lowered, options); verify.Func(code) == nil {
			return code, nil
		}
	}
	code := opt.Tidy(f.lowered)
	if err := verify.Func(code); err != nil {
		return nil, fmt.Errorf("the filter cannot be proved safe: %w", err)
	}
	return code, nil
}

// Code returns the function that every back end but classic BPF gets.
func (f *Filter) Code() (*ir.Func, error) { return f.verified(opt.Options{}) }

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

// Classic returns the filter as classic BPF. For a regex, the error is a *source.Fault.
func (f *Filter) Classic() ([]classic.RawInstruction, error) {
	var fault *source.Fault
	expr.Walk(f.expr, func(e expr.Expr) {
		if regex, ok := e.(*expr.Regex); ok && fault == nil {
			fault = source.Faultf(regex.LiteralAt, "classic BPF cannot match a regex").WithHint("test fixed bytes with `payload[OFFSET:SIZE]`")
		}
	})
	if fault != nil {
		return nil, fault
	}
	code, err := f.verified(opt.Options{Classic: true})
	if err != nil {
		return nil, err
	}
	return cbpf.Generate(code)
}

// FilterXDP returns a program for test runs, which returns the result of a filter's Code.
func FilterXDP(code *ir.Func) (*ebpf.CollectionSpec, error) {
	return bpfgen.Generate(code, bpfgen.Options{})
}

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
