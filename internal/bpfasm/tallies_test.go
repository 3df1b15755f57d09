package bpfasm

import (
	"testing"

	"github.com/cilium/ebpf"
)

func TestTalliesAreSharedOnlyPastTheBound(t *testing.T) {
	for _, c := range []struct{ count, cpus, copies int }{
		{100, 8192, 0}, {65536, 128, 0}, {65537, 128, 64}, {1 << 20, 8, 0}, {1 << 20, 9, 8}, {1 << 20, 128, 8}, {1 << 20, 0, 0},
	} {
		b := New()
		b.CPUs = c.cpus
		tallies := b.AddTallies("counters", c.count)
		if tallies.copies != c.copies || (b.maps["counters"].Type == ebpf.PerCPUArray) != (c.copies == 0) {
			t.Errorf("%+v: got %d copies in %v", c, tallies.copies, b.maps["counters"])
		}
	}
}
