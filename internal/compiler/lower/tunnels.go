package lower

import (
	"math/bits"

	"github.com/baleen-xdp/baleen/internal/compiler/dialect"
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/packet"
)

const (
	greSize     = 4
	greSequence = 0x1000
	// Each of these flags adds a word to the header: checksum, key, sequence number.
	greOptions = 0x8000 | 0x2000 | greSequence
	// greUnusual is the routing flag and the version, which change the header's form.
	greUnusual = 0x4000 | 0x0007
)

// A tunnelEntry is where the inner packet's dissection starts. Both find the packet at network, and ending at networkEnd.
type tunnelEntry struct{ ethernet, ip ir.Label }

// unwrap dissects the packet inside a tunnel, one level deep, and forgets the outer one. It goes on at once for
// any other packet, and so for a fragment, whose inner packet is not whole.
func (d dissector) unwrap() {
	if t := d.tunnels; !t.IPIP && !t.GRE && !t.ERSPAN && !t.VXLAN {
		return
	}
	var done ir.Label
	var entry tunnelEntry
	d.NeedAnyBit(d.Get(d.found), foundTransport, &done)
	d.NeedNoBit(d.Get(d.found), foundFragment, &done)
	protocol := d.Get(d.protocol)
	if d.tunnels.IPIP {
		d.when(protocol, packet.ProtoIPv4, &entry.ip, func() { d.enterTunnel(d.Get(d.transport), d.Const(packet.EtherIPv4)) })
		d.when(protocol, packet.ProtoIPv6, &entry.ip, func() { d.enterTunnel(d.Get(d.transport), d.Const(packet.EtherIPv6)) })
	}
	if d.tunnels.GRE || d.tunnels.ERSPAN {
		d.when(protocol, packet.ProtoGRE, &done, func() { d.gre(&entry) })
	}
	if d.tunnels.VXLAN {
		d.when(protocol, packet.ProtoUDP, &done, func() { d.vxlan(&entry) })
	}
	d.Jump(&done)

	var inner ir.Label
	d.Bind(&entry.ethernet)
	d.Set(d.frame, d.Get(d.network))
	d.Set(d.frameEnd, d.Get(d.networkEnd))
	d.Set(d.tagsEnd, d.Get(d.network))
	d.forgetOuter(0)
	d.ethernet()
	d.pppoe()
	d.Jump(&inner)
	d.Bind(&entry.ip)
	d.forgetOuter(packet.EtherSize)
	d.Bind(&inner)
	d.networkLayer()
	d.Bind(&done)
}

func (d dissector) enterTunnel(start, etherType *ir.Value) {
	d.Set(d.network, start)
	d.Set(d.etherType, etherType)
}

// forgetOuter makes the frame's length what it would be bare, given the size of the link header that the inner packet lacks.
func (d dissector) forgetOuter(missing uint32) {
	d.Set(d.length, d.Plus(d.Value(ir.Sub, 0, d.Get(d.networkEnd), d.Get(d.network)), missing))
	d.setConst(d.found, foundTunnel)
	d.setConst(d.protocol, noProtocol)
	d.setConst(d.extensions, 0)
	d.setConst(d.port[dialect.Src], noPort)
	d.setConst(d.port[dialect.Dst], noPort)
}

// gre goes on if the packet is not one that it can open.
func (d dissector) gre(entry *tunnelEntry) {
	var closed ir.Label
	start, stop := d.Get(d.transport), d.Get(d.networkEnd)
	d.NeedRoom(start, greSize, stop, d.bad)
	etherType, flags := d.Read(start, 2, 2), d.Read(start, 0, 2)
	d.NeedNoBit(flags, greUnusual, &closed)
	var opened []uint32
	if d.tunnels.GRE {
		opened = append(opened, packet.EtherIPv4, packet.EtherIPv6, packet.EtherBridged)
	}
	if d.tunnels.ERSPAN {
		opened = append(opened, erspanTypes...)
	}
	d.NeedOneOf(etherType, opened, &closed)
	inner := d.Plus(start, greSize)
	for options := uint32(greOptions); options != 0; options &= options - 1 {
		word := d.WithConst(ir.And, d.WithConst(ir.Shr, flags, uint32(bits.TrailingZeros32(options))-2), 4)
		inner = d.Value(ir.Add, 0, inner, word)
	}
	d.NeedAtMost(inner, stop, d.bad)
	if d.tunnels.ERSPAN {
		var other ir.Label
		d.NeedOneOf(etherType, erspanTypes, &other)
		d.erspan(inner, etherType, flags, entry)
		d.Jump(&closed)
		d.Bind(&other)
	}
	d.enterTunnel(inner, etherType)
	d.Branch(ir.IfEqual, etherType, d.Const(packet.EtherBridged), &entry.ethernet, &entry.ip)
	d.Bind(&closed)
}

// vxlan goes on if the packet is not one that it can open.
func (d dissector) vxlan(entry *tunnelEntry) {
	var closed ir.Label
	start, stop := d.Get(d.payload), d.Get(d.payloadEnd)
	d.NeedEqual(d.Get(d.port[dialect.Dst]), packet.VXLANPort, &closed)
	d.NeedRoom(start, packet.VXLANSize, stop, d.bad)
	d.NeedAnyBit(d.Read(start, 0, 1), packet.VXLANHasID, &closed)
	d.enterTunnel(d.Plus(start, packet.VXLANSize), d.Const(0))
	d.Set(d.networkEnd, stop)
	d.Jump(&entry.ethernet)
	d.Bind(&closed)
}
