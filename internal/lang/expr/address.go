package expr

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"math"
	"math/bits"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/baleen-xdp/baleen/internal/source"
)

// address parses what `host` and `net` take, of which t is the first token.
func (p *parser) address(q qualifiers, t token, start int) Expr {
	if !slices.Contains([]Proto{Unspecified, IP, IP6, ARP, RARP}, q.proto) {
		fault := source.Faultf(q.Span, "`%s` has no addresses", q.proto)
		if isNumber(t) {
			fail(fault.WithHint("for a port, write `port %s`", t.text))
		}
		fail(fault.WithHint("join the two conditions: `%s and ...`", q.proto))
	}
	if t.kind == setToken {
		p.needPolicy(t, "list the networks: `net (192.0.2.0/24 or 2001:db8::/32)`")
		return &AddressSet{p.since(start), q.proto, q.dir, t.text}
	}
	var nets []Net
	switch {
	case isNumber(t):
		nets = []Net{p.numberedNet(q, t)}
	case t.kind == valueToken && (strings.Contains(t.text, ":") || strings.Trim(t.text, "0123456789.-") == ""):
		nets = []Net{p.literalNet(q, t)}
	default:
		nets = p.namedHost(q, t)
	}
	nets = slices.DeleteFunc(nets, func(n Net) bool { return q.proto != Unspecified && n.Addr.Is6() != (q.proto == IP6) })
	if len(nets) == 0 {
		fail(source.Faultf(t.Span, "`%s` is not an address of `%s`", t.text, q.proto).
			WithHint("leave `%s` out: the address tells the protocol", q.proto))
	}
	return &Address{p.since(start), q.proto, q.dir, nets}
}

// numberedNet reads one number as libpcap does: `net 10` is 10.0.0.0/8, but `host 10` is 0.0.0.10.
func (p *parser) numberedNet(q qualifiers, t token) Net {
	if p.peek().is("/") || p.peek().is("mask") {
		fail(source.Faultf(t.Span, "an address with a mask needs a dot").WithHint("write `%s.0.0.0`", t.text))
	}
	value, shift := numberOf(t), 0
	if q.kind == netValue && value != 0 {
		shift = bits.LeadingZeros32(value) &^ 7
	}
	n := Net{addr4(value << shift), addr4(math.MaxUint32 << shift)}
	if q.kind == hostValue && value <= math.MaxUint16 {
		p.warnings = append(p.warnings, source.Faultf(t.Span, "`%s` here means the address %s", t.text, n.Addr).
			WithHint("for a port, write `port %s`", t.text))
	}
	return n
}

// literalNet parses an address in digits and any mask after it. Without a mask, the parts written are the prefix.
func (p *parser) literalNet(q qualifiers, t token) Net {
	addr, length := literalAddr(t)
	n := Net{addr, prefixMask(length, addr.BitLen())}
	switch {
	case p.accept("/"):
		given := p.number()
		if given.Value > uint32(addr.BitLen()) {
			fail(source.Faultf(given.Span, "the prefix length is above %d", addr.BitLen()))
		}
		n.Mask = prefixMask(int(given.Value), addr.BitLen())
	case p.accept("mask"):
		mask := p.take()
		if addr.Is6() {
			fail(source.Faultf(p.since(t.Start), "`mask` is for IPv4").WithHint("write ADDRESS/LENGTH"))
		}
		if mask.kind != valueToken || !strings.Contains(mask.text, ".") || strings.Contains(mask.text, ":") {
			fail(p.unexpected(mask, "a mask such as 255.255.0.0"))
		}
		n.Mask, _ = literalAddr(mask)
	default:
		return n
	}
	at := p.since(t.Start)
	// libpcap lets `host` through with a whole IPv6 address and /128.
	if q.kind != netValue && n.Mask != prefixMask(128, 128) {
		fail(source.Faultf(at, "a host has no mask").WithHint("write `net %s`", p.written(at)))
	}
	if network := masked(n.Addr, n.Mask); network != n.Addr {
		fail(source.Faultf(at, "`%s` has bits set outside its mask", p.written(at)).
			WithHint("the network is `%s%s`", network, p.written(span(t.End, at.End))))
	}
	return n
}

// literalAddr returns an IPv6 address, or an IPv4 address of two to four decimal parts, and how many bits were written.
func literalAddr(t token) (netip.Addr, int) {
	if _, ok := parseMAC(t.text); ok {
		fail(source.Faultf(t.Span, "`%s` is an Ethernet address", t.text).WithHint("write `ether host %s`", t.text))
	}
	if strings.Contains(t.text, ":") {
		addr, err := netip.ParseAddr(t.text)
		if err != nil {
			fail(source.Faultf(t.Span, "`%s` is not an IPv6 address", t.text))
		}
		return addr, addr.BitLen()
	}
	if strings.Contains(t.text, "-") {
		fail(source.Faultf(t.Span, "`%s` is not an address", t.text).WithHint("a range of addresses goes in a set: `net @SET`"))
	}
	var octets [4]byte
	parts := strings.Split(t.text, ".")
	for i, part := range parts {
		n, err := strconv.ParseUint(part, 10, 8)
		if err != nil || i >= len(octets) {
			fail(source.Faultf(t.Span, "`%s` is not an IPv4 address", t.text).WithHint("it has up to four parts, each from 0 to 255"))
		}
		octets[i] = byte(n)
	}
	return netip.AddrFrom4(octets), 8 * len(parts)
}

