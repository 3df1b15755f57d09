package tcpdump

import (
	"github.com/baleen-xdp/baleen/internal/capture"
	"github.com/baleen-xdp/baleen/internal/compiler/dialect"
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/lang/expr"
	"github.com/baleen-xdp/baleen/internal/packet"
)

const (
	labelSize     = 4
	bottomOfStack = 1
	pppoeSize     = 6
)

// A view is where the headers are for the words still to come. `vlan` and its like change it for all that is written
// after them, whether they match or not.
type view struct {
	link     linkLayer
	linkName string
	// The offsets of the link header, of its type field and of its payload.
	header, typeAt, payloadAt uint32
	labels                    uint32 // between the link header and the network header
	// inTunnel is set if the offsets count from places that differ between packets.
	inTunnel bool
}

// varying holds the numbers that depend on the path taken.
type varying struct {
	header, typeAt, payload ir.Var // what a tunnel adds to the view
	start, stop             ir.Var // for use within one primitive
}

func (f *fixed) newVarying() varying {
	zero := f.Const(0)
	return varying{f.NewVar(zero), f.NewVar(zero), f.NewVar(zero), f.NewVar(zero), f.NewVar(zero)}
}

// take returns a variable and clears it, so that later joins need no phi for it.
func (f *fixed) take(v ir.Var) *ir.Value {
	value := f.Get(v)
	f.Set(v, f.Const(0))
	return value
}

func outermost(link capture.LinkType) view {
	layer := linkLayers[link.Usual()]
	return view{link: layer, linkName: "link type " + link.String(), typeAt: layer.typeAt, payloadAt: layer.size}
}

func (f *fixed) locate(at uint32, inTunnel ir.Var) offset {
	if f.inTunnel {
		return offset{f.Get(inTunnel), at}
	}
	return offset{plus: at}
}

func (f *fixed) linkPayload() offset { return f.locate(f.payloadAt, f.varying.payload) }
func (f *fixed) network() offset     { return f.locate(f.payloadAt+f.labels*labelSize, f.varying.payload) }

func (f *fixed) lastLabelFlags() *ir.Value { return f.load(f.linkPayload(), f.labels*labelSize-2, 1) }

func (f *fixed) enterVLAN(e *expr.VLAN, no *ir.Label) {
	if f.labels > 0 {
		f.refuse("cannot follow `mpls`")
	} else if !f.link.ethernet {
		f.refuseOnLink("an Ethernet header")
	}
	f.NeedOneOf(f.linkType(), dialect.TagTypes, no)
	if e.HasID {
		f.NeedMasked(f.load(f.linkPayload(), 0, 2), packet.VLANIDMask, uint32(e.ID), no)
	}
	f.typeAt += packet.VLANSize
	f.payloadAt += packet.VLANSize
}

func (f *fixed) enter(e *expr.Encapsulation, no *ir.Label) {
	switch e.Kind {
	case expr.MPLS:
		f.enterMPLS(e, no)
	case expr.PPPoE:
		f.enterPPPoE(e, no)
	case expr.Geneve:
		f.enterGeneve(e, no)
	case expr.VXLAN:
		f.enterVXLAN(e, no)
	}
}

func (f *fixed) enterMPLS(e *expr.Encapsulation, no *ir.Label) {
	const labelShift = 12
	switch {
	case f.labels > 0:
		f.NeedNoBit(f.lastLabelFlags(), bottomOfStack, no)
	case f.link.mpls:
		f.needType(packet.EtherMPLS, no)
	default:
		f.refuseOnLink("an Ethernet or PPP header")
	}
	if e.HasID {
		f.NeedMasked(f.load(f.network(), 0, 4), 1<<32-1<<labelShift, e.ID<<labelShift, no)
	}
	f.labels++
}

func (f *fixed) enterPPPoE(e *expr.Encapsulation, no *ir.Label) {
	const sessionAt = 2
	f.needType(packet.EtherPPPoE, no)
	if e.HasID {
		f.NeedEqual(f.load(f.linkPayload(), sessionAt, 2), e.ID, no)
	}
	if f.inTunnel {
		f.Set(f.varying.header, f.Get(f.varying.payload))
		f.Set(f.varying.typeAt, f.Get(f.varying.payload))
	}
	ppp := f.payloadAt + pppoeSize
	f.view = view{link: pppLayer, linkName: "a PPPoE session", header: ppp, typeAt: ppp, payloadAt: ppp + pppLayer.size, inTunnel: f.inTunnel}
}

// needTunnel needs a UDP port, some flags and perhaps a VNI, and returns the tunnel's header.
func (f *fixed) needTunnel(e *expr.Encapsulation, port, flagMask, flags uint32, no *ir.Label) offset {
	const vniAt, vniShift = 4, 8
	f.needTransport([]uint32{packet.ProtoUDP}, no, func(udp offset, no *ir.Label) {
		f.NeedEqual(f.load(udp, dialect.PortAt[dialect.Dst], 2), port, no)
		f.NeedMasked(f.load(udp, packet.UDPSize, 1), flagMask, flags, no)
		if e.HasID {
			f.NeedMasked(f.load(udp, packet.UDPSize+vniAt, 4), 1<<32-1<<vniShift, e.ID<<vniShift, no)
		}
		f.Set(f.varying.start, f.Plus(f.value(udp), packet.UDPSize))
	})
	f.view = view{link: ethernetLayer, linkName: "a tunnel", inTunnel: true}
	return offset{base: f.take(f.varying.start)}
}

func (f *fixed) setInner(header, typeAt, payload *ir.Value) {
	f.Set(f.varying.header, header)
	f.Set(f.varying.typeAt, typeAt)
	f.Set(f.varying.payload, payload)
}

func (f *fixed) setInnerEthernet(at *ir.Value) {
	f.setInner(at, f.Plus(at, packet.EtherTypeAt), f.Plus(at, packet.EtherSize))
}

func (f *fixed) enterVXLAN(e *expr.Encapsulation, no *ir.Label) {
	f.setInnerEthernet(f.Plus(f.needTunnel(e, packet.VXLANPort, 0xff, packet.VXLANHasID, no).base, packet.VXLANSize))
}

func (f *fixed) enterGeneve(e *expr.Encapsulation, no *ir.Label) {
	const versionMask, optionWordsMask, typeAt = 0xc0, 0x3f, 2
	tunnel := f.needTunnel(e, packet.GenevePort, versionMask, 0, no)
	options := f.WithConst(ir.Shl, f.WithConst(ir.And, f.load(tunnel, 0, 1), optionWordsMask), 2)
	inner := f.Plus(f.past(tunnel, options).base, packet.GeneveSize)
	var bare ir.Label
	carried := f.load(tunnel, typeAt, 2)
	f.setInner(inner, f.Plus(tunnel.base, typeAt), inner)
	f.NeedEqual(carried, packet.EtherBridged, &bare)
	f.setInnerEthernet(inner)
	f.Bind(&bare)
}
