package lower

import (
	"github.com/baleen-xdp/baleen/internal/compiler/dialect"
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/packet"
)

// How deep the dissector looks. A packet that goes deeper is malformed.
const (
	maxTags       = 4
	maxExtensions = 8
)

// maxHeaderOffset exceeds the offset of any header or payload that the dissector finds, in a tunnel too.
const maxHeaderOffset = 2 * (packet.EtherSize + maxTags*packet.VLANSize + packet.IPv6Size + maxExtensions*2048 + 64)

// Bits of headers.found.
const (
	foundIP   = 1 << iota // the fixed header is whole
	foundIP6              // likewise
	foundARP              // likewise
	foundRARP             // likewise
	foundFragment
	foundTransport // the offset is known: this is no later fragment
	foundTCPPorts
	foundUDPPorts
	foundSCTPPorts
	foundPayload
	foundTunnel     // the rest is of the inner packet
	foundPPPControl // a frame of a PPPoE session that runs the link
)

// The protocol and the ports of a packet that has none.
const (
	noProtocol = 1 << 8
	noPort     = 1 << 16
)

// extensionBits gives the IPv6 extension headers that the dissector passes, each with its bit in headers.extensions.
var extensionBits = map[uint32]uint32{packet.ProtoHopByHop: 1, packet.ProtoRouting: 2, packet.ProtoDestOptions: 4, packet.ProtoFragment: 8, packet.ProtoAH: 16}

// headers is what the dissector learns of a frame. The offsets are in order, and none is past the frame's end.
// What a policy does not use, the optimizer removes.
type headers struct {
	found ir.Var
	// The Ethernet frame is the outer one, unless a tunnel holds another. length is `len`.
	frame, tagsEnd, frameEnd, length ir.Var
	etherType                        ir.Var // after the tags
	network                          ir.Var
	networkEnd                       ir.Var    // of the IP packet; else of the frame
	address                          [2]ir.Var // IPv4 or ARP
	extensions                       ir.Var
	protocol                         ir.Var
	transport                        ir.Var
	port                             [2]ir.Var
	payload                          ir.Var
	payloadEnd                       ir.Var
	socketMatch                      ir.Var // a cookie.SocketMatch, once a rule has asked
	// scope is the known.Scope of the route, trusts the answer of the last call that trusted, and standing what needKnown has found.
	scope, trusts, standing ir.Var
	dnsType                 ir.Var // the answer of dnsname.Type, likewise

	// outerTagApart is set if frames come without their outer tag, which the offsets then leave out.
	outerTagApart bool
}

func declareHeaders(c dialect.Code) *headers {
	zero := func() ir.Var { return c.NewVar(c.Const(0)) }
	return &headers{
		frame: zero(), tagsEnd: c.NewVar(c.Const(packet.EtherSize)), frameEnd: c.NewVar(c.Length()), length: c.NewVar(c.WireLength()),
		found: zero(), etherType: zero(), network: c.NewVar(c.Const(packet.EtherSize)), networkEnd: zero(),
		address: [2]ir.Var{zero(), zero()}, extensions: zero(), protocol: c.NewVar(c.Const(noProtocol)),
		transport: zero(), port: [2]ir.Var{c.NewVar(c.Const(noPort)), c.NewVar(c.Const(noPort))}, payload: zero(), payloadEnd: zero(),
		socketMatch: zero(), scope: zero(), trusts: zero(), standing: zero(), dnsType: c.NewVar(c.Const(typeNotAsked)),
	}
}

// A dissector writes the code that finds a frame's headers. It jumps to bad when the frame is malformed,
// with what it has found until then.
type dissector struct {
	dialect.Code
	*headers
	bad *ir.Label
	// lenient cuts a length that is too long to what there is, and goes on.
	lenient bool
	tunnels policy.Tunnels
	// lengthField is the IP header's own length, which is 0 under segmentation offload.
	lengthField ir.Var
}

func (d dissector) mark(bits uint32) { d.Set(d.found, d.WithConst(ir.Or, d.Get(d.found), bits)) }

