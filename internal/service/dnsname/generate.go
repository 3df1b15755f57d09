package dnsname

import (
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/service"
)

// bufferSize is that of the name's copy on the stack. With one call, it takes all the stack that a service may use.
const bufferSize = 256

// Generate implements service.Service.
func (Type) Generate(t *service.Target) *bpfasm.Func {
	const context, start = asm.R7, asm.R8
	e := t.Begin("dns_type", 2)
	e.Emit(asm.Mov.Reg(context, asm.R1), asm.Mov.Reg32(start, asm.R2))
	buffer := copyName(t, e)
	e.Emit(asm.Add.Reg32(start, asm.R0), asm.Mov.Reg(asm.R1, context))
	e.CopyToStack(buffer, start, 2, e.No)
	e.Emit(asm.LoadMem(asm.R0, asm.RFP, buffer, asm.Half), asm.HostTo(asm.BE, asm.R0, asm.Half), asm.Add.Imm(asm.R0, 1), asm.Return())
	return e.Finish()
}

// Generate implements service.Service.
func (Size) Generate(t *service.Target) *bpfasm.Func {
	e := t.Begin("dns_question", 2)
	copyName(t, e)
	e.Emit(asm.Add.Imm(asm.R0, tailSize), asm.Return())
	return e.Finish()
}

// Generate implements service.Service. Each inner loop is a function of its own, which the verifier checks only once.
func (s Listed) Generate(t *service.Target) *bpfasm.Func {
	// at is where the labels that are in the hash start.
	const at, hash, turn, root = asm.R6, asm.R7, asm.R8, asm.R9
	table := s.Table
	search, addLabel := table.generateSearch(t), table.generateAddLabel(t)
	e := t.Begin("dns_name", 3)
	e.Emit(asm.Mov.Reg32(hash, asm.R4), asm.LoadImm(asm.R0, int64(table.keys.list), asm.DWord), asm.Mul.Reg(hash, asm.R0))
	buffer := copyName(t, e)
	e.Emit(asm.Mov.Reg(root, asm.R0), asm.Sub.Imm(root, 1), asm.JEq.Imm(root, 0, e.No), asm.Mov.Reg(at, root))
	whole := e.OutOfLine(func() { e.Emit(asm.Mov.Reg(asm.R1, hash), search.Call(), asm.Return()) })
	e.Loop(turn, table.mostLabels, func(string) {
		e.Point(asm.R1, asm.RFP, buffer)
		pointInto(e, asm.R3, asm.R1, at)
		e.Emit(
			asm.LoadMem(asm.R3, asm.R3, 0, asm.Byte),
			asm.JGT.Imm(asm.R3, int32(table.longestLabel), e.No),
			asm.Mov.Reg(asm.R2, at),
			asm.Mov.Reg(asm.R4, root), asm.Sub.Reg(asm.R4, at),
			asm.Mov.Reg(asm.R5, hash),
			asm.Sub.Reg(at, asm.R3), asm.Sub.Imm(at, 1),
			addLabel.Call(),
			asm.Mov.Reg(hash, asm.R0),
			asm.JEq.Imm(at, 0, whole),
		)
		if table.hasWildcards {
			e.Emit(
				asm.LoadImm(asm.R1, int64(table.keys.wildcard), asm.DWord), asm.Add.Reg(asm.R1, hash),
				search.Call(),
				asm.JNE.Imm(asm.R0, 0, e.Yes()),
			)
		}
	})
	return e.Finish()
}

// pointInto points dst at a byte of the buffer. The mask is for the verifier.
func pointInto(e *bpfasm.Emitter, dst, buffer, index asm.Register) {
	e.Emit(asm.Mov.Reg(dst, index), asm.And.Imm(dst, bufferSize-1), asm.Add.Reg(dst, buffer))
}

// copyName takes a service's first two arguments. It leaves the name on the stack, as generateReverse makes it, and its
// length in R0, or else returns 0. It uses R6. A copy works alike on every hook, wherever the packet's buffers end.
func copyName(t *service.Target, e *bpfasm.Emitter) (buffer int16) {
	const size = asm.R6
	buffer = e.Reserve(bufferSize)
	e.Emit(asm.Mov.Imm(asm.R0, 0))
	for at := buffer; at < buffer+bufferSize; at += 8 { // Linux 6.1 lets no function see stack that was never written
		e.Emit(asm.StoreMem(asm.RFP, at, asm.R0, asm.DWord))
	}
	e.Emit(
		asm.Mov.Reg32(asm.R2, asm.R2), asm.Mov.Reg32(size, asm.R3),
		asm.JGT.Reg(asm.R2, size, e.No),
		asm.Sub.Reg(size, asm.R2),
		asm.Mov.Reg(asm.R4, size),
	)
	e.AtMostImm(asm.R4, maxName)
	e.Emit(asm.JLE.Imm(asm.R4, tailSize, e.No))
	e.Point(asm.R3, asm.RFP, buffer)
	e.Emit(asm.FnXdpLoadBytes.Call(), asm.JNE.Imm32(asm.R0, 0, e.No))
	e.Point(asm.R1, asm.RFP, buffer)
	e.Emit(generateReverse(t).Call(), asm.JEq.Imm(asm.R0, 0, e.No), asm.Sub.Imm(size, tailSize), asm.JGT.Reg(asm.R0, size, e.No))
	return buffer
}

