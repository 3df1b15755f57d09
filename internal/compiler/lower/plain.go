package lower

import (
	"github.com/baleen-xdp/baleen/internal/compiler/dialect"
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/packet"
)

// plainFrames dissects the frames that make up nearly all traffic, whose headers are at fixed offsets: well-formed
// UDP and TCP with at most one tag, and no IP option, extension header or fragment. It calls found once for each of the
// eight kinds, and found must not go on. Any other frame goes to d.bad, to be dissected from the start.
func (d dissector) plainFrames(found func()) {
	d.NeedOneOf(d.plainIP(packet.EtherSize, found), dialect.TagTypes, d.bad)
	d.plainIP(packet.EtherSize+packet.VLANSize, found)
	d.Jump(d.bad)
}

// plainIP takes an IP packet that starts at an offset. For anything else it goes on, and returns the ether type.
func (d dissector) plainIP(network uint32, found func()) *ir.Value {
	start := d.Const(network)
	d.NeedRoom(start, packet.IPv4Size+packet.UDPSize, d.Length(), d.bad)
	d.Set(d.network, start)
	d.Set(d.tagsEnd, start)
	etherType := d.Read(d.Const(network-2), 0, 2)
	d.when(etherType, packet.EtherIPv4, d.bad, func() {
		d.NeedEqual(d.Read(start, 0, 1), 0x45, d.bad)
		d.NeedNoBit(d.Read(start, packet.IPv4FragmentAt, 2), packet.IPv4MoreFragments|packet.IPv4FragmentOffset, d.bad)
		d.addresses(dialect.IPv4AddressAt)
		d.setConst(d.etherType, packet.EtherIPv4)
		d.setConst(d.transport, network+packet.IPv4Size)
		d.plainTransport(foundIP, d.Plus(d.Read(start, packet.IPv4LengthAt, 2), network), packet.IPv4ProtocolAt, found)
	})
	d.when(etherType, packet.EtherIPv6, d.bad, func() {
		d.NeedRoom(start, packet.IPv6Size+packet.UDPSize, d.Length(), d.bad)
		d.NeedMasked(d.Read(start, 0, 1), 0xf0, 0x60, d.bad)
		d.setConst(d.etherType, packet.EtherIPv6)
		d.setConst(d.transport, network+packet.IPv6Size)
		d.plainTransport(foundIP6, d.Plus(d.Read(start, packet.IPv6LengthAt, 2), network+packet.IPv6Size), packet.IPv6NextAt, found)
	})
	return etherType
}

// plainTransport needs no test for an IP length of 0, which leaves no room for the transport header.
func (d dissector) plainTransport(family uint32, packetEnd *ir.Value, protocolAt uint32, found func()) {
	d.NeedAtMost(packetEnd, d.Length(), d.bad)
	d.Set(d.networkEnd, packetEnd)
	d.mark(family | foundTransport)
	protocol := d.Read(d.Get(d.network), protocolAt, 1)
	d.when(protocol, packet.ProtoTCP, d.bad, func() {
		d.setConst(d.protocol, packet.ProtoTCP)
		d.tcp()
		found()
	})
	d.NeedEqual(protocol, packet.ProtoUDP, d.bad)
	d.setConst(d.protocol, packet.ProtoUDP)
	d.udpWithin(d.bad, d.bad)
	if d.tunnels.VXLAN {
		d.Branch(ir.IfEqual, d.Get(d.port[dialect.Dst]), d.Const(packet.VXLANPort), d.bad, nil)
	}
	found()
}
