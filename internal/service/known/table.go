package known

import (
	"iter"
	"math"
	"sync/atomic"

	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/service"
)

// A Table holds the trusted sources. Its methods are safe while filters use the same memory.
//
// Hashes pick three sets, each a cache line of four slots. A new source takes a slot in the first, or if that is full, in the
// emptier of the others. The first sets are all in the table's first 4 MiB, so that most tables stay within the cache and the TLB.
// The peer alone picks the first. So one fetch serves every scope, and the processor can start it before it has found the route.
// A slot is a Peer, and a word with its Scope above the Tick at which its trust ends. After that the slot is free.
// No source ever displaces another.
//
// After the slots comes a tag for each: a byte of its source's hash. Those fit in the cache, and turn away most forged sources.
// A tag is 0 only until its slot is first used, so a search ends at a first set that has never been full.
type Table struct{ Key, Words []uint64 }

const (
	nearBits  = 16
	farBits   = 19
	sets      = 1<<nearBits + 1<<farBits
	choices   = 3
	setSlots  = 4
	slotWords = 2
	setWords  = setSlots * slotWords
	slotsEnd  = sets * setWords
	tagShift  = 64 - nearBits - 8 // in the scope Everywhere, the bits above it have picked the first set
	eachByte  = 0x01010101

	// claimed is the scope of a slot while its peer is being written.
	claimed Scope = math.MaxUint32
)

// Slots is the most entries that a Table can hold.
const Slots = sets * setSlots

// TableOf returns the table of a model.
func TableOf(state *service.State) Table { return Table{state.Words(KeyMap), state.Words(SourcesMap)} }

func stateOf(scope Scope, until Tick) uint64 { return uint64(scope)<<32 | uint64(until) }

func slotPeer(slot int16) bpfasm.Field {
	return bpfasm.Field{At: 8 * slotWords * slot, Size: asm.DWord}
}
func slotState(slot int16) bpfasm.Field { return slotPeer(slot).Plus(8) }

// The registers that outlast a helper.
const regPeer, regScope, regHash, regSet = asm.R6, asm.R7, asm.R8, asm.R9

// farShift says which bits of the hash pick the second or the third set.
func farShift(far int) int32 { return tagShift - farBits*int32(1+far) }

// locate returns the first word of each set, and the tag.
func (t Table) locate(peer Peer, scope Scope) (all [choices]int, tag byte) {
	hash := key(t.Key).hash(peer, uint32(scope), 0)
	all[0] = int(key(t.Key).hash(peer, 0, 0)>>(64-nearBits)) * setWords
	for far := range choices - 1 {
		all[1+far] = (1<<nearBits + int(hash>>farShift(far)%(1<<farBits))) * setWords
	}
	return all, byte(hash>>tagShift&0xff*0xff>>8) + 1
}

func (t Table) tag(slot int) *byte { return &bpfasm.BytesOf(t.Words[slotsEnd:])[slot/slotWords] }

// locate takes the peer's halves and the scope in R2 to R4, and fills the first three registers.
func (e emitter) locate() {
	e.weigh(regHash, 2)
	e.Emit(asm.Mov.Reg(asm.R5, regHash))
	e.addWeighed(regHash, 2)
	service.EmitScramble(e.Emitter, asm.R5)
	service.EmitScramble(e.Emitter, regHash)
	e.Emit(
		asm.RSh.Imm(asm.R5, 64-nearBits), e.nearSet.Store(asm.RFP, asm.R5),
		asm.Mov.Reg(asm.R0, regHash), asm.RSh.Imm(asm.R0, tagShift), asm.And.Imm(asm.R0, 0xff),
		asm.Mul.Imm(asm.R0, 0xff), asm.RSh.Imm(asm.R0, 8), asm.Add.Imm(asm.R0, 1), asm.Mul.Imm(asm.R0, eachByte), e.tag.Store(asm.RFP, asm.R0),
		asm.Mov.Reg(regPeer, asm.R2), asm.LSh.Imm(regPeer, 32), asm.Or.Reg(regPeer, asm.R3), asm.Mov.Reg(regScope, asm.R4),
	)
}

// pointAtSet fills regSet, and points R2 at the set's tags. It changes R0.
func (e emitter) pointAtSet(choice int) {
	first := int32(0)
	if choice == 0 {
		e.Emit(e.nearSet.Load(asm.R0, asm.RFP))
	} else {
		first = 1 << nearBits
		e.Emit(asm.Mov.Reg(asm.R0, regHash), asm.RSh.Imm(asm.R0, farShift(choice-1)), asm.And.Imm(asm.R0, 1<<farBits-1))
	}
	e.Emit(
		asm.Mul.Imm(asm.R0, setSlots), SourcesMap.Address(asm.R2, 8*slotsEnd+first*setSlots), asm.Add.Reg(asm.R2, asm.R0),
		asm.Mul.Imm(asm.R0, 8*slotWords), SourcesMap.Address(regSet, 8*first*setWords), asm.Add.Reg(regSet, asm.R0),
	)
}

