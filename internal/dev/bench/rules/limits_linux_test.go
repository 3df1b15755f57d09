package rules

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/baleen-xdp/baleen/internal/dev/bench/stream"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

// BenchmarkLimit gives the cost of a limit for each source with a million sources and with one, and of the rule without it.
func BenchmarkLimit(b *testing.B) {
	const sources, rounds = 1 << 20, 5
	policy := func(keys string) string { return "rules: [{name: r, match: udp, action: drop" + keys + "}]" }
	for _, family := range []struct {
		name string
		net  netip.Prefix
	}{{"ip4", everyIP4}, {"ip6", everyIP6}} {
		b.Run(family.name, func(b *testing.B) {
			frames := from(anywhere(testbed.Rand(b), family.net, sources))
			many, one := stream.New(b, frames), stream.New(b, slices.Repeat(frames[:1], sources))
			for _, c := range []struct{ name, keys string }{
				{"within", ", limit: {rate: 1000000000/s, per: src}"},
				{"over", ", limit: {rate: 100/s, burst: 50, per: src}"},
				{"full-table", ", limit: {rate: 1/m, burst: 50, per: src}"},
				{"with-ban", ", limit: {rate: 100/s, burst: 50, per: src}, ban: {for: 1m}"},
			} {
				b.Run(c.name, func(b *testing.B) {
					crowded := many.Timer(load(b, policy(c.keys), nil))
					crowded.Run(sources) // fills the table
					costs := stream.Race(rounds, sources, many.Empty(), crowded, one.Timer(load(b, policy(c.keys), nil)), many.Timer(load(b, policy(""), nil)))
					cost := func(i int) stream.Cost { return costs[i].Minus(costs[0]) }
					cost(1).Report(b)
					b.ReportMetric(cost(2).Nanoseconds, "one-source-ns/op")
					b.ReportMetric(cost(3).Nanoseconds, "no-limit-ns/op")
					b.ReportMetric(cost(1).Nanoseconds/cost(2).Nanoseconds, "ratio")
				})
			}
		})
	}
}
