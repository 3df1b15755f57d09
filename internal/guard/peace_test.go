package guard_test

import (
	"flag"
	"maps"
	"slices"
	"testing"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

// surges are of real traffic, and each lasts some seconds from a time.
var surges = map[string]func(s site, at float64){
	"a crowd": func(s site, at float64) {
		for range 200 {
			s.player(newcomer, gamePort, at+2*s.Float64(), at+8)
		}
	},
	"a crowd at a new service": func(s site, at float64) {
		port := uint16(s.between(1024, 30000))
		for range 200 {
			s.player(newcomer, port, at+s.Float64(), at+6)
		}
	},
	"a crowd with a handshake": func(s site, at float64) {
		for range 200 {
			player, joins := s.someone(), at+s.Float64()/2
			s.send(newcomer, joins, joins+1, steady(10), func() []byte { return player.UDP(gamePort, append([]byte("LOADING MAP"), s.bytes(300, 400)...)) })
			s.send(newcomer, joins, at+5, steady(20), func() []byte { return player.UDP(gamePort, s.move()) })
		}
	},
	"a rush of web clients": func(s site, at float64) {
		for range 1200 {
			client, begins := s.someone(), at+3*s.Float64()
			*s.sent = append(*s.sent, sent{begins, client.TCP(443, testbed.SYN, nil), newcomer})
			client.TCPOptions = append([]byte{1, 1, 8, 10}, s.bytes(8, 8)...)
			s.send(newcomer, begins+0.05, begins+1, steady(10), func() []byte { return client.TCP(443, testbed.ACK, s.bytes(0, 600)) })
		}
	},
	"a download": func(s site, at float64) {
		mirror, port := s.someone(), uint16(s.between(32768, 60000))
		mirror.SrcPort = 443
		s.send(newcomer, at, at+3, steady(8000), func() []byte { return mirror.TCP(port, testbed.ACK, s.bytes(200, 200)) })
	},
	"a new tunnel": func(s site, at float64) {
		peer := s.someone()
		s.send(newcomer, at, at+3, steady(8000), func() []byte { return peer.UDP(51820, slices.Concat([]byte{4, 0, 0, 0}, s.bytes(100, 200))) })
	},
	"a burst of queries": func(s site, at float64) {
		s.send(newcomer, at, at+0.1, steady(10000), func() []byte { return s.ask(s.someone(), "www", "example", "org") })
	},
}

// The players have waited in a lobby, where they sent little, and nothing like what they send now.
func TestAMatchThatBeginsGetsNoRule(t *testing.T) {
	s := newSite(t)
	for _, player := range s.several(64) {
		s.send(regular, 0, start, steady(5), func() []byte { return player.UDP(gamePort, []byte("waiting")) })
		s.send(regular, start, after, steady(64), func() []byte { return player.UDP(gamePort, s.move()) })
	}
	s.replay(t, usualGuard).want(0, 0)
}

func TestSurgesOfRealTrafficGetNoRule(t *testing.T) {
	for name, surge := range surges {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.normal(0, after)
			surge(s, start)
			s.replay(t, usualGuard).want(0, 0)
		})
	}
}

var minutes = flag.Int("minutes", 4, "of normal traffic")

// Each minute has new clients and a surge. From half way on there is twice the load, which is always over `above`.
func TestVariedNormalTrafficGetsNoRule(t *testing.T) {
	testbed.Slow(t)
	s, p := newSite(t), newPlayer(t, "guard: {above: 700/s}")
	names := slices.Sorted(maps.Keys(surges))
	var o outcome
	for minute := range *minutes {
		at := 60 * float64(minute)
		for range 1 + 2*minute / *minutes {
			s.normal(at, at+60)
		}
		surges[names[minute%len(names)]](s, at+10+40*s.Float64())
		o = p.play(s)
	}
	o.want(0, 0)
}
