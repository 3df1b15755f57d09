package tcpdump

import (
	"github.com/baleen-xdp/baleen/internal/capture"
	"github.com/baleen-xdp/baleen/internal/compiler/dialect"
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/lang/expr"
	"github.com/baleen-xdp/baleen/internal/packet"
	"github.com/baleen-xdp/baleen/internal/regex"
	"github.com/baleen-xdp/baleen/internal/source"
)

// Accepted is what a filter returns for a packet that matches: as with tcpdump, the most bytes to keep.
const Accepted = capture.MaxPacket

// Lower turns an expression into IR with tcpdump's meaning, for packets of one link type. The error is a *source.Fault.
func Lower(e expr.Expr, link capture.LinkType) (*ir.Func, error) {
	data := &ir.Data{Usual: map[ir.Field][]uint32{}}
	f := &fixed{Code: dialect.Code{Builder: ir.NewBuilder(data)}, data: data, databases: map[string]uint32{}}
	f.view, f.varying = outermost(link), f.newVarying()
	f.admitRegexes(e)
	f.NeedLogic(gatherLists(e), &f.reject, f.Primitive)
	f.Return(f.Const(Accepted))
	f.Bind(&f.reject)
	f.Return(f.Const(0))
	if f.fault != nil {
		return nil, f.fault
	}
	return f.Finish(), nil
}

// fixed is tcpdump's dialect: a header is where the link type and the words before it put it.
//
// A load past the end rejects the whole packet, so the order of loads is part of the meaning. They keep the order of
// libpcap's unoptimized code, except where a change cannot show.
type fixed struct {
	dialect.Code
	view
	varying varying
	reject  ir.Label
	// payload is what the present comparison has found, and no where it goes if there is nothing to find.
	payload *extent
	no      *ir.Label

	data      *ir.Data
	databases map[string]uint32 // by the regex as written
	regexes   regex.Totals
	leaf      expr.Expr     // being lowered
	fault     *source.Fault // the first
}

func (f *fixed) expressions() dialect.Expressions {
	return dialect.Expressions{Code: f.Code, Primitives: f}
}

func (f *fixed) fail(fault *source.Fault) {
	if f.fault == nil {
		f.fault = fault
	}
}

// refuse reports that the present primitive has no meaning where it stands.
func (f *fixed) refuse(why string) {
	f.fail(source.Faultf(f.leaf.Where(), "`%s` %s", source.Abbreviate(expr.Format(f.leaf)), why))
}

// Primitive also runs for code that nothing reaches, since a word shifts offsets wherever it stands.
func (f *fixed) Primitive(e expr.Expr, no *ir.Label) {
	f.leaf = e
	switch e := e.(type) {
	case *expr.Compare:
		f.payload, f.no = nil, no
		f.needIndexed(e.Left, no)
		f.needIndexed(e.Right, no)
		f.expressions().NeedComparison(e, no, &f.reject)
	case *expr.Protocol:
		f.needProtocol(e.Proto, no)
	case *expr.Carries:
		f.needCarried(e.Proto, e.Number, no)
	case *expr.Protochain:
		f.needInChain(e, no)
	case *list:
		f.needListed(e, no)
	case *expr.Multicast:
		f.needMulticast(e.Proto, no)
	case *expr.Fragment:
		f.needFragment(no)
	case *expr.Regex:
		f.needMatch(e, no)
	case *expr.EtherHost:
		f.needMAC(e.Dir, e.MAC, no)
	case *expr.Broadcast:
		f.needMAC(expr.Dst, [6]byte{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}, no)
	case *expr.LLC:
		f.needLLC(e, no)
	case *expr.DECnetHost:
		f.needDECnetHost(e, no)
	case *expr.Heading:
		f.needHeading(e.Outbound, no)
	case *expr.Interface:
		f.NeedEqual(f.loadField(f.link.ifindex, "the number of an interface"), e.Index, no)
	case *expr.VLAN:
		f.enterVLAN(e, no)
	case *expr.Encapsulation:
		f.enter(e, no)
	default:
		panic(dialect.UnknownNode(e))
	}
}

