package limit

import (
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
)

// A Store is the memory of all buckets or of all bans. It is a set-associative hash table, after a header with its secret.
//
// A key's hash picks one set, and the key may take any slot of that set. A slot is a tag and a time. The tag is the
// hash, with a count of hits in its low byte. A slot whose time has passed is free, so nothing needs to be swept.
//
// Where no slot is free, a new key takes one hit from the slot that has the fewest, and gets the slot when it takes the
// last, much as in the Misra-Gries summary. So sources that send once only displace each other, and a source that goes
// on sending soon has a slot. A source without a slot is let through, and none inherits another's state.
type Store []uint64

const (
	wordSize    = 8
	headerWords = 16
	// A set is a cache line of tags and one of times.
	setSlots = 8
	setWords = 2 * setSlots
	setSize  = setWords * wordSize

	maxHits = 0xff
	// setShift selects the bits of a hash that pick the set.
	setShift = 40
)

// The words of the slot in regSlot.
var (
	slotTag  = bpfasm.Field{At: 0, Size: asm.DWord}
	slotTime = slotTag.Plus(setSlots * wordSize)
)

// A region is a run of sets whose number is a power of two.
type region struct{ first, mask uint32 }

// A slot is identified by the index of its tag in the store.
type slot int

func (s Store) tag(at slot) *uint64  { return &s[at] }
func (s Store) time(at slot) *uint64 { return &s[at+setSlots] }

// left is how far ahead of now a slot's time is.
func (s Store) left(at slot, now uint64) int64 { return int64(*s.time(at) - now) }

// locate returns the first slot of a hash's set.
func (r region) locate(hash uint64) slot {
	return slot(headerWords + (r.first+uint32(hash>>setShift)&r.mask)*setWords)
}

// locate points regSlot at the set of regHash. It takes a region in R2 and R3, which lies within the store's first sets.
func (e emitter) locate(sets int32) {
	e.Emit(
		asm.Mov.Reg(asm.R0, regHash),
		asm.RSh.Imm(asm.R0, setShift),
		asm.And.Reg(asm.R0, asm.R3),
		asm.Add.Reg(asm.R0, asm.R2),
		asm.JGE.Imm(asm.R0, sets, e.No), // for the verifier
		asm.Mul.Imm(asm.R0, setSize),
		e.storeAddress(regSlot, headerWords),
		asm.Add.Reg(regSlot, asm.R0),
	)
}

func (s Store) search(first slot, hash uint64) (at slot, found bool) {
	for at := first; at < first+setSlots; at++ {
		if *s.tag(at)^hash <= maxHits {
			return at, true
		}
	}
	return 0, false
}

// search moves regSlot from the start of a set to the slot of regHash, and leaves its hits in R0. Or it jumps to absent.
func (e emitter) search(absent string) {
	found := e.NewLabel()
	for range setSlots {
		e.Emit(
			slotTag.Load(asm.R0, regSlot),
			asm.Xor.Reg(asm.R0, regHash),
			asm.JLE.Imm(asm.R0, maxHits, found),
			asm.Add.Imm(regSlot, wordSize),
		)
	}
	e.Emit(asm.Ja.Label(absent))
	e.Bind(found)
}

func (s Store) hit(at slot) {
	if *s.tag(at)&maxHits < maxHits {
		*s.tag(at)++
	}
}

// hit takes the hits in R0. A lost update does no harm, and a count that has stopped at its
// maximum lets all CPUs refuse a heavy sender without writing to memory.
func (e emitter) hit() {
	e.Unless(asm.JEq.Imm(asm.R0, maxHits, ""), func() {
		e.Emit(asm.Add.Imm(asm.R0, 1), asm.Or.Reg(asm.R0, regHash), slotTag.Store(regSlot, asm.R0))
	})
}

// claim tries to give a new key a slot of the set that starts at first. It picks the first free slot, or else the last
// of those with the fewest hits. So a flood churns in one slot, and leaves older keys with as few hits alone.
func (s Store) claim(first slot, hash, now, until uint64) (at slot, claimed bool) {
	weakest, fewest := first, uint64(maxHits)
	for at := first; at < first+setSlots; at++ {
		if s.left(at, now) <= 0 {
			weakest, fewest = at, 0
			break
		}
		if hits := *s.tag(at) & maxHits; hits <= fewest {
			weakest, fewest = at, hits
		}
	}
	if fewest > 1 {
		*s.tag(weakest)--
		return 0, false
	}
	*s.tag(weakest), *s.time(weakest) = hash|1, until
	return weakest, true
}

// claim takes in R5 the time until which to hold the slot. It goes on with the slot in regSlot, or else answers 0.
// If CPUs race for a slot, the one that swaps its time has it.
func (e emitter) claim() {
	const weakest, weakestTag, fewest = asm.R2, asm.R3, asm.R4
	take := e.NewLabel()
	e.Emit(asm.Mov.Reg(weakest, regSlot), asm.Mov.Imm(weakestTag, 0), asm.Mov.Imm(fewest, maxHits))
	for range setSlots {
		e.Emit(
			slotTime.Load(asm.R0, regSlot),
			asm.Mov.Reg(asm.R1, asm.R0),
			asm.Sub.Reg(asm.R1, regNow),
			asm.JSLE.Imm(asm.R1, 0, take),
			slotTag.Load(asm.R0, regSlot),
			asm.Mov.Reg(asm.R1, asm.R0),
			asm.And.Imm(asm.R1, maxHits),
		)
		e.Unless(asm.JGT.Reg(asm.R1, fewest, ""), func() {
			e.Emit(asm.Mov.Reg(weakest, regSlot), asm.Mov.Reg(weakestTag, asm.R0), asm.Mov.Reg(fewest, asm.R1))
		})
		e.Emit(asm.Add.Imm(regSlot, wordSize))
	}
	e.Emit(
		asm.Mov.Reg(regSlot, weakest),
		slotTime.Load(asm.R0, regSlot),
		asm.JLE.Imm(fewest, 1, take),
		asm.Sub.Imm(weakestTag, 1),
		slotTag.Store(regSlot, weakestTag),
		asm.Ja.Label(e.No),
	)
	e.Bind(take)
	e.Emit(
		asm.Mov.Reg(asm.R1, asm.R0),
		slotTime.Atomic(asm.CmpXchg, regSlot, asm.R5),
		asm.JNE.Reg(asm.R0, asm.R1, e.No),
		asm.Or.Imm(regHash, 1),
		slotTag.Store(regSlot, regHash),
	)
}
