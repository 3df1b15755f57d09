package lint

import (
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"

	"go4.org/netipx"

	"github.com/baleen-xdp/baleen/internal/lang/expr"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/packet"
)

// The fields that every packet has. Those that a packet lacks may have any value, so each test of one
// is joined to the condition under which it is there. A pair is the source's and then the destination's.
var (
	address4  = [2]field{{0, 32}, {1, 32}}
	address6  = [2]field{{2, 128}, {3, 128}}
	port      = [2]field{{4, 16}, {5, 16}}
	mac       = [2]field{{6, 48}, {7, 48}}
	etherType = field{8, 16}
	protocol  = field{9, 8}
	piece     = field{10, 2}
)

const fixedFields = 11

// The values of piece. Any above firstFragment is a later one.
const (
	unfragmented = iota
	firstFragment
	laterFragment
)

// maxSetRanges is the size above which a set is taken as a flag, to spare a copy of it.
const maxSetRanges = 1 << 16

var (
	isIP       = etherType.in(oneOf(packet.EtherIPv4))
	isIP6      = etherType.in(oneOf(packet.EtherIPv6))
	isEitherIP = etherType.in(oneOf(packet.EtherIPv4, packet.EtherIPv6))
	networks   = map[expr.Proto]literal{
		expr.Unspecified: always, expr.Ether: always, expr.IP: isIP, expr.IP6: isIP6,
		expr.ARP: etherType.in(oneOf(packet.EtherARP)), expr.RARP: etherType.in(oneOf(packet.EtherRARP)),
	}
	transports = map[expr.Proto]struct {
		number uint32
		over   expr.Proto
	}{
		expr.TCP: {number: packet.ProtoTCP}, expr.UDP: {number: packet.ProtoUDP}, expr.SCTP: {number: packet.ProtoSCTP},
		expr.PIM: {number: packet.ProtoPIM}, expr.ESP: {number: packet.ProtoESP}, expr.AH: {number: packet.ProtoAH},
		expr.ICMP: {packet.ProtoICMP, expr.IP}, expr.IGMP: {packet.ProtoIGMP, expr.IP}, expr.IGRP: {packet.ProtoIGRP, expr.IP},
		expr.VRRP: {packet.ProtoVRRP, expr.IP}, expr.CARP: {packet.ProtoVRRP, expr.IP}, expr.ICMP6: {packet.ProtoICMP6, expr.IP6},
	}
	extensionHeaders = []uint32{packet.ProtoHopByHop, packet.ProtoRouting, packet.ProtoFragment, packet.ProtoAH, packet.ProtoDestOptions}
	isFirstPiece     = piece.in(between(unfragmented, firstFragment))
)

// A model restates matches as formulas. Every packet gives the fields values under which each formula is true just if
// its match is. The fields also take values that no packet gives them, so it is proof only when a formula cannot hold.
// What the model cannot look into, such as a scan or a set that is filled at run time, is a flag of its own.
type model struct {
	policy *policy.Policy
	fields map[string]field
	flags  map[string]literal
	sets   map[string][2]setTest

	hasIPHeader, hasARPHeader, hasPayload literal
	protocols, hasPorts                   map[expr.Proto]literal

	// readsFragmentFields is set once a match tests for fragments by hand, which the model does not tie to piece.
	readsFragmentFields bool
	// assumed gives comparisons whose result is taken for granted.
	assumed map[*expr.Compare]literal
}

type setTest struct{ ip4, ip6 literal }