func (d dissector) setConst(v ir.Var, value uint32) { d.Set(v, d.Const(value)) }

// when runs body if x is the given constant, and then jumps to done.
func (d dissector) when(x *ir.Value, is uint32, done *ir.Label, body func()) {
	var other ir.Label
	d.NeedEqual(x, is, &other)
	body()
	d.Jump(done)
	d.Bind(&other)
}

// anyFrame dissects whatever comes, and goes on if it is well formed.
func (d dissector) anyFrame() {
	d.Set(d.networkEnd, d.Length())
	d.ethernet()
	d.pppoe()
	d.networkLayer()
	d.unwrap()
}

// networkLayer dissects the bytes from network to networkEnd, of the type in etherType.
func (d dissector) networkLayer() {
	var done, ip ir.Label
	etherType := d.Get(d.etherType)
	d.when(etherType, packet.EtherIPv4, &ip, func() { d.ip(&done) })
	d.when(etherType, packet.EtherIPv6, &ip, func() { d.ip6(&done) })
	d.when(etherType, packet.EtherARP, &done, func() { d.arp(foundARP, &done) })
	d.when(etherType, packet.EtherRARP, &done, func() { d.arp(foundRARP, &done) })
	d.Jump(&done)

	d.Bind(&ip)
	d.mark(foundTransport)
	protocol := d.Get(d.protocol)
	d.when(protocol, packet.ProtoTCP, &done, d.tcp)
	d.when(protocol, packet.ProtoUDP, &done, d.udp)
	d.when(protocol, packet.ProtoSCTP, &done, d.sctp)
	d.NeedEither(&done,
		func(no *ir.Label) {
			d.NeedEqual(protocol, packet.ProtoICMP, no)
			d.NeedAnyBit(d.Get(d.found), foundIP, no)
		},
		func(no *ir.Label) {
			d.NeedEqual(protocol, packet.ProtoICMP6, no)
			d.NeedAnyBit(d.Get(d.found), foundIP6, no)
		})
	d.fixedHeader(packet.ICMPSize)
	d.Bind(&done)
}

func (d dissector) ethernet() {
	var untagged ir.Label
	start := d.Get(d.frame)
	d.setConst(d.etherType, 0)
	for tags := range uint32(maxTags + 1) {
		at := packet.EtherTypeAt + tags*packet.VLANSize
		d.NeedRoom(start, at+2, d.Get(d.networkEnd), d.bad)
		d.Set(d.network, d.Plus(start, at+2))
		d.Set(d.tagsEnd, d.Get(d.network))
		d.Set(d.etherType, d.Read(start, at, 2))
		d.NeedOneOf(d.Get(d.etherType), dialect.TagTypes, &untagged)
		if d.outerTagApart && start.Is(0) && tags == maxTags-1 {
			d.needNoOuterTag(d.bad)
		}
	}
	d.Jump(d.bad)
	d.Bind(&untagged)
}

func (d dissector) arp(kind uint32, short *ir.Label) {
	d.NeedRoom(d.Get(d.network), packet.ARPSize, d.Get(d.networkEnd), short)
	d.addresses(dialect.ARPAddressAt)
	d.mark(kind)
}

func (d dissector) addresses(at [2]uint32) {
	for _, e := range []dialect.End{dialect.Dst, dialect.Src} {
		d.Set(d.address[e], d.Read(d.Get(d.network), at[e], 4))
	}
}

