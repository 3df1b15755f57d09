package cookie

import (
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/packet"
	"github.com/baleen-xdp/baleen/internal/service"
)

// Generate implements service.Service.
func (l Lookup) Generate(t *service.Target) *bpfasm.Func {
	e := newEmitter(t, l.String(), l.Family, 2)
	if service.Fact[Host](t) == nil {
		e.Return(int32(Solicited))
		return e.Func
	}
	// The two headers are put side by side on the stack, without what may lie between them in the packet.
	const transportAt, regMatch = -24, asm.R8
	ipAt, size, helper := transportAt-l.HeaderSize(), int32(packet.TCPSize), asm.FnSkcLookupTcp
	if l.UDP {
		size, helper = packet.PortsSize, asm.FnSkLookupUdp
	}
	copyHeader := func(at int16, size int32, failed string) { // from the offset in R2
		e.Emit(asm.Mov.Imm(asm.R4, size), asm.Mov.Reg(asm.R1, regContext))
		e.Point(asm.R3, asm.RFP, at)
		e.Emit(asm.FnXdpLoadBytes.Call(), asm.JNE.Imm32(asm.R0, 0, failed))
	}
	done, found := e.NewLabel(), e.NewLabel()
	e.Emit(asm.Mov.Reg(regContext, asm.R1), asm.Mov.Reg(asm.R7, asm.R3), asm.Mov.Imm(regMatch, int32(Solicited)))
	copyHeader(ipAt, int32(l.HeaderSize()), done)
	e.Emit(asm.Mov.Reg(asm.R2, asm.R7))
	copyHeader(transportAt, size, done)

	e.Emit(asm.Mov.Imm(regMatch, int32(Stray)))
	e.findSocket(helper, asm.RFP, transportAt-2*l.AddressSize(), done)
	e.Emit(asm.Mov.Reg(regSocket, asm.R0), asm.Mov.Imm(regMatch, int32(Solicited)))
	if !l.UDP {
		e.needListener(found)
		e.Emit(
			asm.Mov.Imm(regMatch, int32(Stray)),
			asm.LoadMem(asm.R0, asm.RFP, transportAt+packet.TCPFlagsAt, asm.Byte), asm.And.Imm(asm.R0, packet.SYN|packet.RST|packet.ACK), asm.JNE.Imm(asm.R0, packet.ACK, found),
			asm.Mov.Imm(regMatch, int32(BadCookie)),
		)
		e.Point(asm.R2, asm.RFP, ipAt)
		e.Point(asm.R4, asm.RFP, transportAt)
		e.Emit(
			asm.Mov.Reg(asm.R1, regSocket), asm.Mov.Imm(asm.R3, int32(l.HeaderSize())), asm.Mov.Imm(asm.R5, packet.TCPSize),
			asm.FnTcpCheckSyncookie.Call(), asm.JNE.Imm32(asm.R0, 0, found),
			asm.Mov.Imm(regMatch, int32(Solicited)),
		)
	}
	e.Bind(found)
	e.releaseSocket()
	e.Bind(done)
	e.Emit(asm.Mov.Reg(asm.R0, regMatch), asm.Return())
	return e.Func
}
