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

// setWeight estimates the instructions of a lookup.
func setWeight(set *table.Prefixes) int {
	return 16*(set.Depth+1) + 24*len(set.Sieves) + 48*min(set.Buckets.Width, 1) + 12*min(set.Occupancy.Width, 1)
}

// inSet32 is table.Prefixes.Contains32. Like it, it relies on 64-bit shifts taking their count modulo 64.
func (f *function) inSet32(v *ir.Value) {
	set, answered := f.f.Sets[v.Imm], f.NewLabel()
	f.copyTo(regKeyHigh, v.Args[0])
	f.Emit(asm.LSh.Imm(regKeyHigh, 32))
	f.pointAtEntries(v.Imm)
	f.testOccupancy(set.Occupancy, answered)
	f.searchBucket(set.Buckets, answered)
	f.sift(set.Sieves, answered)
	f.descend(set)
	f.Emit(asm.Xor.Reg(regKeyHigh, asm.R0), asm.RSh.Imm(regKeyHigh, 32), asm.RSh.Reg(regKeyHigh, asm.R0))
	f.isZero(regKeyHigh)
	f.Bind(answered)
}

// inSet128 is table.Prefixes.Contains128.
func (f *function) inSet128(v *ir.Value) {
	set, answered := f.f.Sets[v.Imm], f.NewLabel()
	pointer, offset := f.pointAtBytes(v.Args[0], 16)
	f.loadBigEndian(regKeyHigh, pointer, offset, asm.DWord)
	f.loadBigEndian(regKeyLow, pointer, offset+8, asm.DWord)
	f.pointAtEntries(v.Imm)
	f.sift(set.Sieves, answered)
	f.descend(set)

	long, compared := f.NewLabel(), f.NewLabel()
	f.Emit(asm.Mov.Reg(asm.R2, asm.R0), asm.RSh.Imm(asm.R2, 32))
	f.pointAtEntry(asm.R2, len(set.Entries)-2)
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
	f.Bind(answered)
}

func (f *function) pointAtEntries(index uint32) {
	if len(f.f.Sets[index].Entries) > 0 {
		f.Emit(f.sets[index].Address(regEntries))
	}
}

func load64(dst asm.Register, c uint64) asm.Instruction { return asm.LoadImm(dst, int64(c), asm.DWord) }

// testOccupancy jumps with 0 in R0 if the key's block holds no prefix.
func (f *function) testOccupancy(o table.Occupancy, answered string) {
	if o.Width == 0 {
		return
	}
	const word, block = asm.R0, asm.R2
	f.Emit(
		asm.Mov.Reg(block, regKeyHigh), asm.RSh.Imm(block, int32(64-o.Width)),
		asm.Mov.Reg(word, block), asm.RSh.Imm(word, 6), asm.Add.Imm(word, int32(o.At)), asm.LSh.Imm(word, entrySizeShift), asm.Add.Reg(word, regEntries),
		asm.LoadMem(word, word, 0, asm.DWord), asm.RSh.Reg(word, block), asm.And.Imm(word, 1), asm.JEq.Imm(word, 0, answered),
	)
}

