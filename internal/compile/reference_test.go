package compile_test

// This file is a second statement of what a policy means, written for plainness and sharing no code with the compiler.

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/baleen-xdp/baleen/internal/policy"
	"github.com/baleen-xdp/baleen/internal/syntax"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

const (
	refMaxTags       = 4
	refMaxExtensions = 8
	refUnknown       = -1
)

// A refPacket is what was found in a frame. A nil slice is a part that was not.
type refPacket struct {
	frame      []byte
	malformed  bool
	tags       []uint16
	etherType  int
	network    []byte // up to the end of the IP packet
	src, dst   netip.Addr
	protocol   int
	extensions []int
	fragment   bool
	transport  []byte
	payload    []byte
}

func refWord(b []byte, at int) int { return int(binary.BigEndian.Uint16(b[at:])) }

func refAddr(b []byte, at, size int) netip.Addr {
	addr, _ := netip.AddrFromSlice(b[at : at+size])
	return addr
}

func refDissect(frame []byte) *refPacket {
	k := &refPacket{frame: frame, etherType: refUnknown, protocol: refUnknown}
	whole := k.ethernet()
	k.malformed = k.malformed || !whole
	return k
}

// ethernet, like the layers below it, reports whether it could read on to the end.
func (k *refPacket) ethernet() bool {
	if len(k.frame) < 14 {
		return false
	}
	rest := k.frame[12:]
	for slices.Contains([]int{0x8100, 0x88a8, 0x9100}, refWord(rest, 0)) {
		k.etherType = refWord(rest, 0)
		if len(k.tags) == refMaxTags || len(rest) < 6 {
			return false
		}
		k.tags, rest = append(k.tags, uint16(refWord(rest, 2)&0xfff)), rest[4:]
	}
	k.etherType, rest = refWord(rest, 0), rest[2:]
	k.network = rest
	switch k.etherType {
	case 0x0800:
		return k.ipv4(rest)
	case 0x86dd:
		return k.ipv6(rest)
	case 0x0806, 0x8035:
		if len(rest) >= 28 {
			k.src, k.dst = refAddr(rest, 14, 4), refAddr(rest, 24, 4)
		}
	}
	return true
}

// cut returns the first length bytes of b, or all of a b that is too short, which is malformed.
func (k *refPacket) cut(b []byte, length int) []byte {
	if length > len(b) {
		k.malformed = true
		return b
	}
	return b[:length]
}

func (k *refPacket) ipv4(b []byte) bool {
	if len(b) < 20 || b[0]>>4 != 4 || b[0]&0xf < 5 {
		return false
	}
	k.src, k.dst, k.protocol = refAddr(b, 12, 4), refAddr(b, 16, 4), int(b[9])
	offset, more := refWord(b, 6)&0x1fff, b[6]&0x20 != 0
	k.fragment = offset != 0 || more
	length := refWord(b, 2)
	if length != 0 {
		b = k.cut(b, length)
	}
	k.network = b
	header := 4 * int(b[0]&0xf)
	if header > len(b) {
		return false
	}
	return offset != 0 || k.upper(b[header:], length == 0)
}

func (k *refPacket) ipv6(b []byte) bool {
	if len(b) < 40 || b[0]>>4 != 6 {
		return false
	}
	k.src, k.dst = refAddr(b, 8, 16), refAddr(b, 24, 16)
	length := refWord(b, 4)
	if length != 0 {
		b = k.cut(b, 40+length)
	}
	k.network, k.protocol = b, int(b[6])
	rest := b[40:]
	for slices.Contains([]int{0, 43, 44, 51, 60}, k.protocol) {
		if len(k.extensions) == refMaxExtensions || len(rest) < 8 {
			return false
		}
		size, later := 8*(int(rest[1])+1), false
		switch k.protocol {
		case 44:
			size, later = 8, refWord(rest, 2)>>3 != 0
			k.fragment = k.fragment || later || rest[3]&1 != 0
		case 51:
			size = 4 * (int(rest[1]) + 2)
		}
		if size > len(rest) {
			return false
		}
		k.extensions, k.protocol, rest = append(k.extensions, k.protocol), int(rest[0]), rest[size:]
		if later {
			return true
		}
	}
	return k.upper(rest, length == 0)
}

