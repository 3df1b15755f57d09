package e2e

import (
	"bytes"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

func onCookieHooks(t *testing.T, test func(l cookieLab, s lab, hook string)) {
	for _, hook := range cookieHooks {
		if hook == "xdp-generic" && testbed.InVM() {
			continue
		}
		t.Run(hook, func(t *testing.T) {
			l := newCookieLab(t)
			test(l, l.shell(), hook)
		})
	}
}

func randomBytes(t testing.TB, size int) []byte {
	random, data := testbed.Rand(t), make([]byte, size)
	for i := range data {
		data[i] = byte(random.Uint32())
	}
	return data
}

// acceptFrom returns a connection from whichever of the listeners has one.
func acceptFrom(s lab, listeners []*net.TCPListener) (socket net.Conn) {
	s.Helper()
	for i, deadline := 0, time.Now().Add(patience); socket == nil; i++ {
		if time.Now().After(deadline) {
			s.Fatal("no listener got the connection")
		}
		s.ok(listeners[i%len(listeners)].SetDeadline(time.Now().Add(2 * time.Millisecond)))
		socket, _ = listeners[i%len(listeners)].Accept()
	}
	s.keep(socket)
	return socket
}

func TestLiveCookiesServeEveryKindOfListener(t *testing.T) {
	reusing := listening{"tcp", "::", false, unix.SOL_SOCKET, unix.SO_REUSEPORT, 1}
	kinds := []struct {
		name      string
		listeners []listening
		addresses []netip.Addr
	}{
		{"wildcard", []listening{{network: "tcp4", host: "0.0.0.0"}}, serverAddresses[:1]},
		{"IPv6 only", []listening{{network: "tcp6", host: testbed.Server6.String()}}, serverAddresses[1:]},
		{"dual-stack", []listening{dualStack}, serverAddresses},
		{"SO_REUSEPORT", []listening{reusing, reusing, reusing}, slices.Repeat(serverAddresses, 2)},
		{"MPTCP", []listening{{network: "tcp", host: "::", multipath: true}}, serverAddresses},
		{"small buffer", []listening{{"tcp", "::", false, unix.SOL_SOCKET, unix.SO_RCVBUF, 8192}}, serverAddresses},
		{"middling buffer", []listening{{"tcp", "::", false, unix.SOL_SOCKET, unix.SO_RCVBUF, 200_000}}, serverAddresses},
		{"MPTCP with a buffer", []listening{{"tcp", "::", true, unix.SOL_SOCKET, unix.SO_RCVBUF, 200_000}}, serverAddresses},
		{"window clamp", []listening{{"tcp", "::", false, unix.SOL_TCP, unix.TCP_WINDOW_CLAMP, 300_000}}, serverAddresses},
	}
	data := randomBytes(t, 100_000)
	onCookieHooks(t, func(l cookieLab, s lab, hook string) {
		l.apply(hook, cookiesRule, "name: stray, match: tcp and unsolicited, action: drop")
		connections := 0
		for i, kind := range kinds {
			// The server always finishes checksums in software, which is where a wrong one would show.
			l.offloadChecksums(l.Server, false)
			l.offloadChecksums(l.Client, i%2 == 0)
			var listeners []*net.TCPListener
			for _, how := range kind.listeners {
				listeners = append(listeners, l.listen(how))
			}
			for _, address := range kind.addresses {
				client := s.dial("tcp", address, cookiePort)
				server := acceptFrom(s, listeners)
				l.carry(client, server, data)
				if options := l.agreedOptions(client, server); options != everyOption || l.Failed() {
					l.Fatalf("%s, %s: the options are %04b", kind.name, address, options)
				}
				connections++
			}
			for _, listener := range listeners {
				l.ok(listener.Close())
			}
		}
		// Under emulation, a SYN may be sent twice.
		if counts := s.status().Cookies; counts.Sent < connections || counts.Accepted != connections || l.kernelCookies() != 0 {
			l.Errorf("%d connections gave the counts %+v, and the kernel sent %d cookies", connections, counts, l.kernelCookies())
		}
	})
}

func TestLiveCookiesUnderEverySysctl(t *testing.T) {
	type setting struct{ cookies, timestamps, sack, scaling, ecn, buffer int }
	var settings []setting
	for i := range 3 * 3 * 2 * 2 * 3 * 3 {
		settings = append(settings, setting{i % 3, i / 3 % 3, i / 9 % 2, i / 18 % 2, i / 36 % 3, []int{131072, 6 << 20, 1 << 30}[i/108]})
	}
	if testbed.InVM() {
		settings = slices.DeleteFunc(settings, func(s setting) bool { return s.cookies != 2 || s.ecn == 1 || s.timestamps != 2 && s.buffer != 6<<20 })
	}
	l, data := newCookieLab(t), randomBytes(t, 20_000)
	s, listener := l.shell(), l.listen(dualStack)
	s.keep(listener)
	for i, set := range settings {
		l.sysctl(l.Server, fmt.Sprint("ipv4/tcp_syncookies=", set.cookies), fmt.Sprint("ipv4/tcp_timestamps=", set.timestamps),
			fmt.Sprint("ipv4/tcp_sack=", set.sack), fmt.Sprint("ipv4/tcp_window_scaling=", set.scaling),
			fmt.Sprint("ipv4/tcp_ecn=", set.ecn), fmt.Sprint("ipv4/tcp_rmem=4096 131072 ", set.buffer))
		// The other settings change under a running filter.
		if i == 0 || i == len(settings)/2|1 {
			l.apply([]string{"xdp", "tc"}[i%2], cookiesRule)
		}
		for _, address := range serverAddresses {
			client := s.dial("tcp", address, cookiePort)
			server := s.accept(listener)
			l.carry(client, server, data)
			want := uint8(hasTimestamps + set.sack*hasSACK + set.scaling*hasScale + min(set.ecn, 1)*hasECN)
			if set.timestamps != 2 {
				want = 0
			}
			if got := l.agreedOptions(client, server); set.cookies == 2 && got != want || t.Failed() {
				t.Fatalf("%+v, %s: the options are %04b, want %04b", set, address, got, want)
			}
		}
	}
	if sent := l.kernelCookies(); sent != 0 {
		t.Errorf("the kernel sent %d cookies", sent)
	}
}

func TestLiveCookiesDuringAFlood(t *testing.T) {
	const burst = 100
	connections := 1000
	if testbed.InVM() {
		connections = 20
	}
	frames := slices.Concat(floodFrames(t, testbed.Server4, linuxOptions, 500), floodFrames(t, testbed.Server6, nil, 500))
	data := randomBytes(t, 3000)
	onCookieHooks(t, func(l cookieLab, s lab, hook string) {
		// As on most servers, cookies start only when the listener's queue is full.
		l.sysctl(l.Server, "ipv4/tcp_syncookies=1", "core/somaxconn=64")
		l.apply(hook, cookiesRule)
		listener := l.listen(dualStack)
		s.keep(listener)
		l.Client.Send(eth0, frames[:2*burst]...)
		// A burst goes with each connection. Unpaced, the flood would overflow the veth's ring, which loses real packets too.
		wire, bursts, ended := l.wire(l.Client, 0), make(chan [][]byte), make(chan struct{})
		go func() {
			defer close(ended)
			for frames := range bursts {
				for _, frame := range frames {
					_, _ = unix.Write(wire, frame) // the count of cookies shows that they went
				}
			}
		}()
		defer func() { close(bursts); <-ended }()
		for i := range connections {
			bursts <- frames[i*burst%len(frames):][:burst]
			client := s.dial("tcp", serverAddresses[i%2], cookiePort)
			server := s.accept(listener)
			l.carry(client, server, data)
			l.ok(client.Close())
			l.ok(server.Close())
		}
		if counts := s.status().Cookies; counts.Accepted < connections*9/10 || counts.Sent < connections*burst/2 {
			l.Errorf("%d connections gave the counts %+v", connections, counts)
		}
	})
}

func TestCookiesLeaveOtherConnectionsAlone(t *testing.T) {
	data := randomBytes(t, 20_000)
	onCookieHooks(t, func(l cookieLab, s lab, hook string) {
		guarded, ssh, remote := s.listenTCP(cookiePort), s.listenTCP(22), s.onClient().listenTCP(cookiePort)
		earlier := s.dial("tcp", testbed.Server4, cookiePort)
		served := s.accept(guarded)
		l.apply(hook, "name: cookies, match: tcp port 443, action: syncookie", "name: stray, match: unsolicited, action: drop")
		l.carry(earlier, served, data)
		l.carry(s.dial("tcp", testbed.Server6, 22), s.accept(ssh), data)
		l.carry(s.onClient().dial("tcp", testbed.Client4, cookiePort), s.accept(remote), data)
		s.wantPackets(map[string]int{"cookies": 0, "stray": 0})

		// With the third ACK lost, the first data completes the handshake.
		l.apply(hook, cookiesRule, "name: lost, match: 'tcp[tcpflags] == tcp-ack and payload len == 0 and src host 2001:db8::1 and dst port 443', action: drop")
		client := s.dial("tcp", testbed.Server6, cookiePort)
		s.eventually("the ACK is lost", func() bool { return s.status().packets("lost") > 0 })
		s.send(client, "hello")
		s.receive(s.accept(guarded), "hello")
	})
}

func TestLiveUnsolicited(t *testing.T) {
	onCookieHooks(t, func(l cookieLab, s lab, hook string) {
		l.apply(hook, cookiesRule, "name: seen, match: unsolicited, action: count", "name: stray, match: unsolicited, action: drop")
		s.listenTCP(cookiePort)
		service, resolver, strays, badCookies := s.listenUDP(), s.onClient().listenUDP(), 0, 0
		for _, address := range serverAddresses {
			s.dial("tcp", address, cookiePort) // so that the listener is in a state to take cookies
			query := s.onClient().dial("udp", address.Prev(), udpPort)
			s.send(query, "question")
			_, asker, err := resolver.ReadFromUDPAddrPort(make([]byte, 16))
			l.ok(err)

			to := testbed.Layers{Dst: address, SrcPort: 2000} // no client draws that port
			odd := testbed.Layers{Dst: address, SrcPort: 2000, Tags: []testbed.Tag{{ID: 5}}, Options: []byte{1, 1, 1, 1}, Extensions: []uint8{testbed.DestOptions}}
			otherPort := testbed.Layers{Dst: address, SrcPort: 123}
			frames := [][]byte{
				to.TCP(cookiePort, testbed.ACK, nil), odd.TCP(cookiePort, testbed.ACK|testbed.PSH, []byte("x")),
				to.TCP(cookiePort, testbed.SYN|testbed.ACK, nil), to.TCP(cookiePort, testbed.RST, nil), to.TCP(81, testbed.ACK, nil),
				to.UDP(udpPort+1, nil), odd.UDP(udpPort+1, nil), otherPort.UDP(asker.Port(), []byte("forged")),
			}
			strays, badCookies = strays+len(frames), badCookies+2
			later := testbed.Layers{Dst: address, Fragment: &testbed.Fragment{Offset: 8}}
			l.Client.Send(eth0, append(frames, to.TCP(81, testbed.SYN, nil), to.ICMP(0, 0, nil), later.UDP(udpPort+1, nil), to.UDP(udpPort, []byte("served")))...)
			s.receive(service, "served")
			_, err = resolver.WriteToUDPAddrPort([]byte("answer"), asker)
			l.ok(err)
			s.receive(query, "answer")
		}
		s.eventually("the strays are counted", func() bool { return s.status().packets("stray") >= strays })
		s.wantPackets(map[string]int{"seen": strays, "stray": strays})
		if counts := s.status().Cookies; counts.Accepted != 2 || counts.Refused != badCookies {
			l.Errorf("the counts are %+v, want 2 accepted and %d refused", counts, badCookies)
		}
	})
}

// At this MTU the XDP program takes frames of several buffers.
func TestCookiesOnAJumboLink(t *testing.T) {
	data := randomBytes(t, 50_000)
	onCookieHooks(t, func(l cookieLab, s lab, hook string) {
		l.baleen(l.Client, "detach", "-i", eth0)
		s.raiseMTUs(eth0)
		l.baleen(l.Client, "apply", l.policy("name: all, action: pass"), "-i", eth0)
		l.apply(hook, cookiesRule)
		listener := s.listenTCP(cookiePort)
		for _, address := range serverAddresses {
			l.carry(s.dial("tcp", address, cookiePort), s.accept(listener), data)
		}
		s.wantPackets(map[string]int{"cookies": len(serverAddresses)})
	})
}

func TestCookiesServeCurl(t *testing.T) {
	curl, page := testbed.NeedTool(t, "curl"), randomBytes(t, 1<<20)
	onCookieHooks(t, func(l cookieLab, s lab, hook string) {
		l.apply(hook, cookiesRule)
		server := http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(page) })}
		listener := s.listenTCP(cookiePort)
		go func() { _ = server.Serve(listener) }()
		for _, address := range serverAddresses {
			l.Client.Do(func() {
				url := "http://" + netip.AddrPortFrom(address, cookiePort).String()
				if got, err := exec.Command(curl, "-q", "--noproxy", "*", "--max-time", "60", "-gs", url).Output(); err != nil || !bytes.Equal(got, page) {
					l.Errorf("curl %s: %d bytes (%v)", url, len(got), err)
				}
			})
		}
		if table := s.run(0, "status").stdout; !bytes.Contains([]byte(table), []byte(" 2 answered\nSYN cookies: 2 sent, 2 accepted, 0 refused\n")) {
			l.Errorf("status prints\n%s", table)
		}
	})
}

