package limit

import (
	"unsafe"

	"github.com/cilium/ebpf/asm"
)

// A mainTable is the first sets of a store, which are too many for a CPU's cache. So that an unknown key seldom has to
// be looked for there, each slot has a fingerprint: one byte of its hash. The fingerprints of a set are one word, and all
// of them together do fit the cache.
type mainTable struct{ sets, fingerprintsAt int32 }

const (
	fingerprintShift = 8
	everyByte        = 0x0101010101010101
)

func (t mainTable) region() region { return region{0, uint32(t.sets - 1)} }

// slotNumber counts the slots from the start of the store.
func slotNumber(at slot) int {
	return int(at-headerWords)/setWords*setSlots + int(at-headerWords)%setWords
}

// slotNumber puts the number of regSlot in R3.
func (e emitter) slotNumber(in mainTable) {
	e.Emit(
		e.storeAddress(asm.R2, headerWords),
		asm.Mov.Reg(asm.R3, regSlot),
		asm.Sub.Reg(asm.R3, asm.R2),
		asm.RSh.Imm(asm.R3, 3), // to words
		asm.Mov.Reg(asm.R0, asm.R3),
		asm.And.Imm(asm.R0, setSlots-1),
		asm.And.Imm(asm.R3, (in.sets-1)*setWords),
		asm.RSh.Imm(asm.R3, 1), // half the words are times
		asm.Add.Reg(asm.R3, asm.R0),
	)
}

func (s Store) findInMain(in mainTable, hash uint64) (at slot, found bool) {
	differences := s[uint64(in.fingerprintsAt)+hash>>setShift&uint64(in.sets-1)] ^ uint64(byte(hash>>fingerprintShift))*everyByte
	if anyZeroByte := (differences - everyByte) &^ differences & (everyByte << 7); anyZeroByte == 0 {
		return 0, false
	}
	return s.search(in.region().locate(hash), hash)
}

// findInMain goes on with the slot in regSlot, or jumps to absent.
func (e emitter) findInMain(in mainTable, absent string) {
	const differences, ones = asm.R1, asm.R2
	e.Emit(
		asm.Mov.Reg(asm.R0, regHash),
		asm.RSh.Imm(asm.R0, setShift),
		asm.And.Imm(asm.R0, in.sets-1),
		asm.LSh.Imm(asm.R0, 3),
		e.storeAddress(asm.R1, in.fingerprintsAt),
		asm.Add.Reg(asm.R1, asm.R0),
		asm.LoadMem(differences, asm.R1, 0, asm.DWord),
		asm.LoadImm(ones, everyByte, asm.DWord),
		asm.Mov.Reg(asm.R0, regHash),
		asm.RSh.Imm(asm.R0, fingerprintShift),
		asm.And.Imm(asm.R0, 0xff),
		asm.Mul.Reg(asm.R0, ones),
		asm.Xor.Reg(differences, asm.R0),
		asm.Mov.Reg(asm.R0, differences),
		asm.Sub.Reg(asm.R0, ones),
		asm.Xor.Imm(differences, -1),
		asm.And.Reg(asm.R0, differences),
		asm.LSh.Imm(ones, 7),
		asm.And.Reg(asm.R0, ones),
		asm.JEq.Imm(asm.R0, 0, absent),
	)
	e.locateIn(in)
	e.search(absent)
}

func (e emitter) locateIn(in mainTable) {
	e.Emit(asm.Mov.Imm(asm.R2, 0), asm.Mov.Imm(asm.R3, in.sets-1))
	e.locate(in.sets)
}

func (s Store) claimInMain(in mainTable, hash, now, until uint64) (at slot, found bool) {
	if at, found = s.claim(in.region().locate(hash), hash, now, until); found {
		unsafe.Slice((*byte)(unsafe.Pointer(&s[in.fingerprintsAt])), in.sets*setSlots)[slotNumber(at)] = byte(hash >> fingerprintShift)
	}
	return at, found
}

// claimInMain is claim in a main table, and also writes the fingerprint.
func (e emitter) claimInMain(in mainTable) {
	e.locateIn(in)
	e.claim()
	e.slotNumber(in)
	e.Emit(
		e.storeAddress(asm.R2, in.fingerprintsAt),
		asm.Add.Reg(asm.R2, asm.R3),
		asm.Mov.Reg(asm.R0, regHash),
		asm.RSh.Imm(asm.R0, fingerprintShift),
		asm.StoreMem(asm.R2, 0, asm.R0, asm.Byte),
	)
}