func (k *refPacket) upper(b []byte, offloaded bool) bool {
	k.transport = b
	switch {
	case k.is(syntax.TCP):
		if len(b) < 20 || b[12]>>4 < 5 || 4*int(b[12]>>4) > len(b) {
			return false
		}
		k.payload = b[4*int(b[12]>>4):]
	case k.is(syntax.UDP):
		if len(b) < 8 {
			return false
		}
		switch length := refWord(b, 4); {
		case length == 0 && offloaded, length > len(b) && k.fragment:
		case length < 8:
			return false
		default:
			b = k.cut(b, length)
		}
		k.payload = b[8:]
	case k.is(syntax.ICMP), k.is(syntax.ICMP6):
		if len(b) < 8 {
			return false
		}
		k.payload = b[8:]
	case k.is(syntax.SCTP):
		return len(b) >= 12
	}
	return true
}

var (
	refEtherTypes = map[syntax.Proto]int{syntax.IP: 0x0800, syntax.IP6: 0x86dd, syntax.ARP: 0x0806, syntax.RARP: 0x8035}
	refProtocols  = map[syntax.Proto]struct {
		number int
		over   syntax.Proto
	}{
		syntax.TCP: {number: 6}, syntax.UDP: {number: 17}, syntax.SCTP: {number: 132},
		syntax.PIM: {number: 103}, syntax.ESP: {number: 50}, syntax.AH: {number: 51},
		syntax.ICMP: {1, syntax.IP}, syntax.IGMP: {2, syntax.IP}, syntax.IGRP: {9, syntax.IP},
		syntax.VRRP: {112, syntax.IP}, syntax.CARP: {112, syntax.IP}, syntax.ICMP6: {58, syntax.IP6},
	}
)

func (k *refPacket) is(proto syntax.Proto) bool {
	if etherType, ok := refEtherTypes[proto]; ok {
		return k.etherType == etherType
	}
	if upper, ok := refProtocols[proto]; ok {
		return k.is(upper.over) && k.carries(upper.number)
	}
	return proto == syntax.Unspecified
}

func (k *refPacket) carries(number int) bool {
	return k.protocol == number || slices.Contains(k.extensions, number)
}

func (k *refPacket) ports() (src, dst int, ok bool) {
	if len(k.transport) < 4 || !k.is(syntax.TCP) && !k.is(syntax.UDP) && !k.is(syntax.SCTP) {
		return 0, 0, false
	}
	return refWord(k.transport, 0), refWord(k.transport, 2), true
}

func (k *refPacket) essential() bool {
	src, dst, _ := k.ports()
	t := k.transport
	switch {
	case k.is(syntax.UDP):
		return k.is(syntax.IP) && src == 67 && dst == 68 || k.is(syntax.IP6) && src == 547 && dst == 546
	case k.is(syntax.ICMP):
		return len(t) >= 2 && t[0] == 3 && t[1] == 4
	case k.is(syntax.ICMP6):
		return len(t) >= 1 && (t[0] == 2 || t[0] >= 130 && t[0] <= 137 || t[0] == 143)
	}
	return k.is(syntax.ARP) || k.etherType == 0x8809
}

// A reference judges packets by walking a policy.
type reference struct {
	policy  *policy.Policy
	regexps map[string]*regexp.Regexp
	tallies map[verdict.Label]verdict.Tally
}

func newReference(p *policy.Policy) *reference {
	return &reference{p, map[string]*regexp.Regexp{}, map[verdict.Label]verdict.Tally{}}
}

