package cookie

import (
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
)

// The kernel finds the options again in the low bits of the timestamp that the final ACK echoes.
const (
	stampNoScale = 0x0f // or else the client's scale
	stampSACK    = 1 << 4
	stampECN     = 1 << 5
	stampStep    = 1 << 6
)

const (
	hopLimit = 64
	// minFrame is the size to which Ethernet pads, less the checksum.
	minFrame = 60
	// maxReplySize is that of a TCP header with the MSS, SACK, timestamps and a scale.
	maxReplySize = tcpSize + 20
)

// A replier writes Reply.
type replier struct{ emitter }

// Generate implements Service. Everything is built in the scratch, and the packet is written only at the end.
func (r Reply) Generate(b *bpfasm.Builder, _ *Host) *bpfasm.Func {
	e := replier{emitter{b.Global(r.String(), bpfasm.Context, bpfasm.Scalar, bpfasm.Scalar, bpfasm.Scalar), r.Family, b}}
	failed := e.NewLabel()
	e.enter(3, failed)
	e.clear(optionsAt, tcpAt+maxReplySize)
	e.writeOptions()
	e.swapEnds()
	e.writeIP()
	e.writeTCP()
	e.send(failed)
	e.Emit(asm.LoadMem(asm.R0, asm.RFP, secondArgAt, asm.DWord), asm.Return())
	e.Bind(failed)
	e.Emit(asm.LoadMem(asm.R0, asm.RFP, thirdArgAt, asm.DWord), asm.Return())
	return e.Func
}

// writeOptions sizes the packet and sets regSize. Every option but the MSS takes no more room than in the SYN. If the
// packet cannot grow for that one, the SYN had none, and the client assumes the very value that it would have been given.
func (e replier) writeOptions() {
	const option = asm.R9
	e.Emit(asm.Mov.Imm(regSize, tcpSize+mssSize))
	e.ifSet(hasStampAt, func() {
		e.Emit(asm.Add.Imm(regSize, 2+timestampsSize))
		e.ifSet(clientScaleAt, func() { e.Emit(asm.Add.Imm(regSize, 1+scaleSize)) })
	})
	noRoom, rest := e.NewLabel(), e.NewLabel()
	e.resize(noRoom)
	e.point(option, regScratch, optionsAt+mssSize)
	e.Emit(get(asm.R0, mssAt), asm.Or.Imm(asm.R0, optionMSS<<24|mssSize<<16))
	e.putBigEndian(regScratch, optionsAt, asm.R0)
	e.Emit(asm.Ja.Label(rest))
	e.Bind(noRoom)
	e.point(option, regScratch, optionsAt)
	e.Emit(asm.Sub.Imm(regSize, mssSize))
	e.Bind(rest)
	e.ifSet(hasStampAt, func() { e.writeStampedOptions(option) })
}

// resize fits the packet to a TCP header of regSize bytes. What cannot be cut off stays, as padding.
func (e replier) resize(noRoom string) {
	const needed, length = asm.R9, asm.R0
	done := e.NewLabel()
	e.Emit(asm.LoadMem(needed, asm.RFP, firstArgAt, asm.DWord), asm.Add.Reg32(needed, regSize), asm.Add.Imm32(needed, int32(e.headerSize())))
	if e.atTC() {
		e.Emit(asm.LoadMem(length, regContext, skbLengthAt, asm.Word))
	} else {
		e.Emit(asm.Mov.Reg(asm.R1, regContext), asm.FnXdpGetBuffLen.Call())
	}
	e.Emit(asm.StoreMem(asm.RFP, spareAt, length, asm.DWord), asm.Mov.Reg(asm.R2, length))
	e.atMostImm(asm.R2, minFrame)
	e.atLeast(asm.R2, needed)
	e.Emit(asm.JEq.Reg(asm.R2, length, done), asm.Mov.Reg(asm.R1, regContext))
	if e.atTC() {
		e.Emit(asm.Mov.Imm(asm.R3, 0), asm.FnSkbChangeTail.Call())
	} else {
		e.Emit(asm.Sub.Reg(asm.R2, length), asm.FnXdpAdjustTail.Call())
	}
	e.Emit(asm.JEq.Imm32(asm.R0, 0, done), asm.LoadMem(length, asm.RFP, spareAt, asm.DWord), asm.JLT.Reg(length, needed, noRoom))
	e.Bind(done)
}

func (e replier) writeStampedOptions(option asm.Register) {
	const now, stamp = asm.R1, asm.R2
	// The coarse clock is cheaper, and it is never ahead of the kernel's, which would stall the connection.
	e.Emit(asm.FnKtimeGetCoarseNs.Call(), asm.Mov.Reg(now, asm.R0), asm.Div.Imm(now, 1_000_000))
	e.Emit(asm.Mov.Reg(stamp, now), asm.And.Imm(stamp, -stampStep), asm.Or.Imm(stamp, stampNoScale))
	e.Emit(asm.StoreImm(option, 0, int64(word(optionNOP, optionNOP, optionTimestamps, timestampsSize)), asm.Word))
	e.ifSet(sackAt, func() {
		e.Emit(asm.StoreImm(option, 0, int64(word(optionSACK, sackSize, optionTimestamps, timestampsSize)), asm.Word), asm.Or.Imm(stamp, stampSACK))
	})
	e.ifSet(ecnAt, func() { e.Emit(asm.Or.Imm(stamp, stampECN)) })
	e.ifSet(clientScaleAt, func() {
		e.Emit(asm.Sub.Imm(asm.R0, 1))
		e.atMostImm(asm.R0, maxScale)
		e.Emit(asm.And.Imm(stamp, ^stampNoScale), asm.Or.Reg(stamp, asm.R0))
		e.Emit(get(asm.R0, ownScaleAt), asm.Or.Imm(asm.R0, optionNOP<<24|optionScale<<16|scaleSize<<8))
		e.putBigEndian(option, 12, asm.R0)
	})
	e.unless(asm.JLE.Reg(stamp, now, ""), func() { e.Emit(asm.Sub.Imm(stamp, stampStep)) })
	e.putBigEndian(option, 4, stamp)
	e.Emit(get(asm.R0, stampAt), asm.StoreMem(option, 8, asm.R0, asm.Word))
}

