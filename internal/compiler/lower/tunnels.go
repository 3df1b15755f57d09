package lower

import (
	"math/bits"

	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
)

const (
	protoIPInIP  = 4
	protoIP6InIP = 41
	protoGRE     = 47

	greSize = 4
	// Each of these flags adds a word to the header: checksum, key, sequence number.
	greOptions = 0x8000 | 0x2000 | 0x1000
	// greUnusual is the routing flag and the version, which change the header's form.
	greUnusual = 0x4000 | 0x0007

	vxlanHasID = 0x08
)

// A tunnelEntry is where the inner packet's dissection starts. Both find the packet at network, and ending at networkEnd.
type tunnelEntry struct{ ethernet, ip ir.Label }

// unwrap dissects the packet inside a tunnel, one level deep, and forgets the outer one. It goes on at once for
// any other packet, and so for a fragment, whose inner packet is not whole.
func (d dissector) unwrap() {
	if d.tunnels == (policy.Tunnels{}) {
		return
	}
	var done ir.Label
	var entry tunnelEntry
	d.needAnyBit(d.Get(d.found), foundTransport, &done)
	d.needNoBit(d.Get(d.found), foundFragment, &done)
	protocol := d.Get(d.protocol)
	if d.tunnels.IPIP {
		d.when(protocol, protoIPInIP, &entry.ip, func() { d.enterTunnel(d.Get(d.transport), d.Const(etherIP)) })
		d.when(protocol, protoIP6InIP, &entry.ip, func() { d.enterTunnel(d.Get(d.transport), d.Const(etherIP6)) })
	}
	if d.tunnels.GRE {
		d.when(protocol, protoGRE, &done, func() { d.gre(&entry) })
	}
	if d.tunnels.VXLAN {
		d.when(protocol, protoUDP, &done, func() { d.vxlan(&entry) })
	}
	d.Jump(&done)

	var inner ir.Label
	d.Bind(&entry.ethernet)
	d.Set(d.frame, d.Get(d.network))
	d.Set(d.frameEnd, d.Get(d.networkEnd))
	d.Set(d.tagsEnd, d.Get(d.network))
	d.forgetOuter(0)
	d.ethernet()
	d.Jump(&inner)
	d.Bind(&entry.ip)
	d.forgetOuter(etherSize)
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
	d.Set(d.length, d.plus(d.Value(ir.Sub, 0, d.Get(d.networkEnd), d.Get(d.network)), missing))
	d.setConst(d.found, foundTunnel)
	d.setConst(d.protocol, noProtocol)
	d.setConst(d.extensions, 0)
	d.setConst(d.port[src], noPort)
	d.setConst(d.port[dst], noPort)
}

// gre goes on if the packet is not one that it can open.
func (d dissector) gre(entry *tunnelEntry) {
	var closed ir.Label
	start, stop := d.Get(d.transport), d.Get(d.networkEnd)
	d.needRoom(start, greSize, stop, d.bad)
	etherType, flags := d.read(start, 2, 2), d.read(start, 0, 2)
	d.needNoBit(flags, greUnusual, &closed)
	d.needOneOf(etherType, []uint32{etherIP, etherIP6, etherBridged}, &closed)
	inner := d.plus(start, greSize)
	for options := uint32(greOptions); options != 0; options &= options - 1 {
		word := d.WithConst(ir.And, d.WithConst(ir.Shr, flags, uint32(bits.TrailingZeros32(options))-2), 4)
		inner = d.Value(ir.Add, 0, inner, word)
	}
	d.needAtMost(inner, stop, d.bad)
	d.enterTunnel(inner, etherType)
	d.Branch(ir.IfEqual, etherType, d.Const(etherBridged), &entry.ethernet, &entry.ip)
	d.Bind(&closed)
}

// vxlan goes on if the packet is not one that it can open.
func (d dissector) vxlan(entry *tunnelEntry) {
	var closed ir.Label
	start, stop := d.Get(d.payload), d.Get(d.payloadEnd)
	d.needEqual(d.Get(d.port[dst]), vxlanPort, &closed)
	d.needRoom(start, tunnelSize, stop, d.bad)
	d.needAnyBit(d.read(start, 0, 1), vxlanHasID, &closed)
	d.enterTunnel(d.plus(start, tunnelSize), d.Const(0))
	d.Set(d.networkEnd, stop)
	d.Jump(&entry.ethernet)
	d.Bind(&closed)
}
