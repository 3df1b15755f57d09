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

// chargeLight answers, or goes on with what to charge in the store. It takes the cost in R5.
// A CPU that loses a race for the word charges its packet in the store.
func (e emitter) chargeLight() {
	const word, observed, deficit, bound, cost = asm.R1, asm.R2, asm.R3, asm.R4, asm.R5
	inStore, heavy := e.NewLabel(), e.NewLabel()
	e.Emit(
		e.lightWord.Load(word, asm.RFP),
		lightTime.Load(observed, word),
		asm.JEq.Imm(observed, 0, inStore),
		asm.Mov.Reg(deficit, observed),
		asm.Sub.Reg(deficit, regNow),
		asm.Mov.Reg(asm.R0, deficit), // a mask and not a branch, which could not be predicted
		asm.ArSh.Imm(asm.R0, 63),
		asm.Xor.Imm(asm.R0, -1),
		asm.And.Reg(deficit, asm.R0),
		rowField(&anyRow.bucket.allowance).Load(bound, regRow),
	)
	e.Unless(asm.JLE.Reg(deficit, bound, ""), func() { e.Emit(asm.Mov.Reg(deficit, bound)) })
	e.Emit(
		asm.Add.Reg(deficit, cost),
		asm.Mov.Reg(asm.R0, observed),
		asm.JGT.Reg(deficit, bound, heavy),
		asm.Add.Reg(deficit, regNow),
		lightTime.Atomic(asm.CmpXchg, word, deficit),
		asm.JEq.Reg(asm.R0, observed, e.No),
		asm.Ja.Label(inStore),
	)
	e.Bind(heavy)
	e.Emit(
		rowField(&anyRow.bucket.capacity).Load(bound, regRow),
		asm.JGT.Reg(deficit, bound, e.Yes()),
		asm.Mov.Imm(bound, 0),
		lightTime.Atomic(asm.CmpXchg, word, bound),
		asm.JNE.Reg(asm.R0, observed, inStore),
		asm.Mov.Reg(cost, deficit),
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
	const word, until, cost = asm.R1, asm.R2, asm.R5
	e.Emit(rowField(&anyRow.bucket.allowance).Load(asm.R0, regRow))
	e.Unless(asm.JGT.Reg(cost, asm.R0, ""), func() {
		e.Emit(
			e.lightWord.Load(word, asm.RFP),
			asm.Mov.Reg(until, regNow),
			asm.Add.Reg(until, cost),
			asm.Mov.Imm(asm.R0, 0),
			lightTime.Atomic(asm.CmpXchg, word, until),
			asm.JEq.Imm(asm.R0, 0, e.No),
		)
	})
}
