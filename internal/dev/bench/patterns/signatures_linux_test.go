package patterns

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"testing"

	"github.com/baleen-xdp/baleen/internal/dev/bench/stream"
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

// realList returns a public list's own samples and some random payloads, and the engines for patterns drawn from the list.
// It compares their verdicts.
func realList(tb testing.TB, name string, patterns, samples int) (frames [][]byte, kernel, peer engine) {
	const longest = 1400
	testbed.NeedRoot(tb)
	rng := testbed.Rand(tb)
	lines, payloads := regextest.Signatures(tb, name)
	lines = draw(rng, slices.DeleteFunc(lines, func(line string) bool { return !plainFlags.MatchString(line) }), patterns)
	payloads = draw(rng, payloads, samples)
	for range len(payloads) / 15 {
		payloads = append(payloads, regextest.Noise(rng, 512), regextest.Prose(rng, 512))
	}
	for _, payload := range draw(rng, payloads, len(payloads)) {
		frames = append(frames, frameOf(payload[:min(len(payload), longest)]))
	}
	kernel, peer = policyEngine(tb, lines), hyperscans{regextest.NewHyperscan(tb)}.engine(tb, lines)
	compare(tb, frames, peer, kernel)
	return frames, kernel, peer
}

func TestRealListsAgreeWithHyperscan(t *testing.T) {
	for _, name := range realLists {
		t.Run(name, func(t *testing.T) { realList(t, name, 50, 300) })
	}
}

// BenchmarkRealLists takes its own samples: use -benchtime 1x. BALEEN_SEED draws other patterns.
func BenchmarkRealLists(b *testing.B) {
	for _, name := range realLists {
		b.Run(name, func(b *testing.B) {
			frames, kernel, peer := realList(b, name, 500, 4096)
			took := race(b, stream.New(b, frames), 1, kernel, peer)
			took[0].net.Report(b)
			b.ReportMetric(took[0].net.Nanoseconds/took[1].net.Nanoseconds, "x-hyperscan")
		})
	}
}
