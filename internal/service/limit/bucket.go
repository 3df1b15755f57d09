package limit

import (
	"math"
	"math/bits"

	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/service"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// A bucket is one word, as in the generic cell rate algorithm: the time at which it is full again.
// That time is in ticks of 1/1,024 ns, so that a small frame at a high rate still has an exact cost.
// Ticks wrap, and a difference of them keeps its sign for only 104 days. So each such era has buckets of its own.
const (
	tickShift = 10
	eraShift  = 63 - tickShift
)

// Most buckets for addresses start in the probation table, which is small enough that a flood of sources stays in the
// CPU's cache. One new key in 32, at random, goes to the main table instead, so senders that keep coming end up there once
// the probation table is full. Buckets for a whole rule have a third table, where no number of senders can displace them.
const (
	mainSets      = 1 << 15
	probationSets = 1 << 11
	ruleSets      = 1 << 12
	bucketSets    = mainSets + probationSets + ruleSets
	bucketsSize   = headerWords + bucketSets*setWords + mainSets

	// drawShift leaves a number below 32.
	drawShift = 64 - 5
)

var mainBuckets = mainTable{mainSets, headerWords + bucketSets*setWords}

// bucketParams is a limit in ticks.
type bucketParams struct {
	interval  uint64 // ticks for each token
	burst     uint64 // in tokens
	capacity  uint64 // the cost of the burst
	allowance uint64 // the most that a light bucket may lack
	fraction  uint32 // of a tick, in units of 2^-32, that a token costs besides
	bytes     uint32 // 1 if a token is a byte
	mainDraws uint32 // how many of the 32 draws send a new key to the main table
	region    region
	masks     masks
}

func newBucketParams(label verdict.Label, l *BucketSpec) (_ bucketParams, id uint64) {
	interval, fraction := math.Modf(float64(l.Period) * (1 << tickShift) / l.Tokens)
	p := bucketParams{interval: uint64(interval), burst: l.Burst, mainDraws: 1, region: region{mainSets, probationSets - 1}, masks: newMasks(l.Prefixes)}
	if l.Bytes {
		p.bytes, p.fraction = 1, uint32(fraction*(1<<32))
	}
	if l.Per == PerRule {
		p.mainDraws, p.region = 0, region{mainSets + probationSets, ruleSets - 1}
	}
	p.capacity = p.cost(l.Burst)
	p.allowance = min(lightTicks, p.capacity/4)
	return p, stateID(label, p.interval, uint64(p.fraction), p.burst, uint64(p.bytes), uint64(l.Per), uint64(l.Prefixes.IPv4), uint64(l.Prefixes.IPv6))
}

// cost rounds down, so that the parts of a burst never cost more than the whole.
func (p *bucketParams) cost(tokens uint64) uint64 {
	high, low := bits.Mul64(tokens, uint64(p.fraction))
	return tokens*p.interval + (high<<32 | low>>32)
}

// charge returns what the bucket lacks, in ticks, with this packet's tokens gone. Past its capacity they are not taken.
// A new bucket counts as full. light may be nil.
func (s Store) charge(p *bucketParams, id uint64, light *lightWord, k key, length uint32, nanoseconds uint64) uint64 {
	tokens := uint64(1)
	if p.bytes != 0 {
		tokens = uint64(length)
	}
	if tokens > p.burst {
		return math.MaxUint64
	}
	cost, now := p.cost(tokens), nanoseconds<<tickShift
	if light != nil {
		var settled bool
		if cost, settled = light.charge(p, cost, now); settled {
			return cost
		}
	}
	hash := s.hash(id+nanoseconds>>eraShift, k.masked(&p.masks))
	at, found := s.search(p.region.locate(hash), hash)
	if !found && p.mainDraws > 0 {
		at, found = s.findInMain(mainBuckets, hash)
	}
	if light != nil && (!found || s.left(at, now) <= 0) && light.takeOver(p, cost, now) {
		return cost
	}
	if !found {
		if draw := (hash + now) * service.Scrambler >> drawShift; draw < uint64(p.mainDraws) {
			s.claimInMain(mainBuckets, hash, now, now+cost)
		} else {
			s.claim(p.region.locate(hash), hash, now, now+cost)
		}
		return 0
	}
	deficit := uint64(max(s.left(at, now), 0))
	if deficit == 0 {
		*s.tag(at) &^= maxHits
	}
	s.hit(at)
	if deficit += cost; deficit <= p.capacity {
		*s.time(at) = now + deficit
	}
	return deficit
}

// price puts the cost of some tokens in R5, or answers if they are more than the burst.
func (e emitter) price(tokens asm.Register) {
	const cost = asm.R5
	e.Emit(
		rowField(&anyRow.bucket.burst).Load(asm.R0, regRow),
		asm.JGT.Reg(tokens, asm.R0, e.Yes()),
		rowField(&anyRow.bucket.fraction).Load(cost, regRow),
		asm.Mul.Reg(cost, tokens),
		asm.RSh.Imm(cost, 32),
		rowField(&anyRow.bucket.interval).Load(asm.R0, regRow),
		asm.Mul.Reg(asm.R0, tokens),
		asm.Add.Reg(cost, asm.R0),
	)
}

func (e emitter) exceeds(byHalf bool) {
	const tokens = regHash
	e.Emit(asm.Mov.Reg32(tokens, asm.R5), rowField(&anyRow.bucket.bytes).Load(asm.R0, regRow))
	e.Unless(asm.JNE.Imm(asm.R0, 0, ""), func() { e.Emit(asm.Mov.Imm(tokens, 1)) })
	e.readKey(&anyRow.bucket.masks)
	if e.light {
		e.chargeByCoarseClock(tokens)
	}
	e.readClock()
	e.price(tokens)

	const cost, ownSet = asm.R5, asm.R4
	elsewhere, found, absent, toMain := e.NewLabel(), e.NewLabel(), e.NewLabel(), e.NewLabel()
	e.Emit(
		asm.Mov.Reg(regHash, regNow),
		asm.RSh.Imm(regHash, eraShift),
		asm.LSh.Imm(regNow, tickShift),
	)
	if e.light {
		e.chargeLight()
	}
	e.Emit(e.bucketID.Load(asm.R0, asm.RFP))
	if e.light {
		e.Emit(asm.LoadMem(asm.R0, asm.R0, 0, asm.DWord))
	}
	e.Emit(asm.Add.Reg(regHash, asm.R0))
	e.hash()
	e.Emit(
		rowField(&anyRow.bucket.region.first).Load(asm.R2, regRow),
		rowField(&anyRow.bucket.region.mask).Load(asm.R3, regRow),
	)
	e.locate(bucketSets)
	e.Emit(asm.Mov.Reg(ownSet, regSlot))
	e.search(elsewhere)
	e.Emit(asm.Ja.Label(found))
	e.Bind(elsewhere)
	e.Emit(rowField(&anyRow.bucket.mainDraws).Load(asm.R0, regRow), asm.JEq.Imm(asm.R0, 0, absent))
	e.findInMain(mainBuckets, absent)
	e.Bind(found)
	if e.light {
		e.Emit(slotTime.Load(asm.R1, regSlot), asm.Sub.Reg(asm.R1, regNow))
		e.Unless(asm.JSGT.Imm(asm.R1, 0, ""), func() {
			e.Emit(asm.Mov.Reg(asm.R3, asm.R0))
			e.takeOver()
			e.Emit(asm.Mov.Reg(asm.R0, asm.R3))
		})
	}
	e.charge(byHalf)

	e.Bind(absent)
	if e.light {
		e.takeOver()
	}
	e.Emit(
		asm.Add.Reg(cost, regNow),
		asm.Mov.Reg(asm.R0, regHash),
		asm.Add.Reg(asm.R0, regNow),
		loadScrambler(asm.R1),
		asm.Mul.Reg(asm.R0, asm.R1),
		asm.RSh.Imm(asm.R0, drawShift),
		rowField(&anyRow.bucket.mainDraws).Load(asm.R1, regRow),
		asm.JLT.Reg(asm.R0, asm.R1, toMain),
		asm.Mov.Reg(regSlot, ownSet),
	)
	e.claim()
	e.Emit(asm.Ja.Label(e.No))
	e.Bind(toMain)
	e.claimInMain(mainBuckets)
}

// charge takes the tokens from the bucket in regSlot, and answers. It takes the hits in R0 and the cost in R5.
func (e emitter) charge(byHalf bool) {
	const cost, observed, deficit, capacity = asm.R5, asm.R2, asm.R3, asm.R4
	e.Emit(
		slotTime.Load(observed, regSlot),
		asm.Mov.Reg(deficit, observed),
		asm.Sub.Reg(deficit, regNow),
	)
	// A bucket that has filled up again forgets its hits. A quiet source so stays at one hit, which is not written again:
	// that would take the line of tags from the other CPUs, which read it for every key of the set.
	counted := e.NewLabel()
	e.Unless(asm.JSGT.Imm(deficit, 0, ""), func() {
		e.Emit(asm.Mov.Imm(deficit, 0), asm.JEq.Imm(asm.R0, 1, counted), asm.Mov.Imm(asm.R0, 0))
	})
	e.hit()
	e.Bind(counted)
	e.Emit(
		rowField(&anyRow.bucket.capacity).Load(capacity, regRow),
		asm.Add.Reg(deficit, cost),
		asm.JGT.Reg(deficit, capacity, e.Yes()),
	)
	if byHalf {
		e.Emit(asm.Mov.Reg(asm.R0, capacity), asm.RSh.Imm(asm.R0, 1))
		e.Unless(asm.JLE.Reg(deficit, asm.R0, ""), func() { e.Emit(slotTime.Atomic(asm.AddAtomic, regSlot, cost), asm.Ja.Label(e.Yes())) })
	}
	e.Emit(
		asm.Add.Reg(deficit, regNow),
		asm.Mov.Reg(asm.R0, observed),
		slotTime.Atomic(asm.CmpXchg, regSlot, deficit),
		asm.JEq.Reg(asm.R0, observed, e.No),

		// Another CPU has just brought the time up to date, so adding to it is enough, and nobody has to retry.
		asm.Mov.Reg(deficit, cost),
		slotTime.Atomic(asm.FetchAdd, regSlot, deficit),
		asm.Sub.Reg(deficit, regNow),
		asm.Add.Reg(deficit, cost),
		asm.JSLE.Reg(deficit, capacity, e.No),
		asm.Neg.Imm(cost, 0),
		slotTime.Atomic(asm.AddAtomic, regSlot, cost),
		asm.Ja.Label(e.Yes()),
	)
}
