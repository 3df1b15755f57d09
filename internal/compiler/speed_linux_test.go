package compiler_test

import (
	"encoding/binary"
	"fmt"
	"math"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/compiler"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

const blockedPort = 11211

// loadXDPFilter loads the build of Debian's xdp-filter that `--features` would choose, and blocks a UDP port and some sources.
func loadXDPFilter(b *testing.B, features string, sources []netip.Addr) *ebpf.Program {
	const source, destination, udp = 1, 2, 8 // its flags
	name := "xdpfilt_alw_" + features
	paths, _ := filepath.Glob("/usr/lib/*/bpf/" + name + ".o")
	if len(paths) == 0 {
		testbed.Missing(b, "Debian's xdp-tools")
	}
	spec, err := ebpf.LoadCollectionSpec(paths[0])
	if err != nil {
		b.Fatal(err)
	}
	for _, m := range spec.Maps {
		m.Pinning = ebpf.PinNone
	}
	collection, err := ebpf.NewCollection(spec)
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(collection.Close)
	put := func(table string, key any, flags uint64) {
		if m := collection.Maps[table]; m != nil {
			if err := m.Put(key, slices.Repeat([]uint64{flags}, ebpf.MustPossibleCPU())); err != nil {
				b.Fatal(err)
			}
		}
	}
	put("filter_ports", uint32(binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, blockedPort))), destination|udp)
	for _, address := range sources {
		put(map[bool]string{true: "filter_ipv4", false: "filter_ipv6"}[address.Is4()], address.AsSlice(), source)
	}
	return collection.Programs[name]
}

func emptyProgram(b *testing.B) *ebpf.Program {
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{
		Type: ebpf.XDP, License: "MIT", Instructions: asm.Instructions{asm.Mov.Imm(asm.R0, 2), asm.Return()},
	})
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = program.Close() })
	return program
}

// race runs the programs in turn, and returns each one's verdict and best time in nanoseconds.
func race(b *testing.B, frame []byte, programs ...*ebpf.Program) (verdicts []uint32, best []float64) {
	const repeat = 20_000
	verdicts, best = make([]uint32, len(programs)), slices.Repeat([]float64{math.Inf(1)}, len(programs))
	for b.Loop() {
		for i, program := range programs {
			verdict, took, err := program.Benchmark(frame, repeat, nil)
			if err != nil {
				b.Fatal(err)
			}
			verdicts[i], best[i] = verdict, min(best[i], float64(took.Nanoseconds()))
		}
	}
	return verdicts, best
}

// BenchmarkNoRegex gives the cost of a packet that reaches no regex, beside xdp-filter with the same entries
// and only the features that they need. The cost of an empty program is taken off both.
func BenchmarkNoRegex(b *testing.B) {
	testbed.NeedRoot(b)
	rng := testbed.Rand(b)
	var sources []netip.Addr
	var listed []string
	for range 5000 {
		ip6 := netip.MustParseAddr("2001:db8::").As16()
		binary.BigEndian.PutUint64(ip6[5:], rng.Uint64())
		sources = append(sources, netip.AddrFrom4([4]byte{10, byte(rng.Int()), byte(rng.Int()), byte(rng.Int())}), netip.AddrFrom16(ip6))
	}
	for _, address := range sources {
		listed = append(listed, "'"+address.String()+"'")
	}
	set := "sets: {blocked: [" + strings.Join(listed, ",") + "]}\n"
	portRule := fmt.Sprintf("{name: port, match: udp dst port %d, action: drop}", blockedPort)
	setRule := "{name: blocked, match: src net @blocked, action: drop}"
	regexRule := "{name: flood, match: 'udp dst port 27015 and payload ~ /foo.*bar/', action: drop}"
	payload := make([]byte, 22)

	for _, c := range []struct{ features, policy string }{
		{"udp", "rules: [" + portRule + "," + regexRule + "]"},
		{"ip", set + "rules: [" + setRule + "]"},
		{"all", set + "rules: [" + setRule + "," + portRule + "," + regexRule + "]"},
	} {
		_, ours := loadPolicy(b, "version: 1\n"+c.policy, compiler.Live)
		b.Cleanup(ours.Close)
		peer, empty := loadXDPFilter(b, c.features, sources), emptyProgram(b)
		for _, f := range []struct {
			name  string
			frame []byte
		}{
			{"udp4", testbed.Layers{}.UDP(53, payload)},
			{"udp4-port", testbed.Layers{}.UDP(blockedPort, payload)},
			{"udp4-source", testbed.Layers{Src: sources[0]}.UDP(53, payload)},
			{"tcp4", testbed.Layers{}.TCP(443, 0x10, nil)},
			{"udp6", testbed.Layers{IPv6: true}.UDP(53, payload)},
			{"udp6-source", testbed.Layers{Src: sources[1]}.UDP(53, payload)},
			{"udp4-vlan", testbed.Layers{Tags: []testbed.Tag{{Type: 0x8100, ID: 10}}}.UDP(53, payload)},
		} {
			b.Run(c.features+"/"+f.name, func(b *testing.B) {
				verdicts, best := race(b, f.frame, ours.Programs[bpfasm.ProgramName], peer, empty)
				if verdicts[0] != verdicts[1] {
					b.Fatalf("the verdict is %d, and xdp-filter's %d", verdicts[0], verdicts[1])
				}
				b.ReportMetric(best[0]-best[2], "ns/op")
				b.ReportMetric(best[1]-best[2], "peer-ns/op")
				b.ReportMetric((best[0]-best[2])/(best[1]-best[2]), "ratio")
			})
		}
	}
}
