package lower

import "github.com/baleen-xdp/baleen/internal/ir"

// plainFrames dissects the frames that make up nearly all traffic, whose headers are at fixed offsets: well-formed
// UDP and TCP with at most one tag, and no IP option, extension header or fragment. It calls found once for each of the
// eight kinds, and found must not go on. Any other frame goes to d.bad, to be dissected from the start.
func (d dissector) plainFrames(found func()) {
	d.needOneOf(d.plainIP(etherSize, found), tagTypes, d.bad)
	d.plainIP(etherSize+tagSize, found)
	d.Jump(d.bad)
}

// plainIP takes an IP packet that starts at an offset. For anything else it goes on, and returns the ether type.
func (d dissector) plainIP(network uint32, found func()) *ir.Value {
	start := d.Const(network)
	d.needRoom(start, ipSize+udpSize, d.Length(), d.bad)
	d.Set(d.network, start)
	d.Set(d.tagsEnd, start)
	etherType := d.read(d.Const(network-2), 0, 2)
	d.when(etherType, etherIP, d.bad, func() {
		d.needEqual(d.read(start, 0, 1), 0x45, d.bad)
		d.needNoBit(d.read(start, ipFragmentAt, 2), ipMoreFragments|ipFragmentOffset, d.bad)
		d.addresses(ipAddressAt)
		d.setConst(d.etherType, etherIP)
		d.setConst(d.transport, network+ipSize)
		d.plainTransport(foundIP, d.plus(d.read(start, ipLengthAt, 2), network), ipProtocolAt, found)
	})
	d.when(etherType, etherIP6, d.bad, func() {
		d.needRoom(start, ip6Size+udpSize, d.Length(), d.bad)
		d.needMasked(d.read(start, 0, 1), 0xf0, 0x60, d.bad)
		d.setConst(d.etherType, etherIP6)
		d.setConst(d.transport, network+ip6Size)
		d.plainTransport(foundIP6, d.plus(d.read(start, ip6LengthAt, 2), network+ip6Size), ip6NextAt, found)
	})
	return etherType
}

// plainTransport needs no test for an IP length of 0, which leaves no room for the transport header.
func (d dissector) plainTransport(family uint32, packetEnd *ir.Value, protocolAt uint32, found func()) {
	d.needAtMost(packetEnd, d.Length(), d.bad)
	d.Set(d.networkEnd, packetEnd)
	d.mark(family | foundTransport)
	protocol := d.read(d.Get(d.network), protocolAt, 1)
	d.when(protocol, protoTCP, d.bad, func() {
		d.setConst(d.protocol, protoTCP)
		d.tcp()
		found()
	})
	d.needEqual(protocol, protoUDP, d.bad)
	d.setConst(d.protocol, protoUDP)
	d.udpWithin(d.bad, d.bad)
	if d.tunnels.VXLAN {
		d.Branch(ir.IfEqual, d.Get(d.port[dst]), d.Const(vxlanPort), d.bad, nil)
	}
	found()
}
