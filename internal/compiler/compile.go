// Package compiler is the pipeline from a policy to something that runs: lower, optimize, then a back end.
package compiler

import (
	"context"
	"fmt"

	"github.com/cilium/ebpf"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/compiler/backend/bpfgen"
	"github.com/baleen-xdp/baleen/internal/compiler/backend/interp"
	"github.com/baleen-xdp/baleen/internal/compiler/backend/jit/amd64"
	"github.com/baleen-xdp/baleen/internal/compiler/lower"
	"github.com/baleen-xdp/baleen/internal/compiler/opt"
	"github.com/baleen-xdp/baleen/internal/compiler/verify"
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/regex"
	"github.com/baleen-xdp/baleen/internal/service/cookie"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// A Program is a compiled policy.
type Program struct {
	// Labels names the counters, in the order in which a packet meets their rules.
	Labels []verdict.Label
	// Host is the machine whose SYNs a Live program answers.
	Host cookie.Host

	policy *policy.Policy
	code   *ir.Func
}

// Policy compiles a policy.
func Policy(ctx context.Context, p *policy.Policy) (*Program, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	code, labels, err := lower.Policy(p)
	if err != nil {
		return nil, err
	}
	if code, err = optimizeSafely(code); err != nil {
		return nil, err
	}
	return &Program{Labels: labels, policy: p, code: code}, nil
}

// optimizeSafely is a policy's only way to a back end. Should the verifier fail to follow what the optimizer has proved,
// the policy runs as it was written.
func optimizeSafely(lowered *ir.Func) (*ir.Func, error) {
	if code := opt.Optimize(lowered, opt.Options{}); verify.Func(code) == nil {
		return code, nil
	}
	code := opt.Tidy(lowered)
	if err := verify.Func(code); err != nil {
		return nil, fmt.Errorf("the policy cannot be proved safe: %w", err)
	}
	return code, nil
}

// Databases returns the compiled lists of patterns that the rules use.
func (p *Program) Databases() []*regex.Database { return p.code.Databases }

// A Judge runs a program in user space, on one goroutine at a time.
type Judge struct {
	run     func(frame []byte, wireLength uint32) uint32
	tallies []verdict.Tally
	hostState
}

// NewJudge returns a judge whose counters are 0. It runs native code where the system allows that.
func (p *Program) NewJudge() *Judge {
	native, err := amd64.Compile(p.code)
	if err != nil {
		return p.NewInterpretingJudge()
	}
	machine := native.NewMachine()
	j := &Judge{run: machine.Run, tallies: machine.Tallies}
	machine.Host = j.serve
	return j
}

// NewInterpretingJudge returns a judge that is slower, and is the reference for the other engines.
func (p *Program) NewInterpretingJudge() *Judge {
	machine := interp.New(p.code)
	j := &Judge{run: machine.Run, tallies: machine.Tallies}
	machine.Host = j.serve
	return j
}

// Judge decides and counts an Ethernet frame.
func (j *Judge) Judge(frame []byte) verdict.Decision {
	return verdict.Decision(j.run(frame, uint32(len(frame))))
}

// Tallies returns the counters, indexed as the program's labels.
func (j *Judge) Tallies() []verdict.Tally { return j.tallies }

// A Mode says what an eBPF program returns.
type Mode uint8

// The modes.
const (
	Live   Mode = iota // the hook's action
	Report             // the whole verdict.Decision, for test runs
)

// XDP is EBPF for the usual hook.
func (p *Program) XDP(ctx context.Context, mode Mode) (*ebpf.CollectionSpec, error) {
	return p.EBPF(ctx, bpfasm.XDP, mode)
}

// EBPF returns the program for the kernel.
func (p *Program) EBPF(ctx context.Context, hook bpfasm.Hook, mode Mode) (*ebpf.CollectionSpec, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	code, err := p.codeFor(hook)
	if err != nil {
		return nil, err
	}
	options := bpfgen.Options{Hook: hook, Service: p.newKernelServices(mode).provide}
	if mode == Live {
		options.ResultMask = 1<<verdict.CounterShift - 1
		options.CountMatches = true
	}
	return bpfgen.Generate(code, options)
}

func (p *Program) codeFor(hook bpfasm.Hook) (*ir.Func, error) {
	if hook != bpfasm.TC {
		return p.code, nil
	}
	lowered, _, err := lower.PolicyWithOuterTagApart(p.policy, p.code.DatabaseNames)
	if err != nil {
		return nil, err
	}
	return optimizeSafely(lowered)
}