// generateReverse adds a function that returns the length of the name in a buffer, or 0. It overwrites each length
// byte with that of the label before, so that the labels can be followed from the root.
func generateReverse(t *service.Target) *bpfasm.Func {
	const buffer, at, length, before, turn, place = asm.R1, asm.R0, asm.R2, asm.R3, asm.R4, asm.R5
	e := t.Function("dns_labels", bpfasm.Memory(bufferSize))
	atRoot := e.OutOfLine(func() { e.Emit(asm.Return()) })
	e.Emit(asm.JEq.Imm(buffer, 0, e.No), asm.Mov.Imm(at, 0), asm.Mov.Imm(before, 0))
	e.Loop(turn, maxLabels+1, func(string) {
		e.Emit(
			asm.JGE.Imm(at, maxName, e.No),
			asm.Mov.Reg(place, buffer), asm.Add.Reg(place, at),
			asm.LoadMem(length, place, 0, asm.Byte),
			asm.StoreMem(place, 0, before, asm.Byte),
			asm.Add.Imm(at, 1),
			asm.JEq.Imm(length, 0, atRoot),
			asm.JGT.Imm(length, maxLabel, e.No), // a pointer, or a kind of label that is not in use
			asm.Add.Reg(at, length),
			asm.Mov.Reg(before, length),
		)
	})
	return e.Finish()
}

// generateAddLabel adds hashLabel. The function takes the buffer, the label's end and length, the number of bytes after
// it, and a hash, and returns the sum in all 64 bits.
func (t *Table) generateAddLabel(target *service.Target) *bpfasm.Func {
	const buffer, at, length, key, hash, lower, turn, factor = asm.R1, asm.R2, asm.R3, asm.R4, asm.R5, asm.R6, asm.R7, asm.R8
	e := target.Function("dns_hash", bpfasm.Memory(bufferSize), bpfasm.Scalar, bpfasm.Scalar, bpfasm.Scalar, bpfasm.Scalar)
	e.Emit(
		asm.JEq.Imm(buffer, 0, e.No),
		target.AddTable(lowerCase[:]).Address(lower),
		target.AddTable(bpfasm.BytesOf(t.keys.byDistance[:])).Address(asm.R0),
		asm.And.Imm(key, bufferSize-1), asm.LSh.Imm(key, 3), asm.Add.Reg(key, asm.R0),
		asm.Mov.Reg(asm.R9, at), asm.Sub.Reg(asm.R9, length),
	)
	e.Loop(turn, t.longestLabel, func(done string) {
		e.Emit(asm.Sub.Imm(at, 1))
		pointInto(e, asm.R0, buffer, at)
		e.Emit(
			asm.LoadMem(asm.R0, asm.R0, 0, asm.Byte), asm.Add.Reg(asm.R0, lower), asm.LoadMem(asm.R0, asm.R0, 0, asm.Byte),
			asm.LoadMem(factor, key, 0, asm.DWord), asm.Mul.Reg(asm.R0, factor), asm.Add.Reg(hash, asm.R0),
			asm.Add.Imm(key, 8),
			asm.JEq.Reg(at, asm.R9, done),
		)
	})
	e.Emit(asm.LoadMem(asm.R0, key, 0, asm.DWord), asm.Mul.Reg(asm.R0, length), asm.Add.Reg(asm.R0, hash), asm.Return())
	return e.Finish()
}

// generateSearch adds Table.has.
func (t *Table) generateSearch(target *service.Target) *bpfasm.Func {
	const mark, slot, turn = asm.R1, asm.R2, asm.R3
	e := target.Function("dns_search", bpfasm.Scalar)
	factor := uint64(mixer)
	e.Emit(asm.LoadImm(asm.R4, int64(factor), asm.DWord))
	for range 2 {
		e.Emit(asm.Mov.Reg(asm.R0, mark), asm.RSh.Imm(asm.R0, 32), asm.Xor.Reg(mark, asm.R0), asm.Mul.Reg(mark, asm.R4))
	}
	e.Emit(
		asm.Mov.Reg(asm.R0, mark), asm.RSh.Imm(asm.R0, 32), asm.Mul.Imm(asm.R0, int32(t.homes)), asm.RSh.Imm(asm.R0, 32),
		asm.JGT.Imm(asm.R0, int32(t.homes), e.No), // for the verifier
		asm.LSh.Imm(asm.R0, 3),
		target.AddTable(bpfasm.BytesOf(t.slots)).Address(slot), asm.Add.Reg(slot, asm.R0),
	)
	e.Loop(turn, window, func(string) {
		e.Emit(
			asm.LoadMem(asm.R0, slot, 0, asm.DWord),
			asm.JGT.Reg(asm.R0, mark, e.No),
			asm.JEq.Reg(asm.R0, mark, e.Yes()),
			asm.Add.Imm(slot, 8),
		)
	})
	return e.Finish()
}
