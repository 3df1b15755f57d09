package tcpdump

import (
	"encoding/binary"
	"fmt"
	"math/bits"

	"github.com/baleen-xdp/baleen/internal/capture"
	"github.com/baleen-xdp/baleen/internal/compiler/dialect"
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/lang/expr"
	"github.com/baleen-xdp/baleen/internal/packet"
)

// The LLC addresses that `ether proto` takes in place of an Ether type, and the numbers of ISO.
const (
	sapIP      = 0x06
	sapSTP     = 0x42
	sapIPX     = 0xe0
	sapNetBEUI = 0xf0
	sapISO     = 0xfe
	novellRaw  = 0xffff // where the LLC addresses would be

	isoISIS    = 0x83
	isisTypeAt = 4
)

var otherStacks = map[expr.Proto]uint32{
	expr.AppleTalk: packet.EtherAppleTalk, expr.DECnet: packet.EtherDECnet,
	expr.MOPDL: 0x6001, expr.MOPRC: 0x6002, expr.LAT: 0x6004, expr.SCA: 0x6007,
}

// A linkLayer is all that lowering knows of a link header. Of the zero one it knows nothing.
type linkLayer struct {
	// carries needs the protocol with an Ether type or LLC address.
	carries      func(f *fixed, etherType uint32, no *ir.Label)
	typeAt, size uint32
	// llcSize is what lies between the link header and an ISO packet.
	llcSize        uint32
	ethernet, mpls bool
	// The fields that only a cooked capture has.
	packetType, ifindex field
}

// A field is a place in the link header. Its size is 0 if the header lacks it.
type field struct{ at, size uint32 }

var (
	ethernetLayer = linkLayer{carries: (*fixed).ethernetCarries, typeAt: packet.EtherTypeAt, size: packet.EtherSize, llcSize: 3, ethernet: true, mpls: true}
	pppLayer      = linkLayer{carries: (*fixed).pppCarries, size: 2, mpls: true}

	linkLayers = map[capture.LinkType]linkLayer{
		capture.Ethernet:  ethernetLayer,
		capture.LinuxSLL:  {carries: (*fixed).cookedCarries, typeAt: 14, size: 16, packetType: field{0, 2}},
		capture.LinuxSLL2: {carries: (*fixed).typeIs, size: 20, packetType: field{10, 1}, ifindex: field{4, 4}},
		capture.Raw:       {carries: (*fixed).versionIs},
		capture.IPv4:      {carries: always(packet.EtherIPv4)},
		capture.IPv6:      {carries: always(packet.EtherIPv6)},
		capture.Null:      {carries: familyIs(true), size: 4},
		capture.Loop:      {carries: familyIs(false), size: 4},
	}
)

func (f *fixed) refuseOnLink(needs string) {
	f.refuse(fmt.Sprintf("needs %s, which %s does not have", needs, f.linkName))
}

// needType needs a protocol above the link layer or, after `mpls`, above the last label.
func (f *fixed) needType(etherType uint32, no *ir.Label) {
	switch {
	case f.link.carries == nil:
		f.refuseOnLink("a known link header")
	case f.labels == 0:
		f.link.carries(f, etherType, no)
	case etherType != packet.EtherIPv4 && etherType != packet.EtherIPv6:
		f.refuse("cannot follow `mpls`, after which only IPv4 and IPv6 can be told apart")
	default:
		f.NeedAnyBit(f.lastLabelFlags(), bottomOfStack, no)
		f.versionIs(etherType, no)
	}
}

func (f *fixed) linkType() *ir.Value {
	return f.usually(f.load(f.locate(f.typeAt, f.varying.typeAt), 0, 2), packet.EtherIPv4, packet.EtherIPv4, packet.EtherIPv4, packet.EtherIPv6)
}

func (f *fixed) typeIs(number uint32, no *ir.Label) { f.NeedEqual(f.linkType(), number, no) }

