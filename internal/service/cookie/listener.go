package cookie

import (
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/packet"
	"github.com/baleen-xdp/baleen/internal/service/reply"
)

const (
	maxWindow = 0xffff
	maxScale  = 14
	// plainTimestamps is the value of tcp_timestamps under which the kernel adds no secret offset to its clock.
	plainTimestamps = 2
)

// The registers of readListener.
const (
	regListener  = asm.R4 // struct tcp_sock
	regNamespace = asm.R5 // struct net
)

// readListener works out what the kernel will assume on the final ACK. It reads the sysctls anew for each SYN,
// so that no change to them can leave the hook and the kernel at odds.
func (e offerer) readListener(host *Host, failed string) {
	e.Emit(
		asm.Mov.Reg(asm.R1, regSocket), asm.FnSkcToTcpSock.Call(), asm.JEq.Imm(asm.R0, 0, failed), asm.Mov.Reg(regListener, asm.R0),
		host.Layout.namespace.Load(regNamespace, regListener),
	)
	e.chooseWindow(host)
	e.chooseOptions(host)
}

// chooseWindow follows cookie_v4_check and tcp_select_initial_window. The kernel does not learn the scale that
// the reply gave, but computes it again, and any other would have the client misread every window.
func (e offerer) chooseWindow(host *Host) {
	const space, clamp, spare = asm.R1, asm.R2, asm.R3
	l := host.Layout
	e.fullSpace(l, space, spare)
	e.Emit(l.windowClamp.Load(clamp, regListener))
	e.Unless(asm.JNE.Imm(clamp, 0, ""), func() { e.Emit(asm.Mov.Imm(clamp, maxWindow<<maxScale)) })
	e.Emit(l.userLocks.Load(asm.R0, regListener), asm.And.Imm(asm.R0, l.bufferLock))
	e.Unless(asm.JEq.Imm(asm.R0, 0, ""), func() { e.AtMost(clamp, space) })
	e.AtMost(space, clamp)
	e.Emit(get(spare, mssAt))
	e.Unless(asm.JLE.Reg(space, spare, ""), func() {
		e.Emit(asm.Mov.Reg(asm.R0, space), asm.Mod.Reg32(asm.R0, spare), asm.Sub.Reg32(space, asm.R0))
	})
	e.Emit(asm.Mov.Reg(asm.R0, space))
	e.AtMostImm(asm.R0, maxWindow)
	e.Emit(put(ownWindowAt, asm.R0))

	e.Emit(l.maxBuffer.Load(spare, regNamespace))
	e.AtLeast(space, spare)
	e.Emit(asm.Mov.Imm32(spare, host.MaxSocketBuffer))
	e.AtLeast(space, spare)
	e.AtMost(space, clamp)
	// The scale is the number of bits above the sixteenth, counted without a branch.
	const scale = asm.R2
	e.Emit(asm.Mov.Imm(scale, 0), asm.RSh.Imm(space, 15))
	for _, log := range []int32{3, 2, 1, 0} {
		e.Emit(
			asm.Mov.Imm(asm.R0, 1<<(1<<log)-1), asm.Sub.Reg(asm.R0, space), asm.RSh.Imm(asm.R0, 63), asm.LSh.Imm(asm.R0, log),
			asm.RSh.Reg(space, asm.R0), asm.Add.Reg(scale, asm.R0),
		)
	}
	e.AtMostImm(scale, maxScale)
	e.Emit(put(ownScaleAt, scale))
}

// fullSpace is tcp_full_space: the share of the listener's buffer that is left for data.
func (e offerer) fullSpace(l *Layout, space, spare asm.Register) {
	e.Emit(l.buffer.Load(space, regListener))
	if l.hasScalingRatio {
		e.Emit(l.scalingRatio.Load(spare, regListener), asm.Mul.Reg(space, spare), asm.RSh.Imm(space, 8))
		return
	}
	done := e.NewLabel()
	e.Emit(l.overheadShift.Load(spare, regNamespace))
	e.Unless(asm.JSGT.Imm32(spare, 0, ""), func() { e.Emit(asm.Neg.Imm32(spare, 0), asm.RSh.Reg32(space, spare), asm.Ja.Label(done)) })
	e.Emit(asm.Mov.Reg(asm.R0, space), asm.RSh.Reg32(asm.R0, spare), asm.Sub.Reg32(space, asm.R0))
	e.Bind(done)
}

// chooseOptions clears what the SYN offers and the kernel would refuse.
func (e offerer) chooseOptions(host *Host) {
	l := host.Layout
	dropUnless := func(sysctl field, holds asm.JumpOp, value int32, finding int16) {
		e.Emit(sysctl.Load(asm.R0, regNamespace))
		e.Unless(holds.Imm(asm.R0, value, ""), func() { e.Emit(set(finding, 0)) })
	}
	dropUnless(l.timestamps, asm.JEq, plainTimestamps, hasStampAt)
	dropUnless(l.sack, asm.JNE, 0, sackAt)
	dropUnless(l.windowScaling, asm.JNE, 0, clientScaleAt)
	if host.RoutesSetWindows {
		e.Emit(set(clientScaleAt, 0))
	}

	// RFC 3168 has a SYN ask for ECN with two flags, and not use it yet.
	done, inUse := e.NewLabel(), int32(0x03)
	if e.Family == reply.IPv6 {
		inUse <<= 4
	}
	e.Emit(
		asm.LoadMem(asm.R0, regScratch, tcpAt+packet.TCPFlagsAt, asm.Byte), asm.JLT.Imm(asm.R0, packet.CWR|packet.ECE, done),
		asm.LoadMem(asm.R0, regScratch, e.IPAt()+1, asm.Byte), asm.JSet.Imm(asm.R0, inUse, done),
		l.ecn.Load(asm.R0, regNamespace), put(ecnAt, asm.R0),
	)
	e.Bind(done)
}
