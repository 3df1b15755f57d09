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
// It also accepts the sum of the pseudo-header alone, which a sender on a virtual link leaves for a card to finish.
// At TC it then sets offloaded, a field of the scratch that must have been cleared, for WriteChecksum.
func (e *Emitter) NeedChecksum(maxSize int16, offloaded bpfasm.Field, declined string) {
	const pseudo, total, given = asm.R1, asm.R2, asm.R3
	e.pseudoSum(pseudo)
	e.Emit(asm.Mov.Reg(total, pseudo))
	e.addWords(total, SegmentAt, SegmentAt+maxSize)
	e.fold(total)
	e.Emit(e.checksum().Load(given, RegScratch))
	done, partial := e.NewLabel(), e.NewLabel()
	e.Emit(asm.JEq.Reg(given, pseudo, partial), asm.JEq.Imm(total, validSum, done), asm.Ja.Label(declined))
	e.Bind(partial)
	if e.AtTC() { // here the two kinds need different replies, so a request that could be either gets none
		e.Emit(asm.JEq.Imm(total, validSum, declined), offloaded.Set(RegScratch, 1))
	}
	e.Bind(done)
}

// WriteChecksum completes the reply's segment, whose checksum must be zero so far.
// It sums maxSize bytes, so the scratch must be zero past the segment.
func (e *Emitter) WriteChecksum(maxSize int16, offloaded bpfasm.Field) {
	const total = asm.R1
	done := e.NewLabel()
	e.pseudoSum(total)
	if e.AtTC() { // the socket buffer still says that a card is to finish the checksum
		e.Emit(offloaded.Load(asm.R0, RegScratch))
		e.Unless(asm.JEq.Imm(asm.R0, 0, ""), func() { e.Emit(e.checksum().Store(RegScratch, total), asm.Ja.Label(done)) })
	}
	e.storeChecksum(total, SegmentAt, SegmentAt+maxSize, e.checksum())
	e.Bind(done)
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
