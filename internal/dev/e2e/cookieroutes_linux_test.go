package e2e

import (
	"cmp"
	"net/netip"
	"testing"

	"github.com/gopacket/gopacket/layers"
	"github.com/vishvananda/netlink"
	"go4.org/netipx"
	"golang.org/x/sys/unix"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

// A handshaker sends SYNs from the client's prefixes, and reads the SYN-ACKs.
type handshaker struct {
	cookieLab
	wire int
	port uint16
}

// newHandshaker lets replies reach the client, and keeps its kernel from resetting them.
func (l cookieLab) newHandshaker() *handshaker {
	for _, prefix := range floodPrefixes {
		rule := netlink.NewRule()
		rule.Src, rule.Type = netipx.PrefixIPNet(prefix), unix.FR_ACT_BLACKHOLE
		l.ok(l.Client.Netlink.RuleAdd(rule))
	}
	l.baleen(l.Client, "apply", l.policy("name: all, action: pass"), "-i", eth0, "--hook", "xdp")
	h := &handshaker{l, l.wire(l.Client, unix.ETH_P_ALL), 2000}
	l.ok(unix.SetsockoptInt(h.wire, unix.SOL_PACKET, unix.PACKET_AUXDATA, 1))
	l.ok(unix.SetsockoptTimeval(h.wire, unix.SOL_SOCKET, unix.SO_RCVTIMEO, &unix.Timeval{Sec: 20}))
	return h
}

// open sends a SYN from a new port. It returns the layers of the client's final ACK, and the MSS that it was offered.
func (h *handshaker) open(source netip.Addr, options []byte, data string) (final testbed.Layers, mss int) {
	h.Helper()
	h.port++
	final = testbed.Layers{Src: source, SrcPort: h.port, Sequence: 1000, TCPOptions: options}
	h.Client.Send(eth0, final.TCP(cookiePort, testbed.SYN, []byte(data)))
	for {
		if tcp := h.nextSYNACK(h.wire).TransportLayer().(*layers.TCP); uint16(tcp.DstPort) == h.port {
			final.Sequence, final.Ack, final.TCPOptions = tcp.Ack, tcp.Seq+1, nil
			return final, int(tcp.Options[0].OptionData[0])<<8 | int(tcp.Options[0].OptionData[1])
		}
	}
}

func (h *handshaker) offeredMSS(source netip.Addr) int {
	_, mss := h.open(source, linuxOptions, "")
	return mss
}

// route leads a prefix to the client.
func (l cookieLab) route(prefix netip.Prefix, route netlink.Route) *netlink.Route {
	route.Dst, route.LinkIndex, route.Gw = netipx.PrefixIPNet(prefix), l.Server.Link(eth0).Attrs().Index, testbed.Client4.AsSlice()
	if prefix.Addr().Is6() {
		route.Gw = testbed.Client6.AsSlice()
	}
	return &route
}

func TestLiveCookiesOfferTheKernelsMSS(t *testing.T) {
	l, random := newCookieLab(t), testbed.Rand(t)
	h := l.newHandshaker()
	l.listen(dualStack)
	var sources []netip.Addr
	for _, server := range serverAddresses {
		whole := floodPrefixes[server]
		for range 12 {
			address := whole.Addr().AsSlice()
			address[(whole.Bits()+7)/8] = byte(random.Uint32())
			base, _ := netip.AddrFromSlice(address)
			prefix := netip.PrefixFrom(base, (whole.Bits()+7)&^7+1+random.IntN(5)).Masked()
			metrics := netlink.Route{AdvMSS: random.IntN(2) * (1230 + random.IntN(200)), MTU: random.IntN(2) * (1290 + random.IntN(200))}
			l.ok(l.Server.Netlink.RouteReplace(l.route(prefix, metrics)))
			last := netipx.PrefixLastIP(prefix)
			sources = append(sources, prefix.Addr(), last)
			if whole.Contains(last.Next()) {
				sources = append(sources, last.Next())
			}
		}
	}
	compare := func(hook string, exact bool) {
		t.Helper()
		l.apply(hook, "name: all, action: pass")
		var want []int
		for _, source := range sources {
			want = append(want, h.offeredMSS(source))
		}
		l.apply(hook, cookiesRule)
		before := l.kernelCookies()
		for i, source := range sources {
			if got := h.offeredMSS(source); got > want[i] || exact && got != want[i] {
				t.Errorf("at %s, %s is offered an MSS of %d, and by the kernel %d", hook, source, got, want[i])
			}
		}
		if l.kernelCookies() != before {
			t.Error("the kernel answered")
		}
	}
	// A table that no rule leads to does not count.
	for _, prefix := range floodPrefixes {
		l.ok(l.Server.Netlink.RouteAdd(l.route(prefix, netlink.Route{Table: 1000, AdvMSS: 1225})))
	}
	compare("xdp", true)
	for i, source := range []netip.Addr{sources[0], sources[len(sources)-2]} {
		rule := netlink.NewRule()
		rule.Family, rule.Table, rule.Dst = []int{unix.AF_INET, unix.AF_INET6}[i], 1000, netipx.AddrIPNet(source)
		l.ok(l.Server.Netlink.RuleAdd(rule))
	}
	l.sysctl(l.Server, "ipv6/conf/eth0/mtu=1492")
	compare("tc", true)
	rule := netlink.NewRule()
	rule.Table, rule.Sport = 1000, netlink.NewRulePortRange(cookiePort, cookiePort)
	l.ok(l.Server.Netlink.RuleAdd(rule))
	compare("tc", false)
}

func TestServeFollowsTheMSSOfRoutes(t *testing.T) {
	t.Parallel()
	l := newCookieLab(t)
	h, prefix := l.newHandshaker(), floodPrefixes[testbed.Server4]
	l.listen(dualStack)
	s := l.shell().serve(l.policy(cookiesRule), "-i", eth0)
	for _, mss := range []int{1300, 0} {
		l.ok(l.Server.Netlink.RouteReplace(l.route(prefix, netlink.Route{AdvMSS: mss})))
		s.logs("or a route changed")
		if got := h.offeredMSS(prefix.Addr()); got != cmp.Or(mss, 1460) || l.kernelCookies() != 0 {
			t.Errorf("with advmss %d, the MSS is %d", mss, got)
		}
	}
}
