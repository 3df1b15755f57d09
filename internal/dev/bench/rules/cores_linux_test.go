package rules

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/baleen-xdp/baleen/internal/dev/bench/stream"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/dev/testbed/sets"
	"github.com/baleen-xdp/baleen/internal/regex/regextest"
)

// BenchmarkTwoCores gives the packets that two cores judge together, over those of one.
// The frames are short and the feeder's time is taken off, so that little hides what the cores cost each other.
func BenchmarkTwoCores(b *testing.B) {
	const frames, turn, rounds, payload = 1 << 17, 1 << 20, 5, 42
	cores, rng := stream.Cores(b), testbed.Rand(b)
	if len(cores) < 2 {
		testbed.Missing(b, "two cores")
	}
	blocked := slices.Concat(sets.Lists()[0].Draw(rng, 1_000_000), sets.Lists()[3].Draw(rng, 100_000))
	for _, c := range []struct {
		name, limit string
		// Each core meets so many sources. A card keeps a flow to one core, so they meet different ones.
		sources int
	}{
		{"no-limit", "", frames},
		{"many-sources", "{rate: 1000/s, per: src}", frames},
		{"few-sources", "{rate: 1000000000/s, per: src}", 1000},
		{"few-sources-over", "{rate: 10/s, per: src}", 1000},
		{"one-bucket", "{rate: 1000000000/s}", frames},
		{"one-bucket-over", "{rate: 1000/s}", frames},
	} {
		b.Run(c.name, func(b *testing.B) {
			text := `rules:
  - ` + blockRule + `
  - {name: seen, match: udp, action: count}
  - {name: bad, match: 'udp and (payload ~ /botnet/ or payload ~ /team.{0,20}404 404/s)', action: drop}`
			if c.limit != "" {
				text += "\n  - {name: fast, match: udp, action: drop, limit: " + c.limit + "}"
			}
			program := load(b, text, blocked)
			var whole, empty []stream.Timer
			for range 2 {
				sources := slices.Concat(anywhere(rng, everyIP4, c.sources*3/4), anywhere(rng, everyIP6, c.sources/4))
				flood := make([][]byte, frames)
				for i := range flood {
					flood[i] = mixedFrame(sources[rng.IntN(len(sources))], regextest.Prose(rng, payload))
				}
				s := stream.New(b, flood)
				whole, empty = append(whole, s.Timer(program)), append(empty, s.Empty())
			}
			var timers []stream.Timer
			for _, part := range [][2]int{{0, 1}, {1, 2}, {0, 2}} {
				from, to := part[0], part[1]
				timers = append(timers, stream.Together(b, cores[from:to], whole[from:to]...), stream.Together(b, cores[from:to], empty[from:to]...))
			}
			costs := stream.Race(rounds, turn, timers...)
			net := func(part int) float64 { return costs[2*part].Nanoseconds - costs[2*part+1].Nanoseconds }
			alone, together := (net(0)+net(1))/2, net(2)
			b.ReportMetric(together, "ns/op")
			b.ReportMetric(alone, "one-core-ns/op")
			b.ReportMetric(2*alone/together, "times-one-core")
		})
	}
}

// mixedFrame has one length for both families, which spares the feeder from resizing the packet.
func mixedFrame(source netip.Addr, payload []byte) []byte {
	if source.Is6() {
		payload = payload[20:]
	}
	return testbed.Layers{Src: source}.UDP(27015, payload)
}
