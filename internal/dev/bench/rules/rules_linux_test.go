package rules

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/baleen-xdp/baleen/internal/dev/bench/stream"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/dev/testbed/sets"
)

const streamFlows, checkedFlows = 1 << 17, 150

type portRange struct{ low, high uint16 }

var anyPort = portRange{0, 65535}

// A rule tests the five fields of an IPv4 flow. Its protocol is 0 for any.
type rule struct {
	src, dst           netip.Prefix
	srcPorts, dstPorts portRange
	protocol           uint8
	drops              bool
}

func (r rule) expression() string {
	terms := []string{"ip"}
	for i, side := range []string{"src", "dst"} {
		if net := []netip.Prefix{r.src, r.dst}[i]; net.Bits() > 0 {
			terms = append(terms, fmt.Sprintf("%s net %s", side, net))
		}
		if ports := []portRange{r.srcPorts, r.dstPorts}[i]; ports != anyPort {
			terms = append(terms, fmt.Sprintf("%s portrange %d-%d", side, ports.low, ports.high))
		}
	}
	if r.protocol != 0 {
		terms = append(terms, fmt.Sprint("ip proto ", r.protocol))
	}
	return strings.Join(terms, " and ")
}

type flow struct {
	src, dst         netip.Addr
	srcPort, dstPort uint16
	protocol         uint8
}

func (r rule) matches(f flow) bool {
	return r.src.Contains(f.src) && r.dst.Contains(f.dst) && (r.protocol == 0 || r.protocol == f.protocol) &&
		r.srcPorts.low <= f.srcPort && f.srcPort <= r.srcPorts.high && r.dstPorts.low <= f.dstPort && f.dstPort <= r.dstPorts.high
}

func address(number uint32) netip.Addr {
	return netip.AddrFrom4([4]byte(binary.BigEndian.AppendUint32(nil, number)))
}

// sample returns a flow with the rule's addresses and ports. It is TCP if the rule is, and otherwise UDP.
func (r rule) sample(rng *rand.Rand) flow {
	port := func(ports portRange) uint16 { return ports.low + uint16(rng.IntN(int(ports.high-ports.low)+1)) }
	// testbed.Layers takes a source port of 0 to mean its default.
	f := flow{sets.Within(rng, r.src), sets.Within(rng, r.dst), max(port(r.srcPorts), 1), port(r.dstPorts), testbed.ProtoUDP}
	if r.protocol == testbed.ProtoTCP {
		f.protocol = testbed.ProtoTCP
	}
	return f
}

func (f flow) frame() []byte {
	layers := testbed.Layers{Src: f.src, Dst: f.dst, SrcPort: f.srcPort}
	if f.protocol == testbed.ProtoTCP {
		return layers.TCP(f.dstPort, testbed.ACK, nil)
	}
	return layers.UDP(f.dstPort, make([]byte, 12)) // as long as the TCP frame
}

// A workload is a policy that drops the blocked sources and then tries the rules, and the flows to send through it.
type workload struct {
	blocked []netip.Prefix
	rules   []rule
	flows   []flow
}

// drops is the reference: it tries everything in order.
func (w workload) drops(f flow) bool {
	for _, net := range w.blocked {
		if net.Contains(f.src) {
			return true
		}
	}
	for _, r := range w.rules {
		if r.matches(f) {
			return r.drops
		}
	}
	return false
}

func (w workload) load(tb testing.TB) stream.Program {
	text := []byte("rules:\n")
	if w.blocked != nil {
		text = fmt.Appendln(text, "  -", blockRule)
	}
	for i, r := range w.rules {
		text = fmt.Appendf(text, "  - {name: r%d, match: %s, action: %s}\n", i, r.expression(), map[bool]string{false: "pass", true: "drop"}[r.drops])
	}
	return load(tb, string(text), w.blocked)
}

// check compares the verdicts on the first flows with the reference.
func (w workload) check(tb testing.TB, program stream.Program) {
	for _, f := range w.flows[:checkedFlows] {
		if want := w.drops(f); drops(tb, program, f.frame()) != want {
			tb.Fatalf("want dropped to be %t for %+v", want, f)
		}
	}
}

