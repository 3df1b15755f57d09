package lower

import (
	"encoding/binary"
	"math"

	"github.com/baleen-xdp/baleen/internal/compiler/dialect"
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/lang/expr"
	"github.com/baleen-xdp/baleen/internal/packet"
)

// maxLoadEnd is the last offset that a load can reach, in any engine, because eBPF's direct access ends there.
// Only loopback makes longer frames.
const maxLoadEnd = math.MaxUint16

// dissected is the dialect of policies: primitives read what the dissector found, so tags, options and
// extension headers hide nothing.
type dissected struct {
	dialect.Code
	*headers
	names *names
	// inTurn is set while a rule is written that is in no stage, and so may call services with ordered effects.
	inTurn bool
}

func (d dissected) expressions() dialect.Expressions {
	return dialect.Expressions{Code: d.Code, Primitives: d}
}

func (d dissected) needFound(bits uint32, no *ir.Label) { d.NeedAnyBit(d.Get(d.found), bits, no) }

func (d dissected) Primitive(e expr.Expr, no *ir.Label) {
	switch e := e.(type) {
	case *expr.Protocol:
		d.needProtocol(e.Proto, no)
	case *expr.Carries:
		d.needCarried(e.Proto, e.Number, no)
	case *expr.Address:
		d.NeedAny(len(e.Nets), no, func(i int, no *ir.Label) {
			d.needAddresses(e.Proto, e.Nets[i].Addr.Is6(), no)
			d.NeedEnds(e.Dir, no, func(at dialect.End, no *ir.Label) { d.needAddress(at, e.Nets[i], no) })
		})
	case *expr.AddressSet:
		d.needInSet(e, no)
	case *expr.EtherHost:
		d.NeedEnds(e.Dir, no, func(at dialect.End, no *ir.Label) { d.needMAC(dialect.MACAt[at], e.MAC, no) })
	case *expr.Broadcast:
		d.needMAC(dialect.MACAt[dialect.Dst], [6]byte{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}, no)
	case *expr.Multicast:
		d.needMulticast(e.Proto, no)
	case *expr.Ports:
		d.needFound(portKinds[e.Proto], no)
		d.NeedEnds(e.Dir, no, func(at dialect.End, no *ir.Label) {
			d.NeedBetween(d.Get(d.port[at]), uint32(e.Low), uint32(e.High), no)
		})
	case *expr.VLAN:
		d.NeedEither(no, func(no *ir.Label) { d.needOuterTag(e, no) }, func(no *ir.Label) { d.needTag(e, no) })
	case *expr.Unsolicited:
		d.needUnsolicited(no)
	case *expr.DNSName:
		d.needDNSName(e, no)
	case *expr.DNSType:
		d.needDNSType(e, no)
	case *expr.Known:
		d.needKnown(no)
	case *expr.Fragment:
		d.needFound(foundFragment, no)
	case *expr.PatternSet, *expr.Regex:
		d.needFound(foundPayload, no)
		d.NeedTrue(d.Value(ir.Scan, d.names.database(e), d.Get(d.payload), d.Get(d.payloadEnd)), no)
	default:
		panic(dialect.UnknownNode(e))
	}
}

var portKinds = map[expr.Proto]uint32{
	expr.Unspecified: foundTCPPorts | foundUDPPorts | foundSCTPPorts,
	expr.TCP:         foundTCPPorts, expr.UDP: foundUDPPorts, expr.SCTP: foundSCTPPorts,
}

var networkKinds = map[expr.Proto]uint32{
	expr.Unspecified: foundIP | foundIP6 | foundARP | foundRARP,
	expr.IP:          foundIP, expr.IP6: foundIP6, expr.ARP: foundARP, expr.RARP: foundRARP,
}

// addressKinds returns the headers that a qualifier allows and that hold addresses of one family.
func addressKinds(qualifier expr.Proto, ip6 bool) uint32 {
	if ip6 {
		return networkKinds[qualifier] & foundIP6
	}
	return networkKinds[qualifier] &^ foundIP6
}

func (d dissected) needAddresses(qualifier expr.Proto, ip6 bool, no *ir.Label) {
	d.needFound(addressKinds(qualifier, ip6), no)
	if ip6 {
		d.showRoom(d.Get(d.network), packet.IPv6Size, no)
	}
}

// showRoom tests for bytes that are sure to be there. The verifier cannot tell that from what the dissector has found.
func (d dissected) showRoom(start *ir.Value, size uint32, never *ir.Label) {
	d.NeedRoom(start, size, d.Length(), never)
}

func (d dissected) needProtocol(proto expr.Proto, no *ir.Label) {
	if etherType, isNetwork := dialect.EtherTypes[proto]; isNetwork {
		d.needCarried(expr.Ether, etherType, no)
		return
	}
	d.needCarried(dialect.Transports[proto].Over, dialect.Transports[proto].Number, no)
}

func (d dissected) needCarried(by expr.Proto, number uint32, no *ir.Label) {
	if by == expr.Ether {
		d.NeedEqual(d.Get(d.etherType), number, no)
		return
	}
	if by != expr.Unspecified {
		d.needFound(networkKinds[by], no)
	}
	d.NeedEither(no,
		func(no *ir.Label) {
			if number >= noProtocol {
				d.Jump(no)
			}
			d.NeedEqual(d.Get(d.protocol), number, no)
		},
		func(no *ir.Label) { d.NeedAnyBit(d.Get(d.extensions), extensionBits[number], no) })
}