// ip goes on with the transport's offset, or jumps to laterFragment.
func (d dissector) ip(laterFragment *ir.Label) {
	start := d.Get(d.network)
	d.NeedRoom(start, packet.IPv4Size, d.Get(d.networkEnd), d.bad)
	d.addresses(dialect.IPv4AddressAt)
	first := d.Read(start, 0, 1)
	d.NeedBetween(first, 0x45, 0x4f, d.bad)
	d.mark(foundIP)
	d.Set(d.protocol, d.Read(start, packet.IPv4ProtocolAt, 1))

	var whole ir.Label
	fragment := d.Read(start, packet.IPv4FragmentAt, 2)
	d.NeedAnyBit(fragment, packet.IPv4MoreFragments|packet.IPv4FragmentOffset, &whole)
	d.mark(foundFragment)
	d.Bind(&whole)

	d.ipLength(start, d.Read(start, packet.IPv4LengthAt, 2))
	transport := d.Value(ir.Add, 0, start, d.IPHeaderSize(first))
	d.NeedAtMost(transport, d.Get(d.networkEnd), d.bad)
	d.NeedNoBit(fragment, packet.IPv4FragmentOffset, laterFragment)
	d.Set(d.transport, transport)
}

// ipLength ends the IP packet at length bytes from an offset. Until then it ends with what carries it.
func (d dissector) ipLength(from, length *ir.Value) {
	var done ir.Label
	tooLong := d.bad
	if d.lenient {
		tooLong = &done
	}
	d.Set(d.lengthField, length)
	d.Branch(ir.IfEqual, length, d.Const(0), &done, nil)
	packetEnd := d.Value(ir.Add, 0, from, length)
	d.NeedAtMost(packetEnd, d.Get(d.networkEnd), tooLong)
	d.Set(d.networkEnd, packetEnd)
	d.Bind(&done)
}

// ip6 goes on with the transport's offset, or jumps to laterFragment.
func (d dissector) ip6(laterFragment *ir.Label) {
	start := d.Get(d.network)
	d.NeedRoom(start, packet.IPv6Size, d.Get(d.networkEnd), d.bad)
	d.Set(d.lengthField, d.Read(start, packet.IPv6LengthAt, 2))
	next := d.Read(start, packet.IPv6NextAt, 1)
	d.NeedBetween(d.Read(start, 0, 1), 0x60, 0x6f, d.bad)
	d.mark(foundIP6)
	d.Set(d.protocol, next)
	d.Set(d.transport, d.Plus(start, packet.IPv6Size))
	d.ipLength(d.Get(d.transport), d.Get(d.lengthField))

	var done ir.Label
	for range maxExtensions {
		d.extension(&done, laterFragment)
	}
	d.NeedOneOf(d.Get(d.protocol), []uint32{packet.ProtoHopByHop, packet.ProtoRouting, packet.ProtoDestOptions, packet.ProtoFragment, packet.ProtoAH}, &done)
	d.Jump(d.bad)
	d.Bind(&done)
}

// extension passes one IPv6 extension header, or jumps to none.
func (d dissector) extension(none, laterFragment *ir.Label) {
	var options, passed ir.Label
	start, kind := d.Get(d.transport), d.Get(d.protocol)
	meet := func(kind uint32) {
		d.Set(d.extensions, d.WithConst(ir.Or, d.Get(d.extensions), extensionBits[kind]))
	}
	// sized passes a header whose second byte, plus extra, counts units of 1<<shift bytes.
	sized := func(extra, shift uint32) {
		d.NeedRoom(start, packet.IPv6ExtensionSize, d.Get(d.networkEnd), d.bad)
		next := d.Value(ir.Add, 0, start, d.WithConst(ir.Shl, d.Plus(d.Read(start, 1, 1), extra), shift))
		d.NeedAtMost(next, d.Get(d.networkEnd), d.bad)
		d.Set(d.protocol, d.Read(start, 0, 1))
		d.Set(d.transport, next)
	}

	d.Branch(ir.IfEqual, kind, d.Const(packet.ProtoUDP), none, nil)
	d.Branch(ir.IfEqual, kind, d.Const(packet.ProtoTCP), none, nil)
	for _, option := range []uint32{packet.ProtoHopByHop, packet.ProtoRouting, packet.ProtoDestOptions} {
		d.when(kind, option, &options, func() { meet(option) })
	}
	d.when(kind, packet.ProtoAH, &passed, func() { meet(packet.ProtoAH); sized(2, 2) })
	d.when(kind, packet.ProtoFragment, &passed, func() { meet(packet.ProtoFragment); d.fragmentHeader(start, laterFragment) })
	d.Jump(none)
	d.Bind(&options)
	sized(1, 3)
	d.Bind(&passed)
}

