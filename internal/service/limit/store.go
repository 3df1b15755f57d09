package limit

import (
	"math/rand/v2"

	"github.com/cilium/ebpf/asm"
)

// A Store is the memory of all buckets or of all bans: a header with the secret, and then sets of seats.
//
// A subject's hash picks one set, and the subject may sit anywhere in it. A seat is a key and a time. The key is the
// hash, with a count of hits in its low byte. A seat whose time has come is free, so nothing needs to be swept.
//
// Where no seat is free, a newcomer takes one hit from the seat that has the fewest, and gets the seat with its last
// hit, much as in the Misra-Gries summary. So sources that send once only displace each other, and a source that goes on
// sending is soon seated. A source without a seat is given the benefit of the doubt, and none inherits another's state.
type Store []uint64

const (
	wordSize    = 8
	headerWords = 16
	// A set is a cache line of keys and one of times.
	seats    = 8
	setWords = 2 * seats
	setSize  = setWords * wordSize
	timeAt   = seats * wordSize // from a seat's key

	maxHits = 0xff
	// setShift selects the bits of a hash that pick the set.
	setShift = 40
)

// A Secret keys the hash of a store.
type Secret [32]byte

// newStore returns an empty store.
func newStore(words int, secret Secret) Store {
	s, source := make(Store, words), rand.NewChaCha8(secret)
	for i := range secretWords {
		s[i] = source.Uint64()
	}
	return s
}

// made returns the store, which it first makes with the zero secret if there is none.
func (s *Store) made(words int) Store {
	if *s == nil {
		*s = newStore(words, Secret{})
	}
	return *s
}

// A region is a run of sets whose number is a power of two.
type region struct{ first, mask uint32 }

// A seat is the index of its key in the store.
type seat int

func (s Store) key(at seat) *uint64  { return &s[at] }
func (s Store) time(at seat) *uint64 { return &s[at+seats] }

// left is how far ahead a seat's time is.
func (s Store) left(at seat, now uint64) int64 { return int64(*s.time(at) - now) }

// locate returns the first seat of a hash's set.
func (r region) locate(hash uint64) seat {
	return seat(headerWords + (r.first+uint32(hash>>setShift)&r.mask)*setWords)
}

// locate sets regSet. It takes the region, which is among so many sets, in R2 and R3.
func (c coder) locate(sets int32) {
	c.Emit(
		asm.Mov.Reg(asm.R0, regTag),
		asm.RSh.Imm(asm.R0, setShift),
		asm.And.Reg(asm.R0, asm.R3),
		asm.Add.Reg(asm.R0, asm.R2),
		asm.JGE.Imm(asm.R0, sets, c.no), // for the verifier
		asm.Mul.Imm(asm.R0, setSize),
		c.storeFrom(regSet, headerWords),
		asm.Add.Reg(regSet, asm.R0),
	)
}

func (s Store) search(first seat, hash uint64) (at seat, found bool) {
	for at := first; at < first+seats; at++ {
		if *s.key(at)^hash <= maxHits {
			return at, true
		}
	}
	return 0, false
}

// search moves regSet from the start of a set to the seat of regTag, and leaves its hits in R0. Or it jumps to absent.
func (c coder) search(absent string) {
	found := c.NewLabel()
	for range seats {
		c.Emit(
			asm.LoadMem(asm.R0, regSet, 0, asm.DWord),
			asm.Xor.Reg(asm.R0, regTag),
			asm.JLE.Imm(asm.R0, maxHits, found),
			asm.Add.Imm(regSet, wordSize),
		)
	}
	c.Emit(asm.Ja.Label(absent))
	c.Bind(found)
}

func (s Store) hit(at seat) {
	if *s.key(at)&maxHits < maxHits {
		*s.key(at)++
	}
}

// hit takes the hits in R0. A lost update does no harm, and a count that has stopped at its
// maximum lets all CPUs refuse a heavy sender without writing to memory.
func (c coder) hit() {
	done := c.NewLabel()
	c.Emit(
		asm.JEq.Imm(asm.R0, maxHits, done),
		asm.Add.Imm(asm.R0, 1),
		asm.Or.Reg(asm.R0, regTag),
		asm.StoreMem(regSet, 0, asm.R0, asm.DWord),
	)
	c.Bind(done)
}

// claim tries to seat a newcomer in the set that starts at first. It takes the first free seat but the last weakest one,
// so a flood churns in one seat and leaves older equals alone.
func (s Store) claim(first seat, hash, now, until uint64) (at seat, seated bool) {
	weakest, fewest := first, uint64(maxHits)
	for at := first; at < first+seats; at++ {
		if s.left(at, now) <= 0 {
			weakest, fewest = at, 0
			break
		}
		if hits := *s.key(at) & maxHits; hits <= fewest {
			weakest, fewest = at, hits
		}
	}
	if fewest > 1 {
		*s.key(weakest)--
		return 0, false
	}
	*s.key(weakest), *s.time(weakest) = hash|1, until
	return weakest, true
}

// claim takes the time until which to hold the seat in R5. It goes on with the seat in regSet, or else answers no.
// If CPUs race for a seat, the one that swaps its time has it.
func (c coder) claim() {
	const weakest, weakestKey, fewest = asm.R2, asm.R3, asm.R4
	take := c.NewLabel()
	c.Emit(asm.Mov.Reg(weakest, regSet), asm.Mov.Imm(weakestKey, 0), asm.Mov.Imm(fewest, maxHits))
	for range seats {
		stronger := c.NewLabel()
		c.Emit(
			asm.LoadMem(asm.R0, regSet, timeAt, asm.DWord),
			asm.Mov.Reg(asm.R1, asm.R0),
			asm.Sub.Reg(asm.R1, regNow),
			asm.JSLE.Imm(asm.R1, 0, take),
			asm.LoadMem(asm.R0, regSet, 0, asm.DWord),
			asm.Mov.Reg(asm.R1, asm.R0),
			asm.And.Imm(asm.R1, maxHits),
			asm.JGT.Reg(asm.R1, fewest, stronger),
			asm.Mov.Reg(weakest, regSet),
			asm.Mov.Reg(weakestKey, asm.R0),
			asm.Mov.Reg(fewest, asm.R1),
		)
		c.Bind(stronger)
		c.Emit(asm.Add.Imm(regSet, wordSize))
	}
	c.Emit(
		asm.Mov.Reg(regSet, weakest),
		asm.LoadMem(asm.R0, regSet, timeAt, asm.DWord),
		asm.JLE.Imm(fewest, 1, take),
		asm.Sub.Imm(weakestKey, 1),
		asm.StoreMem(regSet, 0, weakestKey, asm.DWord),
		asm.Ja.Label(c.no),
	)
	c.Bind(take)
	c.Emit(
		asm.Mov.Reg(asm.R1, asm.R0),
		atomically(asm.CmpXchg, asm.R5),
		asm.JNE.Reg(asm.R0, asm.R1, c.no),
		asm.Or.Imm(regTag, 1),
		asm.StoreMem(regSet, 0, regTag, asm.DWord),
	)
}
