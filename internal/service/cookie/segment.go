package cookie

import (
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/packet"
	"github.com/baleen-xdp/baleen/internal/service"
)

// This file judges a TCP segment by the socket that it has found. That a socket exists proves nothing: a forged SYN
// makes one, and ports can be guessed. The proof is a number that only the true receiver has seen.

// regFlags holds the segment's flags.
const regFlags = asm.R7

// segmentReach is how far one segment can move a sequence number, and the largest window of a SYN-ACK.
const segmentReach = 1 << 16

// judgeSegment sets regMatch for regSocket.
func (e looker) judgeSegment(host *Host) {
	done := e.NewLabel()
	inState := func(state int32, judge func()) {
		e.Emit(socketState.Load(asm.R0, regSocket))
		e.Unless(asm.JNE.Imm(asm.R0, state, ""), func() {
			judge()
			e.Emit(asm.Ja.Label(done))
		})
	}
	e.Emit(asm.LoadMem(regFlags, asm.RFP, e.transportAt+packet.TCPFlagsAt, asm.Byte), answer(Unproven))
	inState(stateListen, func() { e.judgeCookie(done) })
	if host.Layout == nil {
		e.Emit(asm.JNE.Imm(asm.R0, stateEstablished, done), answer(Solicited))
	} else {
		if host.ReadsMemory {
			inState(stateRequest, func() { e.judgeRequest(host.Layout, done) })
		}
		e.judgeConnection(host.Layout, done)
	}
	e.Bind(done)
}

// loadNumber loads the segment's sequence or acknowledgement number.
func (e looker) loadNumber(dst asm.Register, at int16) {
	e.Emit(asm.LoadMem(dst, asm.RFP, e.transportAt+at, asm.Word), asm.HostTo(asm.BE, dst, asm.Word))
}

// ifACK runs body if the segment acknowledges anything.
func (e looker) ifACK(body func()) {
	e.Emit(asm.Mov.Reg(asm.R0, regFlags), asm.And.Imm(asm.R0, packet.ACK))
	e.Unless(asm.JEq.Imm(asm.R0, 0, ""), body)
}

// acceptedMap holds the addresses, ports and cookies of the latest valid ACKs, by the cookies' low bits.
//
// A cookie checks only against a client's first sequence number, and a card hands the hook many frames before the
// stack sees any. So a client's second segment can come while there is still nothing but the listener.
var acceptedMap = &service.Map{Spec: service.Array("baleen_accepted", 2*acceptedSlots*acceptedSize/8), Lifetime: service.PerProgram}

const (
	acceptedSlots = 256 // for each family
	acceptedSize  = 2*packet.IPv6AddressSize + packet.PortsSize + 4
)

func (e looker) judgeCookie(done string) {
	e.Emit(answer(Stray), asm.And.Imm(regFlags, packet.SYN|packet.RST|packet.ACK), asm.JNE.Imm(regFlags, packet.ACK, done))
	e.Point(asm.R2, asm.RFP, e.ipAt)
	e.Point(asm.R4, asm.RFP, e.transportAt)
	e.Emit(
		asm.Mov.Reg(asm.R1, regSocket), asm.Mov.Imm(asm.R3, int32(e.HeaderSize())), asm.Mov.Imm(asm.R5, packet.TCPSize),
		asm.FnTcpCheckSyncookie.Call(),
	)
	const slot = asm.R1
	e.loadNumber(asm.R2, packet.TCPAckAt)
	e.Emit(
		acceptedMap.Address(slot, int32(e.AddressSize()/packet.IPv6AddressSize)*acceptedSlots*acceptedSize),
		asm.And.Imm(asm.R2, acceptedSlots-1), asm.Mul.Imm(asm.R2, acceptedSize), asm.Add.Reg(slot, asm.R2),
	)
	words := []int16{e.transportAt + packet.TCPAckAt}
	for at := e.tupleAt(); at <= e.transportAt; at += 4 {
		words = append(words, at)
	}
	e.Unless(asm.JNE.Imm32(asm.R0, 0, ""), func() {
		for i, at := range words {
			e.Emit(asm.LoadMem(asm.R2, asm.RFP, at, asm.Word), asm.StoreMem(slot, int16(4*i), asm.R2, asm.Word))
		}
		e.Emit(answer(Solicited), asm.Ja.Label(done))
	})
	e.Emit(answer(BadCookie))
	for i, at := range words {
		e.Emit(asm.LoadMem(asm.R2, asm.RFP, at, asm.Word), asm.LoadMem(asm.R3, slot, int16(4*i), asm.Word), asm.JNE.Reg(asm.R2, asm.R3, done))
	}
	e.Emit(answer(Solicited))
}