func newModel(p *policy.Policy) *model {
	m := &model{
		policy: p, fields: map[string]field{}, flags: map[string]literal{}, sets: map[string][2]setTest{},
		protocols: maps.Clone(networks), hasPorts: map[expr.Proto]literal{},
	}
	m.hasIPHeader = and(isEitherIP, m.intact("IP header"))
	m.hasARPHeader = and(etherType.in(oneOf(packet.EtherARP, packet.EtherRARP)), m.flag("whole ARP header"))
	for proto, t := range transports {
		m.protocols[proto] = m.carries(t.over, t.number)
	}
	is := m.protocols
	is[expr.Unspecified] = and(m.hasIPHeader, protocol.in(oneOf(packet.ProtoTCP, packet.ProtoUDP, packet.ProtoSCTP)))
	for _, proto := range []expr.Proto{expr.Unspecified, expr.TCP, expr.UDP, expr.SCTP} {
		m.hasPorts[proto] = and(is[proto], isFirstPiece, m.intact("ports"))
	}
	m.hasPayload = and(isFirstPiece, or(is[expr.TCP], is[expr.UDP], is[expr.ICMP], is[expr.ICMP6]), m.intact("transport header"))
	return m
}

func (m *model) field(name string, width int) field {
	f, known := m.fields[name]
	if !known {
		f = field{fixedFields + len(m.fields), width}
		m.fields[name] = f
	}
	return f
}

func (m *model) flag(name string) literal {
	if _, known := m.flags[name]; !known {
		m.flags[name] = m.field(name, 1).in(oneOf(1))
	}
	return m.flags[name]
}

// intact is whether a part of the packet could be read, which is in doubt only if malformed packets reach the rules.
func (m *model) intact(part string) literal {
	if m.policy.JudgeMalformed {
		return m.flag("intact " + part)
	}
	return always
}

func (m *model) match(e expr.Expr) literal {
	switch e := e.(type) {
	case nil:
		return always
	case *expr.And:
		return and(each(e.Terms, m.match)...)
	case *expr.Or:
		return or(each(e.Terms, m.match)...)
	case *expr.Not:
		return m.match(e.Term).not()
	case *expr.Protocol:
		return m.protocols[e.Proto]
	case *expr.Carries:
		m.readsFragmentFields = m.readsFragmentFields || e.Number == packet.ProtoFragment
		return m.carries(e.Proto, e.Number)
	case *expr.Address:
		return and(networks[e.Proto], or(each(e.Nets, func(n expr.Net) literal { return m.net(e.Dir, n) })...))
	case *expr.AddressSet:
		tests := m.set(e.Set)
		return and(networks[e.Proto], or(
			and(m.hasAddresses(false), ends(e.Dir, func(end int) literal { return tests[end].ip4 })),
			and(m.hasAddresses(true), ends(e.Dir, func(end int) literal { return tests[end].ip6 }))))
	case *expr.EtherHost:
		return ends(e.Dir, func(end int) literal { return m.etherHost(end, e.MAC) })
	case *expr.Broadcast:
		return and(m.multicast(expr.Ether), m.etherHost(1, [6]byte{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}))
	case *expr.Multicast:
		return m.multicast(e.Proto)
	case *expr.Ports:
		values := between(uint64(e.Low), uint64(e.High))
		return and(ends(e.Dir, func(end int) literal { return port[end].in(values) }), m.hasPorts[e.Proto])
	case *expr.VLAN:
		return and(m.flag("vlan"), m.flag(expr.Format(e)))
	case *expr.Unsolicited:
		return and(or(m.hasPorts[expr.TCP], m.hasPorts[expr.UDP]), m.flag(expr.Format(e)))
	case *expr.Known: // a rule in between may have trusted the source, so each mention is its own question
		return and(m.hasIPHeader, m.flag(fmt.Sprintf("known %p", e)))
	case *expr.Fragment:
		return and(m.hasIPHeader, piece.in(oneOf(unfragmented)).not())
	case *expr.PatternSet:
		if len(m.policy.Patterns[e.Patterns].List) == 0 {
			return never
		}
		return and(m.hasPayload, m.flag(expr.Format(e)))
	case *expr.Regex:
		return and(m.hasPayload, m.flag(expr.Format(e)))
	case *expr.DNSName:
		if len(m.policy.Names[e.Names].List) == 0 {
			return never
		}
		return and(m.hasQuestion(), m.flag(expr.Format(e)))
	case *expr.DNSType:
		return and(m.hasQuestion(), m.field("dns type", 16).in(oneOf(uint64(e.Type))))
	case *expr.Compare:
		if result, assumed := m.assumed[e]; assumed {
			return result
		}
		return m.compare(e)
	}
	return m.flag(expr.Format(e))
}

