package guard_test

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/guard/attack"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// Unless a test says otherwise, floods go from start to end, at rate.
const start, end, after, rate = 15, 19, 24, 6000

func (s site) monlist(from []testbed.Layers, to func() netip.Addr) func() []byte {
	return func() []byte {
		reflector := pick(s, from...)
		reflector.SrcPort, reflector.Dst = 123, to()
		return reflector.UDP(uint16(s.between(1024, 65535)), append([]byte{0xd7, 0, 3, 0x2a}, s.bytes(436, 436)...))
	}
}

func TestEachKindOfFlood(t *testing.T) {
	forged := func(port uint16, payload func(site) []byte) func(site, []testbed.Layers) func() []byte {
		return func(s site, _ []testbed.Layers) func() []byte {
			return func() []byte { return s.someone().UDP(port, payload(s)) }
		}
	}
	for name, c := range map[string]struct {
		frames          func(s site, resolvers []testbed.Layers) func() []byte
		kind, deed      string
		leak, newcomers float64
	}{
		"junk": {forged(gamePort, func(s site) []byte { return s.bytes(500, 750) }), "UDP flood", "drop", 0.001, 0},
		"a mark from bots": {func(s site, _ []testbed.Layers) func() []byte {
			bots, payload := s.several(1000), s.marked()
			return func() []byte { return pick(s, bots...).UDP(gamePort, payload()) }
		}, "UDP flood", "drop", 0.001, 0},
		"a mark from one sender": {func(s site, _ []testbed.Layers) func() []byte {
			bot, payload := s.someone(), s.marked()
			return func() []byte { return bot.UDP(gamePort, payload()) }
		}, "UDP flood", "drop", 0.001, 0},
		"all ports": {func(s site, _ []testbed.Layers) func() []byte {
			bots := s.several(1000)
			return func() []byte { return pick(s, bots...).UDP(uint16(s.between(1, 65535)), s.bytes(540, 750)) }
		}, "UDP flood", "drop above 10/s", 0.01, 0},
		"an idle port": {forged(9999, func(s site) []byte { return s.bytes(20, 200) }), "UDP flood", "challenge retry", 0.001, 0},
		"reflection": {func(s site, _ []testbed.Layers) func() []byte {
			return s.monlist(s.several(500), func() netip.Addr { return s.server })
		}, "NTP reflection", "drop", 0.001, 0},
		"SYNs": {func(s site, _ []testbed.Layers) func() []byte {
			return func() []byte { return s.someone().TCP(443, testbed.SYN, nil) }
		}, "SYN flood", "syncookie", 0.001, 0},
		"SYN-ACKs": {func(s site, _ []testbed.Layers) func() []byte {
			return func() []byte { return s.someone().TCP(uint16(s.between(1024, 65535)), testbed.SYN|testbed.ACK, nil) }
		}, "SYN-ACK flood", "drop above 10/s", 0.005, 0},
		"pings": {func(s site, _ []testbed.Layers) func() []byte {
			return func() []byte {
				return s.someone().ICMP(map[bool]uint8{true: 128, false: 8}[s.server.Is6()], 0, s.bytes(56, 56))
			}
		}, "ICMP", "drop above 10/s", 0.005, 0},
		"GRE": {func(s site, _ []testbed.Layers) func() []byte {
			return func() []byte { return s.someone().IP(47, append([]byte{0, 0, 8, 0}, s.bytes(540, 540)...)) }
		}, "GRE flood", "drop above 10/s", 0.005, 0},
		"subdomains from the real resolvers": {func(s site, resolvers []testbed.Layers) func() []byte {
			return func() []byte { return s.ask(pick(s, resolvers...), s.word(12, 12), "example", "org") }
		}, "random subdomains", "drop", 0.001, 0},
		"A2S queries":   {forged(gamePort, func(site) []byte { return []byte("\xff\xff\xff\xffTSource Engine Query\x00") }), "A2S query flood", "challenge a2s", 0.001, 0},
		"forged copies": {forged(gamePort, site.move), "UDP flood", "challenge retry", 0.001, 0.02},
		"copies from a few": {func(s site, _ []testbed.Layers) func() []byte {
			senders := s.several(5)
			return func() []byte { return pick(s, senders...).UDP(gamePort, s.move()) }
		}, "flood from a few senders", "drop above", 0.1, 0},
	} {
		for _, server := range []netip.Addr{testbed.Server4, testbed.Server6} {
			t.Run(name+" to "+server.String(), func(t *testing.T) {
				if server.Is6() {
					testbed.Slow(t)
				}
				s := newSite(t).at(server)
				s.flood(start, end, c.frames(s, s.normal(0, after)))
				kind := c.kind
				if kind == "ICMP" {
					kind = map[bool]string{true: "ICMP6 flood", false: "ICMP flood"}[server.Is6()]
				}
				o := s.replay(t, usualGuard).want(c.leak, c.newcomers, kind)
				if len(o.attacks) == 0 {
					return
				}
				a := o.attacks[0]
				if !strings.HasPrefix(a.Rules[0].Deed(), c.deed) || a.Target.Prefix.Addr() != server || a.Peak.Packets < rate*8/10 || a.Peak.Packets > rate*13/10 {
					t.Errorf("the target is %s and the peak %d, with:%s", a.Target, a.Peak.Packets, o.rules())
				}
			})
		}
	}
}

