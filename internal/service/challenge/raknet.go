package challenge

import (
	"fmt"

	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/packet"
	"github.com/baleen-xdp/baleen/internal/service"
	"github.com/baleen-xdp/baleen/internal/service/reply"
)

const rakNetMagic = "\x00\xff\xff\x00\xfe\xfe\xfe\xfe\xfd\xfd\xfd\xfd\x12\x34\x56\x78"

// RakNet's two requests to connect, and the sizes of payloads.
const (
	RakNetRequest1 = "\x05" + rakNetMagic
	RakNetRequest2 = "\x07" + rakNetMagic

	RakNetReplySize = 32
	// The second request with a cookie has the server's address, of either family.
	RakNetShortestAnswer = 39
	RakNetLongestAnswer  = 61
)

// rakNetReply has 0 for the server's GUID, which the server itself gives in the second reply.
func (e replier) rakNetReply() int16 {
	const hasCookieAt, cookieAt, mtuAt = payloadAt + 25, payloadAt + 26, payloadAt + 30
	e.beginWithCookie(RakNet, packet.PortsSize, packet.UDPSize+RakNetReplySize)
	e.Emit(reply.Word(cookieAt).Store(reply.RegScratch, asm.R0), e.Args[1].Load(asm.R0, asm.RFP))
	e.StoreBigEndian(bpfasm.Field{At: mtuAt, Size: asm.Half}, reply.RegScratch, asm.R0)
	e.write(payloadAt, "\x06"+rakNetMagic)
	e.write(hasCookieAt, "\x01")
	return packet.UDPSize + RakNetReplySize
}

// RemoveCookie makes RakNet's second request what it would have been with no challenge. It takes the size of the datagram, and
// its own answer. A datagram with a wrong checksum stays as it is, for the host to drop.
type RemoveCookie struct{ reply.Family }

func (r RemoveCookie) String() string { return fmt.Sprint("remove_cookie", uint8(r.Family)) }

// Effects implements service.Service.
func (RemoveCookie) Effects() ir.Effects { return ir.RewritesPacket }

// Maps implements service.Service.
func (RemoveCookie) Maps() []*service.Map { return []*service.Map{scratchMap} }

// Model implements service.Service.
func (RemoveCookie) Model(_ *service.State, args []uint32, _ []byte) uint32 { return args[2] }

// Generate implements service.Service.
func (r RemoveCookie) Generate(t *service.Target) *bpfasm.Func {
	const removed = 5 // the cookie, and a byte that says that no key follows
	const longest = (packet.UDPSize + RakNetLongestAnswer + 7) &^ 7
	e := newReplier(t, r.String(), r.Family, reply.UDP, 3)
	e.Clear(reply.SegmentAt, reply.SegmentAt+longest+16)
	e.Emit(
		e.Args[1].Load(reply.RegSize, asm.RFP), asm.Mov.Reg32(reply.RegSize, reply.RegSize),
		asm.JLT.Imm(reply.RegSize, packet.UDPSize+RakNetShortestAnswer, e.failed), asm.JGT.Imm(reply.RegSize, longest, e.failed),
	)
	e.CopyRequest(e.failed)
	e.NeedIPChecksum(e.failed)
	e.NeedChecksum(longest, e.failed)
	for at := payloadAt + int16(len(RakNetRequest2)); at < reply.SegmentAt+longest; at += 4 {
		e.Emit(reply.Word(at+removed).Load(asm.R0, reply.RegScratch), reply.Word(at).Store(reply.RegScratch, asm.R0))
	}
	e.Emit(asm.Sub.Imm(reply.RegSize, removed))
	e.complete(longest)
	e.Overwrite(e.failed)
	e.Bind(e.failed)
	e.Emit(e.Args[2].Load(asm.R0, asm.RFP), asm.Return())
	return e.Func
}
