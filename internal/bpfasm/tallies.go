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
// For more than mostPerCPU counters of rules it is a plain array, and each entry is a copy of all the counters.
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

// Flat reports whether it is a plain array.
func (t Tallies) Flat() bool { return t.copies > 0 }

// AddFlat adds a register to a field of the tally at R0, and changes that register and R2.
func (e *Emitter) AddFlat(t Tallies, field Field, amount asm.Register) {
	if t.atomic {
		e.Emit(field.Atomic(asm.AddAtomic, asm.R0, amount))
	} else {
		e.Emit(field.Load(asm.R2, asm.R0), asm.Add.Reg(amount, asm.R2), field.Store(asm.R0, amount))
	}
}

// CountFlat adds a packet to this CPU's copy of a counter, and leaves R0 pointing at it, or jumps to absent.
// The index must be in a register that calls preserve, and is lost. The key is a word that it may overwrite.
func (e *Emitter) CountFlat(t Tallies, index, keyBase asm.Register, key Field, absent string) {
	e.FindCopy(t, keyBase, key, absent)
	e.CountInCopy(t, index, absent)
}

// FindCopy is the first half of CountFlat, and points R0 at this CPU's copy.
func (e *Emitter) FindCopy(t Tallies, keyBase asm.Register, key Field, absent string) {
	e.Emit(asm.FnGetSmpProcessorId.Call(), asm.And.Imm(asm.R0, int32(t.copies-1)), asm.StoreMem(keyBase, key.At, asm.R0, asm.Word), t.Load)
	e.Point(asm.R2, keyBase, key.At)
	e.Emit(asm.FnMapLookupElem.Call(), asm.JEq.Imm(asm.R0, 0, absent))
}

// CountInCopy is the second half.
func (e *Emitter) CountInCopy(t Tallies, index asm.Register, absent string) {
	e.Emit(
		asm.Mov.Reg32(index, index), asm.JGE.Imm(index, int32(t.count), absent),
		asm.Mul.Imm(index, TallySize), asm.Add.Reg(asm.R0, index),
		asm.Mov.Imm(asm.R1, 1),
	)
	e.AddFlat(t, TallyPackets, asm.R1)
}
