package patterns

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"testing"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/regex/regextest"
)

var (
	realLists  = []string{"uap", "recog"}
	plainFlags = regexp.MustCompile(`/[ism]*$`)
)

func draw[T any](rng *rand.Rand, from []T, count int) []T {
	rng.Shuffle(len(from), func(i, j int) { from[i], from[j] = from[j], from[i] })
	return from[:min(count, len(from))]
}

// raceRealList scans a public list's own samples, and some random payloads, for patterns drawn from the list.
// It compares the verdicts with Hyperscan's, and returns the mean nanoseconds of a scan in the kernel and in Hyperscan.
func raceRealList(tb testing.TB, name string, patterns, runs int) (ours, theirs float64) {
	const samples, randomPayloads, longest = 300, 20, 1400
	testbed.NeedRoot(tb)
	rng := testbed.Rand(tb)
	lines, payloads := regextest.Signatures(tb, name)
	lines = draw(rng, slices.DeleteFunc(lines, func(line string) bool { return !plainFlags.MatchString(line) }), patterns)
	payloads = draw(rng, payloads, samples)
	for range randomPayloads {
		payloads = append(payloads, regextest.Noise(rng, 512), regextest.Prose(rng, 512))
	}
	kernel, empty, peer := policyEngine(tb, lines), emptyEngine(tb), hyperscans{regextest.NewHyperscan(tb)}.engine(tb, lines)
	for _, payload := range payloads {
		payload = payload[:min(len(payload), longest)]
		matched, whole := kernel(0, payload, runs)
		_, overhead := empty(0, payload, runs)
		want, peerTime := peer(0, payload, runs)
		if matched != want {
			tb.Fatalf("matched is %t, and in Hyperscan %t, on %q", matched, want, payload)
		}
		ours, theirs = ours+whole-overhead, theirs+peerTime
	}
	return ours / float64(len(payloads)), theirs / float64(len(payloads))
}

func TestRealListsAgreeWithHyperscan(t *testing.T) {
	for _, name := range realLists {
		t.Run(name, func(t *testing.T) { raceRealList(t, name, 50, 1) })
	}
}

// BenchmarkRealLists takes its own samples: use -benchtime 1x. BALEEN_SEED draws other patterns.
func BenchmarkRealLists(b *testing.B) {
	for _, name := range realLists {
		b.Run(name, func(b *testing.B) {
			ours, theirs := raceRealList(b, name, 500, 200)
			b.ReportMetric(ours, "ns/op")
			b.ReportMetric(ours/theirs, "x-hyperscan")
		})
	}
}
