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

// The scratch has room for the longest reply, which is one of DNS.
var scratchMap = reply.NewScratch("baleen_reply", reply.SegmentAt+longestDNS)

const payloadAt = reply.SegmentAt + packet.UDPSize

// Answerable answers 1 if both ends of a packet are single machines, and a reply would find its way back.
// Unlike a SYN cookie, a challenge is also for the packets of guests. So it does not ask whose the destination is.
type Answerable struct{ reply.Family }

func (a Answerable) String() string { return fmt.Sprint("answerable", uint8(a.Family)) }

// Effects implements service.Service.
func (Answerable) Effects() ir.Effects { return ir.Pure }

// Maps implements service.Service.
func (Answerable) Maps() []*service.Map { return []*service.Map{scratchMap} }

// Model implements service.Service.
func (a Answerable) Model(_ *service.State, args []uint32, frame []byte) uint32 {
	if a.IsUnicast(frame, args[0]) {
		return 1
	}
	return 0
}

// Generate implements service.Service.
func (a Answerable) Generate(t *service.Target) *bpfasm.Func {
	e := &reply.Emitter{Emitter: t.Begin(a.String(), 1), Family: a.Family}
	e.Enter(scratchMap, 1, e.No)
	e.Emit(asm.Mov.Imm(reply.RegSize, 0))
	e.CopyRequest(e.No)
	e.NeedUnicast(service.Fact[reply.Host](t), e.No)
	e.Return(1)
	return e.Finish()
}

// Reply turns a request into its challenge, which is no longer. Its second argument is DNS's size or RakNet's MTU.
// The last two are its answers: for success, and for a request that could not be rewritten.
//
// It does not check the request's checksum. A sender could spoil that in order to be spared the challenge.
type Reply struct {
	Kind   Kind
	Family reply.Family
}

func (r Reply) String() string { return fmt.Sprintf("challenge_%s_%d", r.Kind, r.Family) }

// Effects implements service.Service.
func (Reply) Effects() ir.Effects { return ir.RewritesPacket }

// Maps implements service.Service.
func (Reply) Maps() []*service.Map { return []*service.Map{KeysMap, scratchMap} }

// Model implements service.Service.
func (Reply) Model(_ *service.State, args []uint32, _ []byte) uint32 { return args[2] }

// A replier writes a function that rewrites the packet. Its steps build the new segment in the scratch.
type replier struct {
	*reply.Emitter
	target *service.Target
	failed string
}

func newReplier(t *service.Target, name string, family reply.Family, transport reply.Transport, args int) replier {
	e := replier{Emitter: &reply.Emitter{Emitter: t.Begin(name, args), Family: family, Transport: transport}, target: t}
	e.failed = e.NewLabel()
	e.Enter(scratchMap, args, e.failed)
	return e
}

// Generate implements service.Service.
func (r Reply) Generate(t *service.Target) *bpfasm.Func {
	transport := reply.UDP
	if r.Kind == TCP {
		transport = reply.TCP
	}
	e := newReplier(t, r.String(), r.Family, transport, 4)
	longest := [...]func() int16{TCP: e.synACK, DNS: e.truncatedAnswer, A2S: e.a2sChallenge, RakNet: e.rakNetReply}[r.Kind]()
	e.SwapEnds()
	e.complete(longest)
	e.Send(e.failed)
	e.Emit(e.Args[2].Load(asm.R0, asm.RFP), asm.Return())
	e.Bind(e.failed)
	e.Emit(e.Args[3].Load(asm.R0, asm.RFP), asm.Return())
	return e.Func
}

// complete fits the packet to the segment, and writes the lengths and the checksums.
func (e replier) complete(longest int16) {
	e.Resize(e.failed)
	e.WriteIP()
	if e.Transport == reply.UDP {
		e.Emit(asm.Mov.Reg(asm.R0, reply.RegSize), asm.LSh.Imm(asm.R0, 16))
		e.StoreBigEndian(reply.Word(reply.SegmentAt+packet.UDPLengthAt), reply.RegScratch, asm.R0)
	}
	e.WriteChecksum(longest)
}

// beginWithCookie starts a reply of a fixed size, with so many bytes of the request. It leaves the flow's cookie in R0, as it is on the wire.
func (e replier) beginWithCookie(kind Kind, copied, size int16) {
	const epoch = asm.R9
	e.Clear(reply.SegmentAt, reply.SegmentAt+(size+7)&^7)
	e.Emit(asm.Mov.Imm(reply.RegSize, int32(copied)))
	e.CopyRequest(e.failed)
	readEpoch(e.target, e.Emitter.Emitter, epoch)
	e.Emit(
		asm.Mov.Imm(reply.RegSize, int32(size)), asm.Mov.Reg(asm.R1, reply.RegContext), e.Args[0].Load(asm.R2, asm.RFP),
		reply.Word(reply.SegmentAt).Load(asm.R3, reply.RegScratch), asm.HostTo(asm.BE, asm.R3, asm.Word), asm.Mov.Imm(asm.R4, int32(kind)),
	)
	cookie(e.target, e.Emitter.Emitter, e.Family, epoch)
	e.Emit(asm.HostTo(asm.BE, asm.R0, asm.Word))
}

func (e replier) write(at int16, bytes string) {
	for i := range len(bytes) {
		e.Emit(asm.StoreImm(reply.RegScratch, at+int16(i), int64(int8(bytes[i])), asm.Byte))
	}
}

// synACK acknowledges what the client never sent. So the client resets it, with that number, and stays as it was.
func (e replier) synACK() int16 {
	const noOptions = packet.TCPSize / 4 << 4
	e.beginWithCookie(TCP, packet.PortsSize, packet.TCPSize)
	e.Emit(
		reply.Word(reply.SegmentAt+packet.TCPAckAt).Store(reply.RegScratch, asm.R0),
		reply.Word(reply.SegmentAt+packet.TCPSequenceAt).Store(reply.RegScratch, asm.R0),
		reply.Word(reply.SegmentAt+packet.TCPDataOffsetAt).Set(reply.RegScratch, reply.Bytes(noOptions, packet.SYN|packet.ACK, 0xff, 0xff)),
	)
	return packet.TCPSize
}

// A2SHeader begins every query and answer of the Source engine.
const A2SHeader = "\xff\xff\xff\xff"

func (e replier) a2sChallenge() int16 {
	const header = A2SHeader + "A"
	const size = packet.UDPSize + int16(len(header)) + 4
	e.beginWithCookie(A2S, packet.PortsSize, size)
	e.Emit(reply.Word(payloadAt+int16(len(header))).Store(reply.RegScratch, asm.R0))
	e.write(payloadAt, header)
	return size
}
