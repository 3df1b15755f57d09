package reply

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/cilium/ebpf/asm"
	"go4.org/netipx"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/packet"
)

// A key is an address of any kind, as a number.
type key struct{ high, low uint64 }

func keyOf(address []byte) key {
	var padded [16]byte
	copy(padded[len(padded)-len(address):], address)
	return key{binary.BigEndian.Uint64(padded[:]), binary.BigEndian.Uint64(padded[8:])}
}

// A Range gives a run of addresses a value, which is not 0.
type Range struct {
	netipx.IPRange
	Value uint16
}

func (r Range) String() string { return fmt.Sprint(r.IPRange, "=", r.Value) }

type keyRange struct {
	first, last key
	value       uint16
}

// ranges are in order.
type ranges []keyRange

func valueRanges(family Family, list []Range) (all ranges) {
	for _, r := range list {
		if r.From().Is6() == (family == IPv6) {
			all = append(all, keyRange{keyOf(r.From().AsSlice()), keyOf(r.To().AsSlice()), r.Value})
		}
	}
	return all
}

func addressRanges(family Family, set *netipx.IPSet) ranges {
	var list []Range
	for _, r := range set.Ranges() {
		list = append(list, Range{r, 1})
	}
	return valueRanges(family, list)
}

func macRanges(macs [][packet.MACSize]byte) (all ranges) {
	macs = slices.SortedFunc(slices.Values(macs), func(a, b [packet.MACSize]byte) int { return slices.Compare(a[:], b[:]) })
	for _, mac := range slices.Compact(macs) {
		all = append(all, keyRange{keyOf(mac[:]), keyOf(mac[:]), 1})
	}
	return all
}

// generate adds a function that takes the halves of a key, and answers with its range's value, or 0. A host has few addresses,
// and a binary search written out as code costs less than the lookup in a map.
func (r ranges) generate(b *bpfasm.Builder) *bpfasm.Func {
	e := b.Function("in_ranges", bpfasm.Scalar, bpfasm.Scalar)
	r.search(e)
	return e.Func
}

func (r ranges) search(e *bpfasm.Emitter) {
	if len(r) == 0 {
		e.Return(0)
		return
	}
	middle, below, above := len(r)/2, e.NewLabel(), e.NewLabel()
	jumpIfBeyond(e, asm.JLT, r[middle].first, below)
	jumpIfBeyond(e, asm.JGT, r[middle].last, above)
	e.Return(int32(r[middle].value))
	e.Bind(below)
	r[:middle].search(e)
	e.Bind(above)
	r[middle+1:].search(e)
}

func jumpIfBeyond(e *bpfasm.Emitter, beyond asm.JumpOp, bound key, to string) {
	e.Emit(asm.LoadImm(asm.R0, int64(bound.high), asm.DWord), beyond.Reg(asm.R1, asm.R0, to))
	e.Unless(asm.JNE.Reg(asm.R1, asm.R0, ""), func() {
		e.Emit(asm.LoadImm(asm.R0, int64(bound.low), asm.DWord), beyond.Reg(asm.R2, asm.R0, to))
	})
}
