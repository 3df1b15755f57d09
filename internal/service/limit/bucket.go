package limit

import (
	"math"
	"math/bits"
	"unsafe"

	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/verdict"
)

// A bucket is one word, as in the generic cell rate algorithm: the time at which it is full again.
// That is in ticks, of which a nanosecond has 1,024, so that a small frame at a high rate still has an exact price.
// Ticks wrap, so each era of 104 days, in which their differences keep their sign, has buckets of its own.
const (
	tickShift = 10
	eraShift  = 63 - tickShift
)

// Most buckets for addresses start in the lobby, which is small enough that a flood of sources stays in the CPU's cache.
// One newcomer in 32, by lot, goes to the hall instead, so that is where senders that keep coming end up once the lobby
// is full. Buckets for a whole rule have sets of their own, where no number of senders can crowd them.
const (
	hallSets    = 1 << 15
	lobbySets   = 1 << 11
	ruleSets    = 1 << 12
	bucketSets  = hallSets + lobbySets + ruleSets
	bucketsSize = headerWords + bucketSets*setWords + hallSets

	lotShift = 64 - 5
)

var bucketHall = hall{hallSets, headerWords + bucketSets*setWords}

// A tariff is a limit in ticks.
type tariff struct {
	id       uint64
	price    uint64 // of a token
	burst    uint64 // in tokens
	credit   uint64 // the price of the burst
	fraction uint32 // of a tick, in units of 2^-32, that a token costs besides
	bytes    uint32 // 1 if a token is a byte
	winners  uint32 // how many of the lots lead to the hall
	region   region
	masks    masks
}

func newTariff(label verdict.Label, l *BucketSpec) tariff {
	price, fraction := math.Modf(float64(l.Period) * (1 << tickShift) / l.Tokens)
	t := tariff{price: uint64(price), burst: l.Burst, winners: 1, region: region{hallSets, lobbySets - 1}, masks: newMasks(l.Prefixes)}
	if l.Bytes {
		t.bytes, t.fraction = 1, uint32(fraction*(1<<32))
	}
	if l.Per == PerRule {
		t.winners, t.region = 0, region{hallSets + lobbySets, ruleSets - 1}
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
	at, found := s.search(t.region.locate(hash), hash)
	if !found {
		at, found = s.findMarked(bucketHall, hash)
	}
	if !found {
		if lot := (hash + now) * scrambler >> lotShift; lot < uint64(t.winners) {
			s.claimMarked(bucketHall, hash, now, now+cost)
		} else {
			s.claim(t.region.locate(hash), hash, now, now+cost)
		}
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

func tariffField(dst asm.Register, offset uintptr, size asm.Size) asm.Instruction {
	return asm.LoadMem(dst, regRow, int16(unsafe.Offsetof(row{}.bucket)+offset), size)
}

func (c coder) exceeds() {
	var t tariff
	const tokens = regTag
	counted := c.NewLabel()
	c.Emit(asm.Mov.Reg32(tokens, asm.R5), tariffField(asm.R0, unsafe.Offsetof(t.bytes), asm.Word), asm.JNE.Imm(asm.R0, 0, counted), asm.Mov.Imm(tokens, 1))
	c.Bind(counted)
	c.readSubject(int16(unsafe.Offsetof(row{}.bucket) + unsafe.Offsetof(t.masks)))
	c.readClock()

	const cost, ownSet = asm.R5, asm.R4
	elsewhere, seated, absent, toHall := c.NewLabel(), c.NewLabel(), c.NewLabel(), c.NewLabel()
	c.Emit(
		tariffField(asm.R0, unsafe.Offsetof(t.burst), asm.DWord),
		asm.JGT.Reg(tokens, asm.R0, c.yes),
		tariffField(cost, unsafe.Offsetof(t.fraction), asm.Word),
		asm.Mul.Reg(cost, tokens),
		asm.RSh.Imm(cost, 32),
		tariffField(asm.R0, unsafe.Offsetof(t.price), asm.DWord),
		asm.Mul.Reg(asm.R0, tokens),
		asm.Add.Reg(cost, asm.R0),

		tariffField(regTag, unsafe.Offsetof(t.id), asm.DWord),
		asm.Mov.Reg(asm.R0, regNow),
		asm.RSh.Imm(asm.R0, eraShift),
		asm.Add.Reg(regTag, asm.R0),
		asm.LSh.Imm(regNow, tickShift),
	)
	c.hash()
	c.Emit(
		tariffField(asm.R2, unsafe.Offsetof(t.region)+unsafe.Offsetof(t.region.first), asm.Word),
		tariffField(asm.R3, unsafe.Offsetof(t.region)+unsafe.Offsetof(t.region.mask), asm.Word),
	)
	c.locate(bucketSets)
	c.Emit(asm.Mov.Reg(ownSet, regSet))
	c.search(elsewhere)
	c.Emit(asm.Ja.Label(seated))
	c.Bind(elsewhere)
	c.findMarked(bucketHall, absent)
	c.Bind(seated)
	c.charge()

	c.Bind(absent)
	c.Emit(
		asm.Add.Reg(cost, regNow),
		asm.Mov.Reg(asm.R0, regTag),
		asm.Add.Reg(asm.R0, regNow),
		loadScrambler(asm.R1),
		asm.Mul.Reg(asm.R0, asm.R1),
		asm.RSh.Imm(asm.R0, lotShift),
		tariffField(asm.R1, unsafe.Offsetof(t.winners), asm.Word),
		asm.JLT.Reg(asm.R0, asm.R1, toHall),
		asm.Mov.Reg(regSet, ownSet),
	)
	c.claim()
	c.Emit(asm.Ja.Label(c.no))
	c.Bind(toHall)
	c.claimMarked(bucketHall)
}

// charge answers for a subject that has a seat. It takes the hits in R0 and the cost in R5.
func (c coder) charge() {
	const cost, observed, debt, credit = asm.R5, asm.R2, asm.R3, asm.R4
	owing := c.NewLabel()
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
		tariffField(credit, unsafe.Offsetof(tariff{}.credit), asm.DWord),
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
}