func TestAFloodOverASubnet(t *testing.T) {
	s := newSite(t)
	s.normal(0, after)
	s.flood(start, end, s.monlist(s.several(500), func() netip.Addr { return netip.AddrFrom4([4]byte{203, 0, 113, byte(s.Uint32())}) }))
	o := s.replay(t, usualGuard).want(0.001, 0, "NTP reflection")
	want := attack.FlowSpec{Destination: netip.MustParsePrefix("203.0.113.0/24"), Protocol: 17, SourcePort: 123, MinLength: 468}
	if got := o.attacks[0].Rules[0].FlowSpec; got == nil || *got != want {
		t.Errorf("the rule in FlowSpec is %+v", got)
	}
}

func TestARampTeachesNothing(t *testing.T) {
	s := newSite(t)
	s.normal(0, 45)
	bots, payload := s.several(300), s.marked()
	frame := func() []byte { return pick(s, bots...).UDP(gamePort, payload()) }
	ramp := func(at float64) float64 { return 20 + 120*(at-start) } // it passes `above` after 12 s
	s.send(early, start, 30, ramp, frame)
	s.send(flooding, 30, 38, ramp, frame)
	s.replay(t, usualGuard).want(0.01, 0, "UDP flood")
}

func TestARuleThatStopsWorkingIsReplaced(t *testing.T) {
	s := newSite(t)
	s.normal(0, 32)
	for i := range 4 {
		payload := s.marked()
		s.flood(start+3*float64(i), start+3*float64(i+1), func() []byte { return s.someone().UDP(gamePort, payload()) })
	}
	o := s.replay(t, usualGuard).want(0.001, 0, "UDP flood")
	if rules := o.attacks[0].Rules; len(rules) != 4 || !rules[0].Expires.Before(rules[3].Start) {
		t.Errorf("the rules are:%s", o.rules())
	}
}

// A forger who sends each packet twice meets the challenge.
func TestAForgerWhoRepeatsMeetsALimit(t *testing.T) {
	s := newSite(t)
	s.normal(0, 28)
	s.flood(start, 22, func() []byte { return s.someone().UDP(gamePort, s.move()) })
	for _, first := range slices.Clone(*s.sent) {
		if first.kind == flooding && first.at > 17 {
			*s.sent = append(*s.sent, sent{first.at + 0.3, first.frame, map[bool]string{true: flooding, false: early}[first.at > 18]})
		}
	}
	o := s.replay(t, usualGuard).want(0.05, 0.5, "UDP flood")
	if rules := o.attacks[0].Rules; len(rules) != 2 || rules[1].Limit == "" {
		t.Errorf("the rules are:%s", o.rules())
	}
}

