package host

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"go4.org/netipx"
	"golang.org/x/sys/unix"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/service/reply"
)

func mssOf(limits []reply.Range, address netip.Addr) uint16 {
	if i := slices.IndexFunc(limits, func(r reply.Range) bool { return r.Contains(address) }); i >= 0 {
		return limits[i].Value
	}
	return noLimit
}

func TestManyRoutesNeverRaiseAnMSS(t *testing.T) {
	everything := netip.MustParsePrefix("0.0.0.0/0")
	nth := func(i int) netip.Addr { return netip.AddrFrom4([4]byte{10, byte(i >> 8), byte(i), 1}) }
	for _, c := range []struct {
		routes      int
		mss         uint16 // of each of them
		exact       bool
		own, others uint16
	}{
		{100, noLimit, true, noLimit, 1400}, {100, 1300, true, 1300, 1400},
		{2 * reply.MaxAddresses, noLimit, false, 1400, 1400}, {2 * maxRoutes, noLimit, false, 1400, 1400},
		{2 * reply.MaxAddresses, 1300, false, 1300, 1300}, {2 * maxRoutes, 1300, false, 1300, 1300},
	} {
		routes := newMSSRoutes()
		routes.add(everything, choice{table: 254, mss: 1400})
		for i := range c.routes {
			routes.add(netip.PrefixFrom(nth(i), 32), choice{table: 254, mss: c.mss})
		}
		limits, exact := routes.limits(everything, []tableUse{{254, everything}})
		own, others := mssOf(limits, nth(c.routes-1)), mssOf(limits, nth(0).Next())
		if exact != c.exact || own != c.own || others != c.others || len(limits) > reply.MaxAddresses {
			t.Errorf("%+v: got %t, %d and %d, in %d ranges", c, exact, own, others, len(limits))
		}
	}
}

func TestDigestFollowsOnlyTheMSS(t *testing.T) {
	network := testbed.NewNetwork(t)
	network.Connect("eth1")
	server, ok := network.Server, func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	route := func(prefix, device string, advmss int) *netlink.Route {
		return &netlink.Route{Dst: netipx.PrefixIPNet(netip.MustParsePrefix(prefix)), LinkIndex: server.Link(device).Attrs().Index, AdvMSS: advmss}
	}
	add := func(r *netlink.Route) func() { return func() { ok(server.Netlink.RouteReplace(r)) } }
	second := server.Link("eth1")
	twoWays := route("10.3.0.0/16", "eth0", 0)
	twoWays.MultiPath, twoWays.LinkIndex = []*netlink.NexthopInfo{{LinkIndex: twoWays.LinkIndex}, {LinkIndex: second.Attrs().Index}}, 0
	oneKind := route("10.1.2.0/24", "eth0", 0)
	oneKind.Tos = 0x10
	server.Do(func() {
		var s Surveyor
		last := s.Digest()
		for _, step := range []struct {
			name           string
			do             func()
			reads, changes bool
			probe          string
			mss            uint16
		}{
			{"nothing", func() {}, false, false, "10.1.0.1", noLimit},
			{"a plain route", add(route("10.0.0.0/8", "eth0", 0)), false, false, "10.1.0.1", noLimit},
			{"a plain route of IPv6", add(route("2001:db8:1::/48", "eth0", 0)), false, false, "2001:db8:1::", noLimit},
			{"a new device", func() { network.Connect("eth2") }, false, false, "10.1.0.1", noLimit},
			{"advmss", add(route("10.1.0.0/16", "eth0", 1300)), true, true, "10.1.0.1", 1300},
			{"a route elsewhere", add(route("10.2.0.0/16", "eth0", 0)), false, false, "10.2.0.1", noLimit},
			{"the same advmss within", add(route("10.1.1.0/24", "eth0", 1300)), true, false, "10.1.1.1", 1300},
			{"an exception for one TOS", add(oneKind), true, false, "10.1.2.1", 1300},
			{"an exception", add(route("10.1.1.0/24", "eth0", 0)), true, true, "10.1.1.1", noLimit},
			{"a second way", add(twoWays), false, false, "10.3.0.1", noLimit},
			{"a narrow device", func() { ok(server.Netlink.LinkSetMTU(second, 1400)) }, true, true, "10.3.0.1", 1360},
			{"an exception on it", add(route("10.1.3.0/24", "eth1", 0)), true, true, "10.1.3.1", 1360},
			{"its loss", func() { ok(server.Netlink.LinkSetDown(second)) }, true, true, "10.1.3.1", 1300},
			{"an overflow", func() {
				ok(unix.SetsockoptInt(s.changes.GetFd(), unix.SOL_SOCKET, unix.SO_RCVBUF, 0))
				for i := range 50 {
					add(route(netip.PrefixFrom(netip.AddrFrom4([4]byte{10, 9, byte(i)}), 24).String(), "eth0", 0))()
				}
				add(route("10.4.0.0/16", "eth0", 1200))()
			}, true, true, "10.4.0.1", 1200},
		} {
			step.do()
			before := s.routings[0]
			s.restedAt = time.Time{}
			digest := s.Digest()
			// The kernel's own notices may bring a reading, but only on a host with such routes.
			if reads := s.routings[0] != before; reads != step.reads && before.routes.lowest == noLimit || (digest != last) != step.changes {
				t.Errorf("after %s, the routes are read: %t; the digest changes: %t", step.name, reads, digest != last)
			}
			facts, err := new(Surveyor).Survey(Query{UsesSockets: true, AnswersSYNs: true})
			if got := mssOf(facts.Cookies.MSSLimits, netip.MustParseAddr(step.probe)); err != nil || got != step.mss || facts.Digest != digest {
				t.Errorf("after %s, the MSS is %d (%v), and the digests are %s and %s", step.name, got, err, digest, facts.Digest)
			}
			last = digest
		}
	})
}
