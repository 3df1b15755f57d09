package tcpdump

import (
	"context"

	"golang.org/x/net/bpf"

	"github.com/baleen-xdp/baleen/internal/compiler/backend/cbpf"
	"github.com/baleen-xdp/baleen/internal/compiler/opt"
	"github.com/baleen-xdp/baleen/internal/lang/expr"
	"github.com/baleen-xdp/baleen/internal/source"
)

// ParseClassic reads a classic program as tcpdump -ddd prints it. The error is a *source.Fault.
func ParseClassic(text string) ([]bpf.RawInstruction, error) { return cbpf.Parse(text) }

// FromClassic checks a classic program, and lifts it to IR.
func FromClassic(program []bpf.RawInstruction) (*Filter, error) {
	lifted, err := cbpf.Lift(program)
	if err != nil {
		return nil, err
	}
	return &Filter{lowered: lifted}, nil
}

// A Classic is a filter as classic BPF.
type Classic struct {
	Instructions []bpf.RawInstruction
	// Fallback, if not nil, says why the instructions are not optimized.
	Fallback error
}

// Classic compiles the filter to classic BPF. For a regex, the error is a *source.Fault.
func (f *Filter) Classic() (Classic, error) {
	var fault *source.Fault
	expr.Walk(f.expr, func(e expr.Expr) {
		if regex, ok := e.(*expr.Regex); ok && fault == nil {
			fault = source.Faultf(regex.LiteralAt, "classic BPF cannot match a regex").WithHint("test fixed bytes with `payload[OFFSET:SIZE]`")
		}
	})
	if fault != nil {
		return Classic{}, fault
	}
	result, err := opt.Verified(context.Background(), f.lowered, opt.Options{Classic: true, Off: f.Unoptimized})
	if err != nil {
		return Classic{}, err
	}
	instructions, err := cbpf.Generate(result.Code)
	return Classic{instructions, result.Fallback}, err
}

// FitsSocket returns an error if the program is too long for Linux to attach.
func (c Classic) FitsSocket() error { return cbpf.FitsSocket(c.Instructions) }

// A Style is one of tcpdump's listings.
type Style = cbpf.Style

// The styles of -d, -dd and -ddd.
const (
	Assembly = cbpf.Assembly
	C        = cbpf.C
	Decimal  = cbpf.Decimal
)

// Format lists the program as tcpdump does.
func (c Classic) Format(style Style) string { return cbpf.Format(c.Instructions, style) }