func TestSeveralAtOnceEachOnItsRoute(t *testing.T) {
	s := newSite(t)
	other, bystander := s.at(testbed.Server6), s.at(netip.MustParseAddr("203.0.113.9"))
	for _, customer := range []site{s, other, bystander} {
		customer.normal(0, after)
	}
	payload := s.marked()
	s.flood(start, end, func() []byte { return s.someone().UDP(gamePort, payload()) })
	s.flood(start, end, s.monlist(s.several(500), func() netip.Addr { return s.server }))
	other.flood(start, end, func() []byte { return other.someone().UDP(gamePort, s.bytes(600, 700)) })
	o := s.replay(t, "guard: {above: 4000/s, hold: 3s}\nprofiles: {p: {}}\nroutes:\n"+
		"- {name: a, match: dst host 203.0.113.2, profile: p}\n- {name: b, match: ip6, profile: p}\n- {name: c, match: ip, profile: p}\n")
	var routes []string
	dropped := map[string]uint64{}
	for _, a := range o.attacks {
		routes, dropped[a.Target.Route] = append(routes, a.Target.Route), a.Stopped().Packets
	}
	if slices.Sort(routes); !slices.Equal(routes, []string{"a", "b"}) || o.share(flooding) < 0.999 || o.stopped[regular]+o.stopped[newcomer] > 0 {
		t.Errorf("it has stopped %v of %v, on the routes %q, with:%s", o.stopped, o.all, routes, o.rules())
	}
	for _, route := range o.counters.Summary().Routes {
		if route.Dropped.Packets != dropped[route.Route] {
			t.Errorf("the route %s counts %d drops, and its attack %d", route.Route, route.Dropped.Packets, dropped[route.Route])
		}
	}
}

func TestMonitoringTellsWhatEnforcingDoes(t *testing.T) {
	s := newSite(t)
	s.normal(0, after)
	payload := s.marked()
	s.flood(start, end, func() []byte { return s.someone().UDP(gamePort, payload()) })
	traffic := slices.Clone(*s.sent)
	enforced := s.replay(t, usualGuard)
	*s.sent = traffic
	o := s.replay(t, "guard: {above: 2000/s, hold: 3s, mode: monitor}").want(1, 0, "UDP flood")
	if a := o.attacks[0]; len(o.stopped) > 0 || !a.Monitor || len(a.Rules) != 1 || a.Stopped() != enforced.attacks[0].Stopped() {
		t.Errorf("it has stopped %v, and counted %v where it would stop %v, with:%s", o.stopped, a.Stopped(), enforced.attacks[0].Stopped(), o.rules())
	}
	if !slices.ContainsFunc(o.counters.Labels, func(l verdict.Label) bool { return l.Verdict == verdict.WouldDrop }) {
		t.Error("no counter says what would be dropped")
	}
}

func TestWhatIsSparedGetsThroughARuleThatMatchesIt(t *testing.T) {
	s := newSite(t)
	s.normal(0, after)
	segment := func(from testbed.Layers, port int) []byte {
		return from.TCP(uint16(port), testbed.ACK, make([]byte, 700))
	}
	s.flood(start, end, func() []byte { return segment(s.someone(), s.between(1024, 65535)) })
	operator, admin := s.someone(), testbed.Layers{Src: netip.MustParseAddr("192.0.2.7")}
	s.send(regular, start+1, end, steady(100), func() []byte { return segment(operator, 22) })
	s.send(regular, start+1, end, steady(100), func() []byte { return segment(admin, s.between(1024, 65535)) })
	s.replay(t, "sets: {admins: [192.0.2.0/24]}\nguard: {above: 2000/s, hold: 3s, spare: src net @admins}").want(0.005, 0, "ACK flood")
}

// The server is full, so the guard has seen nobody join.
func TestCopiesOfAnUnseenHandshakeDoNotShutTheService(t *testing.T) {
	s := newSite(t)
	hello := func(from testbed.Layers) []byte {
		return from.UDP(gamePort, append([]byte("hello, may I join?"), s.bytes(4, 4)...))
	}
	for range 15 {
		s.player(regular, gamePort, 0, after)
	}
	s.flood(start, end, func() []byte { return hello(s.someone()) })
	joiner := s.someone()
	*s.sent = append(*s.sent, sent{17, hello(joiner), early}, sent{17.5, hello(joiner), newcomer})
	s.replay(t, usualGuard).want(0.001, 0, "UDP flood")
}
