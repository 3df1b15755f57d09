package cookie

import (
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/packet"
	"github.com/baleen-xdp/baleen/internal/service"
	"github.com/baleen-xdp/baleen/internal/service/reply"
)

// A looker writes Lookup. It puts the two headers side by side on the stack, without what may lie between them in the packet.
type looker struct {
	emitter
	ipAt, transportAt int16
	// size is where the size of the segment is.
	size bpfasm.Field
}

// regMatch holds the answer so far.
const regMatch = asm.R8

func answer(match SocketMatch) asm.Instruction { return asm.Mov.Imm(regMatch, int32(match)) }

// Generate implements service.Service.
func (l Lookup) Generate(t *service.Target) *bpfasm.Func {
	e, host := looker{emitter: newEmitter(t, l.String(), l.Family, 3)}, service.Fact[Host](t)
	if host == nil {
		e.Return(int32(Solicited))
		return e.Func
	}
	e.transportAt = e.Reserve(packet.TCPSize)
	e.ipAt = e.transportAt - l.HeaderSize()
	e.Reserve(l.HeaderSize())
	// Only TCP can prove its source, so UDP has nothing to leave in doubt.
	size, helper, doubtful := int32(packet.TCPSize), asm.FnSkcLookupTcp, Unproven
	if l.UDP {
		size, helper, doubtful = packet.PortsSize, asm.FnSkLookupUdp, Solicited
	} else {
		e.size = e.Keep(asm.R4)
	}
	done := e.NewLabel()
	e.Emit(asm.Mov.Reg(regContext, asm.R1), asm.Mov.Reg(asm.R7, asm.R3), answer(doubtful))
	e.CopyToStack(e.ipAt, asm.R2, int32(l.HeaderSize()), done)
	e.Emit(asm.Mov.Reg(asm.R1, regContext))
	e.CopyToStack(e.transportAt, asm.R7, size, done)

	e.Emit(answer(Stray))
	e.findSocket(helper, asm.RFP, e.tupleAt(), done)
	e.Emit(asm.Mov.Reg(regSocket, asm.R0))
	if l.UDP {
		e.Emit(answer(Solicited))
	} else {
		e.judgeSegment(host)
	}
	e.releaseSocket()
	e.Bind(done)
	if l.Family == reply.IPv6 {
		e.Unless(asm.JLT.Imm(regMatch, int32(Stray), ""), func() { e.excuseLinkLocal(doubtful) })
	}
	e.Emit(asm.Mov.Reg(asm.R0, regMatch), asm.Return())
	return e.Func
}

// tupleAt is where the two addresses and the two ports are.
func (e looker) tupleAt() int16 { return e.transportAt - 2*e.AddressSize() }

// excuseLinkLocal is for an address that means something on one link only. The kernel binds its sockets to the device
// that has that link's addresses, and a lookup from a bond's member, a bridge's port or under a VLAN misses them.
func (e looker) excuseLinkLocal(match SocketMatch) {
	when := func(addressAt int16, mask, value int32) {
		e.Emit(asm.LoadMem(asm.R0, asm.RFP, addressAt, asm.Half), asm.HostTo(asm.BE, asm.R0, asm.Half), asm.And.Imm(asm.R0, mask))
		e.Unless(asm.JNE.Imm(asm.R0, value, ""), func() { e.Emit(answer(match)) })
	}
	source, destination := e.tupleAt(), e.tupleAt()+e.AddressSize()
	when(source, 0xffc0, 0xfe80)
	when(destination, 0xffc0, 0xfe80)
	when(destination, 0xff0f, 0xff02) // multicast, with any flags
}
