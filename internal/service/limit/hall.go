package limit

import (
	"unsafe"

	"github.com/cilium/ebpf/asm"
)

// A hall is the first sets of a store, too many for a CPU's cache. So that a stranger seldom has to look there, each
// seat has a mark, which is a byte of its key. The marks of a set are one word, and all of them do fit the cache.
type hall struct{ sets, marksAt int32 }

const (
	markShift = 8
	everyByte = 0x0101010101010101
)

func (h hall) region() region { return region{0, uint32(h.sets - 1)} }

// seatNumber counts the seats from the start of the store.
func seatNumber(at seat) int {
	return int(at-headerWords)/setWords*seats + int(at-headerWords)%setWords
}

// seatNumber puts that of regSet in R3.
func (c coder) seatNumber(in hall) {
	c.Emit(
		c.storeFrom(asm.R2, headerWords),
		asm.Mov.Reg(asm.R3, regSet),
		asm.Sub.Reg(asm.R3, asm.R2),
		asm.RSh.Imm(asm.R3, 3), // to words
		asm.Mov.Reg(asm.R0, asm.R3),
		asm.And.Imm(asm.R0, seats-1),
		asm.And.Imm(asm.R3, (in.sets-1)*setWords),
		asm.RSh.Imm(asm.R3, 1), // less the times
		asm.Add.Reg(asm.R3, asm.R0),
	)
}

func (s Store) findMarked(in hall, hash uint64) (at seat, found bool) {
	differences := s[uint64(in.marksAt)+hash>>setShift&uint64(in.sets-1)] ^ uint64(byte(hash>>markShift))*everyByte
	if anyZeroByte := (differences - everyByte) &^ differences & (everyByte << 7); anyZeroByte == 0 {
		return 0, false
	}
	return s.search(in.region().locate(hash), hash)
}

// findMarked goes on with the seat in regSet, or jumps to absent.
func (c coder) findMarked(in hall, absent string) {
	const differences, ones = asm.R1, asm.R2
	c.Emit(
		asm.Mov.Reg(asm.R0, regTag),
		asm.RSh.Imm(asm.R0, setShift),
		asm.And.Imm(asm.R0, in.sets-1),
		asm.LSh.Imm(asm.R0, 3),
		c.storeFrom(asm.R1, in.marksAt),
		asm.Add.Reg(asm.R1, asm.R0),
		asm.LoadMem(differences, asm.R1, 0, asm.DWord),
		asm.LoadImm(ones, everyByte, asm.DWord),
		asm.Mov.Reg(asm.R0, regTag),
		asm.RSh.Imm(asm.R0, markShift),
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
	c.locateIn(in)
	c.search(absent)
}

func (c coder) locateIn(in hall) {
	c.Emit(asm.Mov.Imm(asm.R2, 0), asm.Mov.Imm(asm.R3, in.sets-1))
	c.locate(in.sets)
}

func (s Store) claimMarked(in hall, hash, now, until uint64) (at seat, seated bool) {
	if at, seated = s.claim(in.region().locate(hash), hash, now, until); seated {
		unsafe.Slice((*byte)(unsafe.Pointer(&s[in.marksAt])), in.sets*seats)[seatNumber(at)] = byte(hash >> markShift)
	}
	return at, seated
}

// claimMarked is claim in a hall.
func (c coder) claimMarked(in hall) {
	c.locateIn(in)
	c.claim()
	c.seatNumber(in)
	c.Emit(
		c.storeFrom(asm.R2, in.marksAt),
		asm.Add.Reg(asm.R2, asm.R3),
		asm.Mov.Reg(asm.R0, regTag),
		asm.RSh.Imm(asm.R0, markShift),
		asm.StoreMem(asm.R2, 0, asm.R0, asm.Byte),
	)
}
