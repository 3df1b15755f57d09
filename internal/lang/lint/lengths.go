package lint

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/baleen-xdp/baleen/internal/lang/expr"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/packet"
	"github.com/baleen-xdp/baleen/internal/source"
)

const (
	// shortFrame is no less than the size of any frameKind.
	shortFrame = 86
	// maxLengthTests of one match are looked at, since each restates the whole match.
	maxLengthTests = 8
)

// A frameKind is the frames that have some headers, and the size of one that holds nothing else.
type frameKind struct {
	name string
	is   literal
	// link is the part of the size that comes before IP.
	size, link uint64
	ip6        bool
	// datagram is set if the size is that of an empty datagram.
	datagram bool
}

// frameKinds divides the frames that have an IP header, the shortest first.
func (m *model) frameKinds() (kinds []frameKind) {
	carrying := func(proto expr.Proto) literal { return and(m.protocols[proto], m.hasPayload) }
	ports := m.hasPorts[expr.Unspecified]
	onlyPorts := frameKind{name: "SCTP over ", is: and(ports, m.hasPayload.not()), size: packet.SCTPSize}
	if m.policy.JudgeMalformed {
		onlyPorts.name, onlyPorts.size = "ports over ", packet.PortsSize
	}
	for _, above := range []frameKind{
		{is: and(ports.not(), m.hasPayload.not())},
		{name: "UDP over ", is: carrying(expr.UDP), size: packet.UDPSize, datagram: true},
		{name: "ICMP over ", is: or(carrying(expr.ICMP), carrying(expr.ICMP6)), size: packet.ICMPSize, datagram: true},
		{name: "TCP over ", is: carrying(expr.TCP), size: packet.TCPSize},
		onlyPorts,
	} {
		whole := piece.in(oneOf(unfragmented))
		for _, ip := range []frameKind{
			{name: "IPv4", is: isIP, size: packet.IPv4Size},
			{name: "IPv6", is: and(isIP6, whole), size: packet.IPv6Size, ip6: true},
			{name: "a fragment of IPv6", is: and(isIP6, whole.not()), size: packet.IPv6Size + packet.IPv6ExtensionSize, ip6: true},
		} {
			for _, link := range m.linkKinds() {
				kinds = append(kinds, frameKind{
					name: above.name + ip.name + link.name, is: and(link.is, ip.is, m.hasIPHeader, above.is),
					size: link.size + ip.size + above.size, link: link.size, ip6: ip.ip6, datagram: above.datagram,
				})
			}
		}
	}
	slices.SortStableFunc(kinds, func(x, y frameKind) int { return cmp.Compare(x.size, y.size) })
	return kinds
}

func (m *model) linkKinds() []frameKind {
	if m.policy.Unwrap != (policy.Tunnels{}) { // the tag may be on an outer frame, which `len` leaves out
		return []frameKind{{is: always, size: packet.EtherSize}}
	}
	tagged := m.flag("vlan")
	return []frameKind{{is: tagged.not(), size: packet.EtherSize}, {name: " with a VLAN tag", is: tagged, size: packet.EtherSize + packet.VLANSize}}
}

// A lengthTest is a comparison that sets apart a few short lengths.
type lengthTest struct {
	*expr.Compare
	short interval
	// holds is what the comparison gives for those.
	holds literal
}

func (m *model) lengthTests(e expr.Expr) (tests []lengthTest) {
	expr.Walk(e, func(e expr.Expr) {
		compare, ok := e.(*expr.Compare)
		if !ok || len(tests) == maxLengthTests {
			return
		}
		test := m.compare(compare)
		if test.connective != within || test.field != m.length() {
			return
		}
		for _, side := range []struct {
			values ranges
			holds  literal
		}{{test.values(), always}, {test.not().values(), never}} {
			if len(side.values) == 1 && side.values[0].last.less(small(shortFrame)) {
				tests = append(tests, lengthTest{compare, side.values[0], side.holds})
			}
		}
	})
	// Of the two ends of a range, the upper one is the one to show.
	slices.SortStableFunc(tests, func(x, y lengthTest) int { return cmp.Compare(y.short.last.low, x.short.last.low) })
	return tests
}

// matchAssuming restates a match in which one comparison has a given result.
func (m *model) matchAssuming(e expr.Expr, test *expr.Compare, result literal) literal {
	m.assumed = map[*expr.Compare]literal{test: result}
	defer func() { m.assumed = nil }()
	return m.match(e)
}

