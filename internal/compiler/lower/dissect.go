package lower

import (
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
)

// How deep the dissector looks. A packet that goes deeper is malformed.
const (
	maxTags       = 4
	maxExtensions = 8
)

// maxHeaderOffset exceeds the offset of any header or payload that the dissector finds, in a tunnel too.
const maxHeaderOffset = 2 * (etherSize + maxTags*tagSize + ip6Size + maxExtensions*2048 + 64)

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
	foundTunnel // the rest is of the inner packet
)

// The protocol and the ports of a packet that has none.
const (
	noProtocol = 1 << 8
	noPort     = 1 << 16
)

// extensionBits gives the IPv6 extension headers that the dissector passes, each with its bit in headers.extensions.
var extensionBits = map[uint32]uint32{protoHopByHop: 1, protoRouting: 2, protoDestOptions: 4, protoFragment: 8, protoAH: 16}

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
	standing                         ir.Var // a cookie.Standing, once a rule has asked

	// outerTagApart is set if frames come without their outer tag, which the offsets then leave out.
	outerTagApart bool
}

func declareHeaders(c code) *headers {
	zero := func() ir.Var { return c.NewVar(c.Const(0)) }
	return &headers{
		frame: zero(), tagsEnd: c.NewVar(c.Const(etherSize)), frameEnd: c.NewVar(c.Length()), length: c.NewVar(c.WireLength()),
		found: zero(), etherType: zero(), network: c.NewVar(c.Const(etherSize)), networkEnd: zero(),
		address: [2]ir.Var{zero(), zero()}, extensions: zero(), protocol: c.NewVar(c.Const(noProtocol)),
		transport: zero(), port: [2]ir.Var{c.NewVar(c.Const(noPort)), c.NewVar(c.Const(noPort))}, payload: zero(), payloadEnd: zero(),
		standing: zero(),
	}
}

// A dissector writes the code that finds a frame's headers. It jumps to bad when the frame is malformed,
// with what it has found until then.
type dissector struct {
	code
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
	d.needEqual(x, is, &other)
	body()
	d.Jump(done)
	d.Bind(&other)
}

// anyFrame dissects whatever comes, and goes on if it is well formed.
func (d dissector) anyFrame() {
	d.Set(d.networkEnd, d.Length())
	d.ethernet()
	d.networkLayer()
	d.unwrap()
}

// networkLayer dissects the bytes from network to networkEnd, of the type in etherType.
func (d dissector) networkLayer() {
	var done, ip ir.Label
	etherType := d.Get(d.etherType)
	d.when(etherType, etherIP, &ip, func() { d.ip(&done) })
	d.when(etherType, etherIP6, &ip, func() { d.ip6(&done) })
	d.when(etherType, etherARP, &done, func() { d.arp(foundARP, &done) })
	d.when(etherType, etherRARP, &done, func() { d.arp(foundRARP, &done) })
	d.Jump(&done)

	d.Bind(&ip)
	d.mark(foundTransport)
	protocol := d.Get(d.protocol)
	d.when(protocol, protoTCP, &done, d.tcp)
	d.when(protocol, protoUDP, &done, d.udp)
	d.when(protocol, protoSCTP, &done, d.sctp)
	d.needEither(&done,
		func(no *ir.Label) { d.needEqual(protocol, protoICMP, no); d.needAnyBit(d.Get(d.found), foundIP, no) },
		func(no *ir.Label) { d.needEqual(protocol, protoICMP6, no); d.needAnyBit(d.Get(d.found), foundIP6, no) })
	d.fixedHeader(icmpSize)
	d.Bind(&done)
}

func (d dissector) ethernet() {
	var untagged ir.Label
	start := d.Get(d.frame)
	d.setConst(d.etherType, 0)
	for tags := range uint32(maxTags + 1) {
		at := etherTypeAt + tags*tagSize
		d.needRoom(start, at+2, d.Get(d.networkEnd), d.bad)
		d.Set(d.network, d.plus(start, at+2))
		d.Set(d.tagsEnd, d.Get(d.network))
		d.Set(d.etherType, d.read(start, at, 2))
		d.needOneOf(d.Get(d.etherType), tagTypes, &untagged)
		if d.outerTagApart && start.Is(0) && tags == maxTags-1 {
			d.needNoOuterTag(d.bad)
		}
	}
	d.Jump(d.bad)
	d.Bind(&untagged)
}

func (d dissector) arp(kind uint32, short *ir.Label) {
	d.needRoom(d.Get(d.network), arpSize, d.Get(d.networkEnd), short)
	d.addresses(arpAddressAt)
	d.mark(kind)
}

func (d dissector) addresses(at [2]uint32) {
	for _, e := range []end{dst, src} {
		d.Set(d.address[e], d.read(d.Get(d.network), at[e], 4))
	}
}

// ip goes on with the transport's offset, or jumps to laterFragment.
func (d dissector) ip(laterFragment *ir.Label) {
	start := d.Get(d.network)
	d.needRoom(start, ipSize, d.Get(d.networkEnd), d.bad)
	d.addresses(ipAddressAt)
	first := d.read(start, 0, 1)
	d.needBetween(first, 0x45, 0x4f, d.bad)
	d.mark(foundIP)
	d.Set(d.protocol, d.read(start, ipProtocolAt, 1))

	var whole ir.Label
	fragment := d.read(start, ipFragmentAt, 2)
	d.needAnyBit(fragment, ipMoreFragments|ipFragmentOffset, &whole)
	d.mark(foundFragment)
	d.Bind(&whole)

	d.ipLength(start, d.read(start, ipLengthAt, 2))
	transport := d.Value(ir.Add, 0, start, d.ipHeaderSize(first))
	d.needAtMost(transport, d.Get(d.networkEnd), d.bad)
	d.needNoBit(fragment, ipFragmentOffset, laterFragment)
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
	d.needAtMost(packetEnd, d.Get(d.networkEnd), tooLong)
	d.Set(d.networkEnd, packetEnd)
	d.Bind(&done)
}