// timers also returns the time that it took to read, compile and load the policy.
func (w workload) timers(tb testing.TB) (whole, empty stream.Timer, loading time.Duration) {
	start := time.Now()
	program := w.load(tb)
	loading = time.Since(start)
	w.check(tb, program)
	var frames [][]byte
	for _, f := range w.flows {
		frames = append(frames, f.frame())
	}
	s := stream.New(tb, frames)
	return s.Timer(program), s.Empty(), loading
}

// customers has a rule for one service in each customer's network. Its flows hit a rule, miss it by a port, or are blocked.
func customers(rng *rand.Rand, rules, prefixes int) (w workload) {
	for i := range prefixes {
		w.blocked = append(w.blocked, netip.PrefixFrom(address(20<<24+rng.Uint32N(80<<24)), []int{24, 32, 32, 32}[i%4]).Masked())
	}
	for i := range rules {
		port := 1 + uint16(rng.IntN(60000))
		w.rules = append(w.rules, rule{
			src: everyIP4, dst: netip.PrefixFrom(address(10<<24|uint32(i)<<8), []int{32, 24, 24}[i%3]),
			srcPorts: anyPort, dstPorts: portRange{port, port + []uint16{0, 0, 50}[rng.IntN(3)]},
			protocol: []uint8{testbed.ProtoTCP, testbed.ProtoUDP}[rng.IntN(2)], drops: true,
		})
	}
	for range streamFlows {
		r := w.rules[rng.IntN(rules)]
		hit := r.sample(rng)
		miss, blocked := hit, hit
		miss.dstPort = r.dstPorts.high + 1
		blocked.src, blocked.dstPort = sets.Within(rng, w.blocked[rng.IntN(prefixes)]), miss.dstPort
		w.flows = append(w.flows, []flow{hit, miss, blocked}[rng.IntN(3)])
	}
	return w
}

// classBench has the first rules of a ClassBench file, with random actions, and flows that are aimed at some of them.
func classBench(tb testing.TB, rng *rand.Rand, file string, most int) (w workload) {
	text, err := os.ReadFile(testbed.Data(tb, "classbench/"+file))
	must(tb, err)
	for line := range strings.Lines(string(text)) {
		if len(w.rules) == most {
			break
		}
		var src, dst string
		var protocolMask uint8
		r := rule{drops: rng.IntN(2) == 0}
		_, err := fmt.Sscanf(line, "@%s %s %d : %d %d : %d 0x%x/0x%x",
			&src, &dst, &r.srcPorts.low, &r.srcPorts.high, &r.dstPorts.low, &r.dstPorts.high, &r.protocol, &protocolMask)
		must(tb, err)
		r.src, r.dst, r.protocol = netip.MustParsePrefix(src).Masked(), netip.MustParsePrefix(dst).Masked(), r.protocol&protocolMask
		w.rules = append(w.rules, r)
	}
	for range streamFlows {
		w.flows = append(w.flows, w.rules[rng.IntN(len(w.rules))].sample(rng))
	}
	return w
}

func TestTheFirstMatchingRuleDecides(t *testing.T) {
	try := func(t *testing.T, w workload) { w.check(t, w.load(t)) }
	t.Run("customers", func(t *testing.T) { try(t, customers(testbed.Rand(t), 200, 1000)) })
	t.Run("ClassBench", func(t *testing.T) { try(t, classBench(t, testbed.Rand(t), "fw1_10k.rules", 500)) })
}

func compare(b *testing.B, small, large workload) {
	const rounds = 9
	smallTimer, empty, _ := small.timers(b)
	largeTimer, _, loading := large.timers(b)
	costs := stream.Race(rounds, streamFlows, empty, smallTimer, largeTimer)
	smallCost, largeCost := costs[1].Minus(costs[0]), costs[2].Minus(costs[0])
	largeCost.Report(b)
	b.ReportMetric(loading.Seconds(), "load-s")
	b.ReportMetric(smallCost.Nanoseconds, "small-ns/op")
	b.ReportMetric(largeCost.Nanoseconds/smallCost.Nanoseconds, "ratio")
}

func BenchmarkManyRules(b *testing.B) {
	rng := testbed.Rand(b)
	b.Run("customers", func(b *testing.B) { compare(b, customers(rng, 10, 10), customers(rng, 10_000, 1_000_000)) })
	b.Run("ClassBench", func(b *testing.B) {
		compare(b, classBench(b, rng, "fw1_10k.rules", 10), classBench(b, rng, "fw1_10k.rules", 10_000))
	})
}
