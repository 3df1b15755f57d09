package sample_test

import (
	"context"
	"math"
	"sync"
	"testing"
	"time"

	"github.com/cilium/ebpf"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/compiler"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/service/sample"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

var dropped, passed = testbed.Layers{}.UDP(7, make([]byte, 22)), testbed.Layers{}.UDP(9, make([]byte, 22))

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A filter is loaded, and attached to nothing.
type filter struct {
	*ebpf.Program
	source sample.Source
}

func load(tb testing.TB) filter { return loadAt(tb, bpfasm.XDP) }

func loadAt(tb testing.TB, hook bpfasm.Hook) filter {
	testbed.NeedRoot(tb)
	const text = "version: 1\nrules: [{name: echo, match: udp dst port 7, action: drop}]"
	program := must(compiler.Policy(tb.Context(), must(policy.Parse(tb.Context(), "policy.yaml", []byte(text), policy.Options{}))))
	loaded := must(ebpf.NewCollection(must(program.EBPF(tb.Context(), hook, compiler.Live))))
	tb.Cleanup(loaded.Close)
	maps := loaded.Maps
	return filter{loaded.Programs[bpfasm.ProgramName], sample.Source{
		Maps: sample.Maps{
			Flags: maps[bpfasm.FlagsMap], Slots: maps[sample.SlotsMap.Name()], Rings: maps[sample.RingsMap.Name()], Seen: maps[sample.SeenMap.Name()],
			Tests: maps[sample.TestsMap.Name()], Scratch: maps[sample.ScratchMap.Name()],
		},
		Labels: func() ([]verdict.Label, error) { return program.Labels, nil },
		Check:  func() error { return nil },
	}}
}

type sink struct {
	take func(sample.Packet)
	idle func()
}

func (s sink) Take(p sample.Packet) error { s.take(p); return nil }

func (s sink) Idle() error { s.idle(); return nil }

// read returns when sampling is on.
func (f filter) read(tb testing.TB, request sample.Request, take func(sample.Packet)) (stop func() sample.Totals) {
	ctx, cancel := context.WithCancel(tb.Context())
	on, ended := make(chan struct{}), make(chan sample.Totals)
	go func() {
		ended <- must(sample.Read(ctx, f.source, request, sink{take, sync.OnceFunc(func() { close(on) })}))
	}()
	<-on
	return func() sample.Totals { cancel(); return <-ended }
}

// The margins are many times the deviation, for the kernel's random numbers take no seed.
func TestRateLimitThinsFairly(t *testing.T) {
	const rate, sent = 2000, 100_000
	f, start := load(t), time.Now()
	var taken, thinned, thinnedDrops, weights float64
	stop := f.read(t, sample.Request{Rate: rate, Snapshot: 64}, func(p sample.Packet) {
		if taken, weights = taken+1, weights+float64(p.Weight); p.Weight > 1 {
			if thinned++; p.Verdict == verdict.Drop {
				thinnedDrops++
			}
		}
	})
	for i := range sent { // taking every 2nd, 4th or 8th would see only one kind
		must(f.Run(&ebpf.RunOptions{Data: [][]byte{dropped, passed}[min(i%4, 1)]}))
	}
	if totals := stop(); totals.Seen != sent {
		t.Errorf("%+v of %d", totals, sent)
	}
	if most := rate * (time.Since(start).Seconds() + 2); taken > most || taken < rate {
		t.Errorf("took %v packets, want from %d to %v", taken, rate, most)
	}
	if math.Abs(weights/sent-1) > 0.5 || math.Abs(thinnedDrops/thinned-0.25) > 0.15 {
		t.Errorf("the sample stands for %v packets of %d, and %v of the %v that were thinned are drops, want a quarter", weights, sent, thinnedDrops, thinned)
	}
}

// send does not have the kernel repeat the frame, since a signal would restart the count.
func (f filter) send(frame []byte, times int) {
	for range times {
		must(f.Run(&ebpf.RunOptions{Data: frame}))
	}
}

func TestFullRingCountsWhatIsLost(t *testing.T) {
	const sent = 1000
	f, stalled := load(t), make(chan struct{})
	var taken uint64
	stop := f.read(t, sample.Request{Rate: sent, Snapshot: sample.MaxSnapshot}, func(sample.Packet) { <-stalled; taken++ })
	f.send(testbed.Layers{}.UDP(7, make([]byte, 3000)), sent)
	close(stalled)
	if totals := stop(); totals.Lost == 0 || taken+totals.Lost != sent {
		t.Errorf("%d taken and %+v, of %d", taken, totals, sent)
	}
}

// BenchmarkSampling gives a packet's cost while nobody reads, and what a reader adds if it wants other packets or this one.
func BenchmarkSampling(b *testing.B) {
	off, other, chosen := load(b), load(b), load(b)
	for f, v := range map[*filter]verdict.Verdict{&other: verdict.Pass, &chosen: verdict.Drop} {
		request := sample.Request{Selection: sample.Selection{Verdicts: []verdict.Verdict{v}}, Rate: 1000, Snapshot: sample.MaxSnapshot}
		defer f.read(b, request, func(sample.Packet) {})()
	}
	best := []float64{math.Inf(1), math.Inf(1), math.Inf(1)}
	for b.Loop() {
		for i, f := range []filter{off, other, chosen} {
			_, took, err := f.Benchmark(dropped, 100_000, nil)
			best[i] = min(best[i], float64(must(took, err).Nanoseconds()))
		}
	}
	b.ReportMetric(best[0], "ns/op")
	b.ReportMetric(best[1]-best[0], "unchosen-adds-ns")
	b.ReportMetric(best[2]-best[0], "chosen-adds-ns")
	b.ReportMetric(best[2]/best[0], "ratio")
}
