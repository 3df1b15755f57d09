package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cloudflare/cbpfc"
	"golang.org/x/net/bpf"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/compiler/backend/bpfgen"
	"github.com/baleen-xdp/baleen/internal/compiler/verify"
	"github.com/baleen-xdp/baleen/internal/ir"
)

// A test run repeats one frame, so branches are predicted, and the kernel rounds its mean down to a nanosecond.
const (
	kernelRepeats = 10_000
	kernelRounds  = 40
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
	code, err := verify.Func(f)
	if err != nil {
		return err
	}
	spec, err := bpfgen.Generate(code, bpfgen.Options{})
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

	programs := [2]*ebpf.Program{ours.Programs[bpfasm.ProgramName], theirs}
	timings, err := r.timeKernel(programs, frames)
	if err != nil {
		return err
	}
	return errors.Join(r.record(ourEBPF, timings[0]), r.record(cbpfcEBPF, timings[1]))
}

func (e *experiment) timeKernel(programs [2]*ebpf.Program, frames int) ([2]timing, error) {
	var timings [2]timing
	for p, program := range programs {
		for i := range min(checkedFrames, e.count()) {
			result, err := program.Run(&ebpf.RunOptions{Data: e.frame(i)})
			if err != nil {
				return timings, err
			}
			timings[p].results = append(timings[p].results, result)
		}
	}
	for i := range frames {
		rounds, err := typicalRounds(programs, e.frame(i))
		if err != nil {
			return timings, err
		}
		for _, round := range rounds {
			for p, took := range round {
				timings[p].nanoseconds += float64(took) / float64(frames*len(rounds))
			}
		}
	}
	return timings, nil
}

// typicalRounds times the programs back to back, each first in turn, and keeps the middle half of the rounds by their
// difference. The best time of each would not do: it sets two copies of one program several percent apart.
func typicalRounds(programs [2]*ebpf.Program, frame []byte) ([][2]time.Duration, error) {
	rounds := make([][2]time.Duration, kernelRounds)
	for i := range rounds {
		for _, p := range []int{i % 2, 1 - i%2} {
			var err error
			if _, rounds[i][p], err = programs[p].Benchmark(frame, kernelRepeats, nil); err != nil {
				return nil, err
			}
		}
	}
	slices.SortFunc(rounds, func(a, b [2]time.Duration) int { return cmp.Compare(a[0]-a[1], b[0]-b[1]) })
	return rounds[kernelRounds/4 : kernelRounds*3/4], nil
}
