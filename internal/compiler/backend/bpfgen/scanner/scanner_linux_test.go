package scanner

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/regex"
	"github.com/baleen-xdp/baleen/internal/regex/bitstream"
	"github.com/baleen-xdp/baleen/internal/regex/chain"
	"github.com/baleen-xdp/baleen/internal/regex/nfa"
	"github.com/baleen-xdp/baleen/internal/regex/prefilter"
	"github.com/baleen-xdp/baleen/internal/regex/regextest"
)

func TestOnOldKernel(t *testing.T) { testbed.OnOldKernel(t, "^TestKernel") }

// A test run puts all but the first few thousand bytes of a frame into further buffers.
const pastFirstBuffer = 4096

// agree compares the kernel with the NFA in user space, for a payload in each kind of frame.
func (h *harness) agree(rng *rand.Rand, index int, db *regex.Database, lines []string, payload []byte) bool {
	h.t.Helper()
	want := regextest.Linear(db, payload)
	decoy := regextest.Sample(rng, lines[rng.IntN(len(lines))])
	decoy = decoy[:min(len(decoy), 100)]
	for name, data := range map[string][]byte{
		"plain":         frame(index, nil, payload, nil),
		"amid matches":  frame(index, decoy, payload, decoy),
		"large":         frame(index, make([]byte, blocksPerSweep*blockBytes), payload, nil),
		"later buffers": frame(index, append(make([]byte, pastFirstBuffer), decoy...), payload, decoy),
	} {
		if got := h.match(data); got != want {
			h.t.Fatalf("%q on %q in a %s frame: got %v", lines[:min(len(lines), 8)], payload, name, got)
		}
	}
	return want
}

// withinBudget holds the scanners to their half of the verifier's limit.
func (h *harness) withinBudget() {
	h.t.Helper()
	found := regexp.MustCompile(`processed (\d+) insns`).FindStringSubmatch(h.program.VerifierLog)
	if found == nil {
		h.t.Fatalf("no count in the log: %s", h.program.VerifierLog)
	}
	if count, _ := strconv.Atoi(found[1]); count > 500_000 {
		h.t.Errorf("%d instructions were verified", count)
	}
	h.t.Log(found[0])
}

func TestKernelAgreesOnRandomDatabases(t *testing.T) {
	rng, rounds, count, tuning := testbed.Rand(t), 6, 30, tunedAllowance
	if testbed.InVM() {
		rounds, count, tuning.functions = 1, 12, 12
	}
	for range rounds {
		lists, dbs := make([][]string, count), make([]*regex.Database, count)
		for i := range lists {
			for range []int{1, 1, 2, 5}[i%4] {
				lists[i] = append(lists[i], regextest.LineWithOptions(rng))
			}
			dbs[i] = regextest.Compile(t, lists[i]...)
		}
		h := load(t, tuning, dbs...)
		h.withinBudget()
		for i, db := range dbs {
			for _, payload := range regextest.Payloads(rng, lists[i], 40) {
				h.agree(rng, i, db, lists[i], payload)
			}
		}
	}
}

