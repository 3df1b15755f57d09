package compiler_test

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/baleen-xdp/baleen/internal/compiler"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/service/known"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// trusting has a route for each port from 1001 on. Each trusts for 20 s, but the second for 5.
func trusting(t *testing.T, routes int) *compiler.Program {
	var text strings.Builder
	text.WriteString(`version: 1
outbound: [{name: all, match: 'udp and payload[0] = 1', action: trust, for: 20s}]
rules: [{name: before, match: known, action: count}, {name: login, match: 'udp and payload[0] = 2', action: trust, for: 20s}]
profiles:
  game:
    params: {term: 20s}
    outbound:
      - {name: world, match: 'payload[0] = 3', action: trust, for: $term}
      - {name: hello, match: 'payload[0] = 4', action: trust, for: $term, echo: {sent: 'payload[1:4] + 1', back: 'payload[1:4]'}}
      - {name: trial, match: 'payload[0] = 0', action: trust, monitor: true}
    rules:
      - {name: before, match: known, action: count}
      - {name: login, match: 'payload[0] = 5', action: trust, for: $term}
      - {name: player, match: known, action: pass}
    default: drop
routes:
`)
	for i := range routes {
		params := map[bool]string{true: "term: 5s"}[i == 1]
		fmt.Fprintf(&text, "  - {name: r%d, match: (dst host %s or dst host %s) and udp dst port %d, profile: game, params: {%s}}\n",
			i, testbed.Server4, testbed.Server6, 1001+i, params)
	}
	p, err := policy.Parse(t.Context(), "policy.yaml", []byte(text.String()), policy.Options{})
	if err != nil {
		t.Fatal(err)
	}
	program, err := compiler.Policy(t.Context(), p)
	if err != nil || program.Fallback != nil {
		t.Fatal(err, program)
	}
	return program
}

// A trustEngine takes a frame at a time, and returns the decision on one that comes in.
type trustEngine func(frame []byte, now time.Duration, leaving bool) verdict.Decision

// followsTrust holds an engine to a plain model of trusting's policy. Events are whole seconds apart, and the model leaves
// out a packet that comes just as something ends.
func followsTrust(t *testing.T, rng *rand.Rand, program *compiler.Program, engine trustEngine) {
	type trust struct{ peer, route int }
	type echo struct {
		trust
		value uint32
	}
	const everywhere = -1
	var now time.Duration
	trusted, awaited, verdicts := map[trust]time.Duration{}, map[echo]time.Duration{}, map[verdict.Verdict]int{}
	for range 3000 {
		now += time.Duration(rng.IntN(8)/7) * time.Second
		at, kind, value, leaving := trust{rng.IntN(12), rng.IntN(3)}, []byte{0, 0, 0, 0, 4, 4, 4, 4, 3, 5, 1, 2}[rng.IntN(8+rng.IntN(5))], rng.Uint32N(3), rng.IntN(2) == 0
		peer, server := netip.AddrFrom4([4]byte{198, 51, 100, byte(at.peer)}), testbed.Server4
		if at.peer%2 == 0 {
			peer, server = netip.MustParseAddr(fmt.Sprintf("2001:db8:5:%x::%x", at.peer, rng.IntN(9))), testbed.Server6
		}
		payload, port := binary.BigEndian.AppendUint32([]byte{kind}, value), uint16(1001+at.route)
		term, top := []time.Duration{20 * time.Second, 5 * time.Second, 20 * time.Second}[at.route], trust{at.peer, everywhere}
		switch {
		case leaving && kind == 1, !leaving && kind == 2:
			trusted[top] = now + 20*time.Second
		case leaving && kind == 3, !leaving && kind == 5, !leaving && awaited[echo{at, value}] > now:
			trusted[at] = now + term
		case leaving && kind == 4:
			awaited[echo{at, value + 1}] = now + 10*time.Second + time.Second/10
		}
		if leaving {
			engine(testbed.Layers{Src: server, Dst: peer, SrcPort: port}.UDP(40000, payload), now, true)
			continue
		}
		got := program.Labels[engine(testbed.Layers{Src: peer, Dst: server}.UDP(port, payload), now, false).Counter()].Verdict
		until := max(trusted[at], trusted[top])
		if verdicts[got]++; until != now && (got == verdict.Pass) != (until > now) {
			t.Fatalf("at %v, %+v gets %s, and is trusted until %v", now, at, got, until)
		}
	}
	if 10*min(verdicts[verdict.Pass], verdicts[verdict.Drop]) < 1500 {
		t.Errorf("the verdicts are too one-sided: %v", verdicts)
	}
}

func TestTrustFollowsItsRules(t *testing.T) {
	for _, routes := range []int{3, 100, 600} { // tried in turn, classified, and hashed
		program := trusting(t, routes)
		for _, judge := range []*compiler.Judge{program.NewJudge(), program.NewInterpretingJudge()} {
			followsTrust(t, testbed.Rand(t), program, func(frame []byte, now time.Duration, leaving bool) verdict.Decision {
				if judge.SetTime(uint64(now)); leaving {
					judge.Observe(frame)
					return 0
				}
				return judge.Judge(frame)
			})
		}
	}
}

func TestAMillionSourcesAreKnown(t *testing.T) {
	testbed.Slow(t)
	const sources = 1_000_000
	table, now := trusting(t, 1).NewJudge().Known()
	refused := 0
	for i := range 3 * sources {
		if !table.Trust(known.IPv4Half<<32|known.Peer(i), known.Everywhere, now, now+1) && i < sources {
			refused++
		}
	}
	lost := 0
	for i := range sources {
		if table.Left(known.IPv4Half<<32|known.Peer(i), known.Everywhere, now) == 0 {
			lost++
		}
	}
	if refused > sources/10_000 || lost != refused {
		t.Errorf("%d of a million found no room, and %d are not known after two million more", refused, lost)
	}
}
