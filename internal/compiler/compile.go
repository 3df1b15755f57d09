// Package compiler is the pipeline from a policy to something that runs: lower, optimize, verify, then a back end.
package compiler

import (
	"context"
	"fmt"
	"slices"

	"github.com/cilium/ebpf"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/compiler/backend/bpfgen"
	"github.com/baleen-xdp/baleen/internal/compiler/backend/jit"
	"github.com/baleen-xdp/baleen/internal/compiler/lower"
	"github.com/baleen-xdp/baleen/internal/compiler/opt"
	"github.com/baleen-xdp/baleen/internal/compiler/verify"
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/memory"
	"github.com/baleen-xdp/baleen/internal/regex"
	"github.com/baleen-xdp/baleen/internal/service"
	"github.com/baleen-xdp/baleen/internal/service/ahead"
	"github.com/baleen-xdp/baleen/internal/service/cookie"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// A Program is a compiled policy.
type Program struct {
	verdict.Numbering
	// Host is the machine whose SYNs a Live program answers.
	Host cookie.Host
	// Fallback, if not nil, says why the policy runs unoptimized. It is a warning: the verdicts are still right.
	// TC has code of its own, which EBPF compiles. So EBPF can set Fallback too, and it is best read afterwards.
	Fallback error

	policy   *policy.Policy
	code     verify.Safe
	outbound *verify.Safe // nil if the policy has no such rules
	// outboundAtTC says which form of those rules it is.
	outboundAtTC bool
}

// Policy compiles a policy. Soon after ctx ends, it returns the context's error.
func Policy(ctx context.Context, p *policy.Policy) (*Program, error) {
	return compile(ctx, p, opt.Options{}, false)
}

// ForKernel is Policy for a program that is to become eBPF. It spends no time on one that is clearly too long for that.
// Its outbound rules are compiled for TC alone, so its judges cannot Observe.
func ForKernel(ctx context.Context, p *policy.Policy) (*Program, error) {
	return compile(ctx, p, opt.Options{}, true)
}

// Unoptimized is Policy for a program that will see so few packets that optimizing would not pay.
func Unoptimized(ctx context.Context, p *policy.Policy) (*Program, error) {
	return compile(ctx, p, opt.Options{Off: true}, false)
}

func compile(ctx context.Context, p *policy.Policy, options opt.Options, forKernel bool) (*Program, error) {
	return memory.Guard(ctx, func(ctx context.Context) (*Program, error) {
		lowered, counters, err := lower.Policy(ctx, p)
		if err == nil && forKernel && !p.Stored {
			err = checkFit(lowered)
		}
		if err != nil {
			return nil, err
		}
		result, err := optimize(ctx, lowered, options)
		if err != nil {
			return nil, err
		}
		program := &Program{Numbering: counters, Fallback: result.Fallback, policy: p, code: result.Code, outboundAtTC: forKernel}
		if p.HasOutbound() {
			program.outbound = new(verify.Safe)
			if *program.outbound, err = program.compileOutbound(ctx, options, forKernel); err != nil {
				return nil, err
			}
		}
		return program, nil
	})
}

// Databases returns the compiled lists of patterns that the rules use.
func (p *Program) Databases() []*regex.Database { return p.code.Func().Databases }

// A Judge runs a program in user space, on one goroutine at a time.
type Judge struct {
	machine  jit.Machine
	outbound *jit.Machine // nil if the policy has no such rules
	state    *service.State
	maps     []*service.Map
}

// NewJudge returns a judge whose counters are 0. It runs native code where the system allows that.
func (p *Program) NewJudge() *Judge { return p.newJudge(jit.Compile, new(service.State)) }

// NewInterpretingJudge returns a judge that is slower, and is the reference for the other engines.
func (p *Program) NewInterpretingJudge() *Judge { return p.newJudge(jit.Interpret, new(service.State)) }

func (p *Program) newJudge(engine func(verify.Safe) jit.Program, state *service.State) *Judge {
	j := &Judge{maps: p.Maps(), state: state}
	j.machine = engine(p.code).NewMachine(j.state.Serve)
	if p.outbound != nil && !p.outboundAtTC {
		j.outbound = new(engine(*p.outbound).NewMachine(j.state.Serve))
	}
	return j
}

// Judge decides and counts an Ethernet frame.
func (j *Judge) Judge(frame []byte) verdict.Decision {
	return verdict.Decision(j.machine.Run(frame, uint32(len(frame))))
}

// Tallies returns the counters, indexed as the program's labels.
func (j *Judge) Tallies() []verdict.Tally {
	if j.outbound == nil {
		return j.machine.Tallies
	}
	both := slices.Clone(j.machine.Tallies)
	for i, tally := range j.outbound.Tallies {
		both[i].Add(tally)
	}
	return both
}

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
	code, err := memory.Guard(ctx, func(ctx context.Context) (verify.Safe, error) { return p.codeFor(ctx, hook) })
	if err != nil {
		return nil, err
	}
	cpus, _ := ebpf.PossibleCPU() // a system that cannot tell loads no program
	target := p.target(mode, service.NewSecret())
	spec, err := generate(code, hook, mode, target, cpus)
	if err != nil {
		return nil, err
	}
	target.Hold(spec, p.outboundMaps())
	if rules := p.policy.Ahead; rules != nil && mode == Live {
		err = ahead.HandBack(spec, hook, rules.Credits)
	}
	return spec, err
}

func generate(code verify.Safe, hook bpfasm.Hook, mode Mode, target *service.Target, cpus int) (*ebpf.CollectionSpec, error) {
	if err := memory.Room(memoryForBlocks(code.Func()) + memoryForTables(code.Func())); err != nil {
		return nil, err
	}
	return bpfgen.Generate(code, optionsFor(hook, mode, target, cpus))
}

func optionsFor(hook bpfasm.Hook, mode Mode, target *service.Target, cpus int) bpfgen.Options {
	options := bpfgen.Options{Hook: hook, CPUs: cpus, Service: target.Provide}
	if mode == Live {
		options.ResultMask = 1<<verdict.CounterShift - 1
		options.CountMatches = true
	}
	return options
}

func (p *Program) codeFor(ctx context.Context, hook bpfasm.Hook) (verify.Safe, error) {
	if hook != bpfasm.TC {
		return p.code, ctx.Err()
	}
	lowered, err := p.lowerFor(ctx, hook)
	if err != nil {
		return verify.Safe{}, err
	}
	result, err := optimize(ctx, lowered, opt.Options{})
	if p.Fallback == nil && result.Fallback != nil {
		p.Fallback = fmt.Errorf("at TC, %w", result.Fallback)
	}
	return result.Code, err
}

// lowerFor lowers the policy again. At TC the code differs, because the kernel has taken a frame's outer tag off.
func (p *Program) lowerFor(ctx context.Context, hook bpfasm.Hook) (lowered *ir.Func, err error) {
	if hook == bpfasm.TC {
		lowered, _, err = lower.PolicyWithOuterTagApart(ctx, p.policy, p.code.Func().DatabaseNames)
	} else {
		lowered, _, err = lower.Policy(ctx, p.policy)
	}
	return lowered, err
}