// An offset is a small number found in the packet, or nil, plus a constant.
type offset struct {
	base *ir.Value
	plus uint32
}

func (f *fixed) value(at offset) *ir.Value {
	if at.base == nil {
		return f.Const(at.plus)
	}
	return f.Plus(at.base, at.plus)
}

// past returns the offset that is a number of bytes further on.
func (f *fixed) past(at offset, bytes *ir.Value) offset {
	if at.base != nil {
		bytes = f.Value(ir.Add, 0, at.base, bytes)
	}
	return offset{bytes, at.plus}
}

// load reads a field of the header at an offset, or rejects the packet.
func (f *fixed) load(header offset, field, size uint32) *ir.Value {
	if header.base == nil {
		header.base = f.Const(0)
	}
	f.NeedRoom(header.base, header.plus+field+size, f.Length(), &f.reject)
	return f.Read(header.base, header.plus+field, size)
}

func (f *fixed) needProtocol(proto expr.Proto, no *ir.Label) {
	if above, isTransport := dialect.Transports[proto]; isTransport {
		f.needCarried(above.Over, above.Number, no)
	} else if etherType, isNetwork := dialect.EtherTypes[proto]; isNetwork {
		f.needType(etherType, no)
	} else {
		f.needType(otherStacks[proto], no)
	}
}

func (f *fixed) needCarried(by expr.Proto, number uint32, no *ir.Label) {
	switch by {
	case expr.Ether:
		f.needType(number, no)
	case expr.ISO:
		f.needType(sapISO, no)
		f.NeedEqual(f.load(f.network(), f.link.llcSize, 1), number, no)
	case expr.ISIS:
		f.needCarried(expr.ISO, isoISIS, no)
		f.NeedEqual(f.load(f.network(), f.link.llcSize+isisTypeAt, 1), number, no)
	default:
		f.needIP(by, no,
			func(no *ir.Label) { f.NeedEqual(f.ipProtocol(), number, no) },
			func(no *ir.Label) {
				var found ir.Label
				next := f.ip6Next()
				f.Branch(ir.IfEqual, next, f.Const(number), &found, nil)
				f.NeedEqual(next, packet.ProtoFragment, no)
				f.NeedEqual(f.load(f.network(), packet.IPv6Size, 1), number, no)
				f.Bind(&found)
			})
	}
}

// needIP needs a packet of a version that the qualifier allows, and the condition for that version.
func (f *fixed) needIP(qualifier expr.Proto, no *ir.Label, ip, ip6 dialect.Condition) {
	var yes ir.Label
	for _, version := range []struct {
		proto expr.Proto
		holds dialect.Condition
	}{{expr.IP, ip}, {expr.IP6, ip6}} {
		if qualifier == expr.Unspecified || qualifier == version.proto {
			var other ir.Label
			f.needProtocol(version.proto, &other)
			version.holds(no)
			f.Jump(&yes)
			f.Bind(&other)
		}
	}
	f.Jump(no)
	f.Bind(&yes)
}

// usually tells the optimizer what a field holds in most traffic, and returns the field.
func (f *fixed) usually(field *ir.Value, values ...uint32) *ir.Value {
	if field.Op.LoadSize() > 0 && field.Args[0].IsConst() {
		f.data.Usual[ir.Field{Load: field.Op, Offset: field.Imm}] = values
	}
	return field
}

func (f *fixed) ipProtocol() *ir.Value {
	return f.usually(f.load(f.network(), packet.IPv4ProtocolAt, 1), packet.ProtoTCP, packet.ProtoTCP, packet.ProtoUDP)
}

func (f *fixed) ip6Next() *ir.Value {
	return f.usually(f.load(f.network(), packet.IPv6NextAt, 1), packet.ProtoTCP, packet.ProtoTCP, packet.ProtoUDP)
}

