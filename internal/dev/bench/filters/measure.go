package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"golang.org/x/net/bpf"

	"github.com/baleen-xdp/baleen/internal/capture"
	"github.com/baleen-xdp/baleen/internal/compiler/backend/interp"
	"github.com/baleen-xdp/baleen/internal/compiler/backend/jit/amd64"
	"github.com/baleen-xdp/baleen/internal/compiler/opt"
	"github.com/baleen-xdp/baleen/internal/compiler/tcpdump"
	"github.com/baleen-xdp/baleen/internal/compiler/verify"
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/lang/expr"
)

// An engine is a way to run a filter.
type engine string

const (
	jit            engine = "JIT"
	jitLinear      engine = "JIT, no tables"
	jitUnoptimized engine = "JIT, unoptimized"
	interpreter    engine = "interpreter"
	interpLinear   engine = "interpreter, no tables"
	interpUnopt    engine = "interpreter, unoptimized"
	libpcap        engine = "libpcap"
	netVM          engine = "x/net/bpf"
	plainC         engine = "gcc -O2"
	ourEBPF        engine = "eBPF"
	cbpfcEBPF      engine = "libpcap and cbpfc"
)

func (e engine) isPeer() bool { return e == libpcap || e == netVM || e == plainC || e == cbpfcEBPF }

// A timing is the time for a frame, and the result for each.
type timing struct {
	nanoseconds float64
	results     []uint32
}

// A row is the best times of an experiment, in nanoseconds for a frame.
type row struct {
	*experiment
	times map[engine]float64
	want  []uint32 // the results of plain C
}

func (r *row) record(e engine, t timing) error {
	for i, got := range t.results {
		if (got != 0) != (r.want[i] != 0) {
			return fmt.Errorf("%s gives %d and plain C %d for %x", e, got, r.want[i], r.frame(i))
		}
	}
	if best, timed := r.times[e]; !timed || t.nanoseconds < best {
		r.times[e] = t.nanoseconds
	}
	return nil
}

type runFunc = func(frame []byte, wireLength uint32) uint32

// stages is a filter as the optimizer gets it, before it makes tables, and at the end.
type stages struct{ unoptimized, linear, optimized *ir.Func }

func compile(expression string) (stages, error) {
	tree, _, err := expr.Parse(expression, expr.Options{})
	if err != nil {
		return stages{}, err
	}
	f, err := tcpdump.Lower(tree, capture.Ethernet)
	if err != nil {
		return stages{}, err
	}
	s, previous := stages{unoptimized: opt.Tidy(f)}, f
	s.optimized = opt.Optimize(f, opt.Options{After: func(pass string, f *ir.Func) {
		if pass == "tables" {
			s.linear = previous
		}
		previous = f
	}})
	return s, nil
}

func goEngines(s stages, classic []bpf.Instruction) (map[engine]runFunc, error) {
	vm, err := bpf.NewVM(classic)
	if err != nil {
		return nil, err
	}
	engines := map[engine]runFunc{
		interpreter: interp.New(s.optimized).Run, interpLinear: interp.New(s.linear).Run, interpUnopt: interp.New(s.unoptimized).Run,
		netVM: func(frame []byte, _ uint32) uint32 {
			result, _ := vm.Run(frame) // a failure gives 0, which the comparison of results shows
			return uint32(result)
		},
	}
	for e, f := range map[engine]*ir.Func{jit: s.optimized, jitLinear: s.linear, jitUnoptimized: s.unoptimized} {
		code, err := verify.Func(f)
		if err != nil {
			return nil, err
		}
		program, err := amd64.Compile(code)
		if err != nil {
			return nil, err
		}
		engines[e] = program.Func()
	}
	return engines, nil
}

//go:noinline
func runAll(run runFunc, frames []byte, results []uint32) {
	for i := range results {
		results[i] = run(frames[i*frameSize:][:frameSize:frameSize], frameSize)
	}
}

// timeGo runs all frames at least once and until the budget is spent, as the C program does.
func timeGo(run runFunc, e *experiment, budget time.Duration) timing {
	t := timing{math.Inf(1), make([]uint32, e.count())}
	for first := time.Now(); ; {
		start := time.Now()
		runAll(run, e.frames, t.results)
		t.nanoseconds = min(t.nanoseconds, float64(time.Since(start))/float64(e.count()))
		if time.Since(first) >= budget {
			return t
		}
	}
}

func (p plan) measure(ctx context.Context, e *experiment, dir string) (*row, error) {
	code, err := compile(e.expression)
	if err != nil {
		return nil, err
	}
	peer, err := buildPeer(ctx, e, dir)
	if err != nil {
		return nil, err
	}
	r := &row{experiment: e, times: map[engine]float64{}}
	var classic []bpf.Instruction
	for range p.rounds {
		if classic, err = r.measureRound(ctx, peer, code, p.budget); err != nil {
			return nil, err
		}
	}
	if p.kernelFrames > 0 && e.size <= maxForLibpcap {
		err = r.measureKernel(code.optimized, classic, p.kernelFrames)
	}
	return r, err
}

// measureRound times each engine in user space once, and returns libpcap's program.
func (r *row) measureRound(ctx context.Context, peer *peer, code stages, budget time.Duration) ([]bpf.Instruction, error) {
	theirs, err := peer.run(ctx, budget)
	if err != nil {
		return nil, err
	}
	engines, err := goEngines(code, theirs.program)
	if err != nil {
		return nil, err
	}
	r.want = theirs.plainC.results
	err = r.record(plainC, theirs.plainC)
	if r.size > maxForLibpcap {
		delete(engines, netVM)
	} else {
		err = errors.Join(err, r.record(libpcap, theirs.libpcap))
	}
	for name, run := range engines {
		err = errors.Join(err, r.record(name, timeGo(run, r.experiment, budget)))
	}
	return theirs.program, err
}
