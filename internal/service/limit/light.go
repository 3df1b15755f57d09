package limit

import (
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/service"
)

// A bucket is light while it will be full again within lightTicks. Traffic that is spread over thousands of routes leaves
// nearly all their buckets so, and searching the store for each would miss the cache. So a light bucket lives in a word at its
// rule's number. Numbers change with the policy, and a reload then forgets the light buckets, which were about to be full anyway.
const lightTicks = uint64(10*time.Millisecond) << tickShift

// A lightWord is the time at which a light bucket is full again, or 0 while the bucket is in the store.
type lightWord uint64

var lightTime = bpfasm.Field{Size: asm.DWord}

// lightMap is shared by the filters whose buckets have the same numbers. No rule may be added afterwards.
func (r *Rules) lightMap() *service.Map {
	if r.light == nil {
		digest := sha256.Sum256(bpfasm.BytesOf(r.bucketIDs))
		r.light = &service.Map{Spec: service.Array("baleen_light", len(r.bucketIDs)), Lifetime: service.PerPin, Pin: fmt.Sprintf("light-%x", digest[:16]), Version: 1}
	}
	return r.light
}

// charge returns the bucket's deficit if that settles the packet. Otherwise it returns what to charge in the store:
// the cost, and all that the bucket lacks if it has just stopped being light.
func (w *lightWord) charge(p *bucketParams, cost, now uint64) (ticks uint64, settled bool) {
	if *w == 0 {
		return cost, false
	}
	// Only a word that has been idle since the ticks wrapped can lack more than the allowance.
	deficit := min(uint64(max(int64(uint64(*w)-now), 0)), p.allowance) + cost
	switch {
	case deficit <= p.allowance:
		*w = lightWord(now + deficit)
	case deficit <= p.capacity:
		*w = 0
		return deficit, false
	}
	return deficit, true
}

// The registers in which a light bucket is charged.
const regWord, regObserved, regDeficit, regBound, regCost = asm.R1, asm.R2, asm.R3, asm.R4, asm.R5

// chargeIfStaysLight answers, or jumps to heavy with the deficit. It jumps to inStore if the bucket is there,
// or if another CPU wins a race for the word. It takes the cost.
func (e emitter) chargeIfStaysLight(inStore, heavy string) {
	e.Emit(
		e.lightWord.Load(regWord, asm.RFP),
		lightTime.Load(regObserved, regWord),
		asm.JEq.Imm(regObserved, 0, inStore),
		asm.Mov.Reg(regDeficit, regObserved),
		asm.Sub.Reg(regDeficit, regNow),
		asm.Mov.Reg(asm.R0, regDeficit), // a mask and not a branch, which could not be predicted
		asm.ArSh.Imm(asm.R0, 63),
		asm.Xor.Imm(asm.R0, -1),
		asm.And.Reg(regDeficit, asm.R0),
		rowField(&anyRow.bucket.allowance).Load(regBound, regRow),
	)
	e.Unless(asm.JLE.Reg(regDeficit, regBound, ""), func() { e.Emit(asm.Mov.Reg(regDeficit, regBound)) })
	e.Emit(
		asm.Add.Reg(regDeficit, regCost),
		asm.Mov.Reg(asm.R0, regObserved),
		asm.JGT.Reg(regDeficit, regBound, heavy),
		asm.Add.Reg(regDeficit, regNow),
		lightTime.Atomic(asm.CmpXchg, regWord, regDeficit),
		asm.JEq.Reg(asm.R0, regObserved, e.No),
		asm.Ja.Label(inStore),
	)
}

// chargeByCoarseClock answers or goes on, and spares most packets the precise clock. The coarse one is behind, so a bucket
// that stays light by it does so by both. Such a charge is dated early, which can refill at most the allowance too soon.
// The model has no such step: in a test run the two clocks are one.
func (e emitter) chargeByCoarseClock(tokens asm.Register) {
	unsettled := e.NewLabel()
	e.Emit(e.lightWord.Load(regWord, asm.RFP), lightTime.Load(regObserved, regWord), asm.JEq.Imm(regObserved, 0, unsettled))
	e.target.ReadCoarseClock(e.Emitter, regNow)
	e.Emit(asm.LSh.Imm(regNow, tickShift))
	e.price(tokens)
	e.chargeIfStaysLight(unsettled, unsettled)
	e.Bind(unsettled)
}

// chargeLight answers, or goes on with what to charge in the store. It takes the cost.
// A CPU that loses a race for the word charges its packet in the store.
func (e emitter) chargeLight() {
	inStore, heavy := e.NewLabel(), e.NewLabel()
	e.chargeIfStaysLight(inStore, heavy)
	e.Bind(heavy)
	e.Emit(
		rowField(&anyRow.bucket.capacity).Load(regBound, regRow),
		asm.JGT.Reg(regDeficit, regBound, e.Yes()),
		asm.Mov.Imm(regBound, 0),
		lightTime.Atomic(asm.CmpXchg, regWord, regBound),
		asm.JNE.Reg(asm.R0, regObserved, inStore),
		asm.Mov.Reg(regCost, regDeficit),
	)
	e.Bind(inStore)
}

// takeOver takes a bucket that is full in the store, and reports whether it is light with the packet's tokens gone.
func (w *lightWord) takeOver(p *bucketParams, cost, now uint64) bool {
	if cost > p.allowance {
		return false
	}
	*w = lightWord(now + cost)
	return true
}

// takeOver answers or goes on. It takes the cost in R5, and changes R0 to R2.
func (e emitter) takeOver() {
	const until = asm.R2
	e.Emit(rowField(&anyRow.bucket.allowance).Load(asm.R0, regRow))
	e.Unless(asm.JGT.Reg(regCost, asm.R0, ""), func() {
		e.Emit(
			e.lightWord.Load(regWord, asm.RFP),
			asm.Mov.Reg(until, regNow),
			asm.Add.Reg(until, regCost),
			asm.Mov.Imm(asm.R0, 0),
			lightTime.Atomic(asm.CmpXchg, regWord, until),
			asm.JEq.Imm(asm.R0, 0, e.No),
		)
	})
}
