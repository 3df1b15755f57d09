package rules

import (
	"testing"
	"time"

	"github.com/cilium/ebpf"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/dev/bench/stream"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/service/ahead"
	"github.com/baleen-xdp/baleen/internal/service/watch"
)

// BenchmarkGuard gives what a packet that passes pays for the room for added rules, and for a guard that is sampling.
func BenchmarkGuard(b *testing.B) {
	const rule, packets, rounds = "rules: [{name: r, match: udp dst port 9, action: drop}]\n", 1 << 20, 21
	frames := stream.New(b, from(anywhere(testbed.Rand(b), everyIP4, 1<<14)))
	yielding, guarded := compile(b, rule, nil), compile(b, rule+"guard: {}", nil)
	ahead.Yield(yielding)
	ahead.Yield(guarded)
	loaded, err := ebpf.NewCollection(guarded)
	must(b, err)
	defer loaded.Close()
	reader, err := watch.NewReader(loaded.Maps[watch.PaceMap.Name()], loaded.Maps[watch.RingMap.Name()])
	must(b, err)
	defer reader.Close()

	watched, samples := frames.Timer(stream.Program{Program: loaded.Programs[bpfasm.ProgramName], Spec: guarded.Programs[bpfasm.ProgramName]}), 0
	run := watched.Run
	watched.Run = func(count int) float64 { // a run takes about one tick
		each := run(count)
		taken, err := reader.Read()
		must(b, err)
		reader.Tick(uint64(count), time.Duration(each)*time.Duration(count))
		samples = len(taken)
		return each
	}
	costs := stream.Race(rounds, packets, frames.Timer(load(b, rule, nil)), frames.Timer(stream.Load(b, yielding, bpfasm.ProgramName)), watched)
	if samples == 0 {
		b.Fatal("nothing was sampled")
	}
	costs[2].Minus(costs[1]).Report(b)
	b.ReportMetric(costs[1].Nanoseconds-costs[0].Nanoseconds, "room-ns/op")
}
