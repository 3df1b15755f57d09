package tcpdump

import (
	"context"
	"errors"

	"github.com/baleen-xdp/baleen/internal/compiler/dialect"
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/lang/expr"
	"github.com/baleen-xdp/baleen/internal/packet"
	"github.com/baleen-xdp/baleen/internal/regex"
	"github.com/baleen-xdp/baleen/internal/source"
)

// maxIndex lies past the end of any packet, and so far below 2^31 that adding a header's offset neither wraps nor
// gives a number that Linux takes for one of its own.
const maxIndex = 1 << 30

// needIndexed needs the protocols that arithmetic indexes. Like libpcap, it forgets those on the right of an
// operator: `1 + tcp[0] = 2` reads from any packet.
func (f *fixed) needIndexed(a expr.Arith, no *ir.Label) {
	switch a := a.(type) {
	case *expr.Negate:
		f.needIndexed(a.Operand, no)
	case *expr.Binary:
		f.needIndexed(a.Left, no)
	case *expr.Load:
		above, isTransport := dialect.Transports[a.Proto]
		if isTransport && a.Proto != expr.ICMP6 {
			f.needProtocol(expr.IP, no)
		}
		f.needIndexed(a.Offset, no)
		switch {
		case a.Proto == expr.ICMP6:
			f.needProtocol(expr.IP6, no)
			f.NeedEqual(f.ip6Next(), packet.ProtoICMP6, no)
		case isTransport:
			f.NeedEqual(f.ipProtocol(), above.Number, no)
			f.needFirstFragment(no)
		case a.Proto != expr.Ether && a.Proto != expr.Payload:
			f.needProtocol(a.Proto, no)
		}
	}
}

func (f *fixed) Operand(a expr.Arith, reject *ir.Label) *ir.Value {
	switch a := a.(type) {
	case *expr.Length:
		return f.WireLength()
	case *expr.PayloadLength:
		payload := f.comparedPayload()
		return f.Value(ir.Sub, 0, payload.stop, payload.start)
	case *expr.Load:
		index, size := f.expressions().Number(a.Offset, reject), uint32(a.Size)
		if a.Proto != expr.Payload {
			return f.loadIndexed(f.headerOf(a.Proto), index, size)
		}
		payload := f.comparedPayload()
		f.NeedAtMost(index, f.Const(maxIndex), reject)
		f.NeedRoom(f.Value(ir.Add, 0, payload.start, index), size, payload.stop, reject)
		return f.loadIndexed(offset{base: payload.start}, index, size)
	default:
		panic(dialect.UnknownNode(a))
	}
}

func (f *fixed) headerOf(proto expr.Proto) offset {
	switch _, isTransport := dialect.Transports[proto]; {
	case proto == expr.Ether:
		return f.locate(f.header, f.varying.header)
	case proto == expr.ICMP6:
		return f.afterIP6()
	case isTransport:
		return f.afterIP()
	}
	if f.link.carries == nil {
		f.refuseOnLink("a known link header")
	}
	return f.network()
}

// loadIndexed wraps as classic BPF does: the index is added to the header's base in 32 bits, so `tcp[-1]` is the
// last byte of the IP header. The constant part never wraps.
func (f *fixed) loadIndexed(header offset, index *ir.Value, size uint32) *ir.Value {
	if index.IsConst() && index.Imm <= maxIndex {
		return f.load(header, index.Imm, size)
	}
	at := f.past(header, index)
	f.NeedAtMost(at.base, f.Const(maxIndex), &f.reject)
	return f.load(at, 0, size)
}

// An extent is the offsets of some bytes, as the headers give them. The capture may end sooner.
type extent struct{ start, stop *ir.Value }

func (f *fixed) comparedPayload() *extent {
	if f.payload == nil {
		f.payload = f.findPayload(f.no)
	}
	return f.payload
}