// judgeRequest is for the small socket that a listener makes of a SYN. It reads that by its address, because
// bpf_skc_to_tcp_request_sock refuses those of an MPTCP listener, which is what Go's servers open.
func (e looker) judgeRequest(l *Layout, done string) {
	address, value := e.Keep(regSocket), e.Slot()
	read := func(size asm.Size) { // from the address in R3, into R1
		e.Point(asm.R1, asm.RFP, value.At)
		e.Emit(asm.Mov.Imm(asm.R2, int32(size.Sizeof())), asm.FnProbeReadKernel.Call(), asm.JNE.Imm32(asm.R0, 0, done))
		e.Emit(asm.LoadMem(asm.R1, asm.RFP, value.At, size))
	}
	readField := func(f field) {
		e.Emit(address.Load(asm.R3, asm.RFP), asm.Add.Imm(asm.R3, int32(f.At)))
		read(f.Size)
	}
	// The verifier allows no arithmetic on the pointer to a socket, but does on this copy of it.
	e.Point(asm.R3, asm.RFP, address.At)
	read(asm.DWord)
	e.Emit(address.Store(asm.RFP, asm.R1))

	e.ifACK(func() {
		readField(l.requestSent)
		e.loadNumber(asm.R2, packet.TCPAckAt)
		e.Emit(asm.Sub.Reg32(asm.R2, asm.R1))
		e.Unless(asm.JNE.Imm32(asm.R2, 1, ""), func() { e.Emit(answer(Solicited), asm.Ja.Label(done)) })
	})
	readField(l.requestExpected)
	e.judgeHalfOpen(asm.R1, done)
}

// judgeHalfOpen is for a segment that does not acknowledge the SYN-ACK. A real client sends only one such: the empty
// reset with which it declines the connection. Whoever forged the SYN can forge that too.
func (e looker) judgeHalfOpen(expected asm.Register, done string) {
	e.Emit(answer(Stray), asm.And.Imm(regFlags, packet.SYN|packet.RST), asm.JNE.Imm(regFlags, packet.RST, done))
	e.loadNumber(asm.R0, packet.TCPSequenceAt)
	e.Emit(
		asm.Sub.Reg32(asm.R0, expected), asm.JGT.Imm32(asm.R0, segmentReach, done),
		asm.LoadMem(asm.R0, asm.RFP, e.transportAt+packet.TCPDataOffsetAt, asm.Byte), asm.RSh.Imm(asm.R0, 4), asm.LSh.Imm(asm.R0, 2),
		e.size.Load(asm.R2, asm.RFP), asm.JGT.Reg32(asm.R2, asm.R0, done),
		answer(Unproven),
	)
}

// judgeConnection is for a full socket. Its windows hold every segment whose data the kernel would take, so that a
// real peer cannot slip past a ban. A segment outside them may still be real, such as an old duplicate, or a peer's
// answer from its former connection on the same ports. So only a half-open socket makes it a stray.
func (e looker) judgeConnection(l *Layout, done string) {
	const connection, ahead, expected = asm.R5, asm.R4, asm.R3
	e.Emit(asm.Mov.Reg(asm.R1, regSocket), asm.FnSkcToTcpSock.Call(), asm.JEq.Imm(asm.R0, 0, done), asm.Mov.Reg(connection, asm.R0))
	e.Emit(l.expected.Load(expected, connection))
	unacknowledged := e.NewLabel()
	e.ifACK(func() {
		e.loadNumber(ahead, packet.TCPSequenceAt)
		e.Emit(asm.Sub.Reg32(ahead, expected), socketState.Load(asm.R0, regSocket))
		// The kernel's fast path takes the very next bytes with any old acknowledgement.
		e.Unless(asm.JNE.Imm(asm.R0, stateEstablished, ""), func() {
			e.Unless(asm.JNE.Imm32(ahead, 0, ""), func() { e.Emit(answer(Solicited), asm.Ja.Label(done)) })
		})
		e.needAcknowledgement(l, connection, unacknowledged)
		e.Emit(
			l.window.Load(asm.R0, connection), asm.Add.Imm32(asm.R0, segmentReach),
			asm.Add.Reg32(ahead, asm.R0), asm.LSh.Imm32(asm.R0, 1), asm.JGT.Reg32(ahead, asm.R0, done),
			answer(Solicited), asm.Ja.Label(done),
		)
	})
	e.Bind(unacknowledged)
	e.Emit(socketState.Load(asm.R0, regSocket), asm.JNE.Imm(asm.R0, stateSYNReceived, done))
	e.judgeHalfOpen(expected, done)
}

// needAcknowledgement goes on if the segment acknowledges what RFC 5961 allows. The upper end is what the socket has
// queued, because an answer can come back before the kernel has noted what it sent. It changes R0 to R2.
func (e looker) needAcknowledgement(l *Layout, connection asm.Register, other string) {
	const oldest = asm.R1
	e.Emit(l.peerWindow.Load(asm.R0, connection), l.bytesAcked.Load(asm.R2, connection))
	e.AtMost(asm.R0, asm.R2)
	e.Emit(l.unacknowledged.Load(oldest, connection), asm.Sub.Reg32(oldest, asm.R0))
	e.loadNumber(asm.R0, packet.TCPAckAt)
	e.Emit(
		l.queued.Load(asm.R2, connection), asm.Sub.Reg32(asm.R2, oldest),
		asm.Sub.Reg32(asm.R0, oldest), asm.JGT.Reg32(asm.R0, asm.R2, other),
	)
}