func (f *fixed) needFirstFragment(no *ir.Label) {
	f.NeedNoBit(f.usually(f.load(f.network(), packet.IPv4FragmentAt, 2), 0), packet.IPv4FragmentOffset, no)
}

func (f *fixed) afterIP() offset {
	return f.past(f.network(), f.IPHeaderSize(f.load(f.network(), 0, 1)))
}

func (f *fixed) afterIP6() offset {
	at := f.network()
	return offset{at.base, at.plus + packet.IPv6Size}
}

// needTransport needs one of some protocols straight after an IP header, and a condition on its header.
func (f *fixed) needTransport(numbers []uint32, no *ir.Label, holds func(header offset, no *ir.Label)) {
	f.needIP(expr.Unspecified, no,
		func(no *ir.Label) {
			f.NeedOneOf(f.ipProtocol(), numbers, no)
			f.needFirstFragment(no)
			holds(f.afterIP(), no)
		},
		func(no *ir.Label) {
			f.NeedOneOf(f.ip6Next(), numbers, no)
			holds(f.afterIP6(), no)
		})
}

func (f *fixed) needMulticast(proto expr.Proto, no *ir.Label) {
	if proto == expr.Ether {
		f.NeedAnyBit(f.load(f.ethernetHeader(no), dialect.MACAt[dialect.Dst], 1), 1, no)
		return
	}
	f.needIP(proto, no,
		func(no *ir.Label) {
			f.NeedAtMost(f.Const(224), f.load(f.network(), dialect.IPv4AddressAt[dialect.Dst], 1), no)
		},
		func(no *ir.Label) { f.NeedEqual(f.load(f.network(), dialect.IPv6AddressAt[dialect.Dst], 1), 0xff, no) })
}

func (f *fixed) needFragment(no *ir.Label) {
	f.needIP(expr.Unspecified, no,
		func(no *ir.Label) {
			f.NeedAnyBit(f.load(f.network(), packet.IPv4FragmentAt, 2), packet.IPv4MoreFragments|packet.IPv4FragmentOffset, no)
		},
		func(no *ir.Label) { f.NeedEqual(f.ip6Next(), packet.ProtoFragment, no) })
}

// maxChain is how many headers `protochain` looks past. libpcap loops instead, which no kernel accepts.
const maxChain = 8

func (f *fixed) needInChain(e *expr.Protochain, no *ir.Label) {
	if f.inTunnel {
		f.refuse("cannot follow `geneve` or `vxlan`")
	}
	// follow looks past AH, and past the extension headers given, whose lengths have another unit.
	follow := func(next *ir.Value, header offset, extensions []uint32, no *ir.Label) {
		var found ir.Label
		for range maxChain {
			f.Branch(ir.IfEqual, next, f.Const(e.Number), &found, nil)
			var other, sized ir.Label
			f.NeedEqual(next, packet.ProtoAH, &other)
			f.Set(f.varying.start, f.WithConst(ir.Shl, f.Plus(f.load(header, 1, 1), 2), 2))
			f.Jump(&sized)
			f.Bind(&other)
			f.NeedOneOf(next, extensions, no)
			f.Set(f.varying.start, f.WithConst(ir.Shl, f.Plus(f.load(header, 1, 1), 1), 3))
			f.Bind(&sized)
			size := f.take(f.varying.start)
			next, header = f.load(header, 0, 1), f.past(header, size)
		}
		f.NeedEqual(next, e.Number, no)
		f.Bind(&found)
	}
	f.needIP(e.Proto, no,
		func(no *ir.Label) { follow(f.ipProtocol(), f.afterIP(), nil, no) },
		func(no *ir.Label) {
			follow(f.ip6Next(), f.afterIP6(), []uint32{packet.ProtoHopByHop, packet.ProtoDestOptions, packet.ProtoRouting, packet.ProtoFragment}, no)
		})
}