// searchBucket jumps with the answer in R0, unless the trie has it:
//
//	keys = the rest of the address, in each lane
//	for each word of the bucket:
//		if a lane of (word ^ keys) & (word ^ (ones - 1 - word)) is 0: answer 1
//	if the last lane is not Spilled: answer 0
//
// One branch serves both words, since no predictor could tell which of them holds a listed address.
func (f *function) searchBucket(b table.Buckets, answered string) {
	if b.Width == 0 {
		return
	}
	const first, second, keys, scratch = asm.R0, asm.R2, asm.R3, asm.R5
	point := func(dst asm.Register) {
		f.Emit(asm.Mov.Reg(dst, regKeyHigh), asm.RSh.Imm(dst, int32(64-b.Width)), asm.LSh.Imm(dst, entrySizeShift+1), asm.Add.Reg(dst, regEntries))
	}
	point(second)
	f.Emit(
		asm.LoadMem(first, second, 0, asm.DWord), asm.LoadMem(second, second, wordSize, asm.DWord),
		asm.Mov.Reg(keys, regKeyHigh), asm.RSh.Imm(keys, 32), asm.And.Imm(keys, int32(b.KeyMask())),
		load64(scratch, table.LaneOnes<<1), asm.Mul.Reg(keys, scratch),
	)
	for _, word := range []asm.Register{first, second} {
		f.Emit(
			load64(scratch, table.LaneOnes-1), asm.Sub.Reg(scratch, word), asm.Xor.Reg(scratch, word),
			asm.Xor.Reg(word, keys), asm.And.Reg(word, scratch),
			// A lane's top bit is now clear if the lane was 0, and in no lane if none was.
			load64(scratch, table.LaneOnes-1), asm.Sub.Reg(scratch, word), asm.Or.Reg(word, scratch),
		)
	}
	absent := f.NewLabel()
	f.Emit(
		asm.And.Reg(first, second), load64(scratch, table.LaneTops), asm.And.Reg(first, scratch),
		asm.JEq.Reg(first, scratch, absent),
		asm.Mov.Imm(asm.R0, 1), asm.Ja.Label(answered),
	)
	f.Bind(absent)
	point(second)
	f.Emit(
		asm.LoadMem(second, second, wordSize, asm.DWord), asm.RSh.Imm(second, 48),
		asm.Mov.Imm(asm.R0, 0), asm.JNE.Imm(second, table.Spilled, answered),
	)
}

// sift jumps with 0 in R0, unless the trie may hold the key:
//
//	for each sieve:
//		hash = the key's first bits * Multiplier
//		word = entries[sieve.At + the top of hash]
//		if word has the two bits that the next parts of hash pick: go on to the trie
//	answer 0
func (f *function) sift(sieves []table.Sieve, answered string) {
	if sieves == nil {
		return
	}
	const hash, word, scratch = asm.R0, asm.R2, asm.R3
	passed := f.NewLabel()
	for _, s := range sieves {
		f.Emit(load64(scratch, table.Multiplier), asm.Mov.Reg(hash, regKeyHigh))
		if s.Length <= 64 {
			f.Emit(asm.RSh.Imm(hash, int32(64-s.Length)))
		} else {
			f.Emit(
				asm.Mul.Reg(hash, scratch), asm.Mov.Reg(word, hash), asm.RSh.Imm(word, 32), asm.Xor.Reg(hash, word),
				asm.Mov.Reg(word, regKeyLow), asm.RSh.Imm(word, int32(128-s.Length)), asm.Add.Reg(hash, word),
			)
		}
		first, second := s.BitShifts()
		f.Emit(
			asm.Mul.Reg(hash, scratch),
			asm.Mov.Reg(word, hash), asm.RSh.Imm(word, int32(64-s.Width)), asm.Add.Imm(word, int32(s.At)),
			asm.LSh.Imm(word, entrySizeShift), asm.Add.Reg(word, regEntries), asm.LoadMem(word, word, 0, asm.DWord),
			asm.RSh.Imm(hash, int32(first)), asm.Mov.Reg(scratch, word), asm.RSh.Reg(scratch, hash),
			asm.RSh.Imm(hash, int32(second-first)), asm.RSh.Reg(word, hash),
			asm.And.Reg(word, scratch), asm.JSet.Imm(word, 1, passed),
		)
	}
	f.Emit(asm.Mov.Imm(asm.R0, 0), asm.Ja.Label(answered))
	f.Bind(passed)
}

// isZero sets R0 to 1 or 0 with no branch: only for 0 is the top bit clear in both a number and its negation.
func (f *function) isZero(x asm.Register) {
	f.Emit(asm.Mov.Imm(asm.R0, 0), asm.Sub.Reg(asm.R0, x), asm.Or.Reg(asm.R0, x), asm.RSh.Imm(asm.R0, 63), asm.Xor.Imm(asm.R0, 1))
}

// descend leaves the key's leaf in R0. The walk is unrolled to the trie's depth, and the root is known here.
func (f *function) descend(set *table.Prefixes) {
	leaf := f.NewLabel()
	if !set.Root.IsNode() {
		f.Emit(load64(asm.R0, uint64(set.Root)))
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