func (m *model) hasQuestion() literal {
	return and(m.protocols[expr.UDP], m.hasPayload, m.flag("dns question"))
}

func each[T any](items []T, restate func(T) literal) []literal {
	literals := make([]literal, len(items))
	for i, item := range items {
		literals[i] = restate(item)
	}
	return literals
}

func ends(dir expr.Direction, test func(end int) literal) literal {
	switch dir {
	case expr.Src:
		return test(0)
	case expr.Dst:
		return test(1)
	case expr.SrcAndDst:
		return and(test(0), test(1))
	default:
		return or(test(0), test(1))
	}
}

func (m *model) carries(by expr.Proto, number uint32) literal {
	if by == expr.Ether {
		return etherType.in(oneOf(uint64(number)))
	}
	test := protocol.in(oneOf(uint64(number)))
	if slices.Contains(extensionHeaders, number) {
		test = or(test, and(isIP6, m.flag(fmt.Sprint("extension ", number))))
	}
	return and(test, networks[by], m.hasIPHeader)
}

func (m *model) hasAddresses(ip6 bool) literal {
	if ip6 {
		return and(isIP6, m.hasIPHeader)
	}
	return or(and(isIP, m.hasIPHeader), m.hasARPHeader)
}

func (m *model) net(dir expr.Direction, n expr.Net) literal {
	length, size := net.IPMask(n.Mask.AsSlice()).Size()
	if size != 0 {
		return m.prefix(dir, netip.PrefixFrom(n.Addr, length))
	}
	return and(m.hasAddresses(false), ends(dir, func(end int) literal { return m.flag(fmt.Sprint("end ", end, " in ", n)) }))
}

func (m *model) prefix(dir expr.Direction, p netip.Prefix) literal {
	fields, values := address4, ranges{intervalOf(netipx.RangeOfPrefix(p))}
	if p.Addr().Is6() {
		fields = address6
	}
	return and(ends(dir, func(end int) literal { return fields[end].in(values) }), m.hasAddresses(p.Addr().Is6()))
}

func intervalOf(r netipx.IPRange) interval { return interval{numberOf(r.From()), numberOf(r.To())} }

func (m *model) set(name string) [2]setTest {
	tests, known := m.sets[name]
	if known {
		return tests
	}
	set := m.policy.Sets[name]
	all := set.Addresses.Ranges()
	split := slices.IndexFunc(all, func(r netipx.IPRange) bool { return r.From().Is6() })
	if split < 0 {
		split = len(all)
	}
	test := func(f field, members []netipx.IPRange) literal {
		if set.FilledAtRunTime || len(members) > maxSetRanges {
			return m.flag(fmt.Sprint("field ", f.id, " in @", name))
		}
		values := make(ranges, len(members))
		for i, r := range members {
			values[i] = intervalOf(r)
		}
		return f.in(values)
	}
	for end := range tests {
		tests[end] = setTest{test(address4[end], all[:split]), test(address6[end], all[split:])}
	}
	m.sets[name] = tests
	return tests
}

func (m *model) etherHost(end int, address [6]byte) literal {
	var value uint64
	for _, b := range address {
		value = value<<8 | uint64(b)
	}
	return and(mac[end].in(oneOf(value)), m.intact(fmt.Sprint("MAC ", end)))
}

func (m *model) multicast(proto expr.Proto) literal {
	switch proto {
	case expr.IP:
		return and(isIP, m.prefix(expr.Dst, netip.MustParsePrefix("224.0.0.0/3")))
	case expr.IP6:
		return m.prefix(expr.Dst, netip.MustParsePrefix("ff00::/8"))
	default:
		return m.flag("ether multicast")
	}
}