func (d dissector) fragmentHeader(start *ir.Value, laterFragment *ir.Label) {
	var atomic ir.Label
	d.NeedRoom(start, packet.IPv6ExtensionSize, d.Get(d.networkEnd), d.bad)
	field := d.Read(start, 2, 2)
	d.Set(d.protocol, d.Read(start, 0, 1))
	d.Set(d.transport, d.Plus(start, packet.IPv6ExtensionSize))
	d.NeedAnyBit(field, packet.IPv6FragmentOffset|packet.IPv6MoreFragments, &atomic)
	d.mark(foundFragment)
	d.NeedNoBit(field, packet.IPv6FragmentOffset, laterFragment)
	d.Bind(&atomic)
}

// ports reads the ports, and goes on if the fixed header is whole.
func (d dissector) ports(kind, headerSize uint32) {
	start, room := d.Get(d.transport), headerSize
	if d.lenient {
		room = 4
	}
	d.NeedRoom(start, room, d.Get(d.networkEnd), d.bad)
	for _, e := range []dialect.End{dialect.Dst, dialect.Src} {
		d.Set(d.port[e], d.Read(start, dialect.PortAt[e], 2))
	}
	d.mark(kind)
	if d.lenient {
		d.NeedRoom(start, headerSize, d.Get(d.networkEnd), d.bad)
	}
}

func (d dissector) setPayload(start, stop *ir.Value) {
	d.Set(d.payload, start)
	d.Set(d.payloadEnd, stop)
	d.mark(foundPayload)
}

func (d dissector) fixedHeader(size uint32) {
	payload := d.Plus(d.Get(d.transport), size)
	d.NeedAtMost(payload, d.Get(d.networkEnd), d.bad)
	d.setPayload(payload, d.Get(d.networkEnd))
}

func (d dissector) sctp() { d.ports(foundSCTPPorts, packet.SCTPSize) }

func (d dissector) tcp() {
	start := d.Get(d.transport)
	d.ports(foundTCPPorts, packet.TCPSize)
	size := d.TCPHeaderSize(d.Read(start, packet.TCPDataOffsetAt, 1))
	d.NeedAtMost(d.Const(packet.TCPSize), size, d.bad)
	payload := d.Value(ir.Add, 0, start, size)
	d.NeedAtMost(payload, d.Get(d.networkEnd), d.bad)
	d.setPayload(payload, d.Get(d.networkEnd))
}

func (d dissector) udp() {
	var short, long, toTheEnd, done ir.Label
	d.udpWithin(&short, &long)
	d.Jump(&done)

	d.Bind(&short)
	d.NeedEqual(d.Get(d.lengthField), 0, d.bad)
	d.NeedEqual(d.Read(d.Get(d.transport), packet.UDPLengthAt, 2), 0, d.bad)
	d.Jump(&toTheEnd)

	d.Bind(&long)
	if !d.lenient {
		d.NeedAnyBit(d.Get(d.found), foundFragment, d.bad)
	}
	d.Bind(&toTheEnd)
	d.setPayload(d.Plus(d.Get(d.transport), packet.UDPSize), d.Get(d.networkEnd))
	d.Bind(&done)
}

// udpWithin goes on if the UDP length covers the header and stays inside the IP packet.
func (d dissector) udpWithin(short, long *ir.Label) {
	start := d.Get(d.transport)
	d.ports(foundUDPPorts, packet.UDPSize)
	length := d.Read(start, packet.UDPLengthAt, 2)
	d.NeedAtMost(d.Const(packet.UDPSize), length, short)
	payloadEnd := d.Value(ir.Add, 0, start, length)
	d.NeedAtMost(payloadEnd, d.Get(d.networkEnd), long)
	d.setPayload(d.Plus(start, packet.UDPSize), payloadEnd)
}
