// Package compile is the pipeline from a policy to something that runs: lower, optimize, then a back end.
package compile

import (
	"github.com/cilium/ebpf"

	bpf "github.com/baleen-xdp/baleen/internal/backend/ebpf"
	"github.com/baleen-xdp/baleen/internal/backend/interp"
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/lower"
	"github.com/baleen-xdp/baleen/internal/opt"
	"github.com/baleen-xdp/baleen/internal/policy"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// A Program is a compiled policy.
type Program struct {
	// Labels names the counters, in the order in which a packet meets their rules.
	Labels []verdict.Label

	code *ir.Func
}

// Policy compiles a policy.
func Policy(p *policy.Policy) (*Program, error) {
	code, labels, err := lower.Policy(p)
	if err != nil {
		return nil, err
	}
	return &Program{Labels: labels, code: opt.Optimize(code, opt.Options{})}, nil
}

// A Judge runs a program in user space, on one goroutine at a time.
type Judge struct{ machine *interp.Machine }

// NewJudge returns a judge whose counters are 0.
func (p *Program) NewJudge() *Judge { return &Judge{interp.New(p.code)} }

// Judge decides and counts an Ethernet frame.
func (j *Judge) Judge(frame []byte) verdict.Decision { return verdict.Decision(j.machine.Run(frame, uint32(len(frame)))) }

// Tallies returns the counters, indexed as the program's labels.
func (j *Judge) Tallies() []verdict.Tally { return j.machine.Tallies }

// A Mode says what an XDP program returns.
type Mode uint8

// The modes.
const (
	Live   Mode = iota // the XDP action
	Report             // the whole verdict.Decision, for test runs
)

// CountersMap names the per-CPU array of verdict.Tally in an XDP program's collection.
const CountersMap = bpf.CountersMap

// XDP returns the program for the kernel.
func (p *Program) XDP(mode Mode) (*ebpf.CollectionSpec, error) {
	var options bpf.Options
	if mode == Live {
		options.ResultMask = 1<<verdict.CounterShift - 1
	}
	return bpf.Generate(p.code, options)
}