// read takes the state first. A slot's peer is written before its state, so the peer is then at least as new.
func (t Table) read(slot int) (Peer, uint64) {
	state := atomic.LoadUint64(&t.Words[slot+1])
	return Peer(atomic.LoadUint64(&t.Words[slot])), state
}

// find returns the slot of a source, whether or not its trust has ended.
func (t Table) find(peer Peer, scope Scope) (slot int, state uint64, found bool) {
	all, tag := t.locate(peer, scope)
	searched := all[:]
	if *t.tag(all[0] + setWords - slotWords) == 0 {
		searched = all[:1]
	}
	for _, set := range searched {
		for slot := set; slot < set+setWords; slot += slotWords {
			if *t.tag(slot) != tag {
				continue
			}
			if holder, state := t.read(slot); holder == peer && Scope(state>>32) == scope {
				return slot, state, true
			}
		}
	}
	return 0, 0, false
}

// find jumps with the slot in R1 and its state in R0, or goes on.
func (e emitter) find(found string) {
	absent := e.NewLabel()
	for choice := range choices {
		next := e.NewLabel()
		e.pointAtSet(choice)
		e.Emit( // taking 1 from each byte sets the top bit of one that was 0
			asm.LoadMem(asm.R0, asm.R2, 0, asm.Word), e.tag.Load(asm.R2, asm.RFP), asm.Xor.Reg32(asm.R0, asm.R2),
			asm.Mov.Reg32(asm.R2, asm.R0), asm.Sub.Imm32(asm.R2, eachByte), asm.Xor.Imm32(asm.R0, -1), asm.And.Reg32(asm.R0, asm.R2),
			asm.RSh.Imm32(asm.R0, 7), asm.And.Imm32(asm.R0, eachByte), asm.JEq.Imm(asm.R0, 0, next),
		)
		if choice == 0 {
			e.pointAtTagged()
			e.trySlot(found)
		}
		for slot := range int16(setSlots) {
			e.Point(asm.R1, regSet, slotPeer(slot).At)
			e.trySlot(found)
		}
		if e.Bind(next); choice == 0 {
			e.pointAtSet(choice)
			e.Emit(asm.LoadMem(asm.R0, asm.R2, setSlots-1, asm.Byte), asm.JEq.Imm(asm.R0, 0, absent))
		}
	}
	e.Bind(absent)
}

// pointAtTagged takes a 1 in each byte of R0 whose tag fits, and points R1 at that slot if there is just one. It has no branch
// that the processor could mispredict, so the rules that follow run while the set is on its way from memory.
func (e emitter) pointAtTagged() {
	const offsets = 0x00_10_20_30 // multiplying brings one of them to the top byte
	e.Emit(
		slotPeer(0).Load(asm.R2, regSet), // so that the fetch need not wait for the tags
		asm.Mul.Imm32(asm.R0, offsets), asm.RSh.Imm32(asm.R0, 24), asm.And.Imm(asm.R0, 8*slotWords*(setSlots-1)),
		asm.Mov.Reg(asm.R1, regSet), asm.Add.Reg(asm.R1, asm.R0),
	)
}

func (e emitter) trySlot(found string) {
	e.Emit(slotState(0).Load(asm.R0, asm.R1), slotPeer(0).Load(asm.R2, asm.R1))
	e.Unless(asm.JNE.Reg(asm.R2, regPeer, ""), func() {
		e.Emit(asm.Mov.Reg(asm.R2, asm.R0), asm.RSh.Imm(asm.R2, 32), asm.JEq.Reg(asm.R2, regScope, found))
	})
}

func (t Table) until(peer Peer, scope Scope) Tick {
	_, state, _ := t.find(peer, scope)
	return Tick(state)
}

// Left is how much longer a source is trusted in that very scope.
func (t Table) Left(peer Peer, scope Scope, now Tick) Tick {
	return max(t.until(peer, scope), now) - now
}

// test reads the clock only for a source that it finds, which a forged one seldom is.
func (e emitter) test() {
	const until = regPeer
	found := e.NewLabel()
	e.locate()
	e.find(found)
	e.Return(0)
	e.Bind(found)
	e.Emit(asm.Mov.Reg32(until, asm.R0))
	e.readTick(asm.R1)
	e.Emit(asm.JGT.Reg(until, asm.R1, e.Yes()))
}