// ip6 goes on with the transport's offset, or jumps to laterFragment.
func (d dissector) ip6(laterFragment *ir.Label) {
	start := d.Get(d.network)
	d.needRoom(start, ip6Size, d.Get(d.networkEnd), d.bad)
	d.Set(d.lengthField, d.read(start, ip6LengthAt, 2))
	next := d.read(start, ip6NextAt, 1)
	d.needBetween(d.read(start, 0, 1), 0x60, 0x6f, d.bad)
	d.mark(foundIP6)
	d.Set(d.protocol, next)
	d.Set(d.transport, d.plus(start, ip6Size))
	d.ipLength(d.Get(d.transport), d.Get(d.lengthField))

	var done ir.Label
	for range maxExtensions {
		d.extension(&done, laterFragment)
	}
	d.needOneOf(d.Get(d.protocol), []uint32{protoHopByHop, protoRouting, protoDestOptions, protoFragment, protoAH}, &done)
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
		d.needRoom(start, extensionSize, d.Get(d.networkEnd), d.bad)
		next := d.Value(ir.Add, 0, start, d.WithConst(ir.Shl, d.plus(d.read(start, 1, 1), extra), shift))
		d.needAtMost(next, d.Get(d.networkEnd), d.bad)
		d.Set(d.protocol, d.read(start, 0, 1))
		d.Set(d.transport, next)
	}

	d.Branch(ir.IfEqual, kind, d.Const(protoUDP), none, nil)
	d.Branch(ir.IfEqual, kind, d.Const(protoTCP), none, nil)
	for _, option := range []uint32{protoHopByHop, protoRouting, protoDestOptions} {
		d.when(kind, option, &options, func() { meet(option) })
	}
	d.when(kind, protoAH, &passed, func() { meet(protoAH); sized(2, 2) })
	d.when(kind, protoFragment, &passed, func() { meet(protoFragment); d.fragmentHeader(start, laterFragment) })
	d.Jump(none)
	d.Bind(&options)
	sized(1, 3)
	d.Bind(&passed)
}

func (d dissector) fragmentHeader(start *ir.Value, laterFragment *ir.Label) {
	var atomic ir.Label
	d.needRoom(start, extensionSize, d.Get(d.networkEnd), d.bad)
	field := d.read(start, 2, 2)
	d.Set(d.protocol, d.read(start, 0, 1))
	d.Set(d.transport, d.plus(start, extensionSize))
	d.needAnyBit(field, ip6FragmentOffset|ip6MoreFragments, &atomic)
	d.mark(foundFragment)
	d.needNoBit(field, ip6FragmentOffset, laterFragment)
	d.Bind(&atomic)
}

// ports reads the ports, and goes on if the fixed header is whole.
func (d dissector) ports(kind, headerSize uint32) {
	start, room := d.Get(d.transport), headerSize
	if d.lenient {
		room = 4
	}
	d.needRoom(start, room, d.Get(d.networkEnd), d.bad)
	for _, e := range []end{dst, src} {
		d.Set(d.port[e], d.read(start, portAt[e], 2))
	}
	d.mark(kind)
	if d.lenient {
		d.needRoom(start, headerSize, d.Get(d.networkEnd), d.bad)
	}
}

func (d dissector) setPayload(start, stop *ir.Value) {
	d.Set(d.payload, start)
	d.Set(d.payloadEnd, stop)
	d.mark(foundPayload)
}

func (d dissector) fixedHeader(size uint32) {
	payload := d.plus(d.Get(d.transport), size)
	d.needAtMost(payload, d.Get(d.networkEnd), d.bad)
	d.setPayload(payload, d.Get(d.networkEnd))
}

func (d dissector) sctp() { d.ports(foundSCTPPorts, sctpSize) }

func (d dissector) tcp() {
	start := d.Get(d.transport)
	d.ports(foundTCPPorts, tcpSize)
	size := d.tcpHeaderSize(d.read(start, tcpOffsetAt, 1))
	d.needAtMost(d.Const(tcpSize), size, d.bad)
	payload := d.Value(ir.Add, 0, start, size)
	d.needAtMost(payload, d.Get(d.networkEnd), d.bad)
	d.setPayload(payload, d.Get(d.networkEnd))
}

func (d dissector) udp() {
	var short, long, toTheEnd, done ir.Label
	d.udpWithin(&short, &long)
	d.Jump(&done)

	d.Bind(&short)
	d.needEqual(d.Get(d.lengthField), 0, d.bad)
	d.needEqual(d.read(d.Get(d.transport), udpLengthAt, 2), 0, d.bad)
	d.Jump(&toTheEnd)

	d.Bind(&long)
	if !d.lenient {
		d.needAnyBit(d.Get(d.found), foundFragment, d.bad)
	}
	d.Bind(&toTheEnd)
	d.setPayload(d.plus(d.Get(d.transport), udpSize), d.Get(d.networkEnd))
	d.Bind(&done)
}

// udpWithin goes on if the UDP length covers the header and stays inside the IP packet.
func (d dissector) udpWithin(short, long *ir.Label) {
	start := d.Get(d.transport)
	d.ports(foundUDPPorts, udpSize)
	length := d.read(start, udpLengthAt, 2)
	d.needAtMost(d.Const(udpSize), length, short)
	payloadEnd := d.Value(ir.Add, 0, start, length)
	d.needAtMost(payloadEnd, d.Get(d.networkEnd), long)
	d.setPayload(d.plus(start, udpSize), payloadEnd)
}
