package limit

import (
	"encoding/binary"
	"math"
	"unsafe"

	"github.com/cilium/ebpf/asm"
)

const (
	addressWords = 4
	addressSize  = 4 * addressWords
)

// A subject is whom a bucket or a ban is for. An IPv4 address takes the first word.
type subject struct {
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

func readSubject(family Family, address uint32, packet []byte) subject {
	who := subject{family: family}
	switch family {
	case IPv4:
		who.address[0] = address
	case IPv6:
		for i := range who.address {
			who.address[i] = binary.BigEndian.Uint32(packet[int(address)+4*i:])
		}
	case NoAddress:
	}
	return who
}

func (s subject) masked(m *masks) subject {
	if s.family == IPv4 {
		s.address[0] &= m.ip4
		return s
	}
	for i := range s.address {
		s.address[i] &= m.ip6[i]
	}
	return s
}

// readSubject puts the masked subject on the stack. It needs the context and the arguments in their registers.
func (c coder) readSubject(masksAt int16) {
	ip6, done := c.NewLabel(), c.NewLabel()
	c.Emit(
		asm.StoreMem(asm.RFP, familyAt, asm.R3, asm.Word),
		asm.Mov.Imm(asm.R0, 0),
		asm.StoreMem(asm.RFP, addressAt, asm.R0, asm.DWord),
		asm.StoreMem(asm.RFP, addressAt+8, asm.R0, asm.DWord),
		asm.JEq.Imm32(asm.R3, int32(IPv6), ip6),
		asm.JNE.Imm32(asm.R3, int32(IPv4), done),
		asm.LoadMem(asm.R0, regRow, masksAt+int16(unsafe.Offsetof(masks{}.ip4)), asm.Word),
		asm.And.Reg32(asm.R0, asm.R4),
		asm.StoreMem(asm.RFP, addressAt, asm.R0, asm.Word),
		asm.Ja.Label(done),
	)
	c.Bind(ip6)
	c.Emit(
		asm.Mov.Reg32(asm.R2, asm.R4),
		asm.Mov.Reg(asm.R3, asm.RFP),
		asm.Add.Imm(asm.R3, addressAt),
		asm.Mov.Imm(asm.R4, addressSize),
		asm.FnXdpLoadBytes.Call(),
		asm.JNE.Imm32(asm.R0, 0, c.no),
	)
	for at := int16(0); at < addressSize; at += 4 {
		c.Emit(
			asm.LoadMem(asm.R0, asm.RFP, addressAt+at, asm.Word),
			asm.HostTo(asm.BE, asm.R0, asm.Word),
			asm.LoadMem(asm.R1, regRow, masksAt+at, asm.Word),
			asm.And.Reg32(asm.R0, asm.R1),
			asm.StoreMem(asm.RFP, addressAt+at, asm.R0, asm.Word),
		)
	}
	c.Bind(done)
}

// The words of a store's secret: a multiplier for each word of the address, and these.
const (
	familyMultiplier = addressWords + iota
	addend
	secretWords
)

// scrambler is 2^64 over the golden ratio.
const scrambler = 0x9e3779b97f4a7c15

func loadScrambler(dst asm.Register) asm.Instruction {
	return asm.LoadImm(dst, scrambler-1<<64, asm.DWord)
}

// hash is a multilinear hash under the store's secret, so whatever two subjects a sender picks, they all but never
// collide. Scrambling the sum keeps a run of addresses from falling into a few sets. The low byte is left for the hits.
func (s Store) hash(id uint64, who subject) uint64 {
	sum := id + s[addend] + s[familyMultiplier]*uint64(who.family)
	for i, word := range who.address {
		sum += s[i] * uint64(word)
	}
	sum = (sum ^ sum>>32) * scrambler
	return (sum ^ sum>>32) &^ maxHits
}

// hash takes the identity in regTag and leaves the hash there.
func (c coder) hash() {
	term := func(word int16, multiplier int16) {
		c.Emit(
			asm.LoadMem(asm.R0, asm.RFP, word, asm.Word),
			asm.LoadMem(asm.R1, regSet, multiplier*wordSize, asm.DWord),
			asm.Mul.Reg(asm.R0, asm.R1),
			asm.Add.Reg(regTag, asm.R0),
		)
	}
	fold := []asm.Instruction{asm.Mov.Reg(asm.R0, regTag), asm.RSh.Imm(asm.R0, 32), asm.Xor.Reg(regTag, asm.R0)}
	c.Emit(c.storeFrom(regSet, 0), asm.LoadMem(asm.R0, regSet, addend*wordSize, asm.DWord), asm.Add.Reg(regTag, asm.R0))
	term(familyAt, familyMultiplier)
	for i := range int16(addressWords) {
		term(addressAt+4*i, i)
	}
	c.Emit(fold...)
	c.Emit(loadScrambler(asm.R0), asm.Mul.Reg(regTag, asm.R0))
	c.Emit(fold...)
	c.Emit(asm.And.Imm(regTag, ^maxHits))
}