func TestTuneLastsUntilTheLastDetach(t *testing.T) {
	l := newCookieLab(t)
	s, policy := l.shell(), l.policy(cookiesRule)
	l.Connect(eth1)
	l.sysctl(l.Server, "ipv4/tcp_syncookies=0", "ipv4/tcp_timestamps=1", "ipv4/tcp_sack=0", "ipv4/tcp_ecn=0")
	want := func(values string) {
		t.Helper()
		got := ""
		for _, name := range []string{"syncookies", "timestamps", "sack", "ecn", "window_scaling"} {
			got += l.readOnServer("/proc/sys/net/ipv4/tcp_" + name)
		}
		if got != values {
			t.Errorf("the sysctls are %s, want %s", got, values)
		}
	}
	advice := []string{"set net.ipv4.tcp_syncookies=1", "set net.ipv4.tcp_timestamps=2", "set net.ipv4.tcp_sack=1", "set net.ipv4.tcp_ecn=2"}
	s.run(0, "check", policy).says(advice...)

	// The loopback has no native XDP, so this fails after the tuning.
	s.run(1, "apply", policy, "-i", "lo", "--hook", "xdp", "--tune")
	want("01001")
	s.run(0, "apply", policy, "-i", eth0).says(advice...)
	s.run(1, "apply", policy, "-i", "lo", "--hook", "xdp", "--tune")
	want("01001")

	s.run(0, "apply", policy, "-i", eth0, "--tune").says()
	s.run(0, "apply", policy, "-i", eth1, "--tune", "--hook", "tc").says()
	s.run(0, "check", policy).says()
	s.run(0, "detach", "-i", eth0)
	want("12121")
	l.sysctl(l.Server, "ipv4/tcp_ecn=1")
	s.run(0, "detach", "-i", eth1)
	want("01011")
}

