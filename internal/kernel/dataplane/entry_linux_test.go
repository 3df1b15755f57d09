package dataplane

import (
	"slices"
	"testing"
	"time"

	"github.com/cilium/ebpf"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/dev/testbed/gen"
	"github.com/baleen-xdp/baleen/internal/kernel/bpfsys"
)

// BenchmarkEntry runs a policy's program bare, behind an entry, and behind an entry with the scope of a bridge's port.
// The three take turns on each of many different frames.
func BenchmarkEntry(b *testing.B) {
	testbed.NeedRoot(b)
	const repeats = 200_000
	spec, rng := testFilter(b).Programs[bpfasm.XDP], testbed.Rand(b)
	scoped := spec.Copy()
	bpfasm.Narrow(scoped, bpfasm.XDP, bpfasm.Scope{Addressee: bpfasm.ToMAC, MAC: testbed.ServerMAC})
	var programs []*ebpf.Program
	for _, spec := range []*ebpf.CollectionSpec{spec, scoped} {
		loaded, err := bpfsys.Load(spec, nil)
		ok(b, err)
		defer loaded.Close()
		slot, err := newSlot()
		ok(b, err)
		defer release(slot)
		entry, err := shape{}.caller(slot)
		ok(b, err)
		defer release(entry)
		ok(b, slot.Put(uint32(0), loaded.Programs[bpfasm.ProgramName]))
		if programs == nil {
			programs = append(programs, loaded.Programs[bpfasm.ProgramName])
		}
		programs = append(programs, entry)
	}
	times := make([][]float64, len(programs))
	for b.Loop() {
		frame := gen.Frame(rng)
		for len(frame) < 20 || len(frame) > 1500 {
			frame = gen.Frame(rng)
		}
		copy(frame, testbed.ServerMAC[:])
		for i, program := range programs {
			_, each, err := program.Benchmark(frame, repeats, nil)
			ok(b, err)
			times[i] = append(times[i], float64(each)/float64(time.Nanosecond))
		}
	}
	for i, name := range []string{"bare-ns", "entry-ns", "scoped-ns"} {
		b.ReportMetric(trimmedMean(times[i]), name)
	}
}

// trimmedMean is that of the middle half, since the kernel reports whole nanoseconds.
func trimmedMean(values []float64) (mean float64) {
	slices.Sort(values)
	middle := values[len(values)/4 : len(values)-len(values)/4]
	for _, value := range middle {
		mean += value / float64(len(middle))
	}
	return mean
}
