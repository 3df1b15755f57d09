package compiler_test

// This file is a second statement of what a policy means, written for plainness and sharing no code with the compiler.

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/baleen-xdp/baleen/internal/lang/expr"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

const (
	refMaxTags       = 4
	refMaxExtensions = 8
	refUnknown       = -1
)

// A refPacket is what was found in a frame. A nil slice is a part that was not.
type refPacket struct {
	tunnels policy.Tunnels
	// size is counted, and length is `len`.
	size, length int
	pppControl   bool
	frame        []byte
	malformed    bool
	tags         []uint16
	etherType    int
	network      []byte // up to the end of the IP packet
	src, dst     netip.Addr
	protocol     int
	extensions   []int
	fragment     bool
	transport    []byte
	payload      []byte
}

func refWord(b []byte, at int) int { return int(binary.BigEndian.Uint16(b[at:])) }

func refAddr(b []byte, at, size int) netip.Addr {
	addr, _ := netip.AddrFromSlice(b[at : at+size])
	return addr
}

func refDissect(frame []byte, tunnels policy.Tunnels) *refPacket {
	k := &refPacket{tunnels: tunnels, size: len(frame), length: len(frame), frame: frame, etherType: refUnknown, protocol: refUnknown}
	whole := k.ethernet() && k.unwrap()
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
	if k.etherType == 0x8864 && k.tunnels.PPPoE {
		return k.pppoe(rest)
	}
	return k.networkLayer(rest)
}

func (k *refPacket) networkLayer(rest []byte) bool {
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
	case k.is(expr.TCP):
		if len(b) < 20 || b[12]>>4 < 5 || 4*int(b[12]>>4) > len(b) {
			return false
		}
		k.payload = b[4*int(b[12]>>4):]
	case k.is(expr.UDP):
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
	case k.is(expr.ICMP), k.is(expr.ICMP6):
		if len(b) < 8 {
			return false
		}
		k.payload = b[8:]
	case k.is(expr.SCTP):
		return len(b) >= 12
	}
	return true
}

var (
	refEtherTypes = map[expr.Proto]int{expr.IP: 0x0800, expr.IP6: 0x86dd, expr.ARP: 0x0806, expr.RARP: 0x8035}
	refProtocols  = map[expr.Proto]struct {
		number int
		over   expr.Proto
	}{
		expr.TCP: {number: 6}, expr.UDP: {number: 17}, expr.SCTP: {number: 132},
		expr.PIM: {number: 103}, expr.ESP: {number: 50}, expr.AH: {number: 51},
		expr.ICMP: {1, expr.IP}, expr.IGMP: {2, expr.IP}, expr.IGRP: {9, expr.IP},
		expr.VRRP: {112, expr.IP}, expr.CARP: {112, expr.IP}, expr.ICMP6: {58, expr.IP6},
	}
)

func (k *refPacket) is(proto expr.Proto) bool {
	if etherType, ok := refEtherTypes[proto]; ok {
		return k.etherType == etherType
	}
	if upper, ok := refProtocols[proto]; ok {
		return k.is(upper.over) && k.carries(upper.number)
	}
	return proto == expr.Unspecified
}

func (k *refPacket) carries(number int) bool {
	return k.protocol == number || slices.Contains(k.extensions, number)
}

func (k *refPacket) ports() (src, dst int, ok bool) {
	if len(k.transport) < 4 || !k.is(expr.TCP) && !k.is(expr.UDP) && !k.is(expr.SCTP) {
		return 0, 0, false
	}
	return refWord(k.transport, 0), refWord(k.transport, 2), true
}

func (k *refPacket) essential() bool {
	src, dst, _ := k.ports()
	t := k.transport
	switch {
	case k.is(expr.UDP):
		return k.is(expr.IP) && src == 67 && dst == 68 || k.is(expr.IP6) && src == 547 && dst == 546
	case k.is(expr.ICMP):
		return len(t) >= 2 && t[0] == 3 && t[1] == 4
	case k.is(expr.ICMP6):
		return len(t) >= 1 && (t[0] == 2 || t[0] >= 130 && t[0] <= 137 || t[0] == 143)
	}
	return k.is(expr.ARP) || k.etherType == 0x8809 || k.tunnels.PPPoE && k.etherType == 0x8863 || k.pppControl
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
	k := refDissect(frame, r.policy.Unwrap)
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
	r.tallies[label] = verdict.Tally{Packets: tally.Packets + 1, Bytes: tally.Bytes + uint64(k.size)}
	return label
}

func refEnds[T any](dir expr.Direction, src, dst T, test func(T) bool) bool {
	return map[expr.Direction]bool{
		expr.Src: test(src), expr.Dst: test(dst), expr.SrcOrDst: test(src) || test(dst), expr.SrcAndDst: test(src) && test(dst),
	}[dir]
}

