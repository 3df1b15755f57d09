package bpfgen

import (
	"encoding/binary"

	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/ir/table"
)

// A lookup keeps the entry in R0, and uses R2 and R3 as scratch.
const (
	regKeyHigh = asm.R1
	regKeyLow  = asm.R5
	regEntries = asm.R4
)

const entrySizeShift = 3

func setBytes(set *table.Prefixes) []byte {
	bytes := make([]byte, 0, len(set.Entries)<<entrySizeShift)
	for _, entry := range set.Entries {
		bytes = binary.NativeEndian.AppendUint64(bytes, uint64(entry))
	}
	return bytes
}

// inSet32 is table.Prefixes.Contains32. Like it, it relies on 64-bit shifts taking their count modulo 64.
func (f *function) inSet32(v *ir.Value) {
	f.copyTo(regKeyHigh, v.Args[0])
	f.Emit(asm.LSh.Imm(regKeyHigh, 32))
	f.descend(v.Imm)
	f.Emit(asm.Xor.Reg(regKeyHigh, asm.R0), asm.RSh.Imm(regKeyHigh, 32), asm.RSh.Reg(regKeyHigh, asm.R0))
	f.isZero(regKeyHigh)
}

// inSet128 is table.Prefixes.Contains128.
func (f *function) inSet128(v *ir.Value) {
	pointer, offset := f.pointAtBytes(v.Args[0], 16)
	f.loadBigEndian(regKeyHigh, pointer, offset, asm.DWord)
	f.loadBigEndian(regKeyLow, pointer, offset+8, asm.DWord)
	f.descend(v.Imm)

	long, compared := f.NewLabel(), f.NewLabel()
	f.Emit(asm.Mov.Reg(asm.R2, asm.R0), asm.RSh.Imm(asm.R2, 32))
	f.pointAtEntry(asm.R2, len(f.f.Sets[v.Imm].Entries)-2)
	f.Emit(
		asm.LoadMem(asm.R3, asm.R2, 0, asm.DWord),
		asm.Xor.Reg(regKeyHigh, asm.R3),
		asm.Xor.Imm(asm.R0, 63),
		asm.JSet.Imm(asm.R0, table.LowHalfFlag, long),
		asm.RSh.Reg(regKeyHigh, asm.R0),
		asm.Ja.Label(compared),
	)
	f.Bind(long)
	f.Emit(
		asm.LoadMem(asm.R3, asm.R2, 8, asm.DWord),
		asm.Xor.Reg(regKeyLow, asm.R3),
		asm.RSh.Reg(regKeyLow, asm.R0),
		asm.Or.Reg(regKeyHigh, regKeyLow),
	)
	f.Bind(compared)
	f.isZero(regKeyHigh)
}

// isZero sets R0 to 1 or 0 with no branch: only for 0 is the top bit clear in both a number and its negation.
func (f *function) isZero(x asm.Register) {
	f.Emit(asm.Mov.Imm(asm.R0, 0), asm.Sub.Reg(asm.R0, x), asm.Or.Reg(asm.R0, x), asm.RSh.Imm(asm.R0, 63), asm.Xor.Imm(asm.R0, 1))
}

// descend leaves the key's leaf in R0. The walk is unrolled to the trie's depth, and the root is known here.
func (f *function) descend(index uint32) {
	set, leaf := f.f.Sets[index], f.NewLabel()
	if len(set.Entries) > 0 {
		f.Emit(f.sets[index].Address(regEntries))
	}
	if !set.Root.IsNode() {
		f.Emit(asm.LoadImm(asm.R0, int64(set.Root), asm.DWord))
		return
	}
	half := regKeyHigh
	if set.Root&table.LowHalfFlag != 0 {
		half = regKeyLow
	}
	f.Emit(
		asm.Mov.Reg(asm.R0, half),
		asm.LSh.Imm(asm.R0, int32(set.Root&63)),
		asm.RSh.Imm(asm.R0, int32(set.Root>>8&63)),
		asm.Add.Imm(asm.R0, int32(set.Root>>32)),
		asm.LSh.Imm(asm.R0, entrySizeShift),
		asm.Add.Reg(asm.R0, regEntries),
		asm.LoadMem(asm.R0, asm.R0, 0, asm.DWord),
	)
	for range set.Depth - 1 {
		f.Emit(asm.Mov.Reg(asm.R2, asm.R0), asm.And.Imm(asm.R2, table.NodeFlag), asm.JEq.Imm(asm.R2, 0, leaf))
		f.child(set)
	}
	f.Bind(leaf)
}

func (f *function) child(set *table.Prefixes) {
	if set.Wide {
		chosen := f.NewLabel()
		f.Emit(asm.Mov.Reg(asm.R2, regKeyLow), asm.JSet.Imm(asm.R0, table.LowHalfFlag, chosen), asm.Mov.Reg(asm.R2, regKeyHigh))
		f.Bind(chosen)
	} else {
		f.Emit(asm.Mov.Reg(asm.R2, regKeyHigh))
	}
	f.Emit(
		asm.LSh.Reg(asm.R2, asm.R0),
		asm.RSh.Imm(asm.R0, 8),
		asm.RSh.Reg(asm.R2, asm.R0),
		asm.RSh.Imm(asm.R0, 24),
		asm.Add.Reg(asm.R0, asm.R2),
	)
	f.pointAtEntry(asm.R0, len(set.Entries)-1)
	f.Emit(asm.LoadMem(asm.R0, asm.R0, 0, asm.DWord))
}

// pointAtEntry turns an index into a pointer.
func (f *function) pointAtEntry(index asm.Register, highest int) {
	f.Emit(asm.JGT.Imm(index, int32(highest), f.abort()), asm.LSh.Imm(index, entrySizeShift), asm.Add.Reg(index, regEntries))
}
