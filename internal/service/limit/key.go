package limit

import (
	"encoding/binary"
	"math"

	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/service"
)

const (
	addressWords = 4
	addressSize  = 4 * addressWords
)

// A key is the address that a bucket or a ban is for. An IPv4 address takes the first word.
type key struct {
	family  Family
	address [addressWords]uint32
}

// masks cut an address down to its prefix.
type masks struct {
	ip6 [addressWords]uint32
	ip4 uint32
}

func newMasks(p Prefixes) masks {
	leading := func(bits int) uint32 { return ^(uint32(math.MaxUint32) >> max(bits, 0)) }
	m := masks{ip4: leading(p.IPv4)}
	for i := range m.ip6 {
		m.ip6[i] = leading(p.IPv6 - 32*i)
	}
	return m
}

func readKey(family Family, address uint32, frame []byte) key {
	k := key{family: family}
	switch {
	case family&IPv6 != 0:
		for i := range k.address {
			k.address[i] = binary.BigEndian.Uint32(frame[int(address)+4*i:])
		}
	case family != NoAddress:
		k.address[0] = address
	}
	return k
}

func (k key) masked(m *masks) key {
	if k.family&IPv6 == 0 {
		k.address[0] &= m.ip4
		return k
	}
	for i := range k.address {
		k.address[i] &= m.ip6[i]
	}
	return k
}

// readKey puts the key on the stack, under masks of anyRow. It needs the context and the arguments in their registers.
func (e emitter) readKey(m *masks) {
	ip6, done := e.NewLabel(), e.NewLabel()
	e.Emit(
		e.family.Store(asm.RFP, asm.R3),
		asm.Mov.Imm(asm.R0, 0),
		asm.StoreMem(asm.RFP, e.address.At, asm.R0, asm.DWord),
		asm.StoreMem(asm.RFP, e.address.At+8, asm.R0, asm.DWord),
		asm.JSet.Imm32(asm.R3, int32(IPv6), ip6),
		asm.JEq.Imm32(asm.R3, int32(NoAddress), done),
		rowField(&m.ip4).Load(asm.R0, regRow),
		asm.And.Reg32(asm.R0, asm.R4),
		e.address.Store(asm.RFP, asm.R0),
		asm.Ja.Label(done),
	)
	e.Bind(ip6)
	e.CopyToStack(e.address.At, asm.R4, addressSize, e.No)
	for i := range int16(addressWords) {
		word := e.address.Plus(4 * i)
		e.Emit(
			word.Load(asm.R0, asm.RFP),
			asm.HostTo(asm.BE, asm.R0, asm.Word),
			rowField(&m.ip6[i]).Load(asm.R1, regRow),
			asm.And.Reg32(asm.R0, asm.R1),
			word.Store(asm.RFP, asm.R0),
		)
	}
	e.Bind(done)
}

// The words of a store's secret: a multiplier for each word of the address, and these.
const (
	familyMultiplier = addressWords + iota
	addend
	secretWords
)

func loadScrambler(dst asm.Register) asm.Instruction {
	return asm.LoadImm(dst, service.Scrambler-1<<64, asm.DWord)
}

// hash is a multilinear hash under the store's secret, so whatever two keys a sender picks, they almost never
// collide. Scrambling the sum keeps a run of addresses from falling into a few sets. The low byte is left for the hits.
func (s Store) hash(id uint64, k key) uint64 {
	sum := id + s[addend] + s[familyMultiplier]*uint64(k.family)
	for i, word := range k.address {
		sum += s[i] * uint64(word)
	}
	sum = service.Scramble(sum)
	return (sum ^ sum>>32) &^ maxHits
}

// hash takes the rule's ID in regHash and leaves the hash there.
func (e emitter) hash() {
	term := func(word bpfasm.Field, multiplier int16) {
		e.Emit(
			word.Load(asm.R0, asm.RFP),
			asm.LoadMem(asm.R1, regSlot, multiplier*wordSize, asm.DWord),
			asm.Mul.Reg(asm.R0, asm.R1),
			asm.Add.Reg(regHash, asm.R0),
		)
	}
	fold := []asm.Instruction{asm.Mov.Reg(asm.R0, regHash), asm.RSh.Imm(asm.R0, 32), asm.Xor.Reg(regHash, asm.R0)}
	e.Emit(e.storeAddress(regSlot, 0), asm.LoadMem(asm.R0, regSlot, addend*wordSize, asm.DWord), asm.Add.Reg(regHash, asm.R0))
	term(e.family, familyMultiplier)
	for i := range int16(addressWords) {
		term(e.address.Plus(4*i), i)
	}
	e.Emit(fold...)
	e.Emit(loadScrambler(asm.R0), asm.Mul.Reg(regHash, asm.R0))
	e.Emit(fold...)
	e.Emit(asm.And.Imm(regHash, ^maxHits))
}