// TestKernelRunsEveryEngine has a pattern for each kind of generated code, in tuned and in general form.
func TestKernelRunsEveryEngine(t *testing.T) {
	var branches []string
	for i := range 400 {
		branches = append(branches, fmt.Sprintf(`k{1,2}%d`, i))
	}
	lines := []string{
		`/^GET \/[a-z]{20,}$/`, `/^x.*a.{30}b/s`, `/[a-z]\b/`, `/[a-m].{40}[n-z]/s`, // searches, whole and partial
		`/QZ/`, `/needle/`, `/a literal of more than twenty bytes/i`, `/[0-9a-f]{8}:[0-9]{4}/`, // prefilters
		`/foo.*bar.{0,30}baz/s`, `/\bone.*two$/`, // a narrow NFA
		`/(a|b)*a[ab]{200}/`, `/QQ.{3000}ZZ/s`, `/begin.*(` + strings.Join(branches, "|") + `)+end/s`, // wide ones
		`/^$/`, `/x*/V`,
		`/\x90\xf1Z|QQQ/`, `/\xfe\x80|\xfe\x01|QZ/`, `/QZ|ZQ|JX|XJ/`, // pairs in lanes, and too many for that
		`/\bfirst.*(se|co)nd.{0,150}third$/s`, // a medium NFA
	}
	rng, dbs := testbed.Rand(t), []*regex.Database{}
	for _, line := range lines {
		dbs = append(dbs, regextest.Compile(t, line))
	}
	dbs = append(dbs, dbs...)
	long := append(slices.Repeat([]string{`/unseen/`}, 70), lines[8])
	withinBudget, unbudgeted := regextest.Compile(t, long...), regextest.Compile(t, long...)
	unbudgeted.WorkBudget, unbudgeted.Whole, withinBudget.Whole = 0, nil, nil
	h := load(t, allowance{functions: 30, verified: tunedAllowance.verified}, append(dbs, regextest.Compile(t), withinBudget, unbudgeted)...)
	h.withinBudget()
	for i, db := range dbs {
		line, matches := []string{lines[i%len(lines)]}, 0
		for _, payload := range append(regextest.Payloads(rng, line, 20), regextest.Sample(rng, line[0])) {
			if h.agree(rng, i, db, line, payload[:min(len(payload), 8000)]) {
				matches++
			}
		}
		if matches == 0 {
			t.Errorf("%.40s never matched", line[0])
		}
	}
	if h.match(frame(len(dbs), nil, []byte("anything"), nil)) {
		t.Error("an empty database matched")
	}
	t.Run("alignments", func(t *testing.T) {
		for _, i := range []int{4, 5, 6, 7, 15, 16, 17, len(lines) + 6} {
			for lead := range 140 {
				payload := append(bytes.Repeat([]byte{'~'}, lead), regextest.Sample(rng, lines[i%len(lines)])...)
				cut, padded := len(payload)-1, slices.Concat(payload, make([]byte, 200))
				if !h.match(frame(i, nil, payload, nil)) || !h.match(frame(i, nil, padded, nil)) ||
					h.match(frame(i, nil, payload[:cut], padded[cut:])) {
					t.Fatalf("%s is wrong after %d bytes", lines[i%len(lines)], lead)
				}
			}
		}
	})
	t.Run("longest payloads", func(t *testing.T) {
		for i, ends := range map[int][2]string{2: {"", "a"}, 4: {"", "QZ"}, 5: {"", "needle"}, 8: {"foo", "barbaz"}} {
			for _, size := range []int{blocksPerSweep*blockBytes - headerSize, 9000, directLimit / 2, directLimit - headerSize, 65535, 70000} {
				payload := slices.Concat([]byte(ends[0]), bytes.Repeat([]byte{'~'}, size-len(ends[0]+ends[1])), []byte(ends[1]))
				if !h.match(frame(i, nil, payload, nil)) || h.match(frame(i, nil, payload[:size-1], nil)) {
					t.Errorf("%s is wrong at the end of %d bytes", lines[i], size)
				}
			}
		}
	})
	t.Run("budget spent", func(t *testing.T) {
		flood := strings.Repeat("barbaz", 200)
		for payload, want := range map[string]bool{
			flood: false, flood + "foo": false, flood + "foo" + strings.Repeat("~", 100) + "bar~~~~~~~~~~~~~~~~~~~~baz": true,
		} {
			for i, db := range map[int]*regex.Database{8: dbs[8], len(lines) + 8: dbs[8], len(dbs) + 1: withinBudget, len(dbs) + 2: unbudgeted} {
				if h.agree(rng, i, db, lines[8:9], []byte(payload)) != want {
					t.Errorf("database %d on %q: want %v", i, payload[len(flood):], want)
				}
			}
		}
	})
}

