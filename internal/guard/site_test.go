package guard_test

import (
	"cmp"
	"encoding/binary"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/baleen-xdp/baleen/internal/capture"
	"github.com/baleen-xdp/baleen/internal/compiler"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/guard/attack"
	"github.com/baleen-xdp/baleen/internal/inspect/intake"
	"github.com/baleen-xdp/baleen/internal/inspect/replay"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

const gamePort = 27015

// A sent packet is at a time in seconds. Its kind is the name under which the result counts it.
type sent struct {
	at    float64
	frame []byte
	kind  string
}

// The kinds.
const (
	regular  = "regular"
	newcomer = "newcomer"
	flooding = "flood"
	// early is the part of a flood that the guard has had no second to stop.
	early = "early"
)

// A site makes the traffic of a server with a game, a name server and a web server.
type site struct {
	*rand.Rand
	server netip.Addr
	magic  []byte
	sent   *[]sent
}

func newSite(t testing.TB) site {
	s := site{Rand: testbed.Rand(t), server: testbed.Server4, sent: new([]sent)}
	s.magic = s.bytes(3, 3)
	return s
}

// at returns the site with another address, whose traffic is mixed with this one's.
func (s site) at(server netip.Addr) site {
	s.server = server
	return s
}

func (s site) between(least, most int) int { return least + s.IntN(most-least+1) }

func (s site) bytes(least, most int) []byte {
	data := make([]byte, s.between(least, most))
	for i := range data {
		data[i] = byte(s.Uint32())
	}
	return data
}

func (s site) word(least, most int) string {
	word := s.bytes(least, most)
	for i := range word {
		word[i] = 'a' + word[i]%26
	}
	return string(word)
}

func (s site) someone() testbed.Layers {
	source := netip.AddrFrom4([4]byte(append([]byte{byte(s.between(20, 100))}, s.bytes(3, 3)...)))
	if s.server.Is6() {
		source = netip.AddrFrom16([16]byte(append([]byte{0x2a}, s.bytes(15, 15)...)))
	}
	return testbed.Layers{Src: source, Dst: s.server, SrcPort: uint16(s.between(40000, 65535))}
}

func (s site) several(count int) (senders []testbed.Layers) {
	for range count {
		senders = append(senders, s.someone())
	}
	return senders
}

func pick[T any](s site, choices ...T) T { return choices[s.IntN(len(choices))] }

// send adds packets at random times, at a rate that may depend on the time.
func (s site) send(kind string, from, to float64, rate func(at float64) float64, frame func() []byte) {
	for at := from + s.ExpFloat64()/rate(from); at < to; at += s.ExpFloat64() / rate(at) {
		*s.sent = append(*s.sent, sent{at, frame(), kind})
	}
}

func steady(rate float64) func(float64) float64 { return func(float64) float64 { return rate } }

func (s site) flood(from, to float64, frame func() []byte) {
	s.send(early, from, from+1, steady(rate), frame)
	s.send(flooding, from+1, to, steady(rate), frame)
}

func (s site) move() []byte {
	return slices.Concat(s.magic, []byte{pick[byte](s, 1, 1, 1, 2, 9)}, s.bytes(10, 200))
}

func (s site) marked() func() []byte {
	mark := s.bytes(6, 6)
	return func() []byte { return slices.Concat(s.magic, []byte{1}, s.bytes(2, 90), mark, s.bytes(6, 90)) }
}

func (s site) query(labels ...string) []byte {
	message := append(s.bytes(2, 2), 0, 0, 0, 1, 0, 0, 0, 0, 0, 0)
	for _, label := range labels {
		message = append(append(message, byte(len(label))), label...)
	}
	return binary.BigEndian.AppendUint32(append(message, 0), 1<<16|1)
}

func (s site) player(kind string, port uint16, from, to float64) {
	player := s.someone()
	s.send(kind, from, to, steady(20), func() []byte { return player.UDP(port, s.move()) })
}

func (s site) ask(resolver testbed.Layers, labels ...string) []byte {
	resolver.SrcPort = uint16(s.between(40000, 65535))
	return resolver.UDP(53, s.query(labels...))
}

// normal adds about 500 packets a second, and returns the resolvers.
func (s site) normal(from, to float64) (resolvers []testbed.Layers) {
	for range 15 {
		s.player(regular, gamePort, from, to)
	}
	for at := from + 1; at < to; at += s.ExpFloat64() / 0.7 {
		s.player(newcomer, gamePort, at, min(at+8, to))
	}
	resolvers = s.several(40)
	s.send(regular, from, to, steady(80), func() []byte {
		return s.ask(pick(s, resolvers...), pick(s, "www", "mail", "api"), pick(s, "example", "sample", "instance"), "org")
	})
	for at := from; at < to-1; at += s.ExpFloat64() / 5 {
		client := s.someone()
		*s.sent = append(*s.sent, sent{at, client.TCP(443, testbed.SYN, nil), newcomer})
		client.TCPOptions = append([]byte{1, 1, 8, 10}, s.bytes(8, 8)...)
		s.send(newcomer, at+0.05, at+1, steady(10), func() []byte { return client.TCP(443, testbed.ACK, s.bytes(0, 600)) })
	}
	return resolvers
}

// An outcome is what a replay has made of a site's traffic.
type outcome struct {
	testing.TB
	all, stopped map[string]int
	attacks      []attack.Attack
	counters     verdict.Reading
}

var dawn = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// A player feeds a replay with traffic as it is made.
type player struct {
	outcome
	replay *replay.Replay
}

func newPlayer(t testing.TB, text string) *player {
	t.Helper()
	p, err := policy.Parse(t.Context(), "policy", []byte("version: 1\n"+text), policy.Options{})
	must(t, err)
	program, err := compiler.Policy(t.Context(), p)
	must(t, err)
	r, err := replay.New(program, replay.User)
	must(t, err)
	must(t, r.StartGuard(p, program))
	return &player{outcome{TB: t, all: map[string]int{}, stopped: map[string]int{}}, r}
}

// play takes all that the site has made. A real client gets past a cookie.
func (p *player) play(s site) outcome {
	slices.SortStableFunc(*s.sent, func(a, b sent) int { return cmp.Compare(a.at, b.at) })
	for _, one := range *s.sent {
		at := dawn.Add(time.Duration(one.at * float64(time.Second)))
		judged, err := p.replay.Judge(&intake.Packet{Captured: &capture.Packet{Time: at}, Frame: &capture.Frame{Data: one.frame}, Weight: 1})
		must(p, err)
		if p.all[one.kind]++; judged.Verdict != verdict.Pass && (judged.Verdict != verdict.SynCookie || one.kind == flooding) {
			p.stopped[one.kind]++
		}
	}
	var err error
	p.counters, err = p.replay.Counters()
	must(p, err)
	*s.sent, p.attacks = nil, p.replay.Attacks()
	return p.outcome
}

const usualGuard = "guard: {above: 2000/s, hold: 3s}\n"

func (s site) replay(t testing.TB, text string) outcome {
	t.Helper()
	return newPlayer(t, text).play(s)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (o outcome) share(kind string) float64 {
	return float64(o.stopped[kind]) / float64(max(o.all[kind], 1))
}

func (o outcome) rules() string {
	var text strings.Builder
	for _, a := range o.attacks {
		for _, r := range a.Rules {
			text.WriteString("\n" + r.Start.Format("15:04:05.0 ") + a.Kind + ": " + r.Deed() + ": " + r.Match + "\n\t" + r.Why)
		}
	}
	return text.String()
}

// want also checks that no regular is harmed, and that every attack has ended.
func (o outcome) want(leak, newcomersHarmed float64, kinds ...string) outcome {
	o.Helper()
	var got []string
	for _, a := range o.attacks {
		if got = append(got, a.Kind); a.End == nil {
			o.Errorf("the attack %s has not ended", a.ID)
		}
	}
	slices.Sort(got)
	if o.all[flooding] > 0 && 1-o.share(flooding) > leak || o.stopped[regular] > 0 || o.share(newcomer) > newcomersHarmed || !slices.Equal(got, kinds) {
		o.Errorf("it has stopped %v of %v, in attacks %q, with:%s", o.stopped, o.all, got, o.rules())
	}
	return o
}
