package compiler_test

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/baleen-xdp/baleen/internal/compiler"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/dev/testbed/gen"
	"github.com/baleen-xdp/baleen/internal/lang/lint"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/source"
)

// longestReport is the most bytes that the warnings or the errors about one policy may take.
const longestReport = 20_000

// sealed gives every file the same content, and every host the same address.
func sealed(content string) policy.Options {
	return policy.Options{
		ReadFile: func(_, _ string) ([]byte, error) { return []byte(content), nil },
		Resolver: func(string) ([]netip.Addr, error) { return []netip.Addr{netip.MustParseAddr("192.0.2.1")}, nil },
	}
}

var withList = sealed(joined(1000, "\n", func(i int) string { return hostNumber(3 * i) }))

// longComments has 4 MiB in each file, and takes no time to read.
func longComments() policy.Options {
	return sealed("10.0.0.1\n" + strings.Repeat("#"+strings.Repeat("x", 1<<16)+"\n", 64))
}

// toEBPF does what `check` does.
func toEBPF(ctx context.Context, text string, options policy.Options) (warnings []*source.Diagnostic, err error) {
	p, err := policy.Parse(ctx, "policy.yaml", []byte(text), options)
	if err != nil {
		return nil, err
	}
	program, err := compiler.ForKernel(ctx, p)
	if err != nil {
		return nil, err
	}
	_, err = program.XDP(ctx, compiler.Live)
	return slices.Concat(p.Warnings, lint.Policy(p)), err
}

func memoryStats() (stats runtime.MemStats) {
	runtime.ReadMemStats(&stats)
	return stats
}

// Allocation stands for work here, since it is the same on every run.
func TestCostGrowsInStepWithThePolicy(t *testing.T) {
	testbed.Slow(t)
	for _, s := range shapes {
		allocated := func(n int) uint64 {
			text, before := s.text(n), memoryStats().TotalAlloc
			warnings, err := toEBPF(t.Context(), text, withList)
			if err != nil || len(fmt.Sprint(warnings)) > longestReport {
				t.Fatalf("%s, %d: got %d warnings and %v", s.name, n, len(warnings), err)
			}
			return memoryStats().TotalAlloc - before
		}
		if small, large := allocated(s.usual/4), allocated(s.usual); large > 7*small {
			t.Errorf("%s: four times the size takes %d bytes in place of %d", s.name, large, small)
		}
	}
}

// BenchmarkGrowth should show about the same time and memory for an item at both sizes.
func BenchmarkGrowth(b *testing.B) {
	for _, s := range shapes {
		for _, n := range []int{s.usual, 10 * s.usual} {
			b.Run(fmt.Sprint(s.name, "/", n), func(b *testing.B) {
				text, before := s.text(n), memoryStats().TotalAlloc
				for b.Loop() {
					if _, err := toEBPF(b.Context(), text, withList); err != nil {
						b.Fatal(err)
					}
				}
				b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*n), "µs/item")
				b.ReportMetric(float64(memoryStats().TotalAlloc-before)/float64(b.N*n), "B/item")
			})
		}
	}
}

func TestPolicyPastALimitIsRefusedInAFewLines(t *testing.T) {
	testbed.Slow(t)
	ports := joined(3000, " or ", func(i int) string { return fmt.Sprint("port ", 2*i) })
	for _, c := range []struct {
		text, want string
		options    policy.Options
	}{
		{products(3000, 10), "limit of 1048576 combinations", withList},
		{aliased(300, "drop", ports), "addresses and ports pass the limit", withList},
		{aliasedBytes(100, 3000), "branches", withList},
		{rulesOnBytes(25_000), "or more instructions for its rules, and the limit is 450000", withList},
		{repeats(2000, 32_000), "limit of 16777216 positions", withList},
		{raggedRanges(60_000), "ranges and exceptions take more than the limit", withList},
		{sameFile(40), "named again and again", longComments()},
		{routesAndRules(1000, 10, "name: "+strings.Repeat("n", 30_000)), "names of the policy's counters", withList},
		{"version: 1\nsets: {a: [" + strings.Repeat("1,", 9<<20) + "]}", "more keys and items than the limit", withList},
	} {
		_, err := toEBPF(t.Context(), c.text, c.options)
		if report := fmt.Sprint(err); !strings.Contains(report, c.want) || strings.Count(report, "\n") > 4 || len(report) > 1000 {
			t.Errorf("got %.2000s, want %q", report, c.want)
		}
	}
}

