package compiler_test

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/compiler"
	"github.com/baleen-xdp/baleen/internal/dev/bpfvm"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/dev/testbed/gen"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/packet"
	"github.com/baleen-xdp/baleen/internal/regex"
	"github.com/baleen-xdp/baleen/internal/regex/regextest"
	"github.com/baleen-xdp/baleen/internal/service/sample"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// interpretEBPF loads a policy's eBPF into the machine that counts instructions.
func interpretEBPF(t *testing.T, text string, mode compiler.Mode) (*compiler.Program, *bpfvm.Machine) {
	t.Helper()
	parsed, err := policy.Parse(t.Context(), "policy.yaml", []byte(text), policy.Options{})
	if err != nil {
		t.Fatal(err)
	}
	program, err := compiler.Policy(t.Context(), parsed)
	if err != nil {
		t.Fatal(err)
	}
	program.Host.Own = []netip.Prefix{netip.PrefixFrom(testbed.Server4, 32), netip.PrefixFrom(testbed.Server6, 128)}
	program.Host.MACs = [][packet.MACSize]byte{testbed.ServerMAC}
	spec, err := program.XDP(t.Context(), mode)
	if err != nil {
		t.Fatal(err)
	}
	return program, bpfvm.New(spec)
}

const everyService = `version: 1
sets: {listed: [10.0.0.1, 10.0.2.0/24, 10.4.0.0/16, 10.6.0.1, 10.8.0.1, '2001:db8:bad::/48']}
rules:
  - {name: listed, match: src net @listed, action: drop}
  - {name: floods, limit: {rate: 1000000/s, per: src}, ban: {for: 1s}, action: drop}
  - {name: stray, match: udp and unsolicited, action: drop}
  - {name: cookies, match: tcp dst port 443, action: syncookie, limit: {rate: 1000000/s}}
`

func TestCountingMachineAgreesWithTheIR(t *testing.T) {
	rng := testbed.Rand(t)
	for _, text := range []string{gen.Policy(rng, 5), gen.Policy(rng, 150), gen.KeyPolicy(rng, 100), everyService, blocking(regextest.RandomSignatures(rng, 20))} {
		program, machine := interpretEBPF(t, text, compiler.Report)
		judge := program.NewInterpretingJudge()
		newSender(rng, text, program, func(frame []byte) int {
			got, cost := machine.Run(frame)
			if want := judge.Judge(frame); verdict.Decision(got) != want {
				t.Fatalf("frame %x gives %#x, want %#x\n%.3000s", frame, got, want, text)
			}
			return cost
		}).search(2, 200)
	}
}

// holdCost fails if a search passes the policy's bound, or unless it comes within a factor of it. A factor of 0 allows any,
// and so does -short, whose search is too brief to come near.
func holdCost(t *testing.T, rng *rand.Rand, text string, climbs int, factor float64) {
	t.Helper()
	program, machine := interpretEBPF(t, text, compiler.Live)
	bound, err := program.Cost(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	flags := machine.Array(bpfasm.FlagsMap)
	for i := 4 * (sample.Flag + 1); i < len(flags); i++ {
		flags[i] = 1 // as if every set had added entries
	}
	best := newSender(rng, text, program, func(frame []byte) int {
		_, cost := machine.Run(frame)
		if cost > bound.Instructions {
			t.Fatalf("frame %x costs %d, and the bound is %v\n%.3000s", frame, cost, bound, text)
		}
		return cost
	}).search(climbs, testbed.Rounds(400))
	frame := best.frame()
	t.Logf("found %d of %d (%.1f), most for %v, in a frame that ends %q",
		best.cost, bound.Instructions, float64(bound.Instructions)/float64(best.cost), bound.Parts[0], frame[max(0, len(frame)-40):])
	if factor > 0 && !testing.Short() && float64(bound.Instructions) > factor*float64(best.cost) {
		t.Errorf("the bound is over %v times what was found", factor)
	}
}

func blocking(patterns []string) string {
	text := "version: 1\nrules: [{name: r, match: udp and payload ~ @list, action: drop}]\npatterns:\n  list:\n"
	for _, pattern := range patterns {
		text += "    - '" + strings.ReplaceAll(pattern, "'", "''") + "'\n"
	}
	return text
}

func TestCostOfExamples(t *testing.T) {
	paths, _ := filepath.Glob(testbed.Root(t, "examples/*.yaml"))
	if len(paths) == 0 {
		t.Fatal("no examples")
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			holdCost(t, testbed.Rand(t), string(text), 3, 10)
		})
	}
}

