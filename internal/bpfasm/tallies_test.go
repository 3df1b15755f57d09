package bpfasm

import (
	"testing"

	"github.com/cilium/ebpf"
)

func TestTalliesAreSharedOnlyPastTheBound(t *testing.T) {
	for _, c := range []struct{ count, cpus, copies int }{
		{100, 8192, 0}, {1 << 14, 128, 0}, {65536, 128, 128}, {65536, 3, 4}, {65536, 1, 1}, {65537, 128, 64}, {1 << 20, 8, 8}, {1 << 20, 9, 8}, {1 << 20, 128, 8}, {1 << 20, 0, 0},
	} {
		b := New()
		b.CPUs = c.cpus
		tallies := b.AddTallies(CountersMap, c.count)
		if tallies.copies != c.copies || (b.maps[CountersMap].Type == ebpf.PerCPUArray) != (c.copies == 0) || tallies.atomic != (c.copies > 0 && c.copies < c.cpus) {
			t.Errorf("%+v: got %d copies in %v", c, tallies.copies, b.maps[CountersMap])
		}
	}
}
