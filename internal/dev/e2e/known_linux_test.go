package e2e

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/vishvananda/netlink"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

// handshakes lets datagrams in only from a source that has completed a TCP handshake.
const handshakes = `version: 1
outbound:
  - name: handshake
    match: 'tcp src port 80 and tcp[tcpflags] & tcp-syn != 0'
    action: trust
    echo: {sent: 'tcp[4:4] + 1', back: 'tcp[8:4]'}
rules:
  - {name: strangers, match: udp and not known, action: drop}
`

func (l lab) knownSources() string {
	l.Helper()
	var list struct {
		Known []struct{ Source, Route string }
	}
	l.ok(json.Unmarshal([]byte(l.run(0, "known", "list", "--json").says().stdout), &list))
	return fmt.Sprint(list.Known)
}

func (l lab) wantNoClsact(iface string) {
	l.Helper()
	qdiscs, err := l.Server.Netlink.QdiscList(l.Server.Link(iface))
	l.ok(err)
	for _, qdisc := range qdiscs {
		if _, is := qdisc.(*netlink.Clsact); is {
			l.Errorf("%s still has a clsact qdisc", iface)
		}
	}
}

func TestLiveHandshakeMakesASourceKnown(t *testing.T) {
	for _, hook := range []string{"xdp", "tc"} {
		l := newLab(t)
		server, listener, path := l.listenUDP(), l.listenTCP(80), l.write("known.yaml", handshakes)
		l.run(0, "apply", path, "-i", eth0, "--hook", hook)
		for i, address := range serverAddresses {
			client := l.dial("udp", address, udpPort)
			l.send(client, "stranger")
			l.eventually("the stranger is dropped", func() bool { return l.status().packets("strangers") == i+1 })
			l.dial("tcp", address, 80)
			l.accept(listener)
			l.run(0, "apply", path, "-i", eth0, "--hook", hook)
			l.send(client, "player")
			l.receive(server, "player")
		}
		if got, want := l.knownSources(), fmt.Sprintf("[{%s/32 } {%s }]", testbed.Client4, netip.PrefixFrom(testbed.Client6, 64).Masked()); got != want {
			t.Errorf("at %s the known sources are %s, want %s", hook, got, want)
		}
		if counted := l.status().packets("outbound/handshake"); counted < 2 {
			t.Errorf("the outbound rule has counted %d packets", counted)
		}

		l.run(0, "apply", l.policy("name: strangers, match: udp and not known, action: drop"), "-i", eth0, "--hook", hook)
		l.run(0, "known", "del", "--all")
		l.dial("tcp", testbed.Server4, 80)
		l.accept(listener)
		l.run(1, "known", "test", testbed.Client4.String())
		l.run(0, "apply", path, "-i", eth0, "--hook", hook)
		l.run(0, "detach", "-i", eth0)
		l.wantNothingLeft()
		l.wantNoClsact(eth0)
	}
}

func TestLiveKnownCommands(t *testing.T) {
	l := newLab(t)
	server, client := l.listenUDP(), l.dial("udp", testbed.Server4, udpPort)
	address := testbed.Client4.String()
	l.run(1, "known", "list")
	l.run(0, "apply", l.write("known.yaml", `version: 1
routes: [{name: a, match: udp dst port 9, profile: game}, {name: b, match: udp, profile: game}]
profiles: {game: {rules: [{name: strangers, match: not known, action: drop}]}}
`), "-i", eth0)
	l.run(0, "known", "add", address, "--route", "b")
	l.send(client, "known on another route")
	l.eventually("it is dropped", func() bool { return l.status().packets("strangers") == 1 })
	l.run(1, "known", "test", address, "--route", "a")
	l.run(0, "known", "add", address, "--route", "a", "--for", "1h")
	l.send(client, "known here")
	l.receive(server, "known here")
	l.run(0, "known", "del", address+"/32", "--route", "a")
	if got := l.knownSources(); got != "[{"+address+"/32 b}]" {
		t.Errorf("the known sources are %s", got)
	}
	l.run(0, "known", "add", address)
	l.send(client, "known everywhere")
	l.receive(server, "known everywhere")
	l.run(0, "known", "test", address, "--route", "a")
	l.run(1, "known", "add", address, "--route", "c")
	l.run(2, "known", "add", "192.0.2.0/24")
	l.run(2, "known", "add", address, "--for", "0")
	l.run(2, "known", "del")
}

func TestLiveOutboundRulesDoNotSeeCookies(t *testing.T) {
	l := newLab(t)
	l.Server.Do(func() { l.ok(os.WriteFile("/proc/sys/net/ipv4/tcp_syncookies", []byte("2"), 0)) })
	listener := l.listenTCP(80)
	l.run(0, "apply", l.write("known.yaml", `version: 1
outbound: [{name: answers, match: 'tcp[tcpflags] & tcp-syn != 0', action: count}, {name: data, match: payload ~ /hello/, action: count}]
rules: [{name: cookies, match: tcp dst port 80, action: syncookie}]
`), "-i", eth0, "--hook", "tc")
	client := l.dial("tcp", testbed.Server4, 80)
	l.send(l.accept(listener), "hello")
	l.receive(client, "hello")
	if s := l.status(); s.packets("cookies") == 0 || s.packets("outbound/answers") != 0 || s.packets("outbound/data") == 0 {
		t.Errorf("the counters are %+v", s)
	}
}

func TestExplainKnowsWhoIsKnown(t *testing.T) {
	s := newShell(t)
	policy := s.policy("name: first, match: known, action: count", "name: login, match: udp dst port 7, action: trust", "name: second, match: known, action: pass")
	capture := s.capture(testbed.Layers{}.UDP(8, nil), testbed.Layers{}.UDP(7, nil), testbed.Layers{}.UDP(8, nil))
	for number, want := range map[int][2]int{1: {2, 0}, 2: {1, 1}, 3: {0, 2}} {
		text := s.explain(policy, capture, number).stdout
		if got := [2]int{strings.Count(text, "no  known"), strings.Count(text, "yes known")}; got != want {
			t.Errorf("packet %d:\n%s", number, text)
		}
	}
}

func TestServeRestoresProfilesAndNamesAndTheirHook(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	names := l.write("hosted.txt", "example.org\n")
	l.run(0, "apply", "-i", eth0, l.write("dns.yaml", `version: 1
names: {hosted: {file: hosted.txt}}
rules: [{name: others, match: udp dst port 53 and not dns name @hosted, action: drop}]
routes: [{name: dns, match: dst port 53, profile: std/dns, params: {strays: 1/h}}]
`))
	l.ok(os.Remove(names))
	l.reboot()
	l.serve()
	query := func(name string) []byte {
		return udpTo(53, "\x12\x34\x01\x00\x00\x01\x00\x00\x00\x00\x00\x00\x07"+name+"\x03org\x00\x00\x01\x00\x01")
	}
	stray := testbed.Layers{}.TCP(53, testbed.ACK, nil)
	if l.drops(eth0, query("example"), 1) || !l.drops(eth0, query("another"), 1) || l.drops(eth0, stray, 1) || !l.drops(eth0, stray, 1) {
		t.Errorf("the restored filter has counted %+v", l.status().Rules)
	}

	hooks, _ := filepath.Glob(filepath.Join(l.pinDir, "format-1/net-*/egress-*")) // the pattern is valid
	if len(hooks) != 1 {
		t.Fatalf("the hooks are %v", hooks)
	}
	l.ok(os.Remove(hooks[0]))
	l.eventually("the hook is back", func() bool {
		_, err := os.Stat(hooks[0])
		return err == nil
	})
}
