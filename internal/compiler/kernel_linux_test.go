package compiler_test

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/cilium/ebpf"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/compiler"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/dev/testbed/gen"
	"github.com/baleen-xdp/baleen/internal/kernel/bpfsys"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

func TestOnOldKernel(t *testing.T) { testbed.OnOldKernel(t, "^TestKernel") }

func loadPolicy(tb testing.TB, text string, mode compiler.Mode) (*compiler.Program, *ebpf.Collection) {
	tb.Helper()
	parsed, err := policy.Parse(tb.Context(), "policy.yaml", []byte(text), policy.Options{})
	if err != nil {
		tb.Fatal(err)
	}
	program, err := compiler.Policy(tb.Context(), parsed)
	if err != nil {
		tb.Fatal(err)
	}
	spec, err := program.XDP(tb.Context(), mode)
	if err != nil {
		tb.Fatalf("%v\n%.3000s", err, text)
	}
	collection, err := ebpf.NewCollection(spec)
	if err != nil {
		tb.Fatalf("%-30v\n%.3000s", err, text)
	}
	return program, collection
}

// kernelAgrees compares each decision and, at the end, every counter. It returns how many rules decided a frame.
func kernelAgrees(t *testing.T, text string, frames [][]byte) int {
	t.Helper()
	program, collection := loadPolicy(t, text, compiler.Report)
	defer collection.Close()
	judge, deciders := program.NewInterpretingJudge(), map[int]bool{}
	for _, frame := range frames {
		got, err := collection.Programs[bpfasm.ProgramName].Run(&ebpf.RunOptions{Data: frame})
		want := judge.Judge(frame)
		if err != nil || verdict.Decision(got) != want {
			t.Fatalf("frame %x gives %#x (%v), want %#x\n%.3000s", frame, got, err, want, text)
		}
		deciders[want.Counter()] = true
	}
	counted, err := bpfsys.ReadTallies(collection.Maps[bpfasm.CountersMap])
	if err != nil {
		t.Fatal(err)
	}
	for i, want := range judge.Tallies() {
		if got := counted[i]; got != want {
			t.Fatalf("%v counts %v, want %v\n%.3000s", program.Labels[i], got, want, text)
		}
	}
	if info, err := collection.Programs[bpfasm.ProgramName].Info(); err == nil && len(program.Labels) > 100 {
		verified, _ := info.VerifiedInstructions()
		size, _ := info.TranslatedSize()
		t.Logf("%d counters: %d instructions, %d verified", len(program.Labels), size/8, verified)
	}
	return len(deciders)
}

func randomFrames(rng *rand.Rand, count int) [][]byte {
	var frames [][]byte
	for len(frames) < count {
		if frame := gen.Frame(rng); len(frame) < 3000 {
			frames = append(frames, frame)
		}
	}
	return frames
}

func TestKernelAgreesOnRandomPolicies(t *testing.T) {
	testbed.NeedRoot(t)
	rng := testbed.Rand(t)
	sizes := []int{1, 2, 3, 5, 8, 13, 40, 150}
	if !testbed.InVM() {
		sizes = append(slices.Repeat(sizes, 5), 2000)
	}
	for _, rules := range sizes {
		kernelAgrees(t, gen.Policy(rng, rules), randomFrames(rng, 400))
		if rules == 150 {
			kernelAgrees(t, gen.KeyPolicy(rng, 2*rules), randomFrames(rng, 400))
		}
	}
}

// manyRules returns a policy in which no rule hides another, and frames that hit some of them.
func manyRules(rng *rand.Rand, count int) (string, [][]byte) {
	var text strings.Builder
	var frames [][]byte
	text.WriteString("version: 1\nrules:\n")
	for i := range count {
		port, mark := uint16(1+rng.IntN(60000)), byte(i)
		ip4 := netip.AddrFrom4([4]byte{10, byte(i >> 8), byte(i), 1})
		ip6 := netip.MustParseAddr(fmt.Sprintf("2001:db8:%x::1", i))
		layers := testbed.Layers{Dst: ip4}
		var match string
		switch i % 10 {
		case 0, 1, 2:
			match = fmt.Sprintf("dst host %s and udp dst port %d", ip4, port)
		case 3, 4, 5:
			match = fmt.Sprintf("dst net %s and dst portrange %d-%d", netip.PrefixFrom(ip4, 24).Masked(), port, port+50)
		case 6, 7:
			layers = testbed.Layers{Src: netip.MustParseAddr("2001:db8::7"), Dst: ip6}
			match = fmt.Sprintf("dst net %s and udp dst port %d", netip.PrefixFrom(ip6, 48).Masked(), port)
		case 8:
			match = fmt.Sprintf("dst host %s and udp[8] = %d", ip4, mark)
		default:
			match = fmt.Sprintf("host %s and (payload len > 2 or tcp[13] & 2 != 0)", ip4)
		}
		fmt.Fprintf(&text, "  - {name: r%d, match: '%s', action: %s}\n", i, match, []string{"pass", "drop"}[rng.IntN(2)])
		if rng.IntN(count) < 100 {
			frames = append(frames, layers.UDP(port, []byte{mark, 0, 0}))
		}
	}
	return text.String(), frames
}

func TestKernelAgreesOnManyRoutes(t *testing.T) {
	testbed.NeedRoot(t)
	rng, sizes := testbed.Rand(t), []int{1500, 400, 400, 400} // the first has its counters in a plain array
	if testbed.InVM() {
		sizes = sizes[:1]
	}
	for i, routes := range sizes {
		text, frames := randomHost(rng, routes, oddnesses[i])
		kernelAgrees(t, text, slices.DeleteFunc(frames, func(frame []byte) bool { return len(frame) < 14 }))
	}
}

func TestKernelLoadsManyRules(t *testing.T) {
	testbed.NeedRoot(t)
	rng := testbed.Rand(t)
	for _, count := range []int{100, 1000, 10_000} {
		text, frames := manyRules(rng, count)
		if deciders := kernelAgrees(t, text, slices.Concat(frames, randomFrames(rng, 50))); deciders < len(frames) {
			t.Errorf("%d rules decide the frames made for %d", deciders, len(frames))
		}
	}
}

func TestKernelLoadsLongAndDeepExpressions(t *testing.T) {
	testbed.NeedRoot(t)
	rng := testbed.Rand(t)
	hosts, frames := make([]string, 3000), randomFrames(rng, 100)
	for i := range hosts {
		host := netip.AddrFrom4([4]byte{10, byte(i >> 8), byte(i), 9})
		if hosts[i] = host.String(); i%97 == 0 {
			frames = append(frames, testbed.Layers{Src: host}.UDP(53, make([]byte, 250)))
		}
	}
	var sum strings.Builder
	for i := range 200 {
		fmt.Fprintf(&sum, "payload[%d] + (", i)
	}
	for _, match := range []string{
		"host (" + strings.Join(hosts, " or ") + ")",
		sum.String() + "1" + strings.Repeat(")", 200) + " = 1",
	} {
		if kernelAgrees(t, "version: 1\nrules: [{name: r, action: drop, match: '"+match+"'}]\n", frames) < 2 {
			t.Errorf("%.40s decides all frames alike", match)
		}
	}
}
