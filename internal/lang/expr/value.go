package expr

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/baleen-xdp/baleen/internal/packet"
	"github.com/baleen-xdp/baleen/internal/source"
)

var valueDescriptions = [...]string{
	noValue: "a condition", hostValue: "an address", netValue: "a network", portValue: "a port",
	portRangeValue: "a range of ports", protoValue: "a protocol", protochainValue: "a protocol",
	dnsNameValue: "a list of names", dnsTypeValue: "a DNS type",
}

// value parses one value under qualifiers. The node's span begins at start.
func (p *parser) value(q qualifiers, start int) Expr {
	t := p.take()
	if q.kind == dnsNameValue || q.kind == dnsTypeValue {
		return p.dnsValue(q, t, p.since(start))
	}
	if !isValue(t) || q.kind == noValue {
		fail(p.notAValue(t, q))
	}
	switch {
	case q.kind == portValue || q.kind == portRangeValue:
		return p.ports(q, t, p.since(start))
	case q.kind == protoValue:
		return p.carries(q, t, p.since(start))
	case q.kind == protochainValue:
		return p.protochain(q, t, p.since(start))
	case q.proto == DECnet:
		return p.decnetHost(q, t, p.since(start))
	case q.proto == Ether:
		return p.etherHost(q, t, p.since(start))
	}
	return p.address(q, t, start)
}

func (p *parser) ports(q qualifiers, t token, at source.Span) Expr {
	if !slices.Contains([]Proto{Unspecified, TCP, UDP, SCTP}, q.proto) {
		fail(source.Faultf(q.Span, "`%s` has no ports", q.proto).
			WithHint("only tcp, udp and sctp go before `port`; join other conditions with `and`"))
	}
	var low, high service
	if q.kind == portValue || isNumber(t) {
		low = p.port(t)
		high = low
	} else {
		low, high = p.portRange(t)
	}
	proto := q.proto
	if named := low.proto; named == high.proto && named != Unspecified {
		if proto != Unspecified && proto != named {
			fail(source.Faultf(t.Span, "`%s` is a %s port, not %s", t.text, named, proto).WithHint("give the port as a number"))
		}
		proto = named
	}
	return &Ports{at, proto, q.dir, min(low.port, high.port), max(low.port, high.port)}
}

func (p *parser) port(t token) service {
	if isNumber(t) {
		return numberedPort(uint64(numberOf(t)), t.Span)
	}
	if low, high, ok := strings.Cut(t.text, "-"); ok && allDigits(low) && allDigits(high) {
		fail(source.Faultf(t.Span, "`port` takes one port").WithHint("write `portrange %s`", t.text))
	}
	return lookUp(p, services, t, "port")
}

func (p *parser) portRange(t token) (low, high service) {
	first, last, ok := strings.Cut(t.text, "-")
	if !ok || first == "" || last == "" || strings.Contains(last, "-") || t.kind == setToken {
		fail(p.unknown(t, "range of ports", "write LOW-HIGH, as in `portrange 1024-2047`"))
	}
	// Unlike other numbers, the ends of a range are decimal whatever they begin with.
	end := func(text string, at source.Span) service {
		if n, err := strconv.ParseUint(text, 10, 64); err == nil {
			return numberedPort(n, at)
		}
		return lookUp(p, services, token{Span: at, kind: escapedToken, text: text}, "port")
	}
	dash := t.End - len(last) - 1
	return end(first, span(t.Start, dash)), end(last, span(dash+1, t.End))
}

func numberedPort(n uint64, at source.Span) service {
	if n > math.MaxUint16 {
		fail(source.Faultf(at, "port %d is above the largest, %d", n, math.MaxUint16))
	}
	return service{port: uint16(n)}
}

// A numbering is how a protocol names those that it carries.
type numbering struct {
	names   map[string]uint32
	largest uint32
}

var numberings = map[Proto]numbering{
	Unspecified: {ipProtocols, math.MaxUint8}, IP: {ipProtocols, math.MaxUint8}, IP6: {ipProtocols, math.MaxUint8},
	Ether: {etherTypes, math.MaxUint16}, ISO: {isoProtocols, math.MaxUint8}, ISIS: {nil, maxISISType},
}

func (p *parser) protocolNumber(by Proto, t token) uint32 {
	if isNumber(t) {
		return atMost(&Number{t.Span, numberOf(t)}, "protocol", numberings[by].largest)
	}
	return lookUp(p, numberings[by].names, t, "protocol")
}

func (p *parser) carries(q qualifiers, t token, at source.Span) Expr {
	if _, ok := numberings[q.proto]; !ok {
		fail(source.Faultf(q.Span, "`proto` goes only with ether, ip, ip6, iso and isis"))
	}
	return p.carried(at, q.proto, p.protocolNumber(q.proto, t))
}

func (p *parser) carried(at source.Span, by Proto, number uint32) Expr {
	if p.Policy && (by == ISO || by == ISIS || by == Ether && number <= packet.Max8023Length) {
		fail(p.llcInPolicy(at))
	}
	if by == Ether && math.MaxUint8 < number && number <= packet.Max8023Length {
		fail(source.Faultf(at, "%d is too large for an LLC address, and too small for an Ethernet type", number))
	}
	return &Carries{at, by, number}
}

func (p *parser) protochain(q qualifiers, t token, at source.Span) Expr {
	if q.proto != Unspecified && q.proto != IP && q.proto != IP6 {
		fail(source.Faultf(q.Span, "`protochain` goes only with ip and ip6"))
	}
	number := p.protocolNumber(q.proto, t)
	switch {
	case !p.Policy:
		return &Protochain{at, q.proto, number}
	case q.proto != IP6:
		fail(notInPolicy(q.Span, "protochain", "a policy follows only IPv6's chain of headers").
			WithHint("write `proto N`, which looks through extension headers there, or `ip6 protochain N`"))
	}
	return &Carries{at, IP6, number}
}

// lookUp returns the entry that t names, in any letter case.
func lookUp[V any](p *parser, table map[string]V, t token, what string) V {
	return lookUpName(p, table, t, what, "give the "+what+" as a number")
}

func lookUpName[V any](p *parser, table map[string]V, t token, what, hint string) V {
	name := strings.ToLower(t.text)
	entry, ok := table[name]
	if !ok || t.kind == setToken {
		if near := source.Closest(name, slices.Sorted(maps.Keys(table))); near != "" && !ok {
			hint = "did you mean `" + near + "`? If not, " + hint
		}
		fail(p.unknown(t, what, hint))
	}
	return entry
}

func allDigits(text string) bool { return text != "" && skip(text, 0, isDigit) == len(text) }
