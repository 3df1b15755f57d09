package gen

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strings"
)

// Expression returns a valid policy expression, nested up to depth, that names no set, pattern list or host.
func Expression(rng *rand.Rand, depth int) string { return writer{dice: dice{rng}}.expression(depth) }

// PlainExpression returns an expression that means the same to tcpdump and in a policy, on every PlainFrame.
func PlainExpression(rng *rand.Rand, depth int) string {
	return writer{dice: dice{rng}, plain: true}.expression(depth)
}

type writer struct {
	dice
	plain bool
	names bool // of the sets and patterns that Policy declares
}

func (w writer) oneOf(choices ...string) string { return pick(w.dice, choices...) }

func (w writer) expression(depth int) string {
	if depth <= 0 || w.oneIn(5) {
		return w.primitive()
	}
	if w.oneIn(5) {
		return "not (" + w.expression(depth-1) + ")"
	}
	terms := make([]string, 2+w.IntN(2))
	for i := range terms {
		terms[i] = w.oneOf("", "", "not ") + "(" + w.expression(depth-1) + ")"
	}
	return strings.Join(terms, w.oneOf(" and ", " or "))
}

func (w writer) primitive() string {
	if !w.plain && w.oneIn(4) {
		return w.addition()
	}
	switch w.IntN(12) {
	case 0:
		return w.oneOf("ip", "ip6", "tcp", "udp")
	case 1:
		return w.oneOf("arp", "rarp", "sctp", "icmp", "icmp6", "igmp", "igrp", "pim", "vrrp", "carp", "ah", "esp")
	case 2:
		return w.oneOf("proto ", "ip proto ", "ip6 proto ") + w.oneOf("0", "1", `\tcp`, "17", "43", "44", "47", "58", "60")
	case 3:
		mac := pick(w.dice, macs...)
		return w.oneOf("ether broadcast", "multicast", "ip multicast", "ip6 multicast", `ether proto \ip`, "ether proto 0x88cc",
			"ether "+w.direction()+"host "+net.HardwareAddr(mac[:]).String())
	case 4, 5:
		return w.address()
	case 6, 7:
		return w.oneOf("", "", "tcp ", "udp ", "sctp ") + w.direction() + w.oneOf(
			fmt.Sprint("port ", w.port()),
			fmt.Sprintf("port (%d or %d or %d)", w.port(), w.port(), w.port()),
			fmt.Sprintf("portrange %d-%d", w.port(), w.port()))
	case 8:
		return w.oneOf(fmt.Sprint(w.oneOf("less ", "greater "), 40+w.IntN(80)), "ip[6] & 0x3f = 0", "ip6[6] = 17", "icmp[icmptype] = 3",
			"icmp6[icmp6type] >= 133", "arp[7] = 1", "ip and tcp[tcpflags] & (tcp-syn|tcp-ack) = tcp-syn")
	}
	return w.comparison()
}

// addition returns a primitive that tcpdump lacks or reads otherwise.
func (w writer) addition() string {
	if w.names && w.oneIn(2) {
		return w.oneOf("payload ~ @"+w.oneOf(patternNames...), w.oneOf("", "", "", "ip ", "ip6 ", "arp ")+w.direction()+"net @"+w.oneOf(setNames...))
	}
	return w.oneOf("vlan", fmt.Sprint("vlan ", pick(w.dice, vlans...)), "fragment", "payload ~ "+w.oneOf(regexes...),
		"payload len "+w.relation()+w.oneOf(" 0", " 3", " 8"), "payload[0:2] = 0x666f", "payload[payload len - 1] = 0x72")
}

func (w writer) port() uint16 { return pick(w.dice, ports...) }
func (w writer) direction() string {
	return w.oneOf("", "src ", "dst ", "src ", "dst ", "src and dst ")
}
func (w writer) relation() string { return w.oneOf("=", "!=", "<", "<=", ">", ">=") }

func (w writer) address() string {
	ipv6, proto := false, w.oneOf("", "", "", "ip ", "arp ", "rarp ")
	if w.oneIn(2) {
		ipv6, proto = true, w.oneOf("", "ip6 ")
	} else if w.oneIn(8) {
		return proto + w.direction() + "net 192.0.0.0 mask 240.0.0.128"
	}
	return proto + w.direction() + w.oneOf(
		fmt.Sprint("host ", w.host(ipv6)), fmt.Sprintf("host (%s or %s)", w.host(ipv6), w.host(ipv6)), fmt.Sprint("net ", w.prefix(ipv6)))
}

func (w writer) comparison() string {
	// tcpdump indexes transport headers only in IPv4, and forgets to test the protocol of a right operand.
	guard, proto := "", w.oneOf("ether", "ip", "ip6", "arp", "tcp", "udp", "icmp", "icmp6", "sctp", "igmp")
	switch {
	case !w.plain:
		proto = w.oneOf(proto, "payload", "ether", "tcp", "udp")
	case proto == "ip6" || proto == "icmp6":
		guard = "ip6 and not ip6 proto 44 and " + proto + " and "
	case proto == "arp":
		guard = "arp and "
	case proto != "ether":
		guard = "ip and " + proto + " and "
	}
	return fmt.Sprint(guard, w.arithmetic(proto, w.IntN(3)), " ", w.relation(), " ", w.arithmetic(proto, w.IntN(2)))
}

func (w writer) arithmetic(proto string, depth int) string {
	if depth == 0 {
		if w.oneIn(2) {
			return w.load(proto)
		}
		return w.oneOf("len", "0", "1", "6", "80", "255", "0x8000", "0x7fffffff", "0x80000000", "0xffffffff")
	}
	left, right := w.arithmetic(proto, depth-1), w.arithmetic(proto, w.IntN(depth))
	operator := w.oneOf("+", "-", "*", "/", "%", "&", "&", "|", "^", "<<", ">>")
	switch operator {
	case "/", "%", "<<", ">>":
		// A constant must be a valid divisor or shift. What a packet holds need not be, except for tcpdump.
		right = w.oneOf("1", "3", "8", "31", "(len & 7 | 1)")
		if !w.plain && w.oneIn(2) {
			right = "(" + w.load(proto) + w.oneOf(" & 1)", " & 63)", ")")
		}
	}
	return fmt.Sprintf("(%s(%s %s %s))", w.oneOf("", "", "", "-"), left, operator, right)
}

func (w writer) load(proto string) string {
	// Every header has at least 8 bytes.
	offset := w.oneOf("0", "1", "2", "3", "4", "len & 3", proto+"[1] & 3")
	if !w.plain && w.oneIn(2) {
		offset = w.oneOf(fmt.Sprint(w.IntN(24)), fmt.Sprint(w.IntN(80)), proto+"[3]", proto+"[0:4]", "payload len - 2", "len - 4", "len - 36",
			"65535", "0x7fffffff", "0xfffffff2", "0xffffffff", "-"+proto+"[1]")
	}
	return proto + "[" + offset + w.oneOf("", "", ":2", ":4") + "]"
}
