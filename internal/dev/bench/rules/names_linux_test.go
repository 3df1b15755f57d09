package rules

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/cilium/ebpf"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/compiler"
	"github.com/baleen-xdp/baleen/internal/dev/bench/stream"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
)

func randomLabel(rng *rand.Rand) string {
	label := make([]byte, 5+rng.IntN(10))
	for i := range label {
		label[i] = byte('a' + rng.IntN(26))
	}
	return string(label)
}

// hostedNames returns zones, and a list with one name in each, and a wildcard.
func hostedNames(rng *rand.Rand, count int) (zones []string, list []byte) {
	list = []byte("*.example.org\n")
	for i := range count {
		zones = append(zones, randomLabel(rng)+".test")
		list = fmt.Appendf(list, "www.%s\n", zones[i])
	}
	return zones, list
}

func compileNames(b *testing.B, list []byte) *ebpf.CollectionSpec {
	const text = "version: 1\nnames: {hosted: {file: names}}\nrules: [{name: r, match: udp dst port 53 and not dns name @hosted, action: drop}]"
	p, err := policy.Parse(b.Context(), "policy.yaml", []byte(text), policy.Options{ReadFile: func(string, string) ([]byte, error) { return list, nil }})
	if err != nil {
		b.Fatal(err)
	}
	program, err := compiler.ForKernel(b.Context(), p)
	if err != nil {
		b.Fatal(err)
	}
	spec, err := program.XDP(b.Context(), compiler.Live)
	if err != nil {
		b.Fatal(err)
	}
	return spec
}

func queryFor(name string) []byte {
	message := []byte{0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0}
	for label := range strings.SplitSeq(name, ".") {
		message = append(append(message, byte(len(label))), label...)
	}
	return testbed.Layers{}.UDP(53, append(message, 0, 0, 1, 0, 1))
}

// BenchmarkNamesLoad gives the time from the text of a million names to a program in the kernel.
func BenchmarkNamesLoad(b *testing.B) {
	testbed.NeedRoot(b)
	_, list := hostedNames(testbed.Rand(b), 1_000_000)
	for b.Loop() {
		collection, err := ebpf.NewCollection(compileNames(b, list))
		if err != nil {
			b.Fatal(err)
		}
		collection.Close()
	}
}

// BenchmarkNames gives the cost of a query under a policy that drops those for unlisted names.
func BenchmarkNames(b *testing.B) {
	testbed.NeedRoot(b)
	for _, count := range []int{1000, 1_000_000} {
		rng := testbed.Rand(b)
		zones, list := hostedNames(rng, count)
		program := stream.Load(b, compileNames(b, list), bpfasm.ProgramName)
		for _, flood := range []struct {
			name  string
			below func() string
		}{
			{"listed", func() string { return "www." }},
			{"random", func() string { return randomLabel(rng) + "." }},
			{"100-labels", func() string { return strings.Repeat("x.", 98) }},
		} {
			b.Run(fmt.Sprintf("%d/%s", count, flood.name), func(b *testing.B) {
				frames := make([][]byte, 200_000)
				for i := range frames {
					frames[i] = queryFor(flood.below() + zones[rng.IntN(count)])
				}
				if drops(b, program, frames[0]) == (flood.name == "listed") {
					b.Fatal("wrong verdict")
				}
				stream.New(b, frames).Costs(program)[0].Report(b)
			})
		}
	}
}
