package limit

import (
	"unsafe"

	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/service"
)

// The registers that outlast a helper.
const (
	regRow  = asm.R6
	regNow  = asm.R7
	regHash = asm.R8
	regSlot = asm.R9 // at first the start of a set
)

// anyRow is there to take the addresses of its members.
var anyRow row

func rowField[F any](member *F) bpfasm.Field { return bpfasm.FieldOf(&anyRow, member) }

// An emitter writes the eBPF of one service.
type emitter struct {
	*bpfasm.Emitter
	target *service.Target
	store  *service.Map
	// The key on the stack: the first word of its address, and its family.
	address, family bpfasm.Field
	// These are on the stack too. A light bucket seldom needs its ID, so then both are pointers.
	bucketID, lightWord bpfasm.Field
	light               bool
}

// Generate implements service.Service.
func (s Service) Generate(t *service.Target) *bpfasm.Func {
	rows := t.SharedTable(&s.Rules.rows, bpfasm.BytesOf(s.Rules.rows))
	rowOf := t.SharedTable(&s.Rules.rowOf, bpfasm.BytesOf(s.Rules.rowOf))
	e := emitter{Emitter: t.Begin(s.String(), 4), target: t, store: s.store(), light: s.Light}
	e.address = bpfasm.Field{At: e.Reserve(addressSize), Size: asm.Word}
	e.family = bpfasm.Field{At: e.Reserve(4), Size: asm.Word}
	e.Emit(
		asm.Mov.Reg32(asm.R2, asm.R2),
		asm.JGE.Imm(asm.R2, int32(len(s.Rules.rowOf)), e.No),
		asm.LSh.Imm(asm.R2, 2),
		rowOf.Address(asm.R0),
		asm.Add.Reg(asm.R0, asm.R2),
		asm.LoadMem(asm.R0, asm.R0, 0, asm.Word),
		asm.JGE.Imm(asm.R0, int32(len(s.Rules.rows)), e.No),
		asm.Mul.Imm(asm.R0, int32(unsafe.Sizeof(row{}))),
		rows.Address(regRow),
		asm.Add.Reg(regRow, asm.R0),
	)
	switch s.Op {
	case Exceeds, Swamped:
		ids := t.SharedTable(&s.Rules.bucketIDs, bpfasm.BytesOf(s.Rules.bucketIDs))
		e.Emit(asm.LSh.Imm(asm.R2, 1), ids.Address(asm.R0), asm.Add.Reg(asm.R0, asm.R2))
		// Either way a word is read now, so that the wait for memory overlaps that for the clock.
		if s.Light {
			e.bucketID = e.Keep(asm.R0)
			e.Emit(s.Rules.lightMap().Address(asm.R0, 0), asm.Add.Reg(asm.R0, asm.R2), lightTime.Load(asm.R2, asm.R0))
			e.lightWord = e.Keep(asm.R0)
		} else {
			e.Emit(asm.LoadMem(asm.R0, asm.R0, 0, asm.DWord))
			e.bucketID = e.Keep(asm.R0)
		}
		e.exceeds(s.Op == Swamped)
	case Banned:
		e.banned()
	case Impose:
		e.impose()
	}
	return e.Finish()
}

// storeAddress points dst at a word of the store.
func (e emitter) storeAddress(dst asm.Register, word int32) asm.Instruction {
	return e.store.Address(dst, word*wordSize)
}

// readClock sets regNow, in nanoseconds, and may change R0 to R5.
func (e emitter) readClock() { e.target.ReadClock(e.Emitter, regNow) }
