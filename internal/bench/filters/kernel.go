package main

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cloudflare/cbpfc"
	"golang.org/x/net/bpf"

	backend "github.com/baleen-xdp/baleen/internal/backend/ebpf"
	"github.com/baleen-xdp/baleen/internal/backend/ebpf/object"
	"github.com/baleen-xdp/baleen/internal/ir"
)

// A test run repeats one frame, so branches are predicted, and the kernel rounds its mean down to a nanosecond.
const (
	kernelRepeats = 10_000
	kernelRounds  = 10
	checkedFrames = 256
)

func loadCbpfc(classic []bpf.Instruction) (*ebpf.Program, error) {
	const done = "done"
	const data, dataEnd = 0, 4 // in struct xdp_md
	body, err := cbpfc.ToEBPF(classic, cbpfc.EBPFOpts{
		PacketStart: asm.R2, PacketEnd: asm.R3, Result: asm.R0, ResultLabel: done,
		Working: [4]asm.Register{asm.R0, asm.R1, asm.R4, asm.R5}, LabelPrefix: "filter",
	})
	if err != nil {
		return nil, err
	}
	code := append(asm.Instructions{asm.LoadMem(asm.R2, asm.R1, data, asm.Word), asm.LoadMem(asm.R3, asm.R1, dataEnd, asm.Word)}, body...)
	return ebpf.NewProgram(&ebpf.ProgramSpec{Type: ebpf.XDP, License: "MIT", Instructions: append(code, asm.Return().WithSymbol(done))})
}

// measureKernel records the mean, over the first frames, of the time that the kernel reports. That includes its own loop.
func (r *row) measureKernel(f *ir.Func, classic []bpf.Instruction, frames int) error {
	spec, err := backend.Generate(f, backend.Options{})
	if err != nil {
		return err
	}
	ours, err := ebpf.NewCollection(spec)
	if err != nil {
		return err
	}
	defer ours.Close()
	theirs, err := loadCbpfc(classic)
	if err != nil {
		return fmt.Errorf("cbpfc: %w", err)
	}
	defer func() { _ = theirs.Close() }()

	programs := []*ebpf.Program{ours.Programs[object.ProgramName], theirs}
	timings, err := r.timeKernel(programs, frames)
	if err != nil {
		return err
	}
	return errors.Join(r.record(ourEBPF, timings[0]), r.record(cbpfcEBPF, timings[1]))
}

// timeKernel lets the programs take turns, so that a slow moment of the machine hits them alike.
func (e *experiment) timeKernel(programs []*ebpf.Program, frames int) ([]timing, error) {
	timings := make([]timing, len(programs))
	for p, program := range programs {
		for i := range min(checkedFrames, e.count()) {
			result, err := program.Run(&ebpf.RunOptions{Data: e.frame(i)})
			if err != nil {
				return nil, err
			}
			timings[p].results = append(timings[p].results, result)
		}
	}
	for i := range frames {
		best := slices.Repeat([]float64{math.Inf(1)}, len(programs))
		for turn := range kernelRounds * len(programs) {
			p := turn % len(programs)
			_, took, err := programs[p].Benchmark(e.frame(i), kernelRepeats, nil)
			if err != nil {
				return nil, err
			}
			best[p] = min(best[p], float64(took))
		}
		for p := range programs {
			timings[p].nanoseconds += best[p] / float64(frames)
		}
	}
	return timings, nil
}