func (r *reference) judge(frame []byte) verdict.Label {
	k := refDissect(frame)
	if k.malformed && !r.policy.JudgeMalformed {
		return r.count(k, verdict.Label{Rule: "malformed", Verdict: verdict.Drop})
	}
	if label, decided := r.run(k, r.policy.Rules, verdict.Label{}); decided {
		return label
	}
	place, fallback := verdict.Label{}, r.policy.Default
	for _, route := range r.policy.Routes {
		if r.holds(k, route.Match.Expr) {
			place, fallback = verdict.Label{Route: route.Name.Text, Profile: route.Profile.Name.Text}, route.Profile.Default
			if label, decided := r.run(k, route.Profile.Rules, place); decided {
				return label
			}
			break
		}
	}
	switch {
	case fallback.Action == policy.Pass:
		place.Rule, place.Verdict = "default", verdict.Pass
	case k.essential():
		place.Rule, place.Verdict = "essential", verdict.Pass
	default:
		place.Rule, place.Verdict = "default", verdict.Drop
	}
	return r.count(k, place)
}

func (r *reference) run(k *refPacket, rules []*policy.Rule, place verdict.Label) (verdict.Label, bool) {
	for _, rule := range rules {
		if !r.holds(k, rule.Match.Expr) {
			continue
		}
		label := place
		label.Rule = rule.Name.Text
		label.Verdict = map[policy.Action]verdict.Verdict{policy.Pass: "pass", policy.Drop: "drop", policy.Count: "count"}[rule.Action]
		if rule.Monitor && rule.Action != policy.Count {
			label.Verdict = "would-" + label.Verdict
		}
		if rule.Shared {
			label.Route = ""
		}
		r.count(k, label)
		if label.Verdict.Final() {
			if rule.Shared && place.Route != "" {
				place.Verdict = label.Verdict
				r.count(k, place)
			}
			return label, true
		}
	}
	return place, false
}

func (r *reference) count(k *refPacket, label verdict.Label) verdict.Label {
	tally := r.tallies[label]
	r.tallies[label] = verdict.Tally{Packets: tally.Packets + 1, Bytes: tally.Bytes + uint64(len(k.frame))}
	return label
}

func refEnds[T any](dir syntax.Direction, src, dst T, test func(T) bool) bool {
	return map[syntax.Direction]bool{
		syntax.Src: test(src), syntax.Dst: test(dst), syntax.SrcOrDst: test(src) || test(dst), syntax.SrcAndDst: test(src) && test(dst),
	}[dir]
}

func refInNet(addr netip.Addr, n syntax.Net) bool {
	if addr.BitLen() != n.Addr.BitLen() {
		return false
	}
	bytes := addr.AsSlice()
	for i, mask := range n.Mask.AsSlice() {
		bytes[i] &= mask
	}
	return slices.Equal(bytes, n.Addr.AsSlice())
}

func (r *reference) holds(k *refPacket, e syntax.Expr) bool {
	switch e := e.(type) {
	case nil:
		return true
	case *syntax.And:
		return !slices.ContainsFunc(e.Terms, func(term syntax.Expr) bool { return !r.holds(k, term) })
	case *syntax.Or:
		return slices.ContainsFunc(e.Terms, func(term syntax.Expr) bool { return r.holds(k, term) })
	case *syntax.Not:
		return !r.holds(k, e.Term)
	case *syntax.AddressSet:
		return k.is(e.Proto) && refEnds(e.Dir, k.src, k.dst, r.policy.Sets[e.Set].Addresses.Contains)
	case *syntax.PatternSet:
		return r.scan(k, r.policy.Patterns[e.Patterns])
	case *syntax.Regex:
		return r.scan(k, r.policy.Regexes[e.Literal])
	}
	return k.holds(e)
}

