package lower

import "github.com/baleen-xdp/baleen/internal/ir"

// plainFrames dissects the frames that make up nearly all traffic, whose headers are at fixed offsets: well-formed
// UDP and TCP with no tag, IP option, extension header or fragment. It calls found once for each of the four kinds,
// and found must not go on. Any other frame goes to d.bad, to be dissected from the start.
func (d dissector) plainFrames(found func()) {
	d.needRoom(d.Const(etherSize+ipSize), udpSize, d.Length(), d.bad)
	start := d.Const(etherSize)
	etherType := d.read(d.Const(0), etherTypeAt, 2)
	d.when(etherType, etherIP, d.bad, func() {
		d.needEqual(d.read(start, 0, 1), 0x45, d.bad)
		d.needNoBit(d.read(start, ipFragmentAt, 2), ipMoreFragments|ipFragmentOffset, d.bad)
		d.addresses(ipAddressAt)
		d.setConst(d.etherType, etherIP)
		d.plainTransport(foundIP, ipSize, d.plus(d.read(start, ipLengthAt, 2), etherSize), ipProtocolAt, found)
	})
	d.needEqual(etherType, etherIP6, d.bad)
	d.needRoom(d.Const(etherSize+ip6Size), udpSize, d.Length(), d.bad)
	d.needMasked(d.read(start, 0, 1), 0xf0, 0x60, d.bad)
	d.setConst(d.etherType, etherIP6)
	d.plainTransport(foundIP6, ip6Size, d.plus(d.read(start, ip6LengthAt, 2), etherSize+ip6Size), ip6NextAt, found)
}

// plainTransport needs no test for an IP length of 0, which leaves no room for the transport header.
func (d dissector) plainTransport(family, headerSize uint32, packetEnd *ir.Value, protocolAt uint32, found func()) {
	d.needAtMost(packetEnd, d.Length(), d.bad)
	d.Set(d.networkEnd, packetEnd)
	d.setConst(d.transport, etherSize+headerSize)
	d.mark(family | foundTransport)
	protocol := d.read(d.Const(etherSize), protocolAt, 1)
	d.when(protocol, protoUDP, d.bad, func() {
		d.setConst(d.protocol, protoUDP)
		d.udpWithin(d.bad, d.bad)
		found()
	})
	d.needEqual(protocol, protoTCP, d.bad)
	d.setConst(d.protocol, protoTCP)
	d.tcp()
	found()
}
