package e2e

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

const (
	strayRule   = "name: stray, match: unsolicited, action: drop"
	provenMatch = "tcp and tcp[tcpflags] & tcp-syn = 0 and not unsolicited"
	// markedRule counts what has got past the rules before it.
	markedRule = "name: past, match: 'tcp and tcp[tcpflags] & tcp-syn = 0', action: drop"
)

// judged sends a frame, and returns the rule that drops it, which must be one of these.
func (l lab) judged(frame []byte, rules ...string) (rule string) {
	l.Helper()
	before := l.status()
	l.Client.Send(eth0, frame)
	l.eventually("the frame is dropped", func() bool {
		after := l.status()
		for _, name := range rules {
			if after.packets(name) > before.packets(name) {
				rule = name
			}
		}
		return rule != ""
	})
	return rule
}

func TestLiveHalfOpenSocketsProveNothing(t *testing.T) {
	kinds := []struct {
		name string
		how  listening
		data string // of the SYN
	}{
		{"plain", dualStack, ""},
		{"MPTCP", listening{network: "tcp", host: "::", multipath: true}, ""},
		{"Fast Open", listening{"tcp", "::", false, unix.SOL_TCP, unix.TCP_FASTOPEN, 16}, "early"},
	}
	for i, kind := range kinds {
		t.Run(kind.name, func(t *testing.T) {
			l := newCookieLab(t)
			s, h := l.shell(), l.newHandshaker()
			l.sysctl(l.Server, "ipv4/tcp_syncookies=1", fmt.Sprint("ipv4/tcp_fastopen=", 0x202)) // with no cookie
			l.listen(kind.how)
			l.apply([]string{"xdp", "tc"}[i%2], strayRule, "name: ban, match: '"+provenMatch+"', ban: {for: 1h}, action: drop")
			for _, server := range serverAddresses {
				source := floodPrefixes[server].Addr()
				final, _ := h.open(source, nil, kind.data)
				blind, far := final, final
				blind.Ack += 5000
				far.Ack, far.Sequence = 0, far.Sequence+1<<20
				for name, c := range map[string]struct {
					frame []byte
					rule  string
				}{
					"data":                 {blind.TCP(cookiePort, testbed.ACK|testbed.PSH, []byte("x")), "stray"},
					"no ACK flag":          {final.TCP(cookiePort, testbed.FIN, nil), "stray"},
					"a SYN-ACK":            {blind.TCP(cookiePort, testbed.SYN|testbed.ACK, nil), "stray"},
					"a reset with data":    {blind.TCP(cookiePort, testbed.RST, []byte("x")), "stray"},
					"a reset from far off": {far.TCP(cookiePort, testbed.RST, nil), "stray"},
					"a reset":              {blind.TCP(cookiePort, testbed.RST, nil), "ban"},
				} {
					if got := s.judged(c.frame, "stray", "ban"); got != c.rule {
						t.Errorf("%s from %s meets the rule %s", name, source, got)
					}
				}
				s.wantBans()
				if got := s.judged(final.TCP(cookiePort, testbed.ACK, []byte("x")), "stray", "ban"); got != "ban" {
					t.Errorf("the first data from %s meets the rule %s", source, got)
				}
				s.wantBans(bannedPrefix(source) + "  ban")
				s.run(0, "ban", "del", bannedPrefix(source))
			}
		})
	}
}

func bannedPrefix(source netip.Addr) string {
	return netip.PrefixFrom(source, min(source.BitLen(), 64)).String()
}

