package rules

import (
	"slices"
	"strings"
	"testing"

	"github.com/baleen-xdp/baleen/internal/dev/bench/stream"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
)

// login trusts the source of a frame that starts with loginMark.
const login, loginMark = "{name: login, match: 'ether[0] = 6', action: trust, for: 1h}", 6

// BenchmarkKnown gives the cost of a packet from one of 100,000 players, and of a forged one, beside that of a limit for each source.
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
		logins[i] = slices.Clone(frame)
		logins[i][0] = loginMark
	}
	playing, forged := stream.New(b, frames), stream.New(b, from(anywhere(rng, everyIP4, packets)))
	withPlayers := func(text string) stream.Program {
		program := load(b, text, nil)
		if stream.New(b, logins).Timer(program).Run(players); drops(b, program, frames[0]) {
			b.Fatal("a player is not known")
		}
		return program
	}
	bare := withPlayers("rules: [" + login + ", {name: r, match: udp and not known, action: drop}]")
	// The standard profile, with one more rule that gives trust on the route.
	text := strings.Replace(policy.StandardProfiles()["std/source"], "\nrules:\n", "\nrules:\n  - "+login+"\n", 1)
	profile := withPlayers("routes: [{match: udp, profile: p, params: {strays: 1/h}}]\nprofiles:\n  p:" + strings.ReplaceAll("\n"+text, "\n", "\n    "))
	costs := stream.Race(rounds, packets, playing.Empty(),
		playing.Timer(load(b, "rules: [{name: r, match: udp, action: drop, limit: {rate: 5000/s, per: src}}]", nil)),
		playing.Timer(bare), playing.Timer(profile), forged.Timer(bare), forged.Timer(profile))
	cost := func(i int) float64 { return costs[i].Minus(costs[0]).Nanoseconds }
	costs[2].Minus(costs[0]).Report(b)
	b.ReportMetric(cost(1), "limit-ns/op")
	b.ReportMetric(cost(2)/cost(1), "ratio")
	b.ReportMetric(cost(3), "profile-ns/op")
	b.ReportMetric(cost(3)/cost(1), "profile-ratio")
	b.ReportMetric(cost(4), "forged-ns/op")
	b.ReportMetric(cost(5), "forged-profile-ns/op")
}
