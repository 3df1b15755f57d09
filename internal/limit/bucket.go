package limit

import (
	"math"
	"math/bits"
	"unsafe"

	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/policy"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// A bucket is one word, as in the generic cell rate algorithm: the time at which it is full again.
// That is in ticks, of which a nanosecond has 1,024, so that a small frame at a high rate still has an exact price.
// Ticks wrap, so each era of 104 days, in which their differences keep their sign, has buckets of its own.
const (
	tickShift = 10
	eraShift  = 63 - tickShift
)

// Buckets for a whole rule are kept apart from those for addresses, where no number of senders can crowd them.
const (
	addressSets = 1 << 15
	ruleSets    = 1 << 12
	bucketsSize = headerWords + (addressSets+ruleSets)*setWords
)

// A tariff is a limit in ticks.
type tariff struct {
	id       uint64
	price    uint64 // of a token
	burst    uint64 // in tokens
	credit   uint64 // the price of the burst
	fraction uint32 // of a tick, in units of 2^-32, that a token costs besides
	bytes    uint32 // 1 if a token is a byte
	region   region
	masks    masks
}

func newTariff(label verdict.Label, l *policy.Limit) tariff {
	price, fraction := math.Modf(float64(l.Period) * (1 << tickShift) / l.Tokens)
	t := tariff{price: uint64(price), burst: l.Burst, region: region{0, addressSets - 1}, masks: newMasks(l.Prefixes)}
	if l.Bytes {
		t.bytes, t.fraction = 1, uint32(fraction*(1<<32))
	}
	if l.Per == policy.PerRule {
		t.region = region{addressSets, ruleSets - 1}
	}
	t.credit = t.cost(l.Burst)
	t.id = identity(label, t.price, uint64(t.fraction), t.burst, uint64(t.bytes), uint64(l.Per), uint64(l.Prefixes.IPv4), uint64(l.Prefixes.IPv6))
	return t
}

// cost rounds down, so that the parts of a burst never cost more than the whole.
func (t *tariff) cost(tokens uint64) uint64 {
	high, low := bits.Mul64(tokens, uint64(t.fraction))
	return tokens*t.price + (high<<32 | low>>32)
}

func (s Store) exceeds(t *tariff, who subject, length uint32, nanoseconds uint64) bool {
	tokens := uint64(1)
	if t.bytes != 0 {
		tokens = uint64(length)
	}
	if tokens > t.burst {
		return true
	}
	cost, now := t.cost(tokens), nanoseconds<<tickShift
	hash := s.hash(t.id+nanoseconds>>eraShift, who.masked(&t.masks))
	at, found := s.find(t.region, hash)
	if !found {
		s.claim(at, hash, now, now+cost)
		return false
	}
	debt := uint64(max(s.left(at, now), 0))
	if debt == 0 {
		*s.key(at) &^= maxHits
	}
	s.hit(at)
	if debt+cost > t.credit {
		return true
	}
	*s.time(at) = now + debt + cost
	return false
}

func (c coder) exceeds() {
	var t tariff
	field := func(dst asm.Register, offset uintptr, size asm.Size) asm.Instruction {
		return asm.LoadMem(dst, regRow, int16(unsafe.Offsetof(row{}.bucket)+offset), size)
	}
	const tokens = regTag
	counted := c.NewLabel()
	c.Emit(asm.Mov.Reg32(tokens, asm.R5), field(asm.R0, unsafe.Offsetof(t.bytes), asm.Word), asm.JNE.Imm(asm.R0, 0, counted), asm.Mov.Imm(tokens, 1))
	c.Bind(counted)
	c.readSubject(int16(unsafe.Offsetof(row{}.bucket) + unsafe.Offsetof(t.masks)))
	c.readClock()

	const cost, observed, debt, credit = asm.R5, asm.R2, asm.R3, asm.R4
	absent, owing := c.NewLabel(), c.NewLabel()
	c.Emit(
		field(asm.R0, unsafe.Offsetof(t.burst), asm.DWord),
		asm.JGT.Reg(tokens, asm.R0, c.yes),
		field(cost, unsafe.Offsetof(t.fraction), asm.Word),
		asm.Mul.Reg(cost, tokens),
		asm.RSh.Imm(cost, 32),
		field(asm.R0, unsafe.Offsetof(t.price), asm.DWord),
		asm.Mul.Reg(asm.R0, tokens),
		asm.Add.Reg(cost, asm.R0),

		field(regTag, unsafe.Offsetof(t.id), asm.DWord),
		asm.Mov.Reg(asm.R0, regNow),
		asm.RSh.Imm(asm.R0, eraShift),
		asm.Add.Reg(regTag, asm.R0),
		asm.LSh.Imm(regNow, tickShift),
	)
	c.hash()
	c.Emit(
		field(asm.R2, unsafe.Offsetof(t.region)+unsafe.Offsetof(t.region.first), asm.Word),
		field(asm.R3, unsafe.Offsetof(t.region)+unsafe.Offsetof(t.region.mask), asm.Word),
	)
	c.find(addressSets+ruleSets, absent)
	c.Emit(
		asm.LoadMem(observed, regSet, timeAt, asm.DWord),
		asm.Mov.Reg(debt, observed),
		asm.Sub.Reg(debt, regNow),
		asm.JSGT.Imm(debt, 0, owing),
		asm.Mov.Imm(debt, 0),
		asm.Mov.Imm(asm.R0, 0),
	)
	c.Bind(owing)
	c.hit()
	c.Emit(
		field(credit, unsafe.Offsetof(t.credit), asm.DWord),
		asm.Add.Reg(debt, cost),
		asm.JGT.Reg(debt, credit, c.yes),
		asm.Add.Reg(debt, regNow),
		asm.Mov.Reg(asm.R0, observed),
		atomically(asm.CmpXchg, debt),
		asm.JEq.Reg(asm.R0, observed, c.no),

		// Another CPU has just brought the time up to date, so adding to it is enough, and nobody has to retry.
		asm.Mov.Reg(debt, cost),
		atomically(asm.FetchAdd, debt),
		asm.Sub.Reg(debt, regNow),
		asm.Add.Reg(debt, cost),
		asm.JSLE.Reg(debt, credit, c.no),
		asm.Neg.Imm(cost, 0),
		atomically(asm.AddAtomic, cost),
		asm.Ja.Label(c.yes),
	)
	c.Bind(absent)
	c.Emit(asm.Add.Reg(cost, regNow))
	c.claim()
}
