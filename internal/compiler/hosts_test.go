package compiler_test

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/dev/testbed/gen"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// idleRules match nothing that the tests send. They give a few hundred routes so many counters that those are numbered by rule.
func idleRules(count int) string {
	return joined(count, ", ", func(i int) string {
		return fmt.Sprintf("{name: idle%d, match: ether proto %d, action: drop}", i, 0x7000+i)
	})
}

// randomHost has routes that are mostly for one address and port each. One in oddOneIn is of another shape, or overlaps others.
// It also returns frames for them.
func randomHost(rng *rand.Rand, routes, oddOneIn int) (string, [][]byte) {
	ports := []int{1, 20, 200}[rng.IntN(3)] // to an address
	server := func(i int) (netip.Addr, int) {
		return netip.AddrFrom4([4]byte{10, 0, byte(i / ports >> 8), byte(i / ports)}), 27000 + 10*(i%ports)
	}
	var text strings.Builder
	text.WriteString("version: 1\nrules: [{name: top, match: 'udp and payload[0] = 7', action: drop}]\nprofiles:\n")
	profiles := 1 + rng.IntN(5)
	for i := range profiles {
		rules := joined(rng.IntN(5), "", func(r int) string {
			return fmt.Sprintf("{name: r%d, match: 'payload[0] = %d', action: %s, shared: %v}, ", r, rng.IntN(5), []string{"pass", "drop", "count"}[rng.IntN(3)], rng.IntN(3) == 0)
		})
		fmt.Fprintf(&text, "  p%d: {default: %s, rules: [%s%s]}\n", i, []string{"pass", "drop"}[rng.IntN(2)], rules, idleRules(9))
	}
	text.WriteString("routes:\n")
	for n, i := range rng.Perm(routes) {
		address, port := server(i)
		shapes := []string{"udp dst port %[2]d", "tcp dst port %[2]d", "dst port %[2]d", "udp dst portrange %[2]d-%[3]d", "(udp dst port %[2]d or tcp dst port %[3]d)"}
		match := "dst host %[1]s and " + shapes[rng.IntN(len(shapes))]
		if rng.IntN(oddOneIn) == 0 {
			address, port = server(rng.IntN(routes))
			shapes = []string{
				match, match + " and src port 5", match + " and payload[0] = 1", "dst host %[1]s", "udp dst port %[2]d", "src net 192.0.2.0/25",
				"dst host %[1]s and dst portrange %[2]d-27300", "(dst host %[1]s or dst host 2001:db8::7) and dst port %[2]d", "payload[0] = 6",
			}
			match = shapes[rng.IntN(len(shapes))]
		}
		if strings.Contains(match, "%") {
			match = fmt.Sprintf(match, address, port, port+1+rng.IntN(8))
		}
		fmt.Fprintf(&text, "  - {name: c%d, match: '%s', profile: p%d}\n", n, match, rng.IntN(profiles))
	}
	if rng.IntN(2) == 0 {
		text.WriteString("  - {name: rest, profile: p0}\n")
	}
	return text.String(), manyOf(1000, func() []byte {
		address, port := server(rng.IntN(routes + ports))
		layers := testbed.Layers{Src: netip.AddrFrom4([4]byte{192, 0, 2, byte(112 + rng.IntN(128))}), Dst: address, SrcPort: uint16(4 + rng.IntN(4))}
		if rng.IntN(20) == 0 {
			layers.Src, layers.Dst = netip.Addr{}, netip.MustParseAddr("2001:db8::7")
		}
		to, payload := uint16(port+rng.IntN(2)*rng.IntN(10)), []byte{byte(rng.IntN(8))}
		sctp := append([]byte{0, 9, byte(to >> 8), byte(to)}, make([]byte, 12)...)
		return [][]byte{
			layers.UDP(to, payload), layers.UDP(to, payload), layers.TCP(to, testbed.ACK, payload), layers.IP(132, sctp), layers.ICMP(3, 4, payload), gen.Frame(rng),
		}[rng.IntN(6)]
	})
}

var oddnesses = []int{1 << 30, 200, 30, 3}

func TestManyRoutesAgainstReference(t *testing.T) {
	rng := testbed.Rand(t)
	for i := range testbed.Rounds(16) {
		yaml, frames := randomHost(rng, 400+rng.IntN(600), oddnesses[i%len(oddnesses)])
		s := newSubject(t, yaml)
		ref := newReference(s.policy)
		for _, frame := range frames {
			if got, want := s.decide(frame), ref.judge(frame); got != want {
				t.Fatalf("got %v, want %v, on %x\n%.3000s", got, want, frame, yaml)
			}
		}
		for counter, got := range s.judge.Tallies() {
			if want := ref.tallies[s.labels[counter]]; got != want {
				t.Fatalf("counter %v is %v, want %v\n%.3000s", s.labels[counter], got, want, yaml)
			}
		}
	}
}

func TestManyRoutesAreListedOneAfterAnother(t *testing.T) {
	yaml, _ := randomHost(testbed.Rand(t), 500, 30)
	s := newSubject(t, yaml)
	var got, want []string
	for _, label := range verdict.Listed(s.order, s.labels) {
		if label.Route != "" {
			got = append(got, label.Route)
		}
	}
	for _, route := range s.policy.Routes {
		want = append(want, route.Name.Text)
	}
	if s.order == nil || !slices.Equal(slices.Compact(got), want) {
		t.Errorf("the routes are listed as %.300v", fmt.Sprint(got))
	}
}

// onManyRoutes gives a profile with some rules to each UDP port from 1000 to 1299 of the tests' server.
func onManyRoutes(rules string) string {
	return fmt.Sprintf("profiles: {p: {rules: [%s, %s]}}\nroutes: [%s]", rules, idleRules(14), joined(300, ", ", func(i int) string {
		return fmt.Sprintf("{name: c%d, match: dst host %s and udp dst port %d, profile: p}", i, testbed.Server4, 1000+i)
	}))
}

// A challenge begins and ends with a flood at the same packets, whether or not its bucket can be light.
func TestManyRoutesChallengeAsOneDoes(t *testing.T) {
	const rule = "{name: r, action: challenge, challenge: a2s, above: 1000/s, limit: {rate: 700/s, burst: 40}}"
	rng := testbed.Rand(t)
	many, one := newMeter(t, onManyRoutes(rule)), newMeter(t, "rules: ["+rule+"]")
	now, verdicts := time.Hour, map[verdict.Label]int{}
	for i := range 24_000 {
		now += time.Duration(rng.Int64N(int64(time.Millisecond) * int64(1+i/4000%2*7) / 2))
		frame := testbed.Layers{Src: netip.AddrFrom4([4]byte{10, 1, byte(i >> 8), byte(i)})}.UDP(1007, []byte("\xff\xff\xff\xffTSource Engine Query\x00"))
		many.judge.SetTime(uint64(now))
		one.judge.SetTime(uint64(now))
		got, want := many.labels[many.judge.Judge(frame).Counter()], one.labels[one.judge.Judge(frame).Counter()]
		if verdicts[want]++; got.Rule != want.Rule || got.Verdict != want.Verdict {
			t.Fatalf("packet %d gets %v, want %v", i, got, want)
		}
	}
	if len(verdicts) != 3 {
		t.Errorf("want passes, challenges and drops, and got %v", verdicts)
	}
}
