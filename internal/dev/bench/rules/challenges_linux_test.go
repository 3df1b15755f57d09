package rules

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/compiler"
	"github.com/baleen-xdp/baleen/internal/dev/bench/stream"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

var unicastIP4 = netip.MustParsePrefix("32.0.0.0/3")

// BenchmarkChallenges gives the cost of challenging a request from a new source, without the driver's for sending the reply.
func BenchmarkChallenges(b *testing.B) {
	const packets = 1 << 17
	for _, c := range []struct{ kind, payload string }{
		{"tcp", ""},
		{"dns", "\x12\x34\x01\x00\x00\x01\x00\x00\x00\x00\x00\x00\x03www\x07example\x03org\x00\x00\x01\x00\x01"},
		{"a2s", "\xff\xff\xff\xffTSource Engine Query\x00"},
		{"raknet", "\x05\x00\xff\xff\x00\xfe\xfe\xfe\xfe\xfd\xfd\xfd\xfd\x12\x34\x56\x78" + strings.Repeat("\x00", 531)},
		{"retry", "hello"},
	} {
		b.Run(c.kind, func(b *testing.B) {
			keys := ", limit: {rate: 1000000000/s}"
			if c.kind == "retry" {
				keys = ""
			}
			for unit, net := range map[string]netip.Prefix{"ns/op": unicastIP4, "ipv6-ns/op": everyIP6} {
				var frames [][]byte
				for _, source := range anywhere(testbed.Rand(b), net, packets) {
					if ends := (testbed.Layers{Src: source}); c.kind == "tcp" {
						frames = append(frames, ends.TCP(443, testbed.SYN, nil))
					} else {
						frames = append(frames, ends.UDP(53, []byte(c.payload)))
					}
				}
				frames[0] = append(frames[0], 0) // so that the feeder gives each frame its length again, after a shorter reply
				// Each turn has a new program, since the frames of a second turn would be repeats.
				s, least := stream.New(b, frames), 1e9
				for range 5 {
					program := load(b, "rules: [{name: r, action: challenge, challenge: "+c.kind+keys+"}]", nil)
					least = min(least, s.Timer(program).Run(packets)-s.Empty().Run(packets))
				}
				b.ReportMetric(least, unit)
			}
		})
	}
}

// BenchmarkOutbound gives the cost of a packet to one of 100,000 players. The feeder can call only XDP, so it runs the rules there.
func BenchmarkOutbound(b *testing.B) {
	const players, packets = 100_000, 1 << 19
	rng := testbed.Rand(b)
	everyone := anywhere(rng, unicastIP4, players)
	for name, port := range map[string]uint16{"to a player": 27015, "of another service": 53} {
		b.Run(name, func(b *testing.B) {
			frames := make([][]byte, packets)
			for i := range frames {
				frames[i] = testbed.Layers{Src: testbed.Server4, Dst: everyone[rng.IntN(players)], SrcPort: port}.UDP(40000, []byte("\x01\x00\x00\x00 the world"))
			}
			spec, err := programOf(b, "routes: [{match: udp dst port 27015, profile: std/source}]", nil).OutboundEBPF(b.Context(), compiler.Report)
			must(b, err)
			stream.New(b, frames).Costs(stream.Load(b, spec, bpfasm.ProgramName))[0].Report(b)
		})
	}
}
