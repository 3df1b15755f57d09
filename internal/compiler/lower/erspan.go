package lower

import (
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/packet"
)

// erspanTypes are the protocols of GRE that hold a mirrored frame.
var erspanTypes = []uint32{packet.EtherERSPAN, packet.EtherERSPAN3}

// Type I has no header. Those of types II and III start with the versions 1 and 2.
const (
	erspan2Version, erspan2Size = 1, 8
	erspan3Version, erspan3Size = 2, 12

	// The last 16 bits of type III say what it holds, and whether a platform's own header comes first.
	erspan3FlagsAt      = 10
	erspan3Content      = 0x7c00
	erspan3Ethernet     = 0 << 10
	erspan3IP           = 2 << 10
	erspan3HasPlatform  = 0x0001
	erspan3PlatformSize = 8
)

// erspan opens what starts after a GRE header, or goes on if it cannot.
func (d dissector) erspan(start, greType, greFlags *ir.Value, entry *tunnelEntry) {
	var hasHeader ir.Label
	d.NeedEqual(greType, packet.EtherERSPAN, &hasHeader)
	d.NeedNoBit(greFlags, greSequence, &hasHeader)
	d.enterTunnel(start, d.Const(0))
	d.Jump(&entry.ethernet)

	var closed ir.Label
	stop := d.Get(d.networkEnd)
	d.Bind(&hasHeader)
	d.NeedRoom(start, erspan2Size, stop, d.bad)
	version := d.WithConst(ir.Shr, d.Read(start, 0, 1), 4)
	d.when(version, erspan2Version, &entry.ethernet, func() { d.enterTunnel(d.Plus(start, erspan2Size), d.Const(0)) })
	d.NeedEqual(version, erspan3Version, &closed)

	d.NeedRoom(start, erspan3Size, stop, d.bad)
	flags := d.Read(start, erspan3FlagsAt, 2)
	platform := d.WithConst(ir.Mul, d.WithConst(ir.And, flags, erspan3HasPlatform), erspan3PlatformSize)
	inner := d.Value(ir.Add, 0, d.Plus(start, erspan3Size), platform)
	d.NeedAtMost(inner, stop, d.bad)
	content := d.WithConst(ir.And, flags, erspan3Content)
	d.when(content, erspan3Ethernet, &entry.ethernet, func() { d.enterTunnel(inner, d.Const(0)) })
	d.NeedEqual(content, erspan3IP, &closed)
	d.NeedRoom(inner, 1, stop, d.bad)
	d.when(d.WithConst(ir.Shr, d.Read(inner, 0, 1), 4), 6, &entry.ip, func() { d.enterTunnel(inner, d.Const(packet.EtherIPv6)) })
	d.enterTunnel(inner, d.Const(packet.EtherIPv4))
	d.Jump(&entry.ip)
	d.Bind(&closed)
}