func TestLiveGuessedPortsBanNobody(t *testing.T) {
	l := newCookieLab(t)
	s, h := l.shell(), l.newHandshaker()
	listener := l.listen(dualStack)
	s.keep(listener)
	for i, server := range serverAddresses {
		l.apply([]string{"tc", "xdp"}[i], strayRule)
		source := floodPrefixes[server].Addr()
		peer, _ := h.open(source, nil, "")
		l.Client.Send(eth0, peer.TCP(cookiePort, testbed.ACK, nil))
		s.accept(listener)
		l.apply([]string{"tc", "xdp"}[i], strayRule, "name: ban, match: '"+provenMatch+"', limit: {rate: 1/h, burst: 2, per: src}, ban: {for: 1h}, action: drop", markedRule)
		send := func(from testbed.Layers, sequence, ack uint32, want string) {
			t.Helper()
			from.Sequence, from.Ack = from.Sequence+sequence, from.Ack+ack
			if got := s.judged(from.TCP(cookiePort, testbed.ACK, []byte("x")), "stray", "ban", "past"); got != want {
				t.Errorf("a segment from %s that is off by %d and %d meets the rule %s, want %s", source, sequence, ack, got, want)
			}
		}
		// The guesses are limited, but leave the peer its tokens.
		send(peer, 1<<30, 1<<30, "past")
		send(peer, 1<<30, 0, "past")
		send(peer, 100, 1<<30, "ban")
		send(peer, 100, 1<<32-1000, "ban")
		send(peer, 0, 1<<31, "past")
		send(peer, 1<<32-1, 0, "past")
		s.wantBans()
		send(peer, 3000, 0, "ban")
		s.wantBans(bannedPrefix(source) + "  ban")
		s.run(0, "ban", "del", bannedPrefix(source))
	}
}

func TestKernelEngineBansNobodyForHalfAHeader(t *testing.T) {
	testbed.NeedRoot(t)
	s, whole := newShell(t), testbed.Layers{}.TCP(cookiePort, testbed.ACK, nil)
	half := testbed.Layers{}.IP(testbed.ProtoTCP, whole[34:50])
	other := testbed.Layers{}.TCP(1, testbed.ACK, nil)
	const ban = "{name: b, ban: {for: 1h, scope: source}, action: drop, match: 'port 443 and "
	// The question may be asked by the rule itself, by an earlier one, or by a route.
	for _, text := range []string{
		"rules: [" + ban + provenMatch + "'}]",
		"rules: [{" + strayRule + "}, " + ban + "tcp[tcpflags] & tcp-syn = 0'}]",
		"profiles: {p: {rules: [" + ban + "ip'}]}}\nroutes: [{name: r, profile: p, match: '" + provenMatch + "'}]",
	} {
		policy := s.write("p.yaml", "version: 1\nmalformed: continue\n"+text+"\n")
		for _, engine := range []string{"user", "kernel"} {
			lines := s.run(0, "replay", policy, s.capture(half, other, whole, other), "--verdicts", "--engine", engine).says().stdout
			if got := regexp.MustCompile("drop|pass").FindAllString(lines, -1); fmt.Sprint(got) != "[drop pass drop drop]" {
				t.Errorf("with %s, the %s engine prints\n%s", text, engine, lines)
			}
		}
	}
}

// The rule that drops the first segment stands for a card that has not yet handed it to the stack.
func TestLiveSecondSegmentAfterACookie(t *testing.T) {
	l := newCookieLab(t)
	s, h := l.shell(), l.newHandshaker()
	l.listen(dualStack)
	l.apply("xdp", cookiesRule, strayRule, markedRule)
	for _, server := range serverAddresses {
		first, _ := h.open(floodPrefixes[server].Addr(), nil, "")
		second := first
		second.Sequence += 1400
		other := second
		other.Src = other.Src.Next()
		for i, c := range []struct {
			from testbed.Layers
			rule string
		}{{second, "stray"}, {first, "past"}, {second, "past"}, {other, "stray"}} {
			if got := s.judged(c.from.TCP(cookiePort, testbed.ACK, []byte("x")), "stray", "past"); got != c.rule {
				t.Errorf("segment %d from %s meets the rule %s", i, c.from.Src, got)
			}
		}
	}
}

