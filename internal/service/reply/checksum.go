package reply

import (
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
)

// validSum is the ones' complement sum of data that holds its right checksum.
const validSum = 0xffff

// NeedIPChecksum goes on if the request's IP header is intact.
func (e *Emitter) NeedIPChecksum(declined string) {
	const total = asm.R2
	if e.Family == IPv4 {
		e.Emit(asm.Mov.Imm(total, 0))
		e.addWords(total, e.IPAt(), SegmentAt)
		e.fold(total)
		e.Emit(asm.JNE.Imm(total, validSum, declined))
	}
}

// NeedChecksum goes on if the request's segment is intact. It sums maxSize bytes, so the scratch must be zero past the segment.
//
// It also accepts the sum of the pseudo-header alone, which a sender on a virtual link leaves for a card to finish,
// and the 0 with which UDP goes without a checksum.
func (e *Emitter) NeedChecksum(maxSize int16, declined string) {
	const pseudo, total, given = asm.R1, asm.R2, asm.R3
	done := e.NewLabel()
	e.pseudoSum(pseudo)
	e.Emit(asm.Mov.Reg(total, pseudo))
	e.addWords(total, SegmentAt, SegmentAt+maxSize)
	e.fold(total)
	e.Emit(e.checksum().Load(given, RegScratch))
	if e.Transport == UDP && e.Family == IPv4 {
		e.Emit(asm.JEq.Imm(given, 0, done))
	}
	e.Emit(asm.JEq.Reg(given, pseudo, done), asm.JNE.Imm(total, validSum, declined))
	e.Bind(done)
}

// WriteChecksum completes the reply's segment, whose checksum must be zero so far. It must be the last step before Send or Overwrite.
// It sums maxSize bytes, so the scratch must be zero past the segment.
//
// At TC, the socket buffer may say that a card is to finish the checksum, and only a helper can tell. So this writes what
// a card needs, and leaves in Spare what finishChecksum adds otherwise.
func (e *Emitter) WriteChecksum(maxSize int16) {
	const total = asm.R1
	e.pseudoSum(total)
	if e.AtTC() {
		e.Emit(e.checksum().Store(RegScratch, total))
		e.addWords(total, SegmentAt, SegmentAt+maxSize)
		e.fold(total)
		e.Emit(e.Spare.Store(asm.RFP, total))
		return
	}
	e.storeChecksum(total, SegmentAt, SegmentAt+maxSize, e.checksum())
	if e.Transport == UDP {
		e.Unless(asm.JNE.Imm(total, 0, ""), func() { e.Emit(e.checksum().Set(RegScratch, -1)) })
	}
}

// finishChecksum cannot fail, since the segment has just been written.
func (e *Emitter) finishChecksum() {
	var flags int32
	if e.Transport == UDP {
		flags = 1 << 5 // BPF_F_MARK_MANGLED_0
	}
	e.Emit(
		asm.Mov.Reg(asm.R1, RegContext), e.loadNetworkOffset(asm.R2), asm.Add.Imm32(asm.R2, int32(e.HeaderSize()+e.ChecksumAt)),
		asm.Mov.Imm(asm.R3, 0), e.Spare.Load(asm.R4, asm.RFP), asm.Mov.Imm(asm.R5, flags), asm.FnL4CsumReplace.Call(),
	)
}

func (e *Emitter) checksum() bpfasm.Field {
	return bpfasm.Field{At: SegmentAt + e.ChecksumAt, Size: asm.Half}
}

// storeChecksum adds the scratch between two offsets to total, and stores the complement.
func (e *Emitter) storeChecksum(total asm.Register, from, to int16, checksum bpfasm.Field) {
	e.addWords(total, from, to)
	e.fold(total)
	e.Emit(asm.Xor.Imm(total, 0xffff), checksum.Store(RegScratch, total))
}

// addWords adds the scratch between two offsets to a sum. It changes R0.
func (e *Emitter) addWords(total asm.Register, from, to int16) {
	for ; from < to; from += 4 {
		e.Emit(Word(from).Load(asm.R0, RegScratch), asm.Add.Reg(total, asm.R0))
	}
}

// fold brings a sum of fewer than 32,768 words down to 16 bits. It changes R0.
func (e *Emitter) fold(total asm.Register) {
	for range 3 {
		e.Emit(asm.Mov.Reg(asm.R0, total), asm.RSh.Imm(asm.R0, 16), asm.And.Imm(total, 0xffff), asm.Add.Reg(total, asm.R0))
	}
}

// pseudoSum gives the folded sum of the pseudo-header, for a segment of RegSize bytes. It changes R0.
func (e *Emitter) pseudoSum(total asm.Register) {
	e.Emit(asm.Mov.Reg(total, RegSize), asm.Add.Imm(total, int32(e.Protocol)), asm.HostTo(asm.BE, total, asm.Half))
	e.addWords(total, e.SourceAt(), SegmentAt)
	e.fold(total)
}