func (d dissected) needAddress(at dialect.End, net expr.Net, no *ir.Label) {
	d.needNet(net, no, func(word uint32) *ir.Value {
		if net.Addr.Is4() {
			return d.Get(d.address[at])
		}
		return d.Read(d.Get(d.network), dialect.IPv6AddressAt[at]+word, 4)
	})
}

// needNet tests an address that word supplies 32 bits at a time. The last word goes first: it is the one most likely to differ.
func (d dissected) needNet(net expr.Net, no *ir.Label, word func(at uint32) *ir.Value) {
	address, mask := net.Addr.AsSlice(), net.Mask.AsSlice()
	for at := len(address) - 4; at >= 0; at -= 4 {
		if bits := binary.BigEndian.Uint32(mask[at:]); bits != 0 {
			d.NeedMasked(word(uint32(at)), bits, binary.BigEndian.Uint32(address[at:]), no)
		}
	}
}

func (d dissected) needMAC(at uint32, mac [6]byte, no *ir.Label) {
	d.NeedRoom(d.Get(d.frame), at+uint32(len(mac)), d.Get(d.frameEnd), no)
	d.NeedEqual(d.Read(d.Get(d.frame), at+2, 4), binary.BigEndian.Uint32(mac[2:]), no)
	d.NeedEqual(d.Read(d.Get(d.frame), at, 2), uint32(binary.BigEndian.Uint16(mac[:])), no)
}

func (d dissected) needMulticast(proto expr.Proto, no *ir.Label) {
	switch proto {
	case expr.IP:
		d.needFound(foundIP, no)
		d.NeedAtMost(d.Const(224<<24), d.Get(d.address[dialect.Dst]), no)
	case expr.IP6:
		d.needAddresses(proto, true, no)
		d.NeedEqual(d.Read(d.Get(d.network), dialect.IPv6AddressAt[dialect.Dst], 1), 0xff, no)
	default:
		d.NeedRoom(d.Get(d.frame), 1, d.Get(d.frameEnd), no)
		d.NeedAnyBit(d.Read(d.Get(d.frame), dialect.MACAt[dialect.Dst], 1), 1, no)
	}
}

func (d dissected) needTag(e *expr.VLAN, no *ir.Label) {
	if !e.HasID {
		d.NeedRoom(d.Get(d.frame), packet.EtherSize+packet.VLANSize, d.Get(d.tagsEnd), no)
		return
	}
	d.NeedAny(maxTags, no, func(i int, next *ir.Label) {
		tag := d.Plus(d.Get(d.frame), packet.EtherSize+uint32(i)*packet.VLANSize)
		d.NeedRoom(tag, packet.VLANSize, d.Get(d.tagsEnd), no)
		d.showRoom(tag, packet.VLANSize, no)
		d.NeedMasked(d.Read(tag, 0, 2), packet.VLANIDMask, uint32(e.ID), next)
	})
}

func (d dissected) Operand(a expr.Arith, undefined *ir.Label) *ir.Value {
	switch a := a.(type) {
	case *expr.Length:
		return d.Get(d.length)
	case *expr.PayloadLength:
		d.needFound(foundPayload, undefined)
		return d.Value(ir.Sub, 0, d.Get(d.payloadEnd), d.Get(d.payload))
	case *expr.Load:
		offset := d.expressions().Number(a.Offset, undefined)
		if a.Proto == expr.Ether && d.outerTagApart {
			return d.loadAroundTag(offset, uint32(a.Size), undefined)
		}
		start, stop := d.region(a.Proto, undefined)
		return d.loadWithin(start, stop, offset, uint32(a.Size), undefined)
	default:
		panic(dialect.UnknownNode(a))
	}
}

// region returns the bytes that a protocol's name indexes.
func (d dissected) region(proto expr.Proto, absent *ir.Label) (start, stop *ir.Value) {
	if above, isTransport := dialect.Transports[proto]; isTransport {
		d.NeedEqual(d.Get(d.protocol), above.Number, absent)
		if above.Over != expr.Unspecified {
			d.needFound(networkKinds[above.Over], absent)
		}
		d.needFound(foundTransport, absent)
		return d.Get(d.transport), d.Get(d.networkEnd)
	}
	switch proto {
	case expr.Ether:
		return d.Get(d.frame), d.Get(d.frameEnd)
	case expr.Payload:
		d.needFound(foundPayload, absent)
		return d.Get(d.payload), d.Get(d.payloadEnd)
	default:
		d.needProtocol(proto, absent)
		return d.Get(d.network), d.Get(d.networkEnd)
	}
}

func (d dissected) loadWithin(start, stop, offset *ir.Value, size uint32, outside *ir.Label) *ir.Value {
	if offset.IsConst() && offset.Imm < maxLoadEnd-maxHeaderOffset-size {
		d.NeedRoom(start, offset.Imm+size, stop, outside)
		return d.Read(start, offset.Imm, size)
	}
	d.NeedAtMost(offset, d.Const(maxLoadEnd), outside) // or the sum could wrap
	at := d.Value(ir.Add, 0, start, offset)
	d.NeedAtMost(at, d.Const(maxLoadEnd-size), outside)
	d.NeedRoom(at, size, stop, outside)
	return d.Read(at, 0, size)
}
