package rules

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/baleen-xdp/baleen/internal/dev/bench/stream"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
)

// customersPolicy has copies of the standard profiles, with one more rule by which the benchmark makes its players known.
func customersPolicy(layout testbed.Layout, count int) string {
	var text strings.Builder
	text.WriteString("routes:\n")
	for c := range testbed.Customer(count) {
		fmt.Fprintf(&text, "  - %s\n", layout.Route(c, ""))
	}
	text.WriteString("profiles:")
	for _, game := range testbed.CustomerGames {
		profile := strings.Replace(policy.StandardProfiles()["std/"+game], "\nrules:\n", "\nrules:\n  - "+login+"\n", 1)
		fmt.Fprintf(&text, "\n  %s:%s", game, strings.ReplaceAll("\n"+profile, "\n", "\n    "))
	}
	return text.String()
}

// BenchmarkCustomers gives the cost of a packet on a host with many customers, and its ratio to that with 10.
// The same 100,000 players, and the same flood, are spread over however many there are.
func BenchmarkCustomers(b *testing.B) {
	for _, layout := range []testbed.Layout{testbed.PortRanges, testbed.OwnAddresses, testbed.RandomPorts, testbed.WholeAddresses, testbed.IPv6Addresses} {
		b.Run(string(layout), func(b *testing.B) { benchmarkCustomers(b, layout) })
	}
}

func benchmarkCustomers(b *testing.B, layout testbed.Layout) {
	const players, packets, turn, rounds = 100_000, 1 << 17, 1 << 15, 61
	// Which pages a policy's maps get changes its cost by a tenth or more, so the rounds go through several loads of each.
	const loads = 5
	rng, counts := testbed.Rand(b), []int{10, 1000, 10_000}
	internet := everyIP4
	if layout == testbed.IPv6Addresses {
		internet = everyIP6
	}
	known, forged := anywhere(rng, internet, players), anywhere(rng, internet, packets)
	payload := make([]byte, 32)
	junk := func() []byte {
		for i := range payload {
			payload[i] = byte(rng.Uint32())
		}
		return payload
	}
	kinds := []struct {
		name  string
		frame func(customers, i int) []byte
	}{
		{"players", func(customers, _ int) []byte {
			player := rng.IntN(players)
			return layout.Frame(testbed.Customer(player%customers), known[player], junk())
		}},
		{"flood-on-all", func(customers, i int) []byte {
			return layout.Frame(testbed.Customer(rng.IntN(customers)), forged[i], junk())
		}},
		{"flood-on-one", func(customers, i int) []byte { return layout.Frame(testbed.Customer(customers/2), forged[i], junk()) }},
	}
	programs := make([][]stream.Program, len(counts))
	for n, count := range counts {
		logins := make([][]byte, players)
		for i := range logins {
			logins[i] = layout.Frame(testbed.Customer(i%count), known[i], payload)
			logins[i][0] = loginMark
		}
		s := stream.New(b, logins)
		for range loads {
			program := load(b, customersPolicy(layout, count), nil)
			s.Timer(program).Run(players)
			programs[n] = append(programs[n], program)
		}
		s.Close()
	}
	for _, kind := range kinds {
		b.Run(kind.name, func(b *testing.B) {
			empty, timers := make([]stream.Timer, len(counts)), make([][]stream.Timer, len(counts))
			for i, count := range counts {
				frames := make([][]byte, packets)
				for j := range frames {
					frames[j] = kind.frame(count, j)
				}
				s := stream.New(b, frames)
				empty[i] = s.Empty()
				for _, program := range programs[i] {
					timers[i] = append(timers[i], s.Timer(program))
				}
			}
			// The time of a cache miss varies from moment to moment, so each round gives a ratio, and the median counts.
			times, ratios := make([][]float64, len(counts)), make([][]float64, len(counts))
			for round := range rounds {
				for i := range counts {
					overhead, timer := empty[i].Run(turn), timers[i][round%loads]
					timer.Run(2 * turn) // the caches are full of another policy
					times[i] = append(times[i], timer.Run(turn)-overhead)
					ratios[i] = append(ratios[i], times[i][round]/times[0][round])
				}
			}
			median := func(values []float64) float64 { return slices.Sorted(slices.Values(values))[rounds/2] }
			b.ReportMetric(median(times[0]), fmt.Sprintf("ns/%d", counts[0]))
			for i, count := range counts[1:] {
				b.ReportMetric(median(ratios[1+i]), fmt.Sprintf("ratio/%d", count))
			}
		})
	}
}
