package compiler_test

import (
	"fmt"
	"testing"

	"github.com/cilium/ebpf"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/compiler"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/kernel/testrun"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

func TestKernelReadsDNSQuestions(t *testing.T) {
	testbed.NeedRoot(t)
	rng := testbed.Rand(t)
	rounds := 4
	if testbed.InVM() {
		rounds = 1 // the first is the hardest for the verifier
	}
	for round := range rounds {
		c := newDNSCase(rng, round, 400)
		program, split := newSplitRun(t, c.text, 60)
		c.check(t, program.Labels, func(frame []byte) verdict.Decision {
			decision, _ := split.run(frame)
			return decision
		})
		for _, hook := range []bpfasm.Hook{bpfasm.XDP, bpfasm.TC} {
			spec, err := program.EBPF(t.Context(), hook, compiler.Report)
			if err != nil {
				t.Fatal(err)
			}
			collection, err := ebpf.NewCollection(spec)
			if err != nil {
				t.Fatalf("%-30v", err)
			}
			t.Cleanup(collection.Close)
			c.check(t, program.Labels, func(frame []byte) verdict.Decision {
				result, err := collection.Programs[bpfasm.ProgramName].Run(&ebpf.RunOptions{Data: frame})
				if err != nil {
					t.Fatal(err)
				}
				return verdict.Decision(result)
			})
		}
	}
}

func TestLargeListOfNamesInATestRun(t *testing.T) {
	testbed.NeedRoot(t)
	const listed = 100_000
	list := []byte(joined(listed, "\n", func(i int) string { return fmt.Sprintf("host%d.example", i) }))
	p, err := policy.Parse(t.Context(), "policy.yaml", []byte("version: 1\nnames: {a: {file: a}}\nrules: [{name: r, match: dns name @a, action: drop}]"),
		policy.Options{ReadFile: func(string, string) ([]byte, error) { return list, nil }})
	if err != nil {
		t.Fatal(err)
	}
	program, err := compiler.Policy(t.Context(), p)
	if err != nil {
		t.Fatal(err)
	}
	spec, err := program.XDP(t.Context(), compiler.Report)
	if err != nil {
		t.Fatal(err)
	}
	loaded, err := testrun.Load(spec)
	if err != nil {
		t.Fatal(err)
	}
	defer loaded.Close()
	judge := program.NewJudge()
	for i := range 2 * listed {
		frame := testbed.Layers{}.UDP(53, dnsQuery([]string{fmt.Sprint("host", i), "example"}, 1))
		want := judge.Judge(frame)
		if dropped := program.Labels[want.Counter()].Verdict == verdict.Drop; dropped != (i < listed) {
			t.Fatalf("host %d: dropped is %v", i, dropped)
		}
		if i%200 != 0 {
			continue
		}
		if got, err := loaded.Run(frame); err != nil || verdict.Decision(got) != want {
			t.Fatalf("host %d gives %#x (%v), want %#x", i, got, err, want)
		}
	}
}
