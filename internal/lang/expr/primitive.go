package expr

import (
	"math"
	"slices"

	"github.com/baleen-xdp/baleen/internal/source"
)

const maxVLAN = 4095

// A valueKind is what qualifiers make of the values after them.
type valueKind uint8

const (
	noValue valueKind = iota
	hostValue
	netValue
	portValue
	portRangeValue
	protoValue
	protochainValue
	dnsNameValue
	dnsTypeValue
)

var valueKinds = map[string]valueKind{
	"host": hostValue, "net": netValue, "port": portValue, "portrange": portRangeValue, "proto": protoValue,
	"protochain": protochainValue,
}

// qualifiers are the words before a value: `tcp dst port`.
type qualifiers struct {
	source.Span
	proto Proto
	dir   Direction
	kind  valueKind
}

// primitive parses a condition that starts with a keyword and is no comparison.
func (p *parser) primitive() term {
	first := p.peek()
	switch {
	case p.accept("fragment"):
		return term{expr: &Fragment{first.Span}}
	case p.accept("unsolicited"):
		if !p.Policy {
			fail(source.Faultf(first.Span, "`unsolicited` asks the host's sockets, which only a policy can do"))
		}
		return term{expr: &Unsolicited{first.Span}}
	case p.accept("vlan"):
		return term{expr: p.vlan(first)}
	case p.accept("payload"):
		return term{expr: p.payloadMatch(first)}
	case p.accept("less"):
		return term{expr: p.lengthBound(first, LessOrEqual), height: 1}
	case p.accept("greater"):
		return term{expr: p.lengthBound(first, GreaterOrEqual), height: 1}
	case p.accept("byte"):
		return term{expr: p.byteTest(first), height: 3}
	}
	if e := p.linkPrimitive(); e != nil {
		return term{expr: e, height: 1}
	}

	proto := protoOf(first)
	if proto != Unspecified {
		p.take()
	}
	if p.peek().is("broadcast") || p.peek().is("multicast") {
		return term{expr: p.cast(proto, first.Start)}
	}
	if q := p.qualifiers(proto, first.Start); q.kind != noValue {
		return p.qualified(q)
	}
	if _, refused := refusalOf(p.peek()); refused || proto == Unspecified {
		fail(p.unexpected(p.peek(), "a condition"))
	}
	if proto == Ether {
		fail(source.Faultf(first.Span, "`%s` is no condition by itself", p.written(first.Span)).
			WithHint("follow it with host, src, dst, proto, broadcast, multicast or [OFFSET]"))
	}
	if _, isShorthand := shorthands[first.text]; isShorthand {
		return term{expr: p.shorthand(first)}
	}
	return term{expr: &Protocol{first.Span, proto}}
}

// qualifiers parses the direction and kind that follow a protocol. The kind is noValue if there is neither.
func (p *parser) qualifiers(proto Proto, start int) qualifiers {
	q := qualifiers{proto: proto}
	directed := p.peek().is("src") || p.peek().is("dst")
	if directed {
		q.dir, q.kind = p.direction(), hostValue
	}
	if kind, ok := valueKinds[p.peek().text]; ok && p.peek().kind == keywordToken {
		if word := p.take(); directed && (kind == protoValue || kind == protochainValue) {
			fail(source.Faultf(word.Span, "`%s` has no direction", word.text))
		}
		q.kind = kind
	}
	if q.kind != noValue {
		q.Span = p.since(start)
	}
	return q
}

func (p *parser) direction() Direction {
	dir, opposite := Src, "dst"
	if p.take().is("dst") {
		dir, opposite = Dst, "src"
	}
	if p.ahead(1).is(opposite) {
		switch {
		case p.accept("or"):
			p.take()
			return SrcOrDst
		case p.accept("and"):
			p.take()
			return SrcAndDst
		}
	}
	return dir
}

// qualified parses the value, or the group of values, after qualifiers.
func (p *parser) qualified(q qualifiers) term {
	if p.peek().is("(") || p.peek().is("not") {
		t := p.term(q, true)
		t.bare = false
		return t
	}
	return term{expr: p.value(q, q.Start), inherited: q}
}