func TestLiveRealClientsAreSolicited(t *testing.T) {
	data := randomBytes(t, 200_000)
	onCookieHooks(t, func(l cookieLab, s lab, hook string) {
		l.sysctl(l.Server, "ipv4/tcp_syncookies=1")
		l.apply(hook, "name: stray, match: 'tcp and unsolicited', action: drop")
		remote := s.onClient().listenTCP(22)
		for _, how := range []listening{dualStack, {network: "tcp", host: "::", multipath: true}, {"tcp", "::", false, unix.SOL_TCP, unix.TCP_DEFER_ACCEPT, 30}} {
			listener := l.listen(how)
			s.keep(listener)
			for _, address := range serverAddresses {
				client := s.dial("tcp", address, cookiePort)
				s.send(client, "hello")
				server := s.accept(listener)
				s.receive(server, "hello")
				l.carry(client, server, data)
				l.carry(s.onClient().dial("tcp", address.Prev(), 22), s.accept(remote), data)
			}
			l.ok(listener.Close())
		}
		s.wantPackets(map[string]int{"stray": 0})
	})
}

func TestLiveSimultaneousOpenIsSolicited(t *testing.T) {
	l := newCookieLab(t)
	s, h, peer := l.shell(), l.newHandshaker(), floodPrefixes[testbed.Server4].Addr()
	l.apply("xdp", strayRule, "name: past, match: 'tcp[tcpflags] != tcp-syn', action: drop")
	from := testbed.Layers{Src: peer, SrcPort: h.port + 1, Ack: 77}
	l.Server.Do(func() {
		fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
		l.ok(err)
		l.Cleanup(func() { l.ok(unix.Close(fd)) })
		l.ok(unix.Bind(fd, &unix.SockaddrInet4{Port: cookiePort}))
		if err := unix.Connect(fd, &unix.SockaddrInet4{Addr: peer.As4(), Port: int(from.SrcPort)}); !errors.Is(err, unix.EINPROGRESS) {
			t.Fatal(err)
		}
	})
	want := func(flags uint8, rule string) {
		t.Helper()
		if got := s.judged(from.TCP(cookiePort, flags, nil), "stray", "past"); got != rule {
			t.Errorf("%+v with flags %#x meets the rule %s", from, flags, got)
		}
	}
	want(testbed.ACK, "past") // as from the peer's former connection
	want(testbed.RST|testbed.ACK, "past")
	from, _ = h.open(peer, nil, "")
	want(testbed.ACK, "past")
	from.Sequence--
	want(testbed.SYN|testbed.ACK, "past")
	from.Ack += 5000
	want(testbed.ACK, "stray")
}

func TestLiveLinkLocalIsNeverUnsolicited(t *testing.T) {
	near, own := netip.MustParseAddr("fe80::1"), netip.MustParseAddr("fe80::2")
	onCookieHooks(t, func(l cookieLab, s lab, hook string) {
		l.apply(hook, strayRule, "name: ban, match: '"+provenMatch+"', ban: {for: 1h}, action: drop", "name: past, match: udp, action: drop")
		for _, c := range []struct {
			from  testbed.Layers
			stray bool
		}{
			{testbed.Layers{Src: near, Dst: own}, false}, {testbed.Layers{Src: near}, false}, {testbed.Layers{Dst: own}, false},
			{testbed.Layers{Dst: netip.MustParseAddr("ff12::fb")}, false},
			{testbed.Layers{Src: netip.MustParseAddr("fec0::1")}, true}, {testbed.Layers{Dst: netip.MustParseAddr("ff05::2")}, true},
		} {
			for _, frame := range [][]byte{c.from.UDP(9, nil), c.from.TCP(9, testbed.ACK, nil)} {
				if got := s.judged(frame, "stray", "ban", "past"); (got == "stray") != c.stray {
					l.Errorf("%x meets the rule %s", frame, got)
				}
			}
		}
		s.wantBans()
	})
}