// Trust never shortens a source's time. It reports false if there was no room, or if another CPU changed the slot just then.
func (t Table) Trust(peer Peer, scope Scope, now, until Tick) bool {
	if slot, state, found := t.find(peer, scope); found {
		return Tick(state) >= until || atomic.CompareAndSwapUint64(&t.Words[slot+1], state, stateOf(scope, until))
	}
	all, tag := t.locate(peer, scope)
	taken := func(set int) (count int) {
		for slot := set; slot < set+setWords; slot += slotWords {
			if _, state := t.read(slot); Tick(state) > now {
				count++
			}
		}
		return count
	}
	set := all[0]
	if taken(set) == setSlots {
		if set = all[1]; taken(set) > taken(all[2]) {
			set = all[2]
		}
	}
	for slot := set; slot < set+setWords; slot += slotWords {
		if _, state := t.read(slot); Tick(state) <= now {
			if !atomic.CompareAndSwapUint64(&t.Words[slot+1], state, stateOf(claimed, until)) {
				return false
			}
			*t.tag(slot) = tag
			atomic.StoreUint64(&t.Words[slot], uint64(peer))
			atomic.StoreUint64(&t.Words[slot+1], stateOf(scope, until))
			return true
		}
	}
	return false
}

func (e emitter) trust() {
	const lead, wanted, now, until = asm.R1, asm.R3, asm.R4, asm.R5
	ticks, found, free := e.Keep(asm.R5), e.NewLabel(), e.NewLabel()
	e.locate()
	e.readTick(now)
	e.Emit(
		ticks.Load(until, asm.RFP), asm.Add.Reg32(until, now),
		asm.Mov.Reg(wanted, regScope), asm.LSh.Imm(wanted, 32), asm.Or.Reg(wanted, until),
	)
	e.find(found)
	const tag = regScope
	trySet := func(choice int) {
		e.pointAtSet(choice)
		e.Emit(asm.Mov.Reg(tag, asm.R2))
		for slot := range int16(setSlots) {
			e.Point(asm.R1, regSet, slotPeer(slot).At)
			e.Emit(slotState(0).Load(asm.R0, asm.R1), asm.JLE.Reg32(asm.R0, now, free), asm.Add.Imm(tag, 1))
		}
	}
	trySet(0)
	e.Emit(asm.Mov.Imm(lead, 0))
	for i, op := range []asm.ALUOp{asm.Add, asm.Sub} {
		e.pointAtSet(1 + i)
		for slot := range int16(setSlots) {
			e.Emit( // R0 is 1 if the slot is taken
				slotState(slot).Load(asm.R2, regSet), asm.Mov.Reg32(asm.R2, asm.R2), asm.Mov.Reg(asm.R0, now), asm.Sub.Reg(asm.R0, asm.R2), asm.RSh.Imm(asm.R0, 63),
				op.Reg(lead, asm.R0),
			)
		}
	}
	e.Unless(asm.JSGT.Imm(lead, 0, ""), func() { trySet(1) })
	trySet(2)
	e.Return(0)

	e.Bind(free)
	e.Emit(
		asm.Mov.Imm(asm.R2, -1), asm.LSh.Imm(asm.R2, 32), asm.Or.Reg(until, asm.R2), asm.Mov.Reg(asm.R2, asm.R0),
		slotState(0).Atomic(asm.CmpXchg, asm.R1, until), asm.JNE.Reg(asm.R0, asm.R2, e.No),
		e.tag.Load(asm.R0, asm.RFP), asm.StoreMem(tag, 0, asm.R0, asm.Byte),
		slotPeer(0).Store(asm.R1, regPeer), slotState(0).Atomic(asm.Xchg, asm.R1, wanted), asm.Ja.Label(e.No),
	)
	// A renewal within the same tick writes nothing, so the line stays in the caches of the CPUs that test it.
	e.Bind(found)
	e.Emit(asm.JGE.Reg32(asm.R0, until, e.No), slotState(0).Atomic(asm.CmpXchg, asm.R1, wanted))
}

// An Entry is a source that is trusted.
type Entry struct {
	Peer  Peer
	Scope Scope
	Left  Tick
	state *uint64
}

// Entries yields those whose trust has not ended, in no order.
func (t Table) Entries(now Tick) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		for slot := 0; slot < slotsEnd; slot += slotWords {
			peer, state := t.read(slot)
			if scope := Scope(state >> 32); Tick(state) > now && scope != claimed && !yield(Entry{peer, scope, Tick(state) - now, &t.Words[slot+1]}) {
				return
			}
		}
	}
}

// Forget ends the trust.
func (e Entry) Forget() { atomic.AndUint64(e.state, stateOf(claimed, 0)) }