func (k *refPacket) holds(e syntax.Expr) bool {
	switch e := e.(type) {
	case *syntax.Protocol:
		return k.is(e.Proto)
	case *syntax.Carries:
		if e.Proto == syntax.Ether {
			return k.etherType == int(e.Number)
		}
		return k.is(e.Proto) && k.carries(int(e.Number))
	case *syntax.Address:
		return k.is(e.Proto) && slices.ContainsFunc(e.Nets, func(n syntax.Net) bool {
			return refEnds(e.Dir, k.src, k.dst, func(addr netip.Addr) bool { return refInNet(addr, n) })
		})
	case *syntax.EtherHost:
		return refEnds(e.Dir, 6, 0, func(at int) bool { return len(k.frame) >= at+6 && [6]byte(k.frame[at:]) == e.MAC })
	case *syntax.Broadcast:
		return strings.HasPrefix(string(k.frame), "\xff\xff\xff\xff\xff\xff")
	case *syntax.Multicast:
		if e.Proto == syntax.Ether {
			return len(k.frame) > 0 && k.frame[0]&1 != 0
		}
		// As in tcpdump, IPv4's reserved and broadcast addresses are included.
		return k.is(e.Proto) && (k.dst.Is4() && k.dst.As4()[0] >= 224 || k.dst.Is6() && k.dst.As16()[0] == 0xff)
	case *syntax.Ports:
		src, dst, ok := k.ports()
		return ok && k.is(e.Proto) && refEnds(e.Dir, src, dst, func(port int) bool { return int(e.Low) <= port && port <= int(e.High) })
	case *syntax.VLAN:
		return len(k.tags) > 0 && (!e.HasID || slices.Contains(k.tags, e.ID))
	case *syntax.Fragment:
		return k.fragment
	case *syntax.Compare:
		a, haveA := k.compute(e.Left)
		b, haveB := k.compute(e.Right)
		return haveA && haveB && map[string]bool{"=": a == b, "!=": a != b, "<": a < b, "<=": a <= b, ">": a > b, ">=": a >= b}[e.Relation.String()]
	}
	panic(fmt.Sprintf("unknown condition %T", e))
}

func (k *refPacket) compute(a syntax.Arith) (value uint32, ok bool) {
	switch a := a.(type) {
	case *syntax.Number:
		return a.Value, true
	case *syntax.Length:
		return uint32(len(k.frame)), true
	case *syntax.PayloadLength:
		return uint32(len(k.payload)), k.payload != nil
	case *syntax.Negate:
		value, ok = k.compute(a.Operand)
		return -value, ok
	case *syntax.Load:
		offset, ok := k.compute(a.Offset)
		layer := k.layer(a.Proto)
		if !ok || uint64(offset)+uint64(a.Size) > uint64(len(layer)) {
			return 0, false
		}
		for _, b := range layer[offset:][:a.Size] {
			value = value<<8 | uint32(b)
		}
		return value, true
	case *syntax.Binary:
		x, haveX := k.compute(a.Left)
		y, haveY := k.compute(a.Right)
		if y == 0 && (a.Operator == syntax.Divide || a.Operator == syntax.Modulo) {
			return 0, false
		}
		return map[string]uint32{
			"+": x + y, "-": x - y, "*": x * y, "/": x / max(y, 1), "%": x % max(y, 1), "&": x & y, "|": x | y, "^": x ^ y, "<<": x << y, ">>": x >> y,
		}[a.Operator.String()], haveX && haveY
	}
	panic(fmt.Sprintf("unknown arithmetic %T", a))
}

func (k *refPacket) layer(proto syntax.Proto) []byte {
	switch _, isNetwork := refEtherTypes[proto]; {
	case proto == syntax.Ether:
		return k.frame
	case proto == syntax.Payload:
		return k.payload
	case !k.is(proto):
		return nil
	case isNetwork:
		return k.network
	}
	return k.transport
}

// scan runs Go's regexp on the payload read as Latin-1, where each byte is one character.
func (r *reference) scan(k *refPacket, patterns *policy.Patterns) bool {
	if k.payload == nil {
		return false
	}
	text := make([]rune, len(k.payload))
	for i, b := range k.payload {
		text[i] = rune(b)
	}
	for _, line := range patterns.Lines {
		if r.regexps[line.Text] == nil {
			first, last := strings.Index(line.Text, "/"), strings.LastIndex(line.Text, "/")
			r.regexps[line.Text] = regexp.MustCompile("(?" + line.Text[last+1:] + ":" + line.Text[first+1:last] + ")")
		}
		if r.regexps[line.Text].MatchString(string(text)) {
			return true
		}
	}
	return false
}
