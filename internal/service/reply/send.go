package reply

import (
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/packet"
)

const (
	hopLimit = 64
	// minFrame is the size to which Ethernet pads, less the checksum.
	minFrame = 60
)

// Resize fits the packet to a segment of RegSize bytes, or jumps to noRoom if it cannot grow. What cannot be cut off
// stays, as padding. It also changes R9.
func (e *Emitter) Resize(noRoom string) {
	const needed, length, wanted = asm.R9, asm.R0, asm.R2
	done := e.NewLabel()
	e.Emit(e.loadNetworkOffset(needed), asm.Add.Reg32(needed, RegSize), asm.Add.Imm32(needed, int32(e.HeaderSize())))
	if e.Builder.Hook == bpfasm.XDPFrags {
		e.growAtFront(needed, done)
	}
	e.PacketLength(RegContext)
	e.Emit(e.Spare.Store(asm.RFP, length), asm.Mov.Reg(wanted, length))
	e.AtMostImm(wanted, minFrame)
	e.AtLeast(wanted, needed)
	e.Emit(asm.JEq.Reg(wanted, length, done), asm.Mov.Reg(asm.R1, RegContext))
	if e.AtTC() {
		e.Emit(asm.Mov.Imm(asm.R3, 0), asm.FnSkbChangeTail.Call())
	} else {
		e.Emit(asm.Sub.Reg(wanted, length), asm.FnXdpAdjustTail.Call())
	}
	e.Emit(asm.JEq.Imm32(asm.R0, 0, done), e.Spare.Load(length, asm.RFP), asm.JLT.Reg(length, needed, noRoom))
	e.Bind(done)
}

// growAtFront is for a frame whose first buffer is empty, as mlx5 leaves it under a large MTU. Some of those cards
// send only a frame that has its link header there. So it moves that header forward, into the first buffer, and jumps
// to roomy if the frame is then long enough. The end stays as padding, which leaves the driver's buffers as they were.
func (e *Emitter) growAtFront(needed asm.Register, roomy string) {
	const inFirstBuffer, longestLinkHeader = packet.EtherSize + packet.VLANSize, 32
	other, header := e.NewLabel(), e.Reserve(longestLinkHeader)
	e.Emit(
		bpfasm.LoadDataEnd(asm.R0, RegContext), bpfasm.LoadData(asm.R1, RegContext), asm.Sub.Reg(asm.R0, asm.R1),
		asm.JGE.Imm(asm.R0, inFirstBuffer, other),
	)
	for at := int16(0); at < longestLinkHeader; at += 8 {
		e.Emit(bpfasm.Field{At: header + at, Size: asm.DWord}.Set(asm.RFP, 0))
	}
	move := func(helper asm.BuiltinFunc) {
		e.Emit(
			e.loadNetworkOffset(asm.R4), asm.Mov.Reg32(asm.R4, asm.R4), asm.JGT.Imm(asm.R4, longestLinkHeader, other), asm.JLT.Imm(asm.R4, 1, other),
			asm.Mov.Reg(asm.R1, RegContext), asm.Mov.Imm(asm.R2, 0),
		)
		e.Point(asm.R3, asm.RFP, header)
		e.Emit(helper.Call(), asm.JNE.Imm32(asm.R0, 0, other))
	}
	move(asm.FnXdpLoadBytes)
	e.Emit(asm.Mov.Reg(asm.R1, RegContext), asm.Mov.Imm(asm.R2, -inFirstBuffer), asm.FnXdpAdjustHead.Call(), asm.JNE.Imm32(asm.R0, 0, other))
	move(asm.FnXdpStoreBytes)
	e.PacketLength(RegContext)
	e.Emit(asm.JGE.Reg(asm.R0, needed, roomy))
	e.Bind(other)
}

// SwapEnds exchanges the MAC addresses, the IP addresses and the ports.
func (e *Emitter) SwapEnds() {
	swap := func(at, length int16, unit asm.Size) {
		for i := at; i < at+length; i += int16(unit.Sizeof()) {
			first, second := bpfasm.Field{At: i, Size: unit}, bpfasm.Field{At: i + length, Size: unit}
			e.Emit(
				first.Load(asm.R0, RegScratch), second.Load(asm.R1, RegScratch),
				first.Store(RegScratch, asm.R1), second.Store(RegScratch, asm.R0),
			)
		}
	}
	swap(packet.EtherDestinationAt, packet.MACSize, asm.Half)
	swap(e.SourceAt(), e.AddressSize(), asm.Word)
	swap(SegmentAt, packet.PortsSize/2, asm.Half)
}

// WriteIP writes all of the IP header but its addresses, for a segment of RegSize bytes.
func (e *Emitter) WriteIP() {
	const version6, version4WithNoOptions = 0x60, 0x45
	ip := e.IPAt()
	if e.Family == IPv6 {
		e.Emit(
			Word(ip).Set(RegScratch, Bytes(version6, 0, 0, 0)),
			asm.Mov.Reg(asm.R0, RegSize), asm.LSh.Imm(asm.R0, 16), asm.Or.Imm(asm.R0, int32(e.Protocol)<<8|hopLimit),
		)
		e.StoreBigEndian(Word(ip+packet.IPv6LengthAt), RegScratch, asm.R0)
		return
	}
	e.Emit(asm.Mov.Reg(asm.R0, RegSize), asm.Add.Imm(asm.R0, version4WithNoOptions<<24|packet.IPv4Size))
	e.StoreBigEndian(Word(ip), RegScratch, asm.R0)
	e.Emit(
		Word(ip+packet.IPv4IDAt).Set(RegScratch, Bytes(0, 0, packet.IPv4DontFragment>>8, 0)),
		Word(ip+packet.IPv4TTLAt).Set(RegScratch, Bytes(hopLimit, e.Protocol, 0, 0)),
		asm.Mov.Imm(asm.R1, 0),
	)
	e.storeChecksum(asm.R1, ip, SegmentAt, bpfasm.Field{At: ip + packet.IPv4ChecksumAt, Size: asm.Half})
}

// Send copies the reply over the request. At TC it also asks for a redirect to the same interface. The reply leaves when
// the program returns the action that transmits.
//
// The IP packet is written first. Only that can fail, for want of memory, and then nothing has been written.
func (e *Emitter) Send(failed string) {
	e.Overwrite(failed)
	switch {
	case e.AtTC(): // one direct write would have the kernel unshare the buffer of every packet, before the program starts
		e.transferMACs(asm.FnSkbStoreBytes, failed)
		e.markOwn()
		e.Emit(bpfasm.SKBIfindex.Load(asm.R1, RegContext), asm.Mov.Imm(asm.R2, 0), asm.FnRedirect.Call())
	case e.Builder.Hook == bpfasm.XDPFrags:
		e.transferMACs(asm.FnXdpStoreBytes, failed)
	default:
		e.pointAtMACs(failed)
		e.copyMACs(asm.R1, RegScratch)
	}
}

// Overwrite copies the IP packet in the scratch over the one that came.
func (e *Emitter) Overwrite(failed string) {
	e.Emit(e.loadNetworkOffset(asm.R2), asm.Mov.Imm(asm.R5, 0))
	e.Point(asm.R4, RegSize, e.HeaderSize())
	if e.AtTC() {
		e.transfer(asm.FnSkbStoreBytes, e.IPAt(), failed)
		e.finishChecksum()
	} else {
		e.transfer(asm.FnXdpStoreBytes, e.IPAt(), failed)
	}
}
