package cookie

import (
	"encoding/binary"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
)

// The scratch is each CPU's memory, in which Offer leaves a SYN's headers and its findings for Reply. Working on a copy
// serves packets in several buffers as well as any, and unlike the stack it holds nothing that the verifier follows.
// Either family's IP header ends where the TCP header starts.
const (
	macsAt    = 0 // as in the frame
	tcpAt     = 56
	optionsAt = tcpAt + tcpSize

	// Findings, a word each, which start as 0.
	findingsAt    = tcpAt + 64
	cursorAt      = findingsAt      // in the TCP header, while its options are read
	offloadedAt   = findingsAt + 4  // set if the sender left the checksum to its card
	hasStampAt    = findingsAt + 8  // set if the SYN has a timestamp, and cleared again if the reply may have none
	stampAt       = findingsAt + 12 // as in the packet
	sackAt        = findingsAt + 16 // set if permitted
	clientScaleAt = findingsAt + 20 // 1 more than the client's window scale
	ecnAt         = findingsAt + 24 // set if agreed
	ownScaleAt    = findingsAt + 28
	cookieAt      = findingsAt + 32
	mssAt         = findingsAt + 36
	ownWindowAt   = findingsAt + 40
	scratchSize   = findingsAt + 48
)

// Stack slots of 8 bytes.
const (
	firstArgAt  = -8
	secondArgAt = -16
	thirdArgAt  = -24
	spareAt     = -32
)

// Offsets in struct __sk_buff.
const (
	skbLengthAt  = 0
	skbIfindexAt = 40
)

// An emitter writes one function for one family.
type emitter struct {
	*bpfasm.Func
	Family
	builder *bpfasm.Builder
}

func (e emitter) ipAt() int16  { return tcpAt - e.headerSize() }
func (e emitter) srcAt() int16 { return tcpAt - 2*e.addressSize() }
func (e emitter) dstAt() int16 { return tcpAt - e.addressSize() }
func (e emitter) atTC() bool   { return e.builder.Hook == bpfasm.TC }

// enter keeps the context and the arguments, and finds the scratch.
func (e emitter) enter(args int, failed string) {
	e.Emit(asm.Mov.Reg(regContext, asm.R1))
	for i, slot := range []int16{firstArgAt, secondArgAt, thirdArgAt}[:args] {
		e.Emit(asm.StoreMem(asm.RFP, slot, asm.R2+asm.Register(i), asm.DWord))
	}
	e.Emit(
		asm.StoreImm(asm.RFP, spareAt, 0, asm.Word),
		e.builder.AddMap(&ebpf.MapSpec{Name: "baleen_syn", Type: ebpf.PerCPUArray, KeySize: 4, ValueSize: scratchSize, MaxEntries: 1}),
	)
	e.point(asm.R2, asm.RFP, spareAt)
	e.Emit(asm.FnMapLookupElem.Call(), asm.JEq.Imm(asm.R0, 0, failed), asm.Mov.Reg(regScratch, asm.R0))
}

func (e emitter) point(dst, base asm.Register, offset int16) {
	e.Emit(asm.Mov.Reg(dst, base), asm.Add.Imm(dst, int32(offset)))
}

func (e emitter) answer(result int32) { e.Emit(asm.Mov.Imm(asm.R0, result), asm.Return()) }

func get(dst asm.Register, at int16) asm.Instruction {
	return asm.LoadMem(dst, regScratch, at, asm.Word)
}
func put(at int16, src asm.Register) asm.Instruction {
	return asm.StoreMem(regScratch, at, src, asm.Word)
}
func set(at int16, value int32) asm.Instruction {
	return asm.StoreImm(regScratch, at, int64(value), asm.Word)
}

// word is four bytes as a load would see them.
func word(bytes ...byte) int32 { return int32(binary.NativeEndian.Uint32(bytes)) }

// clear zeroes the scratch between two offsets. It uses R0.
func (e emitter) clear(from, to int16) {
	e.Emit(asm.Mov.Imm(asm.R0, 0))
	if from%8 != 0 {
		e.Emit(put(from, asm.R0))
		from += 4
	}
	for ; from < to; from += 8 {
		e.Emit(asm.StoreMem(regScratch, from, asm.R0, asm.DWord))
	}
}