// findPayload finds what follows a TCP, UDP or ICMP header that comes straight after an IP header.
func (f *fixed) findPayload(no *ir.Label) *extent {
	start, stop := f.varying.start, f.varying.stop
	// ends takes a length of 0, which segmentation offload leaves, for the frame's.
	ends := func(length *ir.Value, from offset) {
		var given ir.Label
		f.Set(stop, f.value(f.past(from, length)))
		f.NeedEqual(length, 0, &given)
		f.Set(stop, f.WireLength())
		f.Bind(&given)
	}
	above := func(protocol *ir.Value, icmp uint32, header offset, no *ir.Label) {
		f.NeedEither(no,
			func(other *ir.Label) {
				f.NeedEqual(protocol, packet.ProtoTCP, other)
				size := f.TCPHeaderSize(f.load(header, packet.TCPDataOffsetAt, 1))
				f.NeedAtMost(f.Const(packet.TCPSize), size, no)
				f.Set(start, f.value(f.past(header, size)))
			},
			func(other *ir.Label) {
				f.NeedEqual(protocol, packet.ProtoUDP, other)
				f.Set(start, f.Plus(f.value(header), packet.UDPSize))
				length := f.load(header, packet.UDPLengthAt, 2)
				var kept ir.Label
				f.NeedTrue(length, &kept)
				f.lowerTo(stop, f.value(f.past(header, length)))
				f.Bind(&kept)
			},
			func(other *ir.Label) {
				f.NeedEqual(protocol, icmp, other)
				f.Set(start, f.Plus(f.value(header), packet.ICMPSize))
			})
	}
	f.needIP(expr.Unspecified, no,
		func(no *ir.Label) {
			protocol := f.ipProtocol()
			f.needFirstFragment(no)
			ends(f.load(f.network(), packet.IPv4LengthAt, 2), f.network())
			above(protocol, packet.ProtoICMP, f.afterIP(), no)
		},
		func(no *ir.Label) {
			protocol := f.ip6Next()
			ends(f.load(f.network(), packet.IPv6LengthAt, 2), f.afterIP6())
			above(protocol, packet.ProtoICMP6, f.afterIP6(), no)
		})
	found := &extent{f.take(start), f.take(stop)}
	f.NeedAtMost(found.start, found.stop, no)
	return found
}

func (f *fixed) lowerTo(v ir.Var, limit *ir.Value) {
	var within ir.Label
	f.Branch(ir.IfGreater, f.Get(v), limit, nil, &within)
	f.Set(v, limit)
	f.Bind(&within)
}

// needMatch scans as much of the payload as was captured.
func (f *fixed) needMatch(e *expr.Regex, no *ir.Label) {
	database, payload := f.database(e), f.findPayload(no)
	f.NeedAtMost(payload.start, f.Length(), &f.reject)
	var cut, yes ir.Label
	f.NeedAtMost(payload.stop, f.Length(), &cut)
	f.NeedTrue(f.Value(ir.Scan, database, payload.start, payload.stop), no)
	f.Jump(&yes)
	f.Bind(&cut)
	f.NeedTrue(f.Value(ir.Scan, database, payload.start, f.Length()), no)
	f.Bind(&yes)
}

// admitRegexes refuses those that are too large together, before any is compiled.
func (f *fixed) admitRegexes(tree expr.Expr) {
	seen := map[string]bool{}
	expr.Walk(tree, func(e expr.Expr) {
		if e, is := e.(*expr.Regex); is && f.fault == nil && !seen[e.Literal] {
			seen[e.Literal] = true
			if pattern, _, err := regex.ParseLine(e.Literal); err == nil { // or database reports it in its turn
				if fault := f.regexes.Admit(pattern); fault != nil {
					f.failInRegex(e, fault)
				}
			}
		}
	})
}

func (f *fixed) failInRegex(e *expr.Regex, err error) {
	if inner, placed := errors.AsType[*source.Fault](err); placed {
		at := source.Span{Start: e.LiteralAt.Start + inner.Start, End: e.LiteralAt.Start + inner.End}
		f.fail(&source.Fault{Span: at, Message: inner.Message, Hint: inner.Hint})
	} else {
		f.fail(source.Faultf(e.LiteralAt, "%v", err))
	}
}

func (f *fixed) database(e *expr.Regex) uint32 {
	if index, known := f.databases[e.Literal]; known || f.fault != nil {
		return index
	}
	pattern, _, err := regex.ParseLine(e.Literal)
	var db *regex.Database
	if err == nil {
		db, err = f.regexes.Compile(context.Background(), []regex.Pattern{pattern})
	}
	if err != nil {
		f.failInRegex(e, err)
	}
	f.databases[e.Literal] = uint32(len(f.data.Databases))
	f.data.Databases = append(f.data.Databases, db)
	return f.databases[e.Literal]
}
