package rules

import (
	"testing"

	"github.com/baleen-xdp/baleen/internal/dev/bench/stream"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

// BenchmarkKnown gives the cost of a packet from one of 100,000 players, and of a forged one, beside that of a limit for each source.
// The feeder can call only XDP, so an inbound rule stands in for the renewal that an outbound one makes.
func BenchmarkKnown(b *testing.B) {
	const players, packets, rounds = 100_000, 1 << 19, 7
	rng := testbed.Rand(b)
	sources := from(anywhere(rng, everyIP4, players))
	frames := make([][]byte, packets)
	for i := range frames {
		frames[i] = sources[rng.IntN(players)]
	}
	logins := make([][]byte, players)
	for i, frame := range sources {
		logins[i] = append([]byte(nil), frame...)
		logins[i][0] = 6 // of the destination's MAC address
	}
	playing, forged := stream.New(b, frames), stream.New(b, from(anywhere(rng, everyIP4, packets)))
	guarded := load(b, "rules: [{name: login, match: 'ether[0] = 6', action: trust, for: 1h}, {name: r, match: udp and not known, action: drop}]", nil)
	stream.New(b, logins).Timer(guarded).Run(players)
	if drops(b, guarded, frames[0]) {
		b.Fatal("a player is not known")
	}
	costs := stream.Race(rounds, packets, playing.Empty(), playing.Timer(guarded),
		playing.Timer(load(b, "rules: [{name: r, match: udp, action: drop, limit: {rate: 1000/s, per: src}}]", nil)),
		forged.Timer(guarded), playing.Timer(load(b, "rules: [{name: r, match: udp, action: trust}]", nil)))
	cost := func(i int) float64 { return costs[i].Minus(costs[0]).Nanoseconds }
	costs[1].Minus(costs[0]).Report(b)
	b.ReportMetric(cost(2), "limit-ns/op")
	b.ReportMetric(cost(1)/cost(2), "ratio")
	b.ReportMetric(cost(3), "forged-ns/op")
	b.ReportMetric(cost(4), "renewal-ns/op")
}