// asksForFragments reports whether a match is about fragments on purpose.
func (m *model) asksForFragments(e expr.Expr) bool {
	before := m.readsFragmentFields
	m.readsFragmentFields = false
	m.match(e)
	asks := m.readsFragmentFields
	m.readsFragmentFields = before
	positive(e, func(e expr.Expr) {
		_, isFragment := e.(*expr.Fragment)
		asks = asks || isFragment
	})
	return asks
}

// A lengthCheck finds tests of `len` that were written for the length of the IP packet, as iptables counts it.
type lengthCheck struct {
	*analysis
	kinds []frameKind
	// fits holds for every real frame.
	fits     literal
	warnings []*source.Diagnostic
}

// A reacher says whether a packet for which goal holds can come to some step.
type reacher func(goal literal) answer

// shortLengths warns of a test for frames that are shorter than the headers which the rest of the match needs.
func (a *analysis) shortLengths() []*source.Diagnostic {
	c := &lengthCheck{analysis: a, kinds: a.frameKinds()}
	c.fits = or(a.hasIPHeader.not(), or(each(c.kinds, func(k frameKind) literal {
		return and(a.length().in(between(0, k.size-1)).not(), k.is)
	})...))
	only := func(result answer, _ []*step) answer { return result }
	for i, s := range a.top.steps {
		c.check(s, false, func(goal literal) answer { return only(a.reach(goal, a.top.before(i))) })
	}
	for i, s := range a.routes.steps {
		c.check(s, false, func(goal literal) answer { return only(a.reach(goal, a.routes.before(i), a.top.whole())) })
	}
	for _, profile := range a.policy.Profiles {
		forFragments := slices.ContainsFunc(a.routesTo[profile], func(i int) bool { return a.asksForFragments(a.routes.steps[i].match.Expr) })
		for i, s := range a.profiles[profile].steps {
			c.check(s, forFragments, func(goal literal) answer { return only(a.reachInProfile(goal, profile, i)) })
		}
	}
	return c.warnings
}

func (c *lengthCheck) check(s *step, forFragments bool, reach reacher) {
	if len(c.warnings) == maxWarnings || c.reserve <= 0 {
		return
	}
	for _, test := range c.lengthTests(s.match.Expr) {
		// wanted is the packets that match, and only because they are short.
		because := and(c.matchAssuming(s.match.Expr, test.Compare, test.holds), c.matchAssuming(s.match.Expr, test.Compare, test.holds.not()).not())
		wanted := and(c.length().in(ranges{test.short}), s.holds, because)
		// A later fragment lacks the headers above IP, so it can be short enough. But that is seldom what was meant.
		usual := and(c.hasIPHeader, isFirstPiece.not()).not()
		if forFragments || c.asksForFragments(s.match.Expr) {
			usual = always
		}
		if reach(and(wanted, usual, c.fits)) != no {
			continue
		}
		kind, found := c.shortest(and(wanted, usual), reach)
		if !found {
			continue
		}
		effect := "has a test of the length that finds nothing"
		switch {
		case reach(and(s.holds, c.fits)) == no:
			effect = "can never match"
		case reach(and(wanted, c.fits)) != no:
			effect = "has a test of the length that finds only later fragments"
		}
		c.warnings = append(c.warnings, s.match.Text.Warn(source.Faultf(test.Span,
			"%s %s: `len` counts the Ethernet header too, so it is at least %d for %s", s, effect, kind.size, kind.name).
			WithHint("%s", lengthHint(test.short, kind))))
		return
	}
}

// shortest returns the kind of the shortest frame with the headers that goal needs.
func (c *lengthCheck) shortest(goal literal, reach reacher) (frameKind, bool) {
	for _, k := range c.kinds {
		if reach(and(goal, k.is)) == yes {
			return k, true
		}
	}
	return frameKind{}, false
}

// lengthHint gives tests that padding and tags do not upset.
func lengthHint(short interval, kind frameKind) string {
	bound, relation := short.last.low, "<="
	if short.first == short.last {
		relation = "="
	}
	headers := kind.size - kind.link
	test := fmt.Sprintf("ip[2:2] %s %d", relation, bound)
	if kind.ip6 {
		test = fmt.Sprintf("ip6[4:2] %s %d", relation, bound-packet.IPv6Size)
	}
	switch {
	case bound < headers:
		return "test `payload len`, or the IP length: that is `ip[2:2]`, and `ip6[4:2] + 40` for IPv6"
	case kind.datagram && bound == headers:
		return "for the IP length, which iptables tests, write `" + test + "`; for any packet with no data, `payload len = 0`"
	}
	return "for the IP length, which iptables tests, write `" + test + "`"
}
