package compiler_test

import (
	"encoding/binary"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// allChallenges has one of each kind. All but the last see every packet.
const allChallenges = `version: 1
rules:
  - {name: tcp, match: 'tcp[tcpflags] & tcp-syn != 0', action: challenge, challenge: tcp}
  - {name: dns, action: challenge, challenge: dns}
  - {name: a2s, action: challenge, challenge: a2s, for: 1m}
  - {name: raknet, action: challenge, challenge: raknet, for: 1m}
  - {name: retry, match: dst port 7, action: challenge, challenge: retry}
  - {name: known, match: known, action: pass}
`

const (
	a2sInfo     = "\xff\xff\xff\xffTSource Engine Query\x00"
	rakNetMagic = "\x00\xff\xff\x00\xfe\xfe\xfe\xfe\xfd\xfd\xfd\xfd\x12\x34\x56\x78"
	plainQuery  = "\x12\x34\x01\x20\x00\x01\x00\x00\x00\x00\x00\x00\x03www\x07example\x00\x00\x01\x00\x01"
)

// stranger is a new source each time, of either family, with up to two tags.
func stranger(rng *rand.Rand) testbed.Layers {
	l := testbed.Layers{SrcPort: uint16(1024 + rng.IntN(60000)), Sequence: 1 + rng.Uint32N(1<<31), Tags: make([]testbed.Tag, rng.IntN(3))}
	if l.Src = netip.AddrFrom4([4]byte(binary.BigEndian.AppendUint32(nil, 11<<24+rng.Uint32N(1<<30)))); rng.IntN(2) == 0 {
		l.Src = netip.AddrFrom16([16]byte(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, 0x2001<<48|rng.Uint64N(1<<48)), rng.Uint64())))
	}
	return l
}

func (m *meter) verdictAt(now time.Duration, frame []byte) verdict.Verdict {
	m.judge.SetTime(uint64(now))
	return m.labels[m.judge.Judge(frame).Counter()].Verdict
}

func TestRetryTakesARepeatInTime(t *testing.T) {
	const ms, challenge, pass = time.Millisecond, verdict.Challenge, verdict.Pass
	m, rng := newMeter(t, "rules: [{name: r, action: challenge, challenge: retry}]"), testbed.Rand(t)
	for i, c := range []struct {
		times []time.Duration
		want  []verdict.Verdict
	}{
		{[]time.Duration{0, 100 * ms, 199 * ms, 200 * ms, 201 * ms}, []verdict.Verdict{challenge, challenge, challenge, pass, pass}},
		{[]time.Duration{0, 5000 * ms, 35_000 * ms, 65_000 * ms, 95_001 * ms}, []verdict.Verdict{challenge, pass, pass, pass, challenge}},
		{[]time.Duration{0, 5001 * ms, 5100 * ms, 5201 * ms}, []verdict.Verdict{challenge, challenge, challenge, pass}},
	} {
		client, start := stranger(rng), time.Duration(i)*time.Hour
		var got []verdict.Verdict
		for _, at := range c.times {
			got = append(got, m.verdictAt(start+at, client.UDP(7, nil)))
		}
		client.SrcPort++
		if otherPort := m.verdictAt(start+c.times[len(c.times)-1], client.UDP(7, nil)); !slices.Equal(got, c.want) || otherPort != challenge {
			t.Errorf("packets at %v get %v, and then one from another port gets %s", c.times, got, otherPort)
		}
	}
}

func TestAFloodOfFirstPacketsEndsNoFlow(t *testing.T) {
	m, rng := newMeter(t, "rules: [{name: r, action: challenge, challenge: retry}]"), testbed.Rand(t)
	var flows [][]byte
	for range 1000 {
		flows = append(flows, stranger(rng).UDP(7, nil))
	}
	passed := func(now time.Duration) (count int) {
		for _, frame := range flows {
			if m.verdictAt(now, frame) == verdict.Pass {
				count++
			}
		}
		return count
	}
	passed(0)
	admitted := passed(time.Second)
	for range testbed.Rounds(300_000) {
		if m.verdictAt(2*time.Second, stranger(rng).UDP(7, nil)) != verdict.Challenge {
			t.Fatal("a first packet has passed")
		}
	}
	if left := passed(3 * time.Second); admitted < 990 || left < admitted {
		t.Errorf("%d flows got in, and %d are left", admitted, left)
	}
}

