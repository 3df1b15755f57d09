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
)

// The fields of a tally.
var (
	TallyPackets = Field{0, asm.DWord}
	TallyBytes   = Field{8, asm.DWord}
)

// Tallies is a map of counters. Normally it is a per-CPU array with an entry for each counter.
// If that would pass maxTallyBytes, the CPUs share fewer copies, and must add atomically.
// It is then a plain array, and each entry is a copy of all the counters.
type Tallies struct {
	// Load points R1 at the map.
	Load asm.Instruction

	count, copies int
}

// AddTallies declares a map of at least one counter.
func (b *Builder) AddTallies(name string, count int) Tallies {
	t := Tallies{count: count}
	spec := &ebpf.MapSpec{Name: name, Type: ebpf.PerCPUArray, KeySize: 4, ValueSize: TallySize, MaxEntries: uint32(count)}
	if fit := max(maxTallyBytes/(count*TallySize), 1); fit < b.CPUs {
		t.copies = 1 << (bits.Len(uint(fit)) - 1) // so that a mask picks one
		spec.Type, spec.ValueSize, spec.MaxEntries = ebpf.Array, uint32(count*TallySize), uint32(t.copies)
	}
	t.Load = b.AddMap(spec)
	return t
}

// Shared reports whether CPUs share copies.
func (t Tallies) Shared() bool { return t.copies > 0 }

// CountShared adds a packet to this CPU's copy of a shared counter, and leaves R0 pointing at it, or jumps to absent.
// The index must be in a register that calls preserve, and is lost. The key is a word that it may overwrite.
func (e *Emitter) CountShared(t Tallies, index, keyBase asm.Register, key Field, absent string) {
	e.Emit(asm.FnGetSmpProcessorId.Call(), asm.And.Imm(asm.R0, int32(t.copies-1)), asm.StoreMem(keyBase, key.At, asm.R0, asm.Word), t.Load)
	e.Point(asm.R2, keyBase, key.At)
	e.Emit(
		asm.FnMapLookupElem.Call(), asm.JEq.Imm(asm.R0, 0, absent),
		asm.Mov.Reg32(index, index), asm.JGE.Imm(index, int32(t.count), absent),
		asm.Mul.Imm(index, TallySize), asm.Add.Reg(asm.R0, index),
		asm.Mov.Imm(asm.R1, 1), TallyPackets.Atomic(asm.AddAtomic, asm.R0, asm.R1),
	)
}