func TestCostWithoutPatterns(t *testing.T) {
	rng := testbed.Rand(t)
	var inTurn, looked strings.Builder // inTurn is rules for several pieces, all of which a frame meets
	for i := range 1500 {
		fmt.Fprintf(&inTurn, "  - {name: r%d, match: 'udp[%d:2] + udp[%d] = %d', action: drop}\n", i, 8+i%700, 9+i/2, 60000+i)
	}
	for i := range 300 {
		fmt.Fprintf(&looked, "  - {name: r%d, match: udp dst port %d and src net 192.0.0.0/%d, action: drop}\n", i, 1+rng.IntN(60000), 16+rng.IntN(16))
	}
	for name, text := range map[string]string{
		"empty":      "version: 1\n",
		"services":   everyService,
		"classifier": "version: 1\nrules:\n" + looked.String(),
		"pieces":     "version: 1\nrules:\n" + inTurn.String(),
	} {
		t.Run(name, func(t *testing.T) { holdCost(t, testbed.Rand(t), text, 2, 3) })
	}
}

func TestCostOfLists(t *testing.T) {
	testbed.Slow(t)
	lists := append(regextest.Workloads(testbed.Rand(t)), []regextest.Workload{
		{Name: "long literals", Lines: []string{`/qwhzkvbnrtpxlm/`, `/mzpalqoxkwincue/`, `/ytrnvbgjfhdkslaq/`}},
		{Name: "one gap", Lines: []string{`/hello.*world/s`}},
		{Name: "a repeated group", Lines: []string{`/hello.*(abc\d+\.)+tail/s`}},
		{Name: "anchored and alive", Lines: []string{`/^\xff{4}rcon .*quit/s`}},
		{Name: "a wide automaton", Lines: []string{`/[a-m].{70}(x|yz)+[n-z]\x00\x01/s`}},
	}...)
	for _, list := range lists {
		// The bound has every pattern's fallback scan run to its end, and a payload has room for the literals of only a few dozen.
		factor := 10 * max(1, float64(len(list.Lines))/30)
		t.Run(list.Name, func(t *testing.T) { holdCost(t, testbed.Rand(t), blocking(list.Lines), 3, factor) })
	}
}

// Patterns that have chains share one pass, so the bound stays near however many they are.
func TestCostOfLongListsWithGaps(t *testing.T) {
	testbed.Slow(t)
	rng := testbed.Rand(t)
	var alike, classes []string
	for _, line := range regextest.RandomGapped(rng, 300) {
		head, _, _ := strings.Cut(line, ".")
		alike, classes = append(alike, head+`.*HTTP.{0,20}close/`), append(classes, strings.Replace(line, ".*", `\d[^&]+`, 1))
	}
	for name, lines := range map[string][]string{"1,000": regextest.RandomGapped(rng, 1000), "one tail": alike, "classes": classes} {
		t.Run(name, func(t *testing.T) { holdCost(t, testbed.Rand(t), blocking(lines), 3, 15) })
	}
}

// A frame takes one route, so it does not pay for the lists of the others.
func TestCostOfManyLists(t *testing.T) {
	rng := testbed.Rand(t)
	var routes, profiles string
	for i := range 60 {
		routes += fmt.Sprintf("  - {match: udp dst port %d, profile: p%[1]d}\n", 1000+i)
		profiles += fmt.Sprintf("  p%d: {rules: [{name: r, match: 'payload ~ /attack%d.*x/', action: drop}], default: pass}\n", 1000+i, i%30)
	}
	holdCost(t, rng, "version: 1\nroutes:\n"+routes+"profiles:\n"+profiles, 3, 10)
}

func validPattern(rng *rand.Rand) string {
	for {
		line := regextest.LineWithOptions(rng)
		if pattern, _, err := regex.ParseLine(line); err == nil {
			if _, err := regex.Compile([]regex.Pattern{pattern}); err == nil {
				return line
			}
		}
	}
}

// Random rules and patterns have paths that no frame takes, so their bounds may be loose.
func TestCostOfRandomPolicies(t *testing.T) {
	rng := testbed.Rand(t)
	for range testbed.Rounds(10) {
		holdCost(t, rng, gen.Policy(rng, 1<<rng.IntN(8)), 1, 0)
		var patterns []string
		for range 1 << rng.IntN(4) {
			patterns = append(patterns, validPattern(rng))
		}
		holdCost(t, rng, blocking(patterns), 1, 0)
	}
}