func TestChallengeOnlyAboveARateAndUpToACap(t *testing.T) {
	m, rng := newMeter(t, `routes: [{name: a, profile: p, params: {calm: 100/s}}]
profiles: {p: {params: {calm: 1/s}, rules: [{name: r, action: challenge, challenge: dns, above: $calm, limit: {rate: 500/s}}]}}`), testbed.Rand(t)
	var now time.Duration
	second := func(packets int) map[verdict.Verdict]int {
		counts := map[verdict.Verdict]int{}
		for range packets {
			now += time.Second / time.Duration(packets)
			counts[m.verdictAt(now, stranger(rng).UDP(53, []byte(plainQuery)))]++
		}
		return counts
	}
	for range 5 {
		if calm := second(99); calm[verdict.Pass] != 99 {
			t.Errorf("below the rate: %v", calm)
		}
	}
	second(5000)
	if flood := second(5000); flood[verdict.Pass] != 0 || flood[verdict.Challenge] < 499 || flood[verdict.Challenge] > 501 {
		t.Errorf("in a flood: %v", flood)
	}
	second(10)
	second(10)
	if after := second(99); after[verdict.Pass] != 99 {
		t.Errorf("after the flood: %v", after)
	}
}

func TestWhatIsNotChallenged(t *testing.T) {
	m, plain := newMeter(t, allChallenges[len("version: 1\n"):]), testbed.Layers{}
	query, spoilt := []byte(plainQuery), func(at int, value byte) []byte {
		return plain.UDP(53, slices.Replace([]byte(plainQuery), at, at+1, value))
	}
	toGroup := plain.UDP(53, query)
	toGroup[0] |= 1
	for name, frame := range map[string][]byte{
		"a SYN-ACK":                 plain.TCP(80, testbed.SYN|testbed.ACK, nil),
		"an answer":                 spoilt(2, 0x81),
		"an update":                 spoilt(2, 0x28),
		"two questions":             spoilt(5, 2),
		"a compressed name":         spoilt(12, 0xc0),
		"a query that is cut":       plain.UDP(53, query[:len(query)-1]),
		"a query with IP options":   testbed.Layers{Options: make([]byte, 4)}.UDP(53, query),
		"a fragment":                testbed.Layers{Fragment: &testbed.Fragment{More: true}}.UDP(53, slices.Concat(query, make([]byte, 3))),
		"a multicast source":        testbed.Layers{Src: netip.MustParseAddr("ff02::1")}.UDP(53, query),
		"a broadcast":               testbed.Layers{Dst: netip.MustParseAddr("255.255.255.255")}.UDP(53, query),
		"a frame to a group":        toGroup,
		"too short for A2S":         plain.UDP(1, []byte("\xff\xff\xff\xffU")),
		"too short for RakNet":      plain.UDP(1, []byte("\x05"+rakNetMagic+"\x0b")),
		"the server's own cookie":   plain.UDP(1, append([]byte("\x07"+rakNetMagic), make([]byte, 22)...)),
		"a packet that has no port": plain.ICMP(8, 0, nil),
	} {
		if got := m.verdictAt(0, frame); got != verdict.Pass {
			t.Errorf("%s gets %s", name, got)
		}
	}
	trial := newMeter(t, "rules: [{name: r, action: challenge, challenge: dns, monitor: true}]")
	got := trial.verdictAt(0, plain.UDP(53, query))
	if at := slices.Index(trial.labels, verdict.Label{Rule: "r", Verdict: verdict.WouldChallenge}); got != verdict.Pass || trial.judge.Tallies()[at].Packets != 1 {
		t.Errorf("a rule that monitors gives %s, and counts %v", got, trial.judge.Tallies())
	}
}
