// Package rules measures what policies cost on streams of varied frames. Its benchmarks take their own samples: use -benchtime 1x.
package rules

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"testing"

	"github.com/cilium/ebpf"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/compiler"
	"github.com/baleen-xdp/baleen/internal/dev/bench/stream"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/dev/testbed/sets"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
)

const xdpDrop, xdpPass = 1, 2

var everyIP4, everyIP6 = netip.MustParsePrefix("0.0.0.0/0"), netip.MustParsePrefix("2000::/3")

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// compile takes a policy without its version. It may use the set @blocked, if that has prefixes.
func compile(tb testing.TB, text string, blocked []netip.Prefix) *ebpf.CollectionSpec {
	spec, err := programOf(tb, text, blocked).XDP(tb.Context(), compiler.Live)
	must(tb, err)
	return spec
}

func programOf(tb testing.TB, text string, blocked []netip.Prefix) *compiler.Program {
	testbed.NeedRoot(tb)
	var list []byte
	for _, net := range blocked {
		list = append(net.AppendTo(list), '\n')
	}
	if list != nil {
		text = "sets: {blocked: {file: blocked.txt}}\n" + text
	}
	options := policy.Options{ReadFile: func(string, string) ([]byte, error) { return list, nil }}
	parsed, err := policy.Parse(tb.Context(), "policy.yaml", fmt.Append(nil, "version: 1\n", text), options)
	must(tb, err)
	program, err := compiler.Policy(tb.Context(), parsed)
	must(tb, err)
	return program
}

func load(tb testing.TB, text string, blocked []netip.Prefix) stream.Program {
	return stream.Load(tb, compile(tb, text, blocked), bpfasm.ProgramName)
}

func drops(tb testing.TB, program stream.Program, frame []byte) bool {
	action, err := program.Run(&ebpf.RunOptions{Data: frame})
	must(tb, err)
	return action == xdpDrop
}

func anywhere(rng *rand.Rand, net netip.Prefix, count int) []netip.Addr {
	return sets.Sources(rng, []netip.Prefix{net}, net.Bits(), count)
}

// from returns a short UDP frame from each source.
func from(sources []netip.Addr) [][]byte {
	frames := make([][]byte, len(sources))
	for i, source := range sources {
		frames[i] = testbed.Layers{Src: source}.UDP(27015, nil)
	}
	return frames
}
