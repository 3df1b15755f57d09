package lower

import (
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/packet"
)

// pppoe passes the header of a PPPoE session that holds IP. Like a VLAN tag, that belongs to the Ethernet frame, and
// so is no level of tunnels. The version and the code are not tested, because Linux delivers a frame whatever they are.
func (d dissector) pppoe() {
	if !d.tunnels.PPPoE {
		return
	}
	var done, whole, ip ir.Label
	d.NeedEqual(d.Get(d.etherType), packet.EtherPPPoE, &done)
	start, frameEnd := d.Get(d.network), d.Get(d.networkEnd)
	d.NeedRoom(start, packet.PPPoESize, frameEnd, d.bad)
	ppp := d.Plus(start, packet.PPPoESize)
	stop := d.Value(ir.Add, 0, ppp, d.Read(start, packet.PPPoELengthAt, 2))
	tooLong := d.bad
	if d.lenient {
		tooLong = &whole
	}
	d.NeedAtMost(stop, frameEnd, tooLong)
	d.Set(d.networkEnd, stop)
	d.Bind(&whole)

	d.NeedRoom(ppp, 2, d.Get(d.networkEnd), d.bad)
	for _, size := range []uint32{2, 1} { // a sender may leave out the protocol's first byte if that is 0
		protocol := d.Read(ppp, 0, size)
		d.when(protocol, packet.PPPIPv4, &ip, func() { d.enterTunnel(d.Plus(ppp, size), d.Const(packet.EtherIPv4)) })
		d.when(protocol, packet.PPPIPv6, &ip, func() { d.enterTunnel(d.Plus(ppp, size), d.Const(packet.EtherIPv6)) })
	}
	const shortened = 0x0100 // the first byte of a number of two is even
	d.NeedMasked(d.Read(ppp, 0, 2), packet.PPPControl|shortened, packet.PPPControl, &done)
	d.mark(foundPPPControl)
	d.Jump(&done)

	d.Bind(&ip)
	wrapping := d.Value(ir.Add, 0, d.Value(ir.Sub, 0, d.Get(d.network), start), d.Value(ir.Sub, 0, frameEnd, d.Get(d.networkEnd)))
	d.Set(d.length, d.Value(ir.Sub, 0, d.Get(d.length), wrapping))
	d.mark(foundTunnel)
	d.Bind(&done)
}

// needPPPoEUpkeep goes on for a frame that finds, sets up or keeps a session.
func (d dissected) needPPPoEUpkeep(no *ir.Label) {
	d.NeedEither(no,
		func(no *ir.Label) { d.NeedEqual(d.Get(d.etherType), packet.EtherDiscovery, no) },
		func(no *ir.Label) { d.needFound(foundPPPControl, no) })
}