func refInNet(addr netip.Addr, n expr.Net) bool {
	if addr.BitLen() != n.Addr.BitLen() {
		return false
	}
	bytes := addr.AsSlice()
	for i, mask := range n.Mask.AsSlice() {
		bytes[i] &= mask
	}
	return slices.Equal(bytes, n.Addr.AsSlice())
}

func (r *reference) holds(k *refPacket, e expr.Expr) bool {
	switch e := e.(type) {
	case nil:
		return true
	case *expr.And:
		return !slices.ContainsFunc(e.Terms, func(term expr.Expr) bool { return !r.holds(k, term) })
	case *expr.Or:
		return slices.ContainsFunc(e.Terms, func(term expr.Expr) bool { return r.holds(k, term) })
	case *expr.Not:
		return !r.holds(k, e.Term)
	case *expr.AddressSet:
		return k.is(e.Proto) && refEnds(e.Dir, k.src, k.dst, r.policy.Sets[e.Set].Addresses.Contains)
	case *expr.PatternSet:
		return r.scan(k, r.policy.Patterns[e.Patterns])
	case *expr.Regex:
		return r.scan(k, r.policy.Regexes[e.Literal])
	}
	return k.holds(e)
}

func (k *refPacket) holds(e expr.Expr) bool {
	switch e := e.(type) {
	case *expr.Protocol:
		return k.is(e.Proto)
	case *expr.Carries:
		if e.Proto == expr.Ether {
			return k.etherType == int(e.Number)
		}
		return k.is(e.Proto) && k.carries(int(e.Number))
	case *expr.Address:
		return k.is(e.Proto) && slices.ContainsFunc(e.Nets, func(n expr.Net) bool {
			return refEnds(e.Dir, k.src, k.dst, func(addr netip.Addr) bool { return refInNet(addr, n) })
		})
	case *expr.EtherHost:
		return refEnds(e.Dir, 6, 0, func(at int) bool { return len(k.frame) >= at+6 && [6]byte(k.frame[at:]) == e.MAC })
	case *expr.Broadcast:
		return strings.HasPrefix(string(k.frame), "\xff\xff\xff\xff\xff\xff")
	case *expr.Multicast:
		if e.Proto == expr.Ether {
			return len(k.frame) > 0 && k.frame[0]&1 != 0
		}
		// As in tcpdump, IPv4's reserved and broadcast addresses are included.
		return k.is(e.Proto) && (k.dst.Is4() && k.dst.As4()[0] >= 224 || k.dst.Is6() && k.dst.As16()[0] == 0xff)
	case *expr.Ports:
		src, dst, ok := k.ports()
		return ok && k.is(e.Proto) && refEnds(e.Dir, src, dst, func(port int) bool { return int(e.Low) <= port && port <= int(e.High) })
	case *expr.VLAN:
		return len(k.tags) > 0 && (!e.HasID || slices.Contains(k.tags, e.ID))
	case *expr.Fragment:
		return k.fragment
	case *expr.Compare:
		a, haveA := k.compute(e.Left)
		b, haveB := k.compute(e.Right)
		return haveA && haveB && map[string]bool{"=": a == b, "!=": a != b, "<": a < b, "<=": a <= b, ">": a > b, ">=": a >= b}[e.Relation.String()]
	}
	panic(fmt.Sprintf("unknown condition %T", e))
}

func (k *refPacket) compute(a expr.Arith) (value uint32, ok bool) {
	switch a := a.(type) {
	case *expr.Number:
		return a.Value, true
	case *expr.Length:
		return uint32(k.length), true
	case *expr.PayloadLength:
		return uint32(len(k.payload)), k.payload != nil
	case *expr.Negate:
		value, ok = k.compute(a.Operand)
		return -value, ok
	case *expr.Load:
		offset, ok := k.compute(a.Offset)
		layer := k.layer(a.Proto)
		if !ok || uint64(offset)+uint64(a.Size) > uint64(len(layer)) {
			return 0, false
		}
		for _, b := range layer[offset:][:a.Size] {
			value = value<<8 | uint32(b)
		}
		return value, true
	case *expr.Binary:
		x, haveX := k.compute(a.Left)
		y, haveY := k.compute(a.Right)
		if y == 0 && (a.Operator == expr.Divide || a.Operator == expr.Modulo) {
			return 0, false
		}
		return map[string]uint32{
			"+": x + y, "-": x - y, "*": x * y, "/": x / max(y, 1), "%": x % max(y, 1), "&": x & y, "|": x | y, "^": x ^ y, "<<": x << y, ">>": x >> y,
		}[a.Operator.String()], haveX && haveY
	}
	panic(fmt.Sprintf("unknown arithmetic %T", a))
}

func (k *refPacket) layer(proto expr.Proto) []byte {
	switch _, isNetwork := refEtherTypes[proto]; {
	case proto == expr.Ether:
		return k.frame
	case proto == expr.Payload:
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