// putBigEndian stores a word, and spoils its source.
func (e replier) putBigEndian(base asm.Register, at int16, src asm.Register) {
	e.Emit(asm.HostTo(asm.BE, src, asm.Word), asm.StoreMem(base, at, src, asm.Word))
}

func (e replier) swapEnds() {
	swap := func(at, length int16, unit asm.Size) {
		for i := at; i < at+length; i += int16(unit.Sizeof()) {
			e.Emit(
				asm.LoadMem(asm.R0, regScratch, i, unit), asm.LoadMem(asm.R1, regScratch, i+length, unit),
				asm.StoreMem(regScratch, i, asm.R1, unit), asm.StoreMem(regScratch, i+length, asm.R0, unit),
			)
		}
	}
	swap(macsAt, macSize, asm.Half)
	swap(e.srcAt(), e.addressSize(), asm.Word)
	swap(tcpAt, portsSize/2, asm.Half)
}

func (e replier) writeIP() {
	const dontFragment = 0x40
	ip := e.ipAt()
	if e.Family == IPv6 {
		e.Emit(set(ip, word(0x60, 0, 0, 0)), asm.Mov.Reg(asm.R0, regSize), asm.LSh.Imm(asm.R0, 16), asm.Or.Imm(asm.R0, protocolTCP<<8|hopLimit))
		e.putBigEndian(regScratch, ip+4, asm.R0)
		return
	}
	e.Emit(asm.Mov.Reg(asm.R0, regSize), asm.Add.Imm(asm.R0, 0x45<<24|ip4Size))
	e.putBigEndian(regScratch, ip, asm.R0)
	e.Emit(set(ip+4, word(0, 0, dontFragment, 0)), set(ip+8, word(hopLimit, protocolTCP, 0, 0)), asm.Mov.Imm(asm.R1, 0))
	e.putChecksum(asm.R1, ip, tcpAt, ip+10)
}

func (e replier) writeTCP() {
	const total = asm.R1
	e.Emit(get(asm.R0, tcpAt+sequenceAt), asm.HostTo(asm.BE, asm.R0, asm.Word), asm.Add.Imm32(asm.R0, 1))
	e.putBigEndian(regScratch, tcpAt+ackAt, asm.R0)
	e.Emit(get(asm.R0, cookieAt))
	e.putBigEndian(regScratch, tcpAt+sequenceAt, asm.R0)

	e.Emit(
		asm.Mov.Reg(asm.R1, regSize), asm.LSh.Imm(asm.R1, 26), asm.Or.Imm(asm.R1, (flagSYN|flagACK)<<16),
		get(asm.R0, ownWindowAt), asm.Or.Reg(asm.R1, asm.R0),
	)
	e.ifSet(hasStampAt, func() { e.ifSet(ecnAt, func() { e.Emit(asm.Or.Imm(asm.R1, flagECE<<16)) }) })
	e.putBigEndian(regScratch, tcpAt+dataOffsetAt, asm.R1)

	done := e.NewLabel()
	e.Emit(set(tcpAt+tcpChecksumAt, 0))
	e.pseudoSum(total, regSize)
	if e.atTC() { // the buffer still says that a card is to finish the checksum
		e.ifSet(offloadedAt, func() { e.Emit(asm.StoreMem(regScratch, tcpAt+tcpChecksumAt, total, asm.Half), asm.Ja.Label(done)) })
	}
	e.putChecksum(total, tcpAt, tcpAt+maxReplySize, tcpAt+tcpChecksumAt)
	e.Bind(done)
}

func (e replier) putChecksum(total asm.Register, from, to, at int16) {
	e.addWords(total, from, to)
	e.fold(total)
	e.Emit(asm.Xor.Imm(total, 0xffff), asm.StoreMem(regScratch, at, total, asm.Half))
}

// send writes the later bytes first. Only that can fail, for want of memory, and then it has written nothing.
func (e replier) send(failed string) {
	e.Emit(asm.LoadMem(asm.R2, asm.RFP, firstArgAt, asm.DWord), asm.Mov.Imm(asm.R5, 0))
	e.point(asm.R4, regSize, e.headerSize())
	if !e.atTC() {
		e.copyBytes(asm.FnXdpStoreBytes, regScratch, e.ipAt(), failed)
		e.pointAtMACs(failed)
		e.copyMACs(asm.R1, regScratch)
		return
	}
	// One direct write would have the kernel unshare the buffer of every packet, before the program starts.
	e.copyBytes(asm.FnSkbStoreBytes, regScratch, e.ipAt(), failed)
	e.Emit(asm.Mov.Imm(asm.R2, 0), asm.Mov.Imm(asm.R4, 2*macSize), asm.Mov.Imm(asm.R5, 0))
	e.copyBytes(asm.FnSkbStoreBytes, regScratch, macsAt, failed)
	e.Emit(asm.LoadMem(asm.R1, regContext, skbIfindexAt, asm.Word), asm.Mov.Imm(asm.R2, 0), asm.FnRedirect.Call())
}
