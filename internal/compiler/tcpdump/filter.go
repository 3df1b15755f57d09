// Package tcpdump compiles expressions with tcpdump's meaning, and classic BPF programs.
//
// The public package filter is built on it, so it must reach neither the reader of policies nor the eBPF library.
package tcpdump

import (
	"context"

	"github.com/baleen-xdp/baleen/internal/capture"
	"github.com/baleen-xdp/baleen/internal/compiler/backend/jit"
	"github.com/baleen-xdp/baleen/internal/compiler/opt"
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/lang/expr"
)

// A Filter is an expression or a classic program, lowered to IR.
type Filter struct {
	// Unoptimized leaves out every pass but folding.
	Unoptimized bool

	expr    expr.Expr // nil for a classic program
	lowered *ir.Func
}

// FromExpression lowers an expression for one link type. The error is a *source.Fault.
func FromExpression(e expr.Expr, link capture.LinkType) (*Filter, error) {
	lowered, err := Lower(e, link)
	if err != nil {
		return nil, err
	}
	return &Filter{expr: e, lowered: lowered}, nil
}

// Lowered returns the function that the optimizer starts from.
func (f *Filter) Lowered() *ir.Func { return f.lowered }

// A Program is a filter that is ready for every back end but classic BPF.
type Program struct{ opt.Result }

// Compile optimizes the filter and proves it safe.
func (f *Filter) Compile() (Program, error) {
	result, err := opt.Verified(context.Background(), f.lowered, opt.Options{Off: f.Unoptimized})
	return Program{result}, err
}

// CompileWithoutTables is Compile for a back end that has only arithmetic, loads, scans and branches.
func (f *Filter) CompileWithoutTables() (Program, error) {
	result, err := opt.Verified(context.Background(), f.lowered, opt.Options{NoTables: true, Off: f.Unoptimized})
	return Program{result}, err
}

// MatchesNothing reports whether the optimizer has found that no packet matches.
func (p Program) MatchesNothing() bool {
	entry := p.Code.Func().Blocks[0]
	return entry.Exit == ir.Return && entry.X.Is(0)
}

// A Runner returns a filter's result for the captured bytes of a packet: 0 if it does not match.
// It is safe from many goroutines.
type Runner func(packet []byte, wireLength uint32) uint32

// Native runs the program as machine code, where the system allows that.
func (p Program) Native() Runner { return jit.Compile(p.Code).Func() }

// Interpreted runs the program on the interpreter.
func (p Program) Interpreted() Runner { return jit.Interpret(p.Code).Func() }
