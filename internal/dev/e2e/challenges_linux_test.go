package e2e

import (
	"io"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/baleen-xdp/baleen/internal/cli"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

const challenges = `version: 1
rules:
  - {name: tcp, match: tcp, action: challenge, challenge: tcp}
  - {name: a2s, action: challenge, challenge: a2s}
  - {name: raknet, action: challenge, challenge: raknet}
`

const a2sPlayers = "\xff\xff\xff\xffU"

func (l lab) next(socket io.Reader) string {
	l.Helper()
	buffer := make([]byte, 2000)
	size, err := socket.Read(buffer)
	l.ok(err)
	return string(buffer[:size])
}

// wantChallenge applies a policy under which a TCP connection must meet a challenge, and must then make its source known.
func (l lab) wantChallenge(iface string) {
	l.Helper()
	l.run(0, "apply", "-i", iface, l.write("handshakes.yaml", handshakes+"  - {name: prove, match: tcp, action: challenge, challenge: tcp}\n"))
	listener := l.listenTCP(80)
	defer func() { l.ok(listener.Close()) }()
	l.dial("tcp", testbed.Server4, 80)
	l.accept(listener)
	if l.run(0, "known", "test", testbed.Client4.String()); l.run(0, "status", "--json").counters().packets("prove") == 0 {
		l.Errorf("the filter on %s sent no challenge", iface)
	}
}

// The kernels on both sides check the checksums, unless the client has left its own to the card.
func TestLiveChallengesOnEveryHook(t *testing.T) {
	const magic, rest = "\x00\xff\xff\x00\xfe\xfe\xfe\xfe\xfd\xfd\xfd\xfd\x12\x34\x56\x78", "address,MTU,GUID."
	onCookieHooks(t, func(c cookieLab, l lab, hook string) {
		server, listener, path := l.listenUDP(), l.listenTCP(80), l.write("challenges.yaml", challenges)
		l.run(0, "apply", path, "-i", eth0, "--hook", hook)
		for i, address := range append(serverAddresses, serverAddresses...) {
			c.offloadChecksums(l.Client, i < len(serverAddresses))
			l.dial("tcp", address, 80)
			l.accept(listener)
			l.wantPackets(map[string]int{"a2s": i})

			client := l.dial("udp", address, udpPort)
			l.send(client, a2sPlayers+"\xff\xff\xff\xff")
			answer := a2sPlayers + l.next(client)[len(a2sPlayers):]
			if i == 0 { // the secrets outlast it
				l.run(0, "apply", path, "-i", eth0, "--hook", hook)
			}
			l.send(client, answer)
			l.receive(server, answer)

			l.run(0, "known", "del", "--all").prints("forgot 1 source\n")
			l.send(client, "\x05"+magic+strings.Repeat("\x00", 500))
			l.send(client, "\x07"+magic+l.next(client)[26:30]+"\x00"+rest)
			l.receive(server, "\x07"+magic+rest)
			if status := l.status(); status.Known.Entries != 1 || status.packets("tcp") <= i {
				l.Errorf("the status is %+v", status)
			}
			l.run(0, "known", "del", "--all")
		}
	})
}

func TestLiveNoChallengeToABroadcast(t *testing.T) {
	l := newLab(t)
	l.run(0, "apply", l.write("challenges.yaml", challenges), "-i", eth0, "--hook", "xdp")
	broadcast, query := netip.MustParseAddr("203.0.113.255"), []byte(a2sPlayers+"\xff\xff\xff\xff")
	for _, ends := range []testbed.Layers{{Src: broadcast}, {Dst: broadcast}, {}} {
		l.drops(eth0, ends.UDP(udpPort, query), 1)
	}
	l.wantPackets(map[string]int{"a2s": 1})
}

// announcer closes a channel when `why` begins to watch.
type announcer chan struct{}

func (a announcer) Write(text []byte) (int, error) {
	if strings.Contains(string(text), "watching") {
		close(a)
	}
	return len(text), nil
}

func TestWhy(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	l.run(1, "why", "192.0.2.1")
	l.run(2, "why", "192.0.2.0/24")
	l.run(0, "apply", "-i", eth0, l.policy(
		"name: seen, action: count", "name: prove, action: challenge, challenge: a2s",
		"name: login, match: udp dst port 1, action: trust", "name: trap, match: udp dst port 2, action: drop, ban: {for: 1h, scope: source}"))
	query := []byte(a2sPlayers + "\xff\xff\xff\xff")
	for i, c := range []struct {
		ports   []uint16
		payload []byte
		want    []string
	}{
		{nil, nil, []string{"It is not known", "No packet came"}},
		{[]uint16{3, 3}, query, []string{"prove challenge 2", "seen count 2", "did not come back"}},
		{[]uint16{1, 3}, nil, []string{"login trust 1", "default pass 2", "It is known for ", "dropped none"}},
		{[]uint16{3, 2, 3}, nil, []string{"trap drop 2", "It is banned by trap for ", "dropped 2 of its 3 packets"}},
	} {
		client := testbed.Layers{Src: netip.AddrFrom4([4]byte{192, 0, 2, byte(i)}), Tags: make([]testbed.Tag, i%3)}
		watching, ended := make(announcer), make(chan int)
		var stdout strings.Builder
		go l.Server.Do(func() {
			ended <- cli.Run(l.env(&stdout, watching), []string{"why", client.Src.String(), "--duration", "3s"})
		})
		select {
		case <-watching:
		case <-time.After(patience):
			t.Fatal("it does not begin to watch")
		}
		for _, port := range c.ports {
			l.drops(eth0, client.UDP(port, c.payload), 1)
			l.drops(eth0, testbed.Layers{}.UDP(3, nil), 1)
		}
		code := <-ended
		for _, want := range c.want {
			if got := strings.Join(strings.Fields(stdout.String()), " "); code != 0 || !strings.Contains(got, want) {
				t.Errorf("exit %d, and want %q in:\n%s", code, want, &stdout)
			}
		}
	}
}