func (f *fixed) versionIs(etherType uint32, no *ir.Label) {
	version, isIP := map[uint32]uint32{packet.EtherIPv4: 0x40, packet.EtherIPv6: 0x60}[etherType]
	if !isIP {
		f.Jump(no)
	}
	f.NeedMasked(f.load(f.network(), 0, 1), 0xf0, version, no)
}

func always(carried uint32) func(*fixed, uint32, *ir.Label) {
	return func(f *fixed, etherType uint32, no *ir.Label) {
		if etherType != carried {
			f.Jump(no)
		}
	}
}

// familyIs reads a loopback header, in which each BSD has its own number for IPv6.
// NULL has the byte order of the machine that wrote it, and no family is another's reverse.
func familyIs(eitherOrder bool) func(*fixed, uint32, *ir.Label) {
	return func(f *fixed, etherType uint32, no *ir.Label) {
		var words []uint32
		for _, family := range map[uint32][]uint32{packet.EtherIPv4: {2}, packet.EtherIPv6: {30, 28, 24}}[etherType] {
			if eitherOrder {
				words = append(words, bits.ReverseBytes32(family))
			}
			words = append(words, family)
		}
		f.NeedAny(len(words), no, func(i int, no *ir.Label) { f.NeedEqual(f.load(offset{}, 0, 4), words[i], no) })
	}
}

var pppProtocols = map[uint32]uint32{
	packet.EtherIPv4: 0x21, sapISO: 0x23, 0x0600: 0x25, packet.EtherDECnet: 0x27, packet.EtherAppleTalk: 0x29, sapIPX: 0x2b, sapSTP: 0x31,
	packet.EtherIPv6: 0x57, packet.EtherMPLS: 0x281,
}

func (f *fixed) pppCarries(etherType uint32, no *ir.Label) {
	if own, ok := pppProtocols[etherType]; ok {
		etherType = own
	}
	f.typeIs(etherType, no)
}

func (f *fixed) needFrameLength(no *ir.Label) {
	f.NeedAtMost(f.linkType(), f.Const(packet.Max8023Length), no)
}

func (f *fixed) ethernetCarries(etherType uint32, no *ir.Label) {
	if etherType != sapIPX {
		f.needTypeOrLLC(etherType, f.needFrameLength, no)
		return
	}
	f.NeedEither(no,
		func(no *ir.Label) { f.typeIs(packet.EtherIPX, no) },
		func(no *ir.Label) {
			f.needFrameLength(no)
			f.NeedEither(no,
				func(no *ir.Label) { f.needSNAP(0, packet.EtherIPX, no) },
				func(no *ir.Label) { f.NeedEqual(f.load(f.linkPayload(), 0, 1), sapIPX, no) },
				func(no *ir.Label) { f.NeedEqual(f.load(f.linkPayload(), 0, 2), novellRaw, no) })
		})
}

func (f *fixed) cookedCarries(etherType uint32, no *ir.Label) {
	const novell, llc = 1, 4 // Linux's numbers for frames with no Ether type
	if etherType != sapIPX {
		f.needTypeOrLLC(etherType, func(no *ir.Label) { f.typeIs(llc, no) }, no)
		return
	}
	f.NeedEither(no,
		func(no *ir.Label) { f.NeedOneOf(f.linkType(), []uint32{packet.EtherIPX, novell}, no) },
		func(no *ir.Label) {
			f.typeIs(llc, no)
			f.NeedEither(no,
				func(no *ir.Label) { f.NeedEqual(f.load(f.linkPayload(), 0, 1), sapIPX, no) },
				func(no *ir.Label) { f.needSNAP(0, packet.EtherIPX, no) })
		})
}

// snapVendors holds the protocols that come under SNAP as well as under their Ether type.
var snapVendors = map[uint32]uint32{packet.EtherAppleTalk: 0x080007, packet.EtherAARP: 0}

