package cookie

import (
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/packet"
	"github.com/baleen-xdp/baleen/internal/service"
	"github.com/baleen-xdp/baleen/internal/service/reply"
)

// scratchMap is where Offer leaves a SYN's headers, and what it has found out, for Reply.
var scratchMap = reply.NewScratch("baleen_syn", scratchSize)

// Offsets in the scratch.
const (
	tcpAt     = reply.SegmentAt
	optionsAt = tcpAt + packet.TCPSize

	// Offer's findings, a word each, which start as 0.
	findingsAt    = tcpAt + 64
	cursorAt      = findingsAt      // in the TCP header, while its options are read
	hasStampAt    = findingsAt + 4  // set if the SYN has a timestamp, and cleared again if the reply may have none
	stampAt       = findingsAt + 8  // as in the packet
	sackAt        = findingsAt + 12 // set if permitted
	clientScaleAt = findingsAt + 16 // 1 more than the client's window scale
	ecnAt         = findingsAt + 20 // set if agreed
	ownScaleAt    = findingsAt + 24
	cookieAt      = findingsAt + 28
	mssAt         = findingsAt + 32
	ownWindowAt   = findingsAt + 36
	scratchSize   = findingsAt + 40
)

// The registers that keep their jobs through a function.
const (
	regContext = reply.RegContext
	regScratch = reply.RegScratch
	regSize    = reply.RegSize // of the TCP header
	regSocket  = asm.R9
)

// An emitter writes one function for one family.
type emitter struct{ *reply.Emitter }

func newEmitter(t *service.Target, name string, family reply.Family, args int) emitter {
	return emitter{&reply.Emitter{Emitter: t.Begin(name, args), Family: family, Transport: reply.TCP}}
}

// get, put and set work on a word of the scratch.
func get(dst asm.Register, at int16) asm.Instruction { return reply.Word(at).Load(dst, regScratch) }
func put(at int16, src asm.Register) asm.Instruction { return reply.Word(at).Store(regScratch, src) }
func set(at int16, value int32) asm.Instruction      { return reply.Word(at).Set(regScratch, value) }

// ifSet runs body if a finding is not 0. The finding is then in R0.
func (e emitter) ifSet(at int16, body func()) {
	e.Emit(get(asm.R0, at))
	e.Unless(asm.JEq.Imm(asm.R0, 0, ""), body)
}

// findSocket leaves in R0 a socket that must be released, or jumps to none. The tuple is both addresses and both ports,
// which the helpers want in the very order in which a packet has them.
func (e emitter) findSocket(helper asm.BuiltinFunc, base asm.Register, tupleAt int16, none string) {
	const currentNamespace = -1
	e.Emit(asm.Mov.Reg(asm.R1, regContext))
	e.Point(asm.R2, base, tupleAt)
	e.Emit(
		asm.Mov.Imm(asm.R3, int32(2*e.AddressSize()+packet.PortsSize)), asm.Mov.Imm(asm.R4, currentNamespace), asm.Mov.Imm(asm.R5, 0),
		helper.Call(), asm.JEq.Imm(asm.R0, 0, none),
	)
}

// socketState is in struct bpf_sock.
var socketState = bpfasm.Field{At: 72, Size: asm.Word}

// The states of a TCP socket.
const (
	stateEstablished = 1
	stateSYNReceived = 3 // of a full socket, after Fast Open or a simultaneous open
	stateListen      = 10
	stateRequest     = 12 // TCP_NEW_SYN_RECV
)

func (e emitter) releaseSocket() { e.Emit(asm.Mov.Reg(asm.R1, regSocket), asm.FnSkRelease.Call()) }