func TestUnsolicitedIsRefusedOnAForwardingHost(t *testing.T) {
	l := newCookieLab(t)
	s, drop := l.shell(), "name: stray, match: unsolicited, action: drop"
	for _, sysctl := range []string{"ipv4/ip_forward", "ipv4/conf/eth0/forwarding", "ipv6/conf/all/forwarding"} {
		l.sysctl(l.Server, sysctl+"=1")
		s.run(1, "apply", l.policy(drop), "-i", eth0).says("forwards packets", "--allow-forwarding")
		s.run(0, "apply", l.policy(drop), "-i", eth0, "--allow-forwarding").says()
		s.run(0, "apply", l.policy(cookiesRule), "-i", eth0).says("ports that are translated")
		s.run(0, "apply", l.policy(drop+", monitor: true"), "-i", eth0).says()
		l.sysctl(l.Server, sysctl+"=0")
		s.run(0, "apply", l.policy(drop), "-i", eth0).says()
	}
	bridge := &netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: "br0"}}
	l.ok(l.Server.Netlink.LinkAdd(bridge))
	l.ok(l.Server.Netlink.LinkSetMaster(l.Server.Link(eth0), bridge))
	s.run(1, "apply", l.policy(drop), "-i", eth0).says("part of the bridge br0")
}
