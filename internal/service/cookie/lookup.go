package cookie

import (
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
)

// Generate implements Service.
func (l Lookup) Generate(b *bpfasm.Builder, host *Host) *bpfasm.Func {
	e := emitter{b.Global(l.String(), bpfasm.Context, bpfasm.Scalar, bpfasm.Scalar), l.Family, b}
	if host == nil {
		e.answer(int32(Solicited))
		return e.Func
	}
	// The two headers are put side by side on the stack, without what may lie between them in the packet.
	const transportAt, regStanding = -24, asm.R8
	ipAt, size, helper := transportAt-l.headerSize(), int32(tcpSize), asm.FnSkcLookupTcp
	if l.UDP {
		size, helper = portsSize, asm.FnSkLookupUdp
	}
	done, found := e.NewLabel(), e.NewLabel()
	e.Emit(asm.Mov.Reg(regContext, asm.R1), asm.Mov.Reg(asm.R7, asm.R3), asm.Mov.Imm(regStanding, int32(Solicited)))
	e.Emit(asm.Mov.Imm(asm.R4, int32(l.headerSize())))
	e.copyBytes(asm.FnXdpLoadBytes, asm.RFP, ipAt, done)
	e.Emit(asm.Mov.Reg(asm.R2, asm.R7), asm.Mov.Imm(asm.R4, size))
	e.copyBytes(asm.FnXdpLoadBytes, asm.RFP, transportAt, done)

	e.Emit(asm.Mov.Imm(regStanding, int32(Stray)))
	e.findSocket(helper, asm.RFP, transportAt-2*l.addressSize(), done)
	e.Emit(asm.Mov.Reg(regSocket, asm.R0), asm.Mov.Imm(regStanding, int32(Solicited)))
	if !l.UDP {
		e.needListener(regSocket, found)
		e.Emit(
			asm.Mov.Imm(regStanding, int32(Stray)),
			asm.LoadMem(asm.R0, asm.RFP, transportAt+flagsAt, asm.Byte), asm.And.Imm(asm.R0, flagSYN|flagRST|flagACK), asm.JNE.Imm(asm.R0, flagACK, found),
			asm.Mov.Imm(regStanding, int32(BadCookie)),
		)
		e.point(asm.R2, asm.RFP, ipAt)
		e.point(asm.R4, asm.RFP, transportAt)
		e.Emit(
			asm.Mov.Reg(asm.R1, regSocket), asm.Mov.Imm(asm.R3, int32(l.headerSize())), asm.Mov.Imm(asm.R5, tcpSize),
			asm.FnTcpCheckSyncookie.Call(), asm.JNE.Imm32(asm.R0, 0, found),
			asm.Mov.Imm(regStanding, int32(Solicited)),
		)
	}
	e.Bind(found)
	e.release(regSocket)
	e.Bind(done)
	e.Emit(asm.Mov.Reg(asm.R0, regStanding), asm.Return())
	return e.Func
}
