package gen

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// KeyPolicy is like Policy, but most of its many rules and routes test addresses, ports and protocols, so that they go into classifiers.
func KeyPolicy(rng *rand.Rand, rules int) string {
	w := writer{dice: dice{rng}}
	var b strings.Builder
	fmt.Fprintf(&b, "version: 1\nmalformed: %s\ndefault: %s\n", w.oneOf("drop", "continue"), w.oneOf("pass", "drop"))
	w.keyRules(&b, "", rules*w.IntN(2))
	b.WriteString("routes:\n")
	for i := range rules {
		fmt.Fprintf(&b, "  - {name: route%d, match: '%s', profile: %s}\n", i, w.keyMatch(), w.oneOf(profileNames...))
	}
	fmt.Fprintf(&b, "  - {name: rest, match: %s, profile: web}\nprofiles:\n", w.oneOf("ip", "ip6", "len > 0"))
	for _, name := range profileNames {
		fmt.Fprintf(&b, "  %s:\n    default: %s\n", name, w.oneOf("pass", "drop"))
		w.keyRules(&b, "    ", rules>>w.IntN(3))
	}
	return b.String()
}

func (w writer) keyRules(b *strings.Builder, indent string, count int) {
	if count > 0 {
		b.WriteString(indent + "rules:\n")
	}
	for i := range count {
		fmt.Fprintf(b, "%s  - {name: rule%d, match: '%s', action: %s, shared: %t}\n", indent, i, w.keyMatch(),
			w.oneOf("pass", "drop", "count", "drop, monitor: true"), indent != "" && w.oneIn(4))
	}
}

func (w writer) keyMatch() string {
	ipv6 := w.oneIn(2)
	terms := []string{fmt.Sprint("src host ", w.host(ipv6)), fmt.Sprint("dst host ", w.host(ipv6))}
	switch w.IntN(12) {
	case 0:
		terms = []string{w.address(), w.primitive()}
	case 1:
		terms[0] = fmt.Sprint("src net ", w.prefix(ipv6))
	case 2:
		terms = []string{w.oneOf("ip", "ip6", "arp", "udp"), w.oneOf("len = 60", "len = 42", "vlan 10")}
	}
	if !w.oneIn(8) {
		terms = append(terms, fmt.Sprintf("%sdst port %d", w.oneOf("", "tcp ", "udp "), w.port()))
	}
	if w.oneIn(2) {
		terms = append(terms, w.oneOf("len > 70", "not vlan", w.primitive(), "("+w.primitive()+") or ("+w.primitive()+")"))
	}
	return "(" + strings.Join(terms, ") and (") + ")"
}