func (f *fixed) needTypeOrLLC(number uint32, isLLC dialect.Condition, no *ir.Label) {
	switch vendor, underSNAP := snapVendors[number]; {
	case underSNAP:
		f.NeedEither(no,
			func(no *ir.Label) { f.typeIs(number, no) },
			func(no *ir.Label) {
				isLLC(no)
				f.needSNAP(vendor, number, no)
			})
	case number > packet.Max8023Length:
		f.typeIs(number, no)
	case number == sapIP || number == sapISO || number == sapNetBEUI: // libpcap wants these at both ends
		isLLC(no)
		f.NeedEqual(f.load(f.linkPayload(), 0, 2), number<<8|number, no)
	default:
		isLLC(no)
		f.NeedEqual(f.load(f.linkPayload(), 0, 1), number, no)
	}
}

func (f *fixed) needSNAP(vendor, etherType uint32, no *ir.Label) {
	const snap = 0xaaaa0300
	f.NeedEqual(f.load(f.linkPayload(), 4, 4), vendor<<16|etherType, no)
	f.NeedEqual(f.load(f.linkPayload(), 0, 4), snap|vendor>>16, no)
}

func (f *fixed) needLLC(e *expr.LLC, no *ir.Label) {
	const controlAt = 2
	if !f.link.ethernet {
		f.refuseOnLink("an Ethernet header")
	}
	f.needFrameLength(no)
	f.NeedRelation(expr.NotEqual, f.load(f.linkPayload(), 0, 2), f.Const(novellRaw), no)
	if e.Mask != 0 {
		f.NeedMasked(f.load(f.linkPayload(), controlAt, 1), uint32(e.Mask), uint32(e.Control), no)
	}
}

// ethernetHeader finds the header that holds the addresses. A Geneve packet may have none.
func (f *fixed) ethernetHeader(no *ir.Label) offset {
	if !f.link.ethernet {
		f.refuseOnLink("an Ethernet header")
	}
	if f.inTunnel {
		f.NeedRelation(expr.NotEqual, f.Get(f.varying.header), f.Get(f.varying.payload), no)
	}
	return f.locate(f.header, f.varying.header)
}

func (f *fixed) needMAC(dir expr.Direction, mac [6]byte, no *ir.Label) {
	header := f.ethernetHeader(no)
	f.NeedEnds(dir, no, func(at dialect.End, no *ir.Label) {
		f.NeedEqual(f.load(header, dialect.MACAt[at]+2, 4), binary.BigEndian.Uint32(mac[2:]), no)
		f.NeedEqual(f.load(header, dialect.MACAt[at], 2), uint32(binary.BigEndian.Uint16(mac[:])), no)
	})
}

func (f *fixed) loadField(which field, what string) *ir.Value {
	if which.size == 0 {
		f.refuseOnLink(what)
		return f.Const(0)
	}
	return f.load(offset{}, which.at, which.size)
}

func (f *fixed) needHeading(outbound bool, no *ir.Label) {
	const outgoing = 4
	relation := expr.NotEqual
	if outbound {
		relation = expr.Equal
	}
	f.NeedRelation(relation, f.loadField(f.link.packetType, "the direction of a packet"), f.Const(outgoing), no)
}

// needDECnetHost tries the short and the long routing header, each with and without a byte of padding before it.
func (f *fixed) needDECnetHost(e *expr.DECnetHost, no *ir.Label) {
	const flagsAt, formatMask, onePad = 2, 0x07, 0x81
	formats := []struct {
		flags     uint32
		addressAt [2]uint32
	}{{2, [2]uint32{3, 1}}, {6, [2]uint32{15, 7}}}
	f.needType(packet.EtherDECnet, no)
	f.NeedEnds(e.Dir, no, func(at dialect.End, no *ir.Label) {
		f.NeedAny(2*len(formats), no, func(i int, no *ir.Label) {
			format, padding := formats[i/2], uint32(i%2)
			found := f.load(f.network(), flagsAt, 1+padding)
			f.NeedMasked(found, padding*0xff00|formatMask, padding*onePad<<8|format.flags, no)
			f.NeedEqual(f.load(f.network(), flagsAt+padding+format.addressAt[at], 2), uint32(bits.ReverseBytes16(e.Address)), no)
		})
	})
}
