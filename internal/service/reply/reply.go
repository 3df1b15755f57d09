// Package reply has what all services that answer a packet have in common, whatever the transport: who may be
// answered, checksums, and turning the request into the reply.
//
// A service works on a copy of the request's headers, in a scratch area of each CPU. A copy serves packets in several
// buffers as well as any, and unlike the stack it holds nothing that the verifier follows. The usual order is:
//
//	Enter, CopyRequest, NeedPeer, NeedLocal, NeedIPChecksum, NeedChecksum    any of which may decline
//	Resize, SwapEnds, WriteIP, the service's own bytes, WriteChecksum, Send
//
// The request must have no IPv4 options and no IPv6 extension headers. The reply keeps its VLAN tags.
package reply

import (
	"encoding/binary"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/packet"
	"github.com/baleen-xdp/baleen/internal/service"
)

// A Family is a version of IP.
type Family uint8

// The families.
const (
	IPv4 Family = 4
	IPv6 Family = 6
)

// HeaderSize is that of the IP header.
func (f Family) HeaderSize() int16 {
	if f == IPv6 {
		return packet.IPv6Size
	}
	return packet.IPv4Size
}

// AddressSize is that of one address. The source and the destination are the last fields of either header.
func (f Family) AddressSize() int16 {
	if f == IPv6 {
		return packet.IPv6AddressSize
	}
	return packet.IPv4AddressSize
}

// A Transport is the protocol of a request and its reply. Its header starts with two ports, and its checksum covers
// the pseudo-header of IP. A segment is that header and any payload.
type Transport struct {
	Protocol   uint8
	ChecksumAt int16
}

// The transports.
var (
	TCP = Transport{packet.ProtoTCP, packet.TCPChecksumAt}
	UDP = Transport{packet.ProtoUDP, packet.UDPChecksumAt}
)

// The scratch starts with the frame's two MAC addresses. Either family's IP header ends at SegmentAt.
// What follows the segment is the service's own.
const (
	macsSize  = 2 * packet.MACSize
	SegmentAt = 56
)

// NewScratch describes a service's scratch, which must start with room for its longest segment at SegmentAt.
func NewScratch(name string, size uint32) *service.Map {
	return &service.Map{
		Spec:     ebpf.MapSpec{Name: name, Type: ebpf.PerCPUArray, KeySize: 4, ValueSize: size, MaxEntries: 1},
		Lifetime: service.PerProgram,
	}
}

// The registers that keep their jobs through a function. Methods may change R0 to R5.
const (
	RegContext = asm.R6
	RegScratch = asm.R7
	// RegSize is the size of the segment: first the request's, and then the reply's. The service sets it.
	RegSize = asm.R8
)

// An Emitter writes one function for one family. The function's first argument is the offset of the IP header.
type Emitter struct {
	*bpfasm.Emitter
	Family
	Transport
	// Args are where Enter has put the function's arguments, on the stack.
	Args []bpfasm.Field
	// Spare is a slot of the stack that any step may use for a moment.
	Spare bpfasm.Field
}

// Enter keeps the context and so many arguments, and finds the scratch.
func (e *Emitter) Enter(scratch *service.Map, args int, failed string) {
	e.Emit(asm.Mov.Reg(RegContext, asm.R1))
	for i := range args {
		e.Args = append(e.Args, e.Keep(asm.R2+asm.Register(i)))
	}
	e.Spare = e.Slot()
	e.Emit(asm.StoreImm(asm.RFP, e.Spare.At, 0, asm.Word))
	e.Lookup(scratch.Name(), e.Spare.At, failed)
	e.Emit(asm.Mov.Reg(RegScratch, asm.R0))
}

func (e *Emitter) loadNetworkOffset(dst asm.Register) asm.Instruction {
	return e.Args[0].Load(dst, asm.RFP)
}

// IPAt is where the IP header starts in the scratch.
func (e *Emitter) IPAt() int16 { return SegmentAt - e.HeaderSize() }

// SourceAt is where the source address is in the scratch. The destination address and both ports follow it.
func (e *Emitter) SourceAt() int16 { return SegmentAt - 2*e.AddressSize() }

func (e *Emitter) destinationAt() int16 { return SegmentAt - e.AddressSize() }

// Word is the 32 bits at an offset of the scratch.
func Word(at int16) bpfasm.Field { return bpfasm.Field{At: at, Size: asm.Word} }

// Bytes is the constant that stores these four bytes in this order.
func Bytes(a, b, c, d byte) int32 { return int32(binary.NativeEndian.Uint32([]byte{a, b, c, d})) }

// Clear zeroes the scratch between two offsets. The first is a multiple of 4, and the second of 8. It changes only R0.
func (e *Emitter) Clear(from, to int16) {
	e.Emit(asm.Mov.Imm(asm.R0, 0))
	if from%8 != 0 {
		e.Emit(Word(from).Store(RegScratch, asm.R0))
		from += 4
	}
	for ; from < to; from += 8 {
		e.Emit(asm.StoreMem(RegScratch, from, asm.R0, asm.DWord))
	}
}

// CopyRequest copies the MAC addresses, the IP header and RegSize bytes of the segment to the scratch.
// The verifier must know bounds for RegSize.
func (e *Emitter) CopyRequest(failed string) {
	e.Emit(e.loadNetworkOffset(asm.R2))
	e.Point(asm.R4, RegSize, e.HeaderSize())
	e.transfer(asm.FnXdpLoadBytes, e.IPAt(), failed)
	if e.Builder.Hook == bpfasm.XDPFrags {
		e.transferMACs(asm.FnXdpLoadBytes, failed)
		return
	}
	e.pointAtMACs(failed)
	e.copyMACs(RegScratch, asm.R1)
}

func (e *Emitter) transferMACs(helper asm.BuiltinFunc, failed string) {
	e.Emit(asm.Mov.Imm(asm.R2, 0), asm.Mov.Imm(asm.R4, macsSize), asm.Mov.Imm(asm.R5, 0))
	e.transfer(helper, 0, failed)
}

// transfer calls a helper that moves R4 bytes between offset R2 of the packet and the scratch.
func (e *Emitter) transfer(helper asm.BuiltinFunc, at int16, failed string) {
	e.Emit(asm.Mov.Reg(asm.R1, RegContext))
	e.Point(asm.R3, RegScratch, at)
	e.Emit(helper.Call(), asm.JNE.Imm32(asm.R0, 0, failed))
}

// pointAtMACs points R1 at the frame, whose first bytes direct access reaches, except at XDP with frags.
func (e *Emitter) pointAtMACs(failed string) {
	e.Emit(bpfasm.LoadData(asm.R1, RegContext), bpfasm.LoadDataEnd(asm.R2, RegContext))
	e.Point(asm.R0, asm.R1, macsSize)
	e.Emit(asm.JGT.Reg(asm.R0, asm.R2, failed))
}

func (e *Emitter) copyMACs(to, from asm.Register) {
	e.Emit(
		asm.LoadMem(asm.R0, from, 0, asm.DWord), asm.StoreMem(to, 0, asm.R0, asm.DWord),
		asm.LoadMem(asm.R0, from, 8, asm.Word), asm.StoreMem(to, 8, asm.R0, asm.Word),
	)
}
