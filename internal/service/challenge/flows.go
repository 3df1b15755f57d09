package challenge

import (
	"encoding/binary"
	"math"
	"time"

	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/packet"
	"github.com/baleen-xdp/baleen/internal/service"
)

// Two tables remember flows. A slot is 32 bits of the flow's hash, above a time in milliseconds, which wraps.
//
// The table of flows that were seen has one slot for each hash, which the newest flow takes. A flood churns it.
// The table of admitted flows is apart, so that this harms none of them. There a flow takes the oldest slot of a set.
const (
	seenBits     = 20
	admittedBits = 18
	ways         = 4
)

// No sender sees the hash of the tables, so it is only multilinear, under a key that does not rotate. That key follows the ring
// in KeysMap: a multiplier for each 32 bits of the ports and the addresses, and then an addend for each Kind.
const (
	multipliersAt = 2 * ringKeys
	addendsAt     = multipliersAt + 1 + 2*packet.IPv6AddressSize/4
	keyWords      = addendsAt + int(Retry) + 1
)

// The times, in milliseconds.
const (
	soonestRetry = 200
	latestRetry  = 5000
	// afterReset allows for a client that repeats its SYN only when its timer runs out, even twice.
	afterReset = 10_000
	// longestPause is that of a flow which has retried, and is still sending.
	longestPause = 30_000
)

// A place is where a flow is in the tables of a model.
type place struct {
	state *service.State
	hash  uint64
	now   uint32
}

// The same in eBPF. The entry is what the flow's slot holds if it is written now.
const regEntry, regHash, regSet = asm.R6, asm.R7, asm.R8

func (f flow) locate(kind Kind) place {
	key := f.Words(KeysMap)
	sum := key[addendsAt+int(kind)] + key[multipliersAt]*uint64(f.ports)
	for i := range len(f.addresses) / 4 {
		sum += key[multipliersAt+1+i] * uint64(binary.NativeEndian.Uint32(f.addresses[4*i:]))
	}
	return place{f.State, service.Scramble(sum), uint32(f.Now / uint64(time.Millisecond))}
}

func (e emitter) locate(kind Kind) {
	const key, word = asm.R1, asm.R2
	e.Emit(e.context.Load(asm.R1, asm.RFP), e.network.Load(asm.R2, asm.RFP))
	addresses := copyAddresses(e.Emitter, e.family)
	e.Emit(KeysMap.Address(key, 0), asm.LoadMem(regHash, key, 8*(addendsAt+int16(kind)), asm.DWord))
	for i := range 1 + e.family.AddressSize()/2 {
		if i == 0 {
			e.Emit(e.ports.Load(word, asm.RFP), asm.Mov.Reg32(word, word))
		} else {
			e.Emit(asm.LoadMem(word, asm.RFP, addresses+4*(i-1), asm.Word))
		}
		e.Emit(asm.LoadMem(asm.R0, key, 8*(multipliersAt+i), asm.DWord), asm.Mul.Reg(asm.R0, word), asm.Add.Reg(regHash, asm.R0))
	}
	service.EmitScramble(e.Emitter, regHash)
	e.target.ReadCoarseClock(e.Emitter, regEntry)
	e.Emit(
		asm.Div.Imm(regEntry, int32(time.Millisecond)), asm.Mov.Reg32(regEntry, regEntry),
		asm.Mov.Reg(asm.R0, regHash), asm.LSh.Imm(asm.R0, 32), asm.Or.Reg(regEntry, asm.R0),
	)
	e.pointAtSlot(regSet, AdmittedMap, admittedBits, ways)
}

func (e emitter) pointAtSlot(dst asm.Register, table *service.Map, bits, slots int32) {
	e.Emit(asm.Mov.Reg(asm.R0, regHash), asm.RSh.Imm(asm.R0, 64-bits), asm.Mul.Imm(asm.R0, 8*slots), table.Address(dst, 0), asm.Add.Reg(dst, asm.R0))
}

func (p place) entry() uint64 { return p.hash<<32 | uint64(p.now) }