func (p *parser) namedHost(q qualifiers, t token) []Net {
	if q.kind == netValue {
		if addr, known := networks[strings.ToLower(t.text)]; known && !p.Policy {
			return []Net{{addr, prefixMask(32, 32)}}
		}
		fail(p.unknown(t, "network", "write ADDRESS/LENGTH"+p.ifPolicy(", or @"+t.text+" for a set")))
	}
	if p.Policy && isWord(t, "known") && q.End < t.Start-1 {
		p.warnings = append(p.warnings, source.Faultf(t.Span, "after `host`, `known` is the name of a host").WithHint(knownAfterHost))
	}
	// A word with more after it is a mistyped keyword, and not worth a query.
	if next := p.peek(); next.kind != endToken && !next.is(")") && !next.is("and") && !next.is("or") {
		if spellingHint(t) != "" {
			fail(p.unexpected(t, "an address"))
		}
		fail(p.unexpectedAfterTerm("`and` or `or`"))
	}
	var nets []Net
	for _, addr := range p.resolve(t) {
		nets = append(nets, Net{addr, prefixMask(addr.BitLen(), addr.BitLen())})
	}
	return nets
}

// resolve returns the addresses of a name in order, so that a program does not vary with a name server's answers.
func (p *parser) resolve(t token) []netip.Addr {
	if addrs, ok := p.hosts[t.text]; ok {
		return addrs
	}
	resolver := p.Resolver
	if resolver == nil {
		resolver = SystemResolver
	}
	found, err := resolver(t.text)
	if err != nil || len(found) == 0 {
		if p.Policy && isWord(t, "known") {
			fail(source.Faultf(t.Span, "after `host`, `known` is the name of a host, and that does not resolve").WithHint(knownAfterHost))
		}
		if hint := spellingHint(t); hint != "" {
			fail(source.Faultf(t.Span, "`%s` is neither a keyword nor a host name that resolves", t.text).WithHint("%s", hint))
		}
		fault := source.Faultf(t.Span, "the host name `%s` does not resolve", t.text)
		if err != nil {
			fault.Message += ": " + err.Error()
		}
		fail(fault.WithHint("give its address%s", p.ifPolicy(", or write @"+t.text+" if it is a set")))
	}
	addrs := make([]netip.Addr, len(found))
	for i, addr := range found {
		addrs[i] = addr.Unmap().WithZone("")
	}
	slices.SortFunc(addrs, netip.Addr.Compare)
	p.hosts[t.text] = slices.Compact(addrs)
	return p.hosts[t.text]
}

// SystemResolver asks the host's name service.
func SystemResolver(host string) ([]netip.Addr, error) {
	return net.DefaultResolver.LookupNetIP(context.Background(), "ip", host)
}

func (p *parser) etherHost(q qualifiers, t token, at source.Span) Expr {
	if q.kind == netValue {
		fail(source.Faultf(q.Span, "`ether` has no networks").WithHint("write `ether host MAC`, or test a part with `ether[OFFSET:SIZE]`"))
	}
	mac, ok := parseMAC(t.text)
	if !ok || t.kind != valueToken {
		fail(p.unknown(t, "Ethernet address", "write six bytes, as in 02:00:5e:10:00:01"))
	}
	return &EtherHost{at, q.dir, mac}
}

var (
	macInBytes = regexp.MustCompile(`^[[:xdigit:]]{1,2}((:[[:xdigit:]]{1,2}){5}|(-[[:xdigit:]]{1,2}){5}|(\.[[:xdigit:]]{1,2}){5})$`)
	macInWords = regexp.MustCompile(`^([[:xdigit:]]{12}|[[:xdigit:]]{4}(\.[[:xdigit:]]{4}){2})$`)
)

func parseMAC(text string) (mac [6]byte, ok bool) {
	if !macInBytes.MatchString(text) && !macInWords.MatchString(text) {
		return mac, false
	}
	var digits []byte
	for _, group := range strings.FieldsFunc(text, func(r rune) bool { return r == ':' || r == '-' || r == '.' }) {
		if len(group) == 1 {
			digits = append(digits, '0')
		}
		digits = append(digits, group...)
	}
	_, err := hex.Decode(mac[:], digits)
	return mac, err == nil
}

func addr4(value uint32) netip.Addr {
	return netip.AddrFrom4([4]byte(binary.BigEndian.AppendUint32(nil, value)))
}

func prefixMask(ones, size int) netip.Addr {
	mask, _ := netip.AddrFromSlice(net.CIDRMask(ones, size))
	return mask
}

func masked(addr, mask netip.Addr) netip.Addr {
	bytes := addr.AsSlice()
	for i, m := range mask.AsSlice() {
		bytes[i] &= m
	}
	network, _ := netip.AddrFromSlice(bytes)
	return network
}
