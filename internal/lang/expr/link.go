package expr

// This file has the words for what lies beside and below IP.

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/baleen-xdp/baleen/internal/packet"
	"github.com/baleen-xdp/baleen/internal/source"
)

const (
	maxISISType    = 31
	decnetNodeBits = 10
	maxDECnetNode  = 1<<decnetNodeBits - 1
	maxDECnetArea  = 63
)

// A shorthand is a word that stands for `PROTOCOL proto` with one of a few numbers.
type shorthand struct {
	by      Proto
	numbers []uint32
}

var shorthands = func() map[string]shorthand {
	const l1Hello, l2Hello, p2pHello, l1LSP, l2LSP, l1CSNP, l2CSNP, l1PSNP, l2PSNP = 15, 16, 17, 18, 20, 24, 25, 26, 27
	byWord := map[string]shorthand{
		"pppoed": {Ether, []uint32{0x8863}},
		"l1":     {ISIS, []uint32{l1Hello, p2pHello, l1LSP, l1CSNP, l1PSNP}},
		"l2":     {ISIS, []uint32{l2Hello, p2pHello, l2LSP, l2CSNP, l2PSNP}},
		"iih":    {ISIS, []uint32{l1Hello, l2Hello, p2pHello}},
		"lsp":    {ISIS, []uint32{l1LSP, l2LSP}},
		"snp":    {ISIS, []uint32{l1CSNP, l2CSNP, l1PSNP, l2PSNP}},
		"csnp":   {ISIS, []uint32{l1CSNP, l2CSNP}},
		"psnp":   {ISIS, []uint32{l1PSNP, l2PSNP}},
	}
	for word := range strings.FieldsSeq("atalk aarp decnet lat sca mopdl moprc iso stp ipx netbeui") {
		byWord[word] = shorthand{Ether, []uint32{etherTypes[word]}}
	}
	for word, number := range isoProtocols {
		byWord[word] = shorthand{ISO, []uint32{number}}
	}
	return byWord
}()

type wrapping struct {
	word, id string
	largest  uint32
}

var wrappings = [...]wrapping{
	MPLS:   {"mpls", "label", 1<<20 - 1},
	PPPoE:  {"pppoes", "session", math.MaxUint16},
	Geneve: {"geneve", "VNI", 1<<24 - 1},
	VXLAN:  {"vxlan", "VNI", 1<<24 - 1},
}

// llcTypes tells frames apart by their control byte. Bit 0x10 of an unnumbered frame is poll or final.
var llcTypes = map[string]LLC{
	"i": {Mask: 0x01}, "s": {Mask: 0x03, Control: 0x01}, "u": {Mask: 0x03, Control: 0x03},
	"rr": {Mask: 0x0f, Control: 0x01}, "rnr": {Mask: 0x0f, Control: 0x05}, "rej": {Mask: 0x0f, Control: 0x09},
	"ui": {Mask: 0xef, Control: 0x03}, "ua": {Mask: 0xef, Control: 0x63}, "disc": {Mask: 0xef, Control: 0x43},
	"dm": {Mask: 0xef, Control: 0x0f}, "sabme": {Mask: 0xef, Control: 0x6f}, "test": {Mask: 0xef, Control: 0xe3},
	"xid": {Mask: 0xef, Control: 0xaf}, "frmr": {Mask: 0xef, Control: 0x87},
}

func (e *LLC) words() string {
	for name, frames := range llcTypes {
		if frames.Mask == e.Mask && frames.Control == e.Control {
			return "llc " + name
		}
	}
	return "llc"
}

// linkPrimitive parses a word of this file that takes no qualifiers. It returns nil if the next token is none.
func (p *parser) linkPrimitive() Expr {
	word := p.peek()
	if kind := slices.IndexFunc(wrappings[:], func(w wrapping) bool { return word.is(w.word) }); kind >= 0 {
		return p.encapsulation(Wrapping(kind))
	}
	if _, isShorthand := shorthands[word.text]; isShorthand && word.kind == keywordToken && protoOf(word) == Unspecified {
		return p.shorthand(p.take())
	}
	switch {
	case p.accept("llc"):
		return p.llc(word)
	case !word.is("inbound") && !word.is("outbound") && !word.is("ifindex"):
		return nil
	case p.Policy:
		fail(notInPolicy(word.Span, word.text, "it needs facts that a frame does not hold"))
	}
	if p.take().is("ifindex") {
		index := p.number()
		return &Interface{p.since(word.Start), index.Value}
	}
	return &Heading{word.Span, word.is("outbound")}
}

func (p *parser) encapsulation(kind Wrapping) Expr {
	word := p.take()
	if p.Policy {
		fail(notInPolicy(word.Span, word.text, "it would shift the offsets of every test after it").
			WithHint("match the outer packet, by `ether proto NUMBER` or `udp port NUMBER`"))
	}
	id, given := p.optionalID(word, wrappings[kind].id, wrappings[kind].largest)
	return &Encapsulation{p.since(word.Start), kind, id, given}
}

func (p *parser) shorthand(word token) Expr {
	meaning := shorthands[word.text]
	terms := make([]Expr, len(meaning.numbers))
	for i, number := range meaning.numbers {
		terms[i] = p.carried(word.Span, meaning.by, number)
	}
	if len(terms) == 1 {
		return terms[0]
	}
	return &Or{word.Span, terms}
}

func (p *parser) llcInPolicy(at source.Span) *source.Fault {
	return notInPolicy(at, p.written(at), "a policy does not look into LLC frames").
		WithHint("Ethernet types are above %d, and usually written in hexadecimal: 0x0800; for LLC, test `ether[OFFSET]`", packet.Max8023Length)
}

func (p *parser) llc(word token) Expr {
	if p.Policy {
		fail(p.llcInPolicy(word.Span))
	}
	var e LLC
	if name := p.peek(); isValue(name) || name.is("rnr") {
		e = lookUpName(p, llcTypes, p.take(), "type of LLC frame", "write i, s, u, rr, rnr, rej, ui, ua, disc, dm, sabme, test, xid or frmr")
	}
	e.Span = p.since(word.Start)
	return &e
}

func (p *parser) decnetHost(q qualifiers, t token, at source.Span) Expr {
	if p.Policy {
		fail(notInPolicy(q.Span, p.written(q.Span), "a policy finds only the addresses of Ethernet, IP and ARP"))
	}
	if isNumber(t) {
		return &DECnetHost{at, q.dir, uint16(atMost(&Number{t.Span, numberOf(t)}, "the address", math.MaxUint16))}
	}
	first, second, _ := strings.Cut(t.text, ".")
	area, areaErr := strconv.ParseUint(first, 10, 16)
	node, nodeErr := strconv.ParseUint(second, 10, 16)
	if t.kind != valueToken || areaErr != nil || nodeErr != nil || area > maxDECnetArea || node > maxDECnetNode {
		fail(p.unknown(t, "DECnet address", "write AREA.NODE, up to 63.1023"))
	}
	return &DECnetHost{at, q.dir, uint16(area<<decnetNodeBits | node)}
}
