package bpfasm

import (
	"math/bits"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
)

const (
	// TallySize is that of a verdict.Tally.
	TallySize = 16
	// maxTallyBytes bounds the kernel's memory for one map of tallies, and so what a scrape reads.
	// It leaves the most counters that a policy can have eight copies.
	maxTallyBytes = 128 << 20
	// mostPerCPU keeps the pointers of a per-CPU array, one for each counter, within the cache.
	mostPerCPU = 1 << 14
)

// The fields of a tally.
var (
	TallyPackets = Field{0, asm.DWord}
	TallyBytes   = Field{8, asm.DWord}
)

// Tallies is a map of counters. Normally it is a per-CPU array with an entry for each counter.
// For more than mostPerCPU counters of rules it is a plain array, and each entry is a flat copy of all the counters.
// If a copy for each CPU would pass maxTallyBytes, they share fewer, and must add atomically.
type Tallies struct {
	// Load points R1 at the map.
	Load asm.Instruction

	count, copies int
	atomic        bool
}

// AddTallies declares a map of at least one counter.
func (b *Builder) AddTallies(name string, count int) Tallies {
	t := Tallies{count: count}
	spec := &ebpf.MapSpec{Name: name, Type: ebpf.PerCPUArray, KeySize: 4, ValueSize: TallySize, MaxEntries: uint32(count)}
	if fit := max(maxTallyBytes/(count*TallySize), 1); fit < b.CPUs || name == CountersMap && count > mostPerCPU && b.CPUs > 0 {
		t.copies = 1 << min(bits.Len(uint(fit))-1, bits.Len(uint(b.CPUs-1))) // so that a mask picks one
		t.atomic = t.copies < b.CPUs
		spec.Type, spec.ValueSize, spec.MaxEntries = ebpf.Array, uint32(count*TallySize), uint32(t.copies)
	}
	t.Load = b.AddMap(spec)
	return t
}
