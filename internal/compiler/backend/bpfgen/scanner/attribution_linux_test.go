package scanner

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/regex"
	"github.com/baleen-xdp/baleen/internal/regex/regextest"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// attributed returns the counters in a range that have risen since the last call, once for each step.
func (h *harness) attributed(seen []uint64, first, count int) (patterns []int) {
	h.t.Helper()
	for i := range count {
		var perCPU []verdict.Tally
		if err := h.matches.Lookup(uint32(first+i), &perCPU); err != nil {
			h.t.Fatal(err)
		}
		var sum verdict.Tally
		for _, tally := range perCPU {
			sum.Add(tally)
		}
		for ; seen[first+i] < sum.Packets; seen[first+i]++ {
			patterns = append(patterns, i)
		}
	}
	return patterns
}

func TestKernelAttributesAMatchToItsPattern(t *testing.T) {
	rng, random, payloads, stride := testbed.Rand(t), 40, 20, 1
	if testbed.InVM() {
		random, payloads, stride = 2, 4, 17
	}
	var long []string
	for i := range 70 {
		long = append(long, fmt.Sprintf(`/<%d>.*end%[1]d;/s`, i))
	}
	lists := [][]string{
		{`/^getinfo/`, `/^getstatus$/`, `/^get[a-z]{20}!/`, `/^$/`, `/^put\b/`}, // one search
		{`/[a-c]\b/`, `/[x-z]$/`, `/\b[0-9]/`},
		{`/foo.*bar/s`, `/\bone.*two$/`, `/three.*four/s`, `/QQ.{300}ZZ/s`, `/needle/`},
		long, // packs, in two words of the pending set
	}
	for range random {
		lists = append(lists, []string{regextest.LineWithOptions(rng), regextest.LineWithOptions(rng), regextest.LineWithOptions(rng)})
	}
	// Each list again, with no work budget and no tuned code.
	var dbs []*regex.Database
	for i, lines := range slices.Concat(lists, lists) {
		if dbs = append(dbs, regextest.Compile(t, lines...)); i >= len(lists) {
			dbs[i].WorkBudget = 0
		}
	}
	h := load(t, allowance{functions: 16, verified: tunedAllowance.verified}, dbs...)
	seen, first, matches := make([]uint64, h.matches.MaxEntries()), 0, 0
	for i, db := range dbs {
		lines := lists[i%len(lists)]
		var alone []*regex.Database
		samples := regextest.Payloads(rng, lines, payloads)
		for n, line := range lines {
			if alone = append(alone, regextest.Compile(t, line)); n < 5 || n > 62 {
				sample := string(regextest.Sample(rng, line))
				middle := len(sample) / 2
				samples = append(samples, []byte(sample), []byte(sample+"\n"), []byte(sample[:middle]+strings.Repeat("~", 600)+sample[middle:]))
			}
		}
		for n := 0; len(lines) == len(long) && n < len(long); n += stride { // too far apart for the automata
			samples = append(samples, fmt.Appendf(nil, "<%d>%send%[1]d;", n, strings.Repeat("~", 600)))
		}
		for n, payload := range samples {
			matched := h.match(frame(i, make([]byte, []int{0, 0, 0, blocksPerSweep * blockBytes, pastFirstBuffer}[n%5]), payload, nil))
			attributed := h.attributed(seen, first, len(lines))
			if !matched && attributed == nil {
				continue
			}
			if matches++; !matched || len(attributed) != 1 || !regextest.Linear(alone[attributed[0]], payload) {
				t.Fatalf("%q on %q: match is %v, and it is attributed to patterns %v", lines[:min(len(lines), 8)], payload, matched, attributed)
			}
		}
		first += len(db.NFAs)
	}
	if matches < 50 {
		t.Errorf("only %d payloads matched", matches)
	}
}