func (p *parser) cast(proto Proto, start int) Expr {
	word := p.take()
	at := p.since(start)
	if proto == Unspecified {
		proto = Ether
	}
	switch {
	case word.is("multicast") && (proto == Ether || proto == IP || proto == IP6):
		return &Multicast{at, proto}
	case word.is("multicast"):
		fail(source.Faultf(at, "`multicast` goes only with ether, ip and ip6"))
	case proto == IP && p.Policy:
		fail(notInPolicy(at, "ip broadcast", "it depends on a netmask").WithHint("name the address, as in `dst host 255.255.255.255`"))
	case proto == IP: // with no interface there is no netmask, and every bit is the host's
		ones := addr4(math.MaxUint32)
		return &Address{at, IP, Dst, []Net{{addr4(0), ones}, {ones, ones}}}
	case proto != Ether:
		fail(source.Faultf(at, "`broadcast` does not go with `%s`", proto).WithHint("write `ether broadcast`"))
	}
	return &Broadcast{at}
}

func (p *parser) vlan(word token) Expr {
	id, given := p.optionalID(word, "VLAN", maxVLAN)
	return &VLAN{Span: p.since(word.Start), ID: uint16(id), HasID: given}
}

// optionalID parses the number that may follow a word.
func (p *parser) optionalID(word token, what string, largest uint32) (id uint32, given bool) {
	if !isNumber(p.peek()) && !p.peek().is("(") {
		return 0, false
	}
	return atMost(p.parenthesizedNumber(word), what, largest), true
}

func atMost(n *Number, what string, largest uint32) uint32 {
	if n.Value > largest {
		fail(source.Faultf(n.Span, "%s %d is above the largest, %d", what, n.Value, largest))
	}
	return n.Value
}

func (p *parser) parenthesizedNumber(word token) *Number {
	if !p.peek().is("(") {
		return p.number()
	}
	opener := p.open()
	n := p.parenthesizedNumber(word)
	if p.peek().is("or") {
		fault := source.Faultf(p.peek().Span, "`%s` takes one number", word.text)
		if p.Policy {
			fault.Hint = "repeat it, as in `vlan 10 or vlan 20`"
		}
		fail(fault)
	}
	p.close(opener, ")")
	return n
}

func (p *parser) lengthBound(word token, relation Relation) Expr {
	bound := p.number()
	return &Compare{p.since(word.Start), relation, &Length{word.Span}, bound}
}

// byteTest parses `byte OFFSET OPERATOR VALUE`, an old spelling of a test of ether[OFFSET].
func (p *parser) byteTest(word token) Expr {
	offset, symbol := p.number(), p.take()
	if !slices.ContainsFunc([]string{"=", "<", ">", "&", "|"}, symbol.is) {
		fail(p.unexpected(symbol, "`=`, `<`, `>`, `&` or `|`").WithHint("`ether[OFFSET]` takes every operator"))
	}
	value := p.number()
	atMost(value, "the byte", math.MaxUint8)
	at := p.since(word.Start)
	load := &Load{at, Ether, offset, 1}
	if relation, ok := relationOf(symbol); ok {
		return &Compare{at, relation, load, value}
	}
	operator, _ := operatorOf(symbol)
	return &Compare{at, NotEqual, &Binary{at, operator, load, value}, &Number{at, 0}}
}

func (p *parser) payloadMatch(word token) Expr {
	const forms = "write `payload ~ /regex/`, `payload ~ @PATTERNS`, `payload[OFFSET]` or `payload len`, with `not` in front to negate"
	if !p.accept("~") {
		fail(p.unexpected(p.peek(), "`~`, `[` or `len`").WithHint(forms))
	}
	t := p.take()
	if t.kind == setToken {
		p.needPolicy(t, "write the regex itself: `payload ~ /regex/`")
		return &PatternSet{p.since(word.Start), t.text}
	}
	if t.kind != regexToken {
		fail(p.unexpected(t, "a regex or a list of patterns").WithHint(forms))
	}
	return &Regex{p.since(word.Start), t.text, t.Span}
}
