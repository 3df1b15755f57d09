package rules

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"
	"testing"

	"github.com/cilium/ebpf"

	"github.com/baleen-xdp/baleen/internal/dev/bench/stream"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

const blockedPort = 11211

// loadXDPFilter loads the build of Debian's xdp-filter that `--features` would choose, and blocks a UDP port and some sources.
func loadXDPFilter(b *testing.B, features string, sources []netip.Addr) stream.Program {
	const source, destination, udp = 1, 2, 8 // its flags
	name := "xdpfilt_alw_" + features
	paths, _ := filepath.Glob("/usr/lib/*/bpf/" + name + ".o")
	if len(paths) == 0 {
		testbed.Missing(b, "Debian's xdp-tools")
	}
	spec, err := ebpf.LoadCollectionSpec(paths[0])
	must(b, err)
	for _, m := range spec.Maps {
		m.Pinning = ebpf.PinNone
	}
	collection, err := ebpf.NewCollection(spec)
	must(b, err)
	b.Cleanup(collection.Close)
	put := func(table string, key any, flags uint64) {
		if m := collection.Maps[table]; m != nil {
			must(b, m.Put(key, slices.Repeat([]uint64{flags}, ebpf.MustPossibleCPU())))
		}
	}
	put("filter_ports", uint32(binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, blockedPort))), destination|udp)
	for _, address := range sources {
		put(map[bool]string{true: "filter_ipv4", false: "filter_ipv6"}[address.Is4()], address.AsSlice(), source)
	}
	return stream.Program{Program: collection.Programs[name], Spec: spec.Programs[name]}
}

// BenchmarkNoRegex gives the cost of a packet that reaches no regex, beside xdp-filter with the same entries
// and only the features that they need. Sources and ports are random, and one in ten of each is blocked.
func BenchmarkNoRegex(b *testing.B) {
	const frames, checked = 1 << 16, 200
	testbed.NeedRoot(b)
	rng := testbed.Rand(b)
	nets := map[bool]netip.Prefix{false: everyIP4, true: everyIP6}
	listed := map[bool][]netip.Addr{false: anywhere(rng, everyIP4, 5000), true: anywhere(rng, everyIP6, 5000)}
	sources := slices.Concat(listed[false], listed[true])
	var blocked []netip.Prefix
	for _, address := range sources {
		blocked = append(blocked, netip.PrefixFrom(address, address.BitLen()))
	}
	portRule := fmt.Sprintf("{name: port, match: udp dst port %d, action: drop}", blockedPort)
	regexRule := "{name: flood, match: 'udp dst port 27015 and payload ~ /foo.*bar/', action: drop}"
	udp := func(l testbed.Layers, port uint16) []byte { return l.UDP(port, make([]byte, 22)) }

	for _, c := range []struct{ features, rules string }{
		{"udp", portRule + "," + regexRule}, {"ip", blockRule}, {"all", blockRule + "," + portRule + "," + regexRule},
	} {
		ours, peer := load(b, "rules: ["+c.rules+"]", blocked), loadXDPFilter(b, c.features, sources)
		for _, kind := range []struct {
			name   string
			layers testbed.Layers
			frame  func(testbed.Layers, uint16) []byte
		}{
			{"udp4", testbed.Layers{}, udp},
			{"tcp4", testbed.Layers{}, func(l testbed.Layers, port uint16) []byte { return l.TCP(port, testbed.ACK, nil) }},
			{"udp6", testbed.Layers{IPv6: true}, udp},
			{"udp4-vlan", testbed.Layers{Tags: []testbed.Tag{{Type: 0x8100, ID: 10}}}, udp},
		} {
			b.Run(c.features+"/"+kind.name, func(b *testing.B) {
				var flood [][]byte
				for _, source := range anywhere(rng, nets[kind.layers.IPv6], frames) {
					layers, port := kind.layers, uint16(30000+rng.IntN(30000))
					layers.Src, layers.SrcPort = source, uint16(30000+rng.IntN(30000))
					if known := listed[layers.IPv6]; rng.IntN(10) == 0 {
						layers.Src = known[rng.IntN(len(known))]
					}
					if rng.IntN(10) == 0 {
						port = blockedPort
					}
					flood = append(flood, kind.frame(layers, port))
				}
				for _, frame := range flood[:checked] {
					if drops(b, ours, frame) != drops(b, peer, frame) {
						b.Fatalf("the verdict differs from xdp-filter's on %x", frame)
					}
				}
				costs := stream.New(b, flood).Costs(ours, peer)
				costs[0].Report(b)
				b.ReportMetric(costs[1].Nanoseconds, "peer-ns/op")
				b.ReportMetric(costs[0].Nanoseconds/costs[1].Nanoseconds, "ratio")
			})
		}
	}
}