func TestStoredPolicyOpensPastTheLimitsOnTime(t *testing.T) {
	testbed.Slow(t)
	options := longComments()
	options.Stored = true
	for _, text := range []string{sameFile(40), routesAndRules(1000, 10, "name: "+strings.Repeat("n", 30_000))} {
		if _, err := toEBPF(t.Context(), text, options); err != nil {
			t.Error(err)
		}
	}
}

// A policy must not be refused by an estimate if its real code would fit.
func TestEstimateOfInstructionsIsLow(t *testing.T) {
	testbed.Slow(t)
	each := func(action, format string) string {
		return rulesOf(300, action, func(i int) string { return "'" + strings.ReplaceAll(format, "N", fmt.Sprint(i)) + "'" })
	}
	for _, text := range []string{
		rulesOnBytes(300), aliasedBytes(5, 100), alternatives(300), repeats(100, 10),
		each("drop", "ether[N] = 1"), each("drop", "ether[20:2] = N"), each("drop", "udp[8:4] = N"), each("count", "len = N"),
		each("drop", "udp[N] = 1"), each("drop", "ip[N] = 1"), each("pass", "payload[N] > 1"),
		oneRule(joined(300, " and ", func(i int) string { return fmt.Sprintf("payload[%d] = 1", 300-i) })),
		oneRule(joined(300, " + ", func(i int) string { return fmt.Sprintf("payload[%d]", 300-i) }) + " = 1"),
		each("drop, limit: {rate: 1/s}", "port N"),
		oneRule(joined(3000, " or ", func(i int) string { return fmt.Sprintf("ether[%d:2] = %d", i%20, i) })),
	} {
		p, err := policy.Parse(t.Context(), "policy.yaml", []byte(text), withList)
		if err != nil {
			t.Fatal(err)
		}
		if estimate, actual := compiler.InstructionsOf(t, p); estimate > actual {
			t.Errorf("%.90q: estimated %d instructions, and there are %d", text, estimate, actual)
		}
	}
}

// FuzzPolicyToEBPF needs any text to be compiled or refused, in bounded time and memory and in few words.
func FuzzPolicyToEBPF(f *testing.F) {
	const (
		mostTime   = time.Minute
		mostMemory = 3 << 30
	)
	for _, s := range shapes {
		f.Add(s.text(3), "192.0.2.0/24\n2001:db8::1-2001:db8::fffe\n")
	}
	f.Add("version: 1\npatterns: {l: {file: f}}\nrules: [{name: a, match: payload ~ @l, action: drop}]\n", "1:/a.{9}(b|cd)+$/i\n/^x/{min_length=9}\n")
	rng := testbed.Rand(f)
	for range 4 {
		f.Add(gen.Policy(rng, 3), "")
	}
	f.Fuzz(func(t *testing.T, text, file string) {
		// A stage that never looks at its context must fail too.
		hung := time.AfterFunc(mostTime, func() { panic(errors.New("the policy takes too long")) })
		defer hung.Stop()
		before := memoryStats().HeapSys
		warnings, err := toEBPF(t.Context(), text, sealed(file))
		if after := memoryStats().HeapSys; after > max(before, mostMemory) {
			t.Errorf("the heap grew to %d MiB", after>>20)
		}
		if report := fmt.Sprint(warnings, err); len(report) > longestReport || strings.Contains(report, "cannot be proved safe") && !strings.Contains(text+file, "proved") {
			t.Errorf("got %d bytes: %.2000s", len(report), report)
		}
	})
}