// copyBytes calls a helper that moves R4 bytes between offset R2 of the packet and memory.
func (e emitter) copyBytes(helper asm.BuiltinFunc, base asm.Register, at int16, failed string) {
	e.Emit(asm.Mov.Reg(asm.R1, regContext))
	e.point(asm.R3, base, at)
	e.Emit(helper.Call(), asm.JNE.Imm32(asm.R0, 0, failed))
}

// pointAtMACs points R1 at the frame, whose first bytes direct access reaches at any hook.
func (e emitter) pointAtMACs(failed string) {
	e.Emit(bpfasm.LoadData(asm.R1, regContext), bpfasm.LoadDataEnd(asm.R2, regContext))
	e.point(asm.R0, asm.R1, 2*macSize)
	e.Emit(asm.JGT.Reg(asm.R0, asm.R2, failed))
}

// copyMACs uses R0.
func (e emitter) copyMACs(to, from asm.Register) {
	e.Emit(
		asm.LoadMem(asm.R0, from, macsAt, asm.DWord), asm.StoreMem(to, macsAt, asm.R0, asm.DWord),
		asm.LoadMem(asm.R0, from, macsAt+8, asm.Word), asm.StoreMem(to, macsAt+8, asm.R0, asm.Word),
	)
}

// addWords adds the scratch between two offsets to a checksum. It uses R0.
func (e emitter) addWords(total asm.Register, from, to int16) {
	for ; from < to; from += 4 {
		e.Emit(get(asm.R0, from), asm.Add.Reg(total, asm.R0))
	}
}

// fold brings a sum of fewer than 32,768 words down to 16 bits. It uses R0.
func (e emitter) fold(total asm.Register) {
	for range 3 {
		e.Emit(asm.Mov.Reg(asm.R0, total), asm.RSh.Imm(asm.R0, 16), asm.And.Imm(total, 0xffff), asm.Add.Reg(total, asm.R0))
	}
}

// pseudoSum gives the folded sum of the pseudo-header, for a segment whose size is in a register. It uses R0.
func (e emitter) pseudoSum(total, size asm.Register) {
	e.Emit(asm.Mov.Reg(total, size), asm.Add.Imm(total, protocolTCP), asm.HostTo(asm.BE, total, asm.Half))
	e.addWords(total, e.srcAt(), tcpAt)
	e.fold(total)
}

// unless runs body if a jump, to which it gives the label, is not taken.
func (e emitter) unless(jump asm.Instruction, body func()) {
	skip := e.NewLabel()
	e.Emit(jump.WithReference(skip))
	body()
	e.Bind(skip)
}

// ifSet runs body if a finding is not 0. The finding is then in R0.
func (e emitter) ifSet(at int16, body func()) {
	e.Emit(get(asm.R0, at))
	e.unless(asm.JEq.Imm(asm.R0, 0, ""), body)
}

func (e emitter) atMost(x, limit asm.Register) {
	e.unless(asm.JLE.Reg(x, limit, ""), func() { e.Emit(asm.Mov.Reg(x, limit)) })
}

func (e emitter) atLeast(x, limit asm.Register) {
	e.unless(asm.JGE.Reg(x, limit, ""), func() { e.Emit(asm.Mov.Reg(x, limit)) })
}

func (e emitter) atMostImm(x asm.Register, limit int32) {
	e.unless(asm.JLE.Imm(x, limit, ""), func() { e.Emit(asm.Mov.Imm(x, limit)) })
}

// findSocket leaves in R0 a socket that must be released, or jumps to none.
func (e emitter) findSocket(helper asm.BuiltinFunc, base asm.Register, tupleAt int16, none string) {
	const currentNamespace = -1
	e.Emit(asm.Mov.Reg(asm.R1, regContext))
	e.point(asm.R2, base, tupleAt)
	e.Emit(
		asm.Mov.Imm(asm.R3, e.tupleSize()), asm.Mov.Imm(asm.R4, currentNamespace), asm.Mov.Imm(asm.R5, 0),
		helper.Call(), asm.JEq.Imm(asm.R0, 0, none),
	)
}

// needListener uses R0.
func (e emitter) needListener(socket asm.Register, other string) {
	const stateAt, listening = 72, 10 // in struct bpf_sock
	e.Emit(asm.LoadMem(asm.R0, socket, stateAt, asm.Word), asm.JNE.Imm(asm.R0, listening, other))
}

func (e emitter) release(socket asm.Register) {
	e.Emit(asm.Mov.Reg(asm.R1, socket), asm.FnSkRelease.Call())
}