func (p place) set() []uint64 {
	return p.state.Words(AdmittedMap)[p.hash>>(64-admittedBits)*ways:][:ways]
}

// age is past any limit if the slot is another flow's.
func (p place) age(slot uint64) uint64 {
	return (slot^p.entry())&^math.MaxUint32 | uint64(p.now-uint32(slot))
}

// age leaves it in R0, and changes R1.
func (e emitter) age(base asm.Register, at int16) {
	e.Emit(
		asm.LoadMem(asm.R1, base, at, asm.DWord), asm.Mov.Reg32(asm.R0, regEntry), asm.Sub.Reg32(asm.R0, asm.R1),
		asm.Xor.Reg(asm.R1, regEntry), asm.RSh.Imm(asm.R1, 32), asm.LSh.Imm(asm.R1, 32), asm.Or.Reg(asm.R0, asm.R1),
	)
}

func (p place) admitted(within uint64) *uint64 {
	for set, way := p.set(), 0; way < ways; way++ {
		if p.age(set[way]) <= within {
			return &set[way]
		}
	}
	return nil
}

// ifAdmitted jumps with the slot in R2.
func (e emitter) ifAdmitted(within int32, found string) {
	for way := range int16(ways) {
		e.Point(asm.R2, regSet, 8*way)
		e.age(asm.R2, 0)
		e.Emit(asm.JLE.Imm(asm.R0, within, found))
	}
}

func (p place) admit() {
	set, oldest := p.set(), 0
	for way := range set {
		if p.now-uint32(set[way]) >= p.now-uint32(set[oldest]) {
			oldest = way
		}
	}
	set[oldest] = p.entry()
}

// admit also answers 1.
func (e emitter) admit() {
	const oldest, greatestAge = asm.R2, asm.R3
	for way := range int16(ways) {
		e.Emit(asm.LoadMem(asm.R1, regSet, 8*way, asm.DWord), asm.Mov.Reg32(asm.R0, regEntry), asm.Sub.Reg32(asm.R0, asm.R1))
		take := func() {
			e.Point(oldest, regSet, 8*way)
			e.Emit(asm.Mov.Reg(greatestAge, asm.R0))
		}
		if way == 0 {
			take()
		} else {
			e.Unless(asm.JLT.Reg(asm.R0, greatestAge, ""), take)
		}
	}
	e.Emit(asm.StoreMem(oldest, 0, regEntry, asm.DWord))
	e.Return(1)
}

func (e emitter) takeReset() {
	e.Emit(asm.Mov.Imm(regKind, int32(TCP)), asm.Mov.Reg32(regGiven, asm.R4))
	e.needCookie()
	e.locate(TCP)
	e.admit()
}

func (e emitter) admittedAfterReset() {
	e.locate(TCP)
	e.ifAdmitted(afterReset, e.Yes())
}

// repeats does not restart the wait for a packet that comes too soon, or else a flow that sends often would never get in.
func (p place) repeats() bool {
	if slot := p.admitted(longestPause); slot != nil {
		*slot = p.entry()
		return true
	}
	seen := &p.state.Words(SeenMap)[p.hash>>(64-seenBits)]
	switch age := p.age(*seen); {
	case age > latestRetry:
		*seen = p.entry()
	case age >= soonestRetry:
		p.admit()
		return true
	}
	return false
}

func (e emitter) repeats() {
	const seen = asm.R2
	e.locate(Retry)
	e.ifAdmitted(longestPause, e.OutOfLine(func() {
		e.Emit(asm.StoreMem(asm.R2, 0, regEntry, asm.DWord))
		e.Return(1)
	}))
	e.pointAtSlot(seen, SeenMap, seenBits, 1)
	e.age(seen, 0)
	e.Unless(asm.JLE.Imm(asm.R0, latestRetry, ""), func() { e.Emit(asm.StoreMem(seen, 0, regEntry, asm.DWord), asm.Ja.Label(e.No)) })
	e.Emit(asm.JLT.Imm(asm.R0, soonestRetry, e.No))
	e.admit()
}
