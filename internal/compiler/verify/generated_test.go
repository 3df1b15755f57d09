package verify_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/baleen-xdp/baleen/internal/capture"
	"github.com/baleen-xdp/baleen/internal/compiler/lower"
	"github.com/baleen-xdp/baleen/internal/compiler/opt"
	"github.com/baleen-xdp/baleen/internal/compiler/tcpdump"
	"github.com/baleen-xdp/baleen/internal/compiler/verify"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/dev/testbed/gen"
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/ir/irtest"
	"github.com/baleen-xdp/baleen/internal/lang/expr"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

func acceptsEveryForm(t *testing.T, f *ir.Func, origin string, targets ...opt.Options) {
	t.Helper()
	forms := []*ir.Func{f, opt.Tidy(f)}
	for _, options := range targets {
		forms = append(forms, opt.Optimize(f, options))
	}
	for i, form := range forms {
		if _, err := verify.Func(form); err != nil {
			t.Errorf("form %d: %v\n%s\n%.8000s", i, err, origin, form)
			return
		}
	}
}

var bothTargets = []opt.Options{{}, {Classic: true}}

func TestAcceptsRandomFunctions(t *testing.T) {
	rng := testbed.Rand(t)
	for range 600 {
		acceptsEveryForm(t, irtest.Func(rng, 1+rng.IntN(25)), "", bothTargets...)
	}
}

func lowerFilter(text string) (*ir.Func, error) {
	e, _, err := expr.Parse(text, expr.Options{})
	if err != nil {
		return nil, err
	}
	return tcpdump.Lower(e, capture.Ethernet)
}

func TestAcceptsExpressions(t *testing.T) {
	rng := testbed.Rand(t)
	texts := []string{"geneve and tcp port 80", "vxlan and vlan and ip[ip[0]] = 1", "ip6 protochain 6", "ether[len - 1] = 0", "tcp[-1] / ip[1] = 1"}
	for range 200 {
		texts = append(texts, gen.Expression(rng, 3))
	}
	for _, text := range texts {
		f, err := lowerFilter(text)
		if err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		acceptsEveryForm(t, f, text, bothTargets...)
	}
}

const services = `version: 1
rules:
  - {name: syn, match: tcp dst port 80, action: syncookie}
  - {name: stray, match: unsolicited, action: drop}
  - {name: flood, match: udp, action: drop, limit: {rate: 100/s, per: src}, ban: {for: 1m}}
`

func TestAcceptsPolicies(t *testing.T) {
	rng := testbed.Rand(t)
	forTC := func(ctx context.Context, p *policy.Policy) (*ir.Func, verdict.Numbering, error) {
		return lower.PolicyWithOuterTagApart(ctx, p, nil)
	}
	lowerings := []func(context.Context, *policy.Policy) (*ir.Func, verdict.Numbering, error){lower.Policy, lower.Policy, forTC}
	accepts := func(round int, path, text string) {
		p, err := policy.Parse(t.Context(), path, []byte(text), policy.Options{})
		if err != nil {
			t.Fatal(err)
		}
		f, _, err := lowerings[round%len(lowerings)](t.Context(), p)
		if err != nil {
			t.Fatal(err)
		}
		acceptsEveryForm(t, f, text, opt.Options{})
	}
	for round := range 4 {
		accepts(round, "policy.yaml", services+[]string{"", "malformed: continue\nunwrap: [gre, vxlan]"}[round%2])
	}
	for round := range 24 {
		text := gen.Policy(rng, 1+rng.IntN(20))
		if round%5 == 0 {
			text = gen.KeyPolicy(rng, 60)
		}
		if round%4 == 0 {
			text += "unwrap: [gre, ipip, vxlan, erspan, pppoe]\n"
		}
		accepts(round, "policy.yaml", text)
	}
	examples, _ := filepath.Glob(testbed.Root(t, "examples/*.yaml"))
	for round, path := range examples {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		accepts(round, path, string(text))
	}
}

// BenchmarkLongFilter should take about the same time for a block at each size.
func BenchmarkLongFilter(b *testing.B) {
	for _, count := range []int{300, 3000, 30_000} {
		terms := make([]string, count)
		for i := range terms {
			terms[i] = fmt.Sprintf("(src host 10.1.%d.%d and tcp[%d] = 1)", i>>8, i&255, i)
		}
		f, err := lowerFilter(strings.Join(terms, " or "))
		if err != nil {
			b.Fatal(err)
		}
		b.Run(fmt.Sprint(len(f.Blocks), " blocks"), func(b *testing.B) {
			for b.Loop() {
				if _, err := verify.Func(f); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*len(f.Blocks)), "ns/block")
		})
	}
}
