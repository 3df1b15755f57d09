package cookie

import (
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/packet"
	"github.com/baleen-xdp/baleen/internal/service"
	"github.com/baleen-xdp/baleen/internal/service/reply"
)

// The kernel finds the options again in the low bits of the timestamp that the final ACK echoes.
const (
	stampNoScale = 0x0f // or else the client's scale
	stampSACK    = 1 << 4
	stampECN     = 1 << 5
	stampStep    = 1 << 6
)

// maxReplySize is that of a TCP header with the MSS, SACK, timestamps and a scale.
const maxReplySize = packet.TCPSize + 20

// A replier writes Reply.
type replier struct{ emitter }

// Generate implements service.Service. Everything is built in the scratch, and the packet is written only at the end.
func (r Reply) Generate(t *service.Target) *bpfasm.Func {
	e := replier{newEmitter(t, r.String(), r.Family, 3)}
	failed := e.NewLabel()
	e.Enter(scratchMap, 3, failed)
	e.Clear(optionsAt, tcpAt+maxReplySize)
	e.writeOptions()
	e.SwapEnds()
	e.WriteIP()
	e.writeTCP()
	e.WriteChecksum(maxReplySize)
	e.Send(failed)
	e.Emit(e.Args[1].Load(asm.R0, asm.RFP), asm.Return())
	e.Bind(failed)
	e.Emit(e.Args[2].Load(asm.R0, asm.RFP), asm.Return())
	return e.Func
}

// writeOptions sizes the packet and sets regSize. Every option but the MSS takes no more room than in the SYN. If the
// packet cannot grow for that one, the SYN had none, and the client assumes the very value that it would have been given.
func (e replier) writeOptions() {
	const option = asm.R9
	e.Emit(asm.Mov.Imm(regSize, packet.TCPSize+packet.TCPOptionMSSSize))
	e.ifSet(hasStampAt, func() {
		e.Emit(asm.Add.Imm(regSize, 2+packet.TCPOptionTimestampsSize))
		e.ifSet(clientScaleAt, func() { e.Emit(asm.Add.Imm(regSize, 1+packet.TCPOptionScaleSize)) })
	})
	noRoom, rest := e.NewLabel(), e.NewLabel()
	e.Resize(noRoom)
	e.Point(option, regScratch, optionsAt+packet.TCPOptionMSSSize)
	e.Emit(get(asm.R0, mssAt), asm.Or.Imm(asm.R0, packet.TCPOptionMSS<<24|packet.TCPOptionMSSSize<<16))
	e.StoreBigEndian(reply.Word(optionsAt), regScratch, asm.R0)
	e.Emit(asm.Ja.Label(rest))
	e.Bind(noRoom)
	e.Point(option, regScratch, optionsAt)
	e.Emit(asm.Sub.Imm(regSize, packet.TCPOptionMSSSize))
	e.Bind(rest)
	e.ifSet(hasStampAt, func() { e.writeStampedOptions(option) })
}

func (e replier) writeStampedOptions(option asm.Register) {
	const now, stamp = asm.R1, asm.R2
	// The coarse clock is cheaper, and it is never ahead of the kernel's, which would stall the connection.
	e.Emit(asm.FnKtimeGetCoarseNs.Call(), asm.Mov.Reg(now, asm.R0), asm.Div.Imm(now, 1_000_000))
	e.Emit(asm.Mov.Reg(stamp, now), asm.And.Imm(stamp, -stampStep), asm.Or.Imm(stamp, stampNoScale))
	e.Emit(reply.Word(0).Set(option, reply.Bytes(packet.TCPOptionNOP, packet.TCPOptionNOP, packet.TCPOptionTimestamps, packet.TCPOptionTimestampsSize)))
	e.ifSet(sackAt, func() {
		e.Emit(reply.Word(0).Set(option, reply.Bytes(packet.TCPOptionSACK, packet.TCPOptionSACKSize, packet.TCPOptionTimestamps, packet.TCPOptionTimestampsSize)), asm.Or.Imm(stamp, stampSACK))
	})
	e.ifSet(ecnAt, func() { e.Emit(asm.Or.Imm(stamp, stampECN)) })
	e.ifSet(clientScaleAt, func() {
		e.Emit(asm.Sub.Imm(asm.R0, 1))
		e.AtMostImm(asm.R0, maxScale)
		e.Emit(asm.And.Imm(stamp, ^stampNoScale), asm.Or.Reg(stamp, asm.R0))
		e.Emit(get(asm.R0, ownScaleAt), asm.Or.Imm(asm.R0, packet.TCPOptionNOP<<24|packet.TCPOptionScale<<16|packet.TCPOptionScaleSize<<8))
		e.StoreBigEndian(reply.Word(12), option, asm.R0)
	})
	e.Unless(asm.JLE.Reg(stamp, now, ""), func() { e.Emit(asm.Sub.Imm(stamp, stampStep)) })
	e.StoreBigEndian(reply.Word(4), option, stamp)
	e.Emit(get(asm.R0, stampAt), asm.StoreMem(option, 8, asm.R0, asm.Word))
}

func (e replier) writeTCP() {
	e.Emit(get(asm.R0, tcpAt+packet.TCPSequenceAt), asm.HostTo(asm.BE, asm.R0, asm.Word), asm.Add.Imm32(asm.R0, 1))
	e.StoreBigEndian(reply.Word(tcpAt+packet.TCPAckAt), regScratch, asm.R0)
	e.Emit(get(asm.R0, cookieAt))
	e.StoreBigEndian(reply.Word(tcpAt+packet.TCPSequenceAt), regScratch, asm.R0)

	e.Emit(
		asm.Mov.Reg(asm.R1, regSize), asm.LSh.Imm(asm.R1, 26), asm.Or.Imm(asm.R1, (packet.SYN|packet.ACK)<<16),
		get(asm.R0, ownWindowAt), asm.Or.Reg(asm.R1, asm.R0),
	)
	e.ifSet(hasStampAt, func() { e.ifSet(ecnAt, func() { e.Emit(asm.Or.Imm(asm.R1, packet.ECE<<16)) }) })
	e.StoreBigEndian(reply.Word(tcpAt+packet.TCPDataOffsetAt), regScratch, asm.R1)
	e.Emit(set(tcpAt+packet.TCPChecksumAt, 0)) // and the urgent pointer
}
