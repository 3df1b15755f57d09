package lower

import (
	"encoding/binary"
	"math"

	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/lang/expr"
)

// maxLoadEnd is the last offset that a load can reach, in any engine, because eBPF's direct access ends there.
// Only loopback makes longer frames.
const maxLoadEnd = math.MaxUint16

// dissected is the dialect of policies: primitives read what the dissector found, so tags, options and
// extension headers hide nothing.
type dissected struct {
	code
	*headers
	names *names
}

func (d dissected) expressions() expressions { return expressions{d.code, d} }

func (d dissected) needFound(bits uint32, no *ir.Label) { d.needAnyBit(d.Get(d.found), bits, no) }

func (d dissected) primitive(e expr.Expr, no *ir.Label) {
	switch e := e.(type) {
	case *expr.Protocol:
		d.needProtocol(e.Proto, no)
	case *expr.Carries:
		d.needCarried(e.Proto, e.Number, no)
	case *expr.Address:
		d.needAny(len(e.Nets), no, func(i int, no *ir.Label) {
			d.needAddresses(e.Proto, e.Nets[i].Addr.Is6(), no)
			d.needEnds(e.Dir, no, func(at end, no *ir.Label) { d.needAddress(at, e.Nets[i], no) })
		})
	case *expr.AddressSet:
		d.needInSet(e, no)
	case *expr.EtherHost:
		d.needEnds(e.Dir, no, func(at end, no *ir.Label) { d.needMAC(macAt[at], e.MAC, no) })
	case *expr.Broadcast:
		d.needMAC(macAt[dst], [6]byte{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}, no)
	case *expr.Multicast:
		d.needMulticast(e.Proto, no)
	case *expr.Ports:
		d.needFound(portKinds[e.Proto], no)
		d.needEnds(e.Dir, no, func(at end, no *ir.Label) { d.needBetween(d.Get(d.port[at]), uint32(e.Low), uint32(e.High), no) })
	case *expr.VLAN:
		d.needEither(no, func(no *ir.Label) { d.needOuterTag(e, no) }, func(no *ir.Label) { d.needTag(e, no) })
	case *expr.Unsolicited:
		d.needUnsolicited(no)
	case *expr.Fragment:
		d.needFound(foundFragment, no)
	case *expr.PatternSet, *expr.Regex:
		d.needFound(foundPayload, no)
		d.needTrue(d.Value(ir.Scan, d.names.database(e), d.Get(d.payload), d.Get(d.payloadEnd)), no)
	default:
		panic(unknownNode(e))
	}
}

func (c code) needTrue(x *ir.Value, no *ir.Label) { c.Branch(ir.IfEqual, x, c.Const(0), no, nil) }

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
	if d.needFound(addressKinds(qualifier, ip6), no); ip6 {
		d.showRoom(d.Get(d.network), ip6Size, no)
	}
}

// showRoom tests for bytes that are sure to be there. The verifier cannot tell that from what the dissector has found.
func (c code) showRoom(start *ir.Value, size uint32, never *ir.Label) {
	c.needRoom(start, size, c.Length(), never)
}

func (d dissected) needProtocol(proto expr.Proto, no *ir.Label) {
	if etherType, isNetwork := etherTypes[proto]; isNetwork {
		d.needCarried(expr.Ether, etherType, no)
		return
	}
	d.needCarried(transports[proto].over, transports[proto].number, no)
}

func (d dissected) needCarried(by expr.Proto, number uint32, no *ir.Label) {
	if by == expr.Ether {
		d.needEqual(d.Get(d.etherType), number, no)
		return
	}
	if by != expr.Unspecified {
		d.needFound(networkKinds[by], no)
	}
	d.needEither(no,
		func(no *ir.Label) {
			if number >= noProtocol {
				d.Jump(no)
			}
			d.needEqual(d.Get(d.protocol), number, no)
		},
		func(no *ir.Label) { d.needAnyBit(d.Get(d.extensions), extensionBits[number], no) })
}

func (d dissected) needAddress(at end, net expr.Net, no *ir.Label) {
	d.needNet(net, no, func(word uint32) *ir.Value {
		if net.Addr.Is4() {
			return d.Get(d.address[at])
		}
		return d.read(d.Get(d.network), ip6AddressAt[at]+word, 4)
	})
}

func (d dissected) needMAC(at uint32, mac [6]byte, no *ir.Label) {
	d.needRoom(d.Get(d.frame), at+uint32(len(mac)), d.Get(d.frameEnd), no)
	d.needEqual(d.read(d.Get(d.frame), at+2, 4), binary.BigEndian.Uint32(mac[2:]), no)
	d.needEqual(d.read(d.Get(d.frame), at, 2), uint32(binary.BigEndian.Uint16(mac[:])), no)
}

func (d dissected) needMulticast(proto expr.Proto, no *ir.Label) {
	switch proto {
	case expr.IP:
		d.needFound(foundIP, no)
		d.needAtMost(d.Const(224<<24), d.Get(d.address[dst]), no)
	case expr.IP6:
		d.needAddresses(proto, true, no)
		d.needEqual(d.read(d.Get(d.network), ip6AddressAt[dst], 1), 0xff, no)
	default:
		d.needRoom(d.Get(d.frame), 1, d.Get(d.frameEnd), no)
		d.needAnyBit(d.read(d.Get(d.frame), macAt[dst], 1), 1, no)
	}
}

func (d dissected) needTag(e *expr.VLAN, no *ir.Label) {
	if !e.HasID {
		d.needRoom(d.Get(d.frame), etherSize+tagSize, d.Get(d.tagsEnd), no)
		return
	}
	d.needAny(maxTags, no, func(i int, next *ir.Label) {
		tag := d.plus(d.Get(d.frame), etherSize+uint32(i)*tagSize)
		d.needRoom(tag, tagSize, d.Get(d.tagsEnd), no)
		d.showRoom(tag, tagSize, no)
		d.needMasked(d.read(tag, 0, 2), vlanID, uint32(e.ID), next)
	})
}

func (d dissected) operand(a expr.Arith, undefined *ir.Label) *ir.Value {
	switch a := a.(type) {
	case *expr.Length:
		return d.Get(d.length)
	case *expr.PayloadLength:
		d.needFound(foundPayload, undefined)
		return d.Value(ir.Sub, 0, d.Get(d.payloadEnd), d.Get(d.payload))
	case *expr.Load:
		offset := d.expressions().number(a.Offset, undefined)
		if a.Proto == expr.Ether && d.outerTagApart {
			return d.loadAroundTag(offset, uint32(a.Size), undefined)
		}
		start, stop := d.region(a.Proto, undefined)
		return d.loadWithin(start, stop, offset, uint32(a.Size), undefined)
	default:
		panic(unknownNode(a))
	}
}

// region returns the bytes that a protocol's name indexes.
func (d dissected) region(proto expr.Proto, absent *ir.Label) (start, stop *ir.Value) {
	if above, isTransport := transports[proto]; isTransport {
		d.needEqual(d.Get(d.protocol), above.number, absent)
		if above.over != expr.Unspecified {
			d.needFound(networkKinds[above.over], absent)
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
		d.needRoom(start, offset.Imm+size, stop, outside)
		return d.read(start, offset.Imm, size)
	}
	d.needAtMost(offset, d.Const(maxLoadEnd), outside) // or the sum could wrap
	at := d.Value(ir.Add, 0, start, offset)
	d.needAtMost(at, d.Const(maxLoadEnd-size), outside)
	d.needRoom(at, size, stop, outside)
	return d.read(at, 0, size)
}
