package reply

import (
	"encoding/binary"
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

// ranges holds the first and the last key of each range, in order.
type ranges [][2]key

func addressRanges(family Family, set *netipx.IPSet) (all ranges) {
	for _, r := range set.Ranges() {
		if r.From().Is6() == (family == IPv6) {
			all = append(all, [2]key{keyOf(r.From().AsSlice()), keyOf(r.To().AsSlice())})
		}
	}
	return all
}

func macRanges(macs [][packet.MACSize]byte) (all ranges) {
	macs = slices.SortedFunc(slices.Values(macs), func(a, b [packet.MACSize]byte) int { return slices.Compare(a[:], b[:]) })
	for _, mac := range slices.Compact(macs) {
		all = append(all, [2]key{keyOf(mac[:]), keyOf(mac[:])})
	}
	return all
}

// generate adds a function that takes the halves of a key, and answers 1 if a range holds it. A host has few addresses,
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
	jumpIfBeyond(e, asm.JLT, r[middle][0], below)
	jumpIfBeyond(e, asm.JGT, r[middle][1], above)
	e.Return(1)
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