// TestKernelHoldsTheLargestProgram has as many databases as a policy may, and some that stretch each loop to its longest.
func TestKernelHoldsTheLargestProgram(t *testing.T) {
	var dbs []*regex.Database
	for i := range 2000 {
		format := []string{`/^id%d;/`, `/id%d;/i`, `/<.*id%d;/`}[i%3]
		if i < 20 { // the smallest stride, which makes tuned code dearest to verify
			format = `/id%d;|QZ/`
		}
		dbs = append(dbs, regextest.Compile(t, fmt.Sprintf(format, i)))
	}
	// These are padded by hand, since compiling lists that long takes a minute under emulation.
	crowded := regextest.Compile(t, `/needle/`)
	filter := crowded.Prefilters[0]
	filter.Entries = append(make([]prefilter.Entry, prefilter.MaxBucket-len(filter.Entries)), filter.Entries...)
	filter.BucketShift, filter.Buckets = 31, []uint32{0, prefilter.MaxBucket, 2 * prefilter.MaxBucket}
	filter.Entries = slices.Repeat(filter.Entries, 2)
	crowded.Prefilters = slices.Repeat(crowded.Prefilters, prefilter.MaxFilters)
	wide := regextest.Compile(t, `/x.{0,32000}y.{0,32000}z/`)
	bitNFA := wide.NFAs[0]
	bitNFA.Jumps = append(make([]nfa.Jump, nfa.MaxJumps-len(bitNFA.Jumps)), bitNFA.Jumps...)
	searches := regextest.Compile(t, `/^first/`)
	searches.Searches = append(slices.Repeat(searches.Searches, 600), regextest.Compile(t, `/^later/`).Searches...)
	pending := regextest.Compile(t, `/far.*away/`)
	pending.NFAs = append(slices.Repeat(searches.NFAs, regex.MaxPatterns-1), pending.NFAs...)
	pending.Bitstreams = append(make([]bitstream.Program, regex.MaxPatterns-1), pending.Bitstreams...)
	pending.Whole = nil
	pending.Triggers[0].Pattern = regex.MaxPatterns - 1
	long := regextest.Compile(t, `/from.*until/`)
	long.WorkBudget, long.Whole = 0, nil
	long.Bitstreams[0] = append(slices.Repeat(long.Bitstreams[0][:1], bitstream.MaxOps-len(long.Bitstreams[0])), long.Bitstreams[0]...)
	gapped := []string{`/from.*until/`, `/\bchain\w{58}\b/`} // with the most tests for a link, classes of gaps, and links for a hit
	for i := range 105 {
		gapped = append(gapped, fmt.Sprintf(`/<%d>[^%d]*%s/`, i, i%(chain.MaxClasses-1), "hgfedcba"[i%7:]))
	}
	chained := regextest.Compile(t, gapped...)
	chained.WorkBudget, chained.Prefilters, chained.Triggers = 0, long.Prefilters, long.Triggers
	largest := map[*regex.Database]string{
		crowded:  "needle",
		chained:  "from until",
		long:     "from until",
		searches: "later",
		pending:  "far" + strings.Repeat("~", 1000) + "away",
		wide:     "x" + strings.Repeat("~", 300) + "y" + strings.Repeat("~", 300) + "z",
	}
	many := len(dbs)
	dbs = slices.AppendSeq(dbs, maps.Keys(largest))
	h := load(t, tunedAllowance, dbs...)
	h.withinBudget()
	for i, db := range dbs {
		payload := []byte(largest[db])
		if i < many {
			payload = fmt.Appendf(nil, "id%d;<id%[1]d;", i)
		}
		if !h.match(frame(i, nil, payload, nil)) || h.match(frame(i, nil, payload[1:len(payload)-1], nil)) {
			t.Fatalf("database %d is wrong on %.20q", i, payload)
		}
	}
}
