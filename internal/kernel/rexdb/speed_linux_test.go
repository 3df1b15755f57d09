package rexdb

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/compiler/backend/bpfgen/scanner"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/regex"
	"github.com/baleen-xdp/baleen/internal/regex/regextest"
)

// generated returns a program that scans a UDP payload as a policy does, or with no database does nothing.
func generated(b *testing.B, db *regex.Database) *ebpf.Program {
	builder := bpfasm.New()
	main := builder.Main()
	if db == nil {
		main.Emit(asm.Mov.Imm(asm.R0, 0))
	} else {
		set, err := scanner.New(builder, []*regex.Database{db})
		ok(b, err)
		main.Emit(
			asm.LoadMem(asm.R2, asm.R1, 0, asm.Word), asm.LoadMem(asm.R3, asm.R1, 4, asm.Word), asm.Sub.Reg(asm.R3, asm.R2),
			asm.Mov.Imm(asm.R2, udpHeaders),
		)
		set.Call(main, 0)
	}
	main.Emit(asm.Return())
	spec, err := builder.Build()
	ok(b, err)
	collection, err := ebpf.NewCollection(spec)
	ok(b, err)
	b.Cleanup(collection.Close)
	return collection.Programs[bpfasm.ProgramName]
}

// race returns each program's result and least time, taken in turns, since other work on the machine only adds to them.
func race(b *testing.B, frame []byte, programs ...*ebpf.Program) (results []uint32, nanoseconds []float64) {
	results, nanoseconds = make([]uint32, len(programs)), make([]float64, len(programs))
	for round := range 6 {
		for i, program := range programs {
			result, each, err := program.Benchmark(frame, 1000, nil)
			ok(b, err)
			if results[i] = result; round == 0 || float64(each) < nanoseconds[i] {
				nanoseconds[i] = float64(each)
			}
		}
	}
	return results, nanoseconds
}

// BenchmarkHeader reports the time of the header's scan over that of the generated scanner, by frame size:
// x-generated leaves out what an empty program takes, and x-program does not. Run it with -benchtime 1x.
func BenchmarkHeader(b *testing.B) {
	c, empty := newCaller(b, currentCaller(b), "single_shot"), generated(b, nil)
	rng := testbed.Rand(b)
	for _, w := range regextest.Workloads(rng) {
		var payloads [][]byte
		for _, generate := range slices.Repeat(w.Traffic, 3) {
			payloads = append(payloads, generate(rng, 1500))
		}
		peer := generated(b, c.load(w.Lines...))
		for _, size := range []int{512, 1500} {
			b.Run(fmt.Sprint(w.Name, "/", size), func(b *testing.B) {
				var ours, theirs, overhead float64
				for _, payload := range payloads {
					frame := append(make([]byte, udpHeaders), payload[:size-udpHeaders]...)
					results, times := race(b, frame, c.Programs["single_shot"], peer, empty)
					if results[0] > math.MaxInt32 || min(results[0], 1) != results[1] {
						b.Fatalf("the results are %d on %q", results, payload)
					}
					ours, theirs, overhead = ours+times[0], theirs+times[1], overhead+times[2]
				}
				b.ReportMetric((ours-overhead)/float64(len(payloads)), "ns/op")
				b.ReportMetric((ours-overhead)/(theirs-overhead), "x-generated")
				b.ReportMetric(ours/theirs, "x-program")
			})
		}
	}
}
