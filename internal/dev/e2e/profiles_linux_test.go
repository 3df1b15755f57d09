package e2e

import (
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

// A connect joins a client to the server. What it returns sends something more, and waits for the answer.
type connect func(from testbed.Station) (talk func())

// Each starts a server.
var realServers = []struct {
	name, profile string
	serve         func(*arena) connect
}{
	{"openvpn", "openvpn", openVPN("")},
	{"openvpn with tls-auth", "openvpn", openVPN("--tls-auth")},
	{"openvpn with tls-crypt", "openvpn", openVPN("--tls-crypt")},
	{"wireguard-go", "wireguard", (*arena).wireGuard},
	{"openssl", "dtls", (*arena).dtls},
	{"x/net/quic", "quic", (*arena).quic},
	{"knot and dig", "dns", (*arena).knot},
	{"qstat", "source", (*arena).sourceQueries},
	{"ioquake3 and qstat", "quake3", (*arena).quake3},
	{"raknet", "raknet", (*arena).rakNet},
	{"go-mc", "minecraft", (*arena).minecraft},
	{"linux", "tcp", (*arena).tcpEcho},
}

func (a *arena) protect(profile, params string) {
	a.Helper()
	a.run(0, "apply", "-i", eth0, a.write("profile.yaml", fmt.Sprintf(
		"version: 1\nroutes: [{name: it, match: dst portrange %d-%d, profile: std/%s, params: {%s}}]\n", servicePort, servicePort+9, profile, params)))
}

func (a *arena) turnedAway() int {
	status := a.status()
	return status.Dropped.Packets + status.Answered.Packets
}

// under runs a test once a flood has used up its budget.
func (a *arena) under(messages []message, test func()) {
	a.Helper()
	before, stop := a.turnedAway(), a.flood(messages, 2000)
	defer stop()
	a.eventually("the flood is turned away", func() bool { return a.turnedAway() > before+500 })
	test()
}

func junk(t testing.TB, like []message) (all []message) {
	rng := testbed.Rand(t)
	for i := range 1000 {
		m := message{like[0].flags, make([]byte, 8+rng.IntN(1300))}
		if m.flags != 0 {
			m.flags = uint8(rng.Uint32()) | testbed.ACK
		}
		for at := range len(m.payload) * (i % 2) {
			m.payload[at] = byte(rng.Uint32())
		}
		all = append(all, m)
	}
	return all
}

func TestProfilesKeepRealClients(t *testing.T) {
	t.Parallel()
	for _, c := range realServers {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			a := newArena(t)
			connect, first := c.serve(a), a.lan.Join()
			sent := a.tap(first)
			sessions := []func(){connect(first)}
			join := func() {
				sessions = append(sessions, connect(a.lan.Join()))
				for _, talk := range sessions {
					talk()
				}
			}
			sessions[0]()
			copies := sent()
			a.protect(c.profile, "newcomers: 50/s, strays: 50/s")
			if join(); a.turnedAway() > 0 {
				t.Errorf("at peace:\n%s", a.run(0, "status").stdout)
			}
			a.under(junk(t, copies), join)
			a.under(copies, func() {
				if c.profile != "wireguard" { // which has no challenge
					join()
				}
				for _, talk := range sessions {
					talk()
				}
			})
			// RakNet's profile says how a forger can get in.
			if known := a.knownSources(); strings.Contains(known, "198.1") && c.profile != "raknet" {
				t.Errorf("a forged source is known: %s", known)
			}
		})
	}
}

func TestThousandClientsBehindOneAddress(t *testing.T) {
	t.Parallel()
	a := newArena(t)
	connect, nat := a.tcpEcho(), a.lan.Join()
	a.protect("tcp", "newcomers: 50/s, strays: 50/s, each: 50000/s")
	a.under([]message{{flags: testbed.SYN}, {flags: testbed.ACK}}, func() {
		for range 1000 {
			connect(nat)()
		}
	})
}

// A veth hands a frame to the filter before the sender goes on, so a packet that is missing was dropped there.
func TestPlayersLoseNothingToTheirCopies(t *testing.T) {
	t.Parallel()
	const players, moves, copiesOfEach = 5, 40, 100
	a := newArena(t)
	a.answer(func([]byte, net.Addr) []byte { return []byte("\x01\x00\x00\x00 the world") })
	a.protect("source", "newcomers: 50/s, strays: 50/s")
	move := []byte("\x01\x00\x00\x00 a move")
	var sockets []net.Conn
	play := func() {
		for _, socket := range sockets {
			a.send(socket, string(move))
			a.receive(socket, "\x01\x00\x00\x00 the world")
		}
	}
	for range players {
		sockets = append(sockets, a.dialFrom(a.lan.Join(), "udp", a.service()))
	}
	play()
	a.under([]message{{payload: move}}, func() {
		stop := a.flood([]message{{payload: move}}, 20_000)
		defer stop()
		for turn := range moves {
			play()
			a.eventually("the copies have come", func() bool { return a.turnedAway() > (turn+1)*players*copiesOfEach })
		}
	})
}

func (a *arena) dialFrom(from testbed.Station, network string, to netip.AddrPort) net.Conn {
	a.Helper()
	return lab{a.shell, &testbed.Network{Client: from.Host}}.dial(network, to.Addr(), to.Port())
}
