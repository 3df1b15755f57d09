package scanner

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/regex"
	"github.com/baleen-xdp/baleen/internal/regex/regextest"
)

// everyForm loads a database four times: tuned, tuned behind a glance, and twice shared.
func everyForm(t *testing.T, db *regex.Database) *harness {
	return load(t, allowance{functions: 2, verified: tunedAllowance.verified}, db, db, db, db)
}

// crowd fills a payload with pieces of matches, and with runs that keep a DFA from forgetting where it began.
func crowd(rng *rand.Rand, lines []string, size int) (payload []byte) {
	for len(payload) < size {
		sample := regextest.Sample(rng, lines[rng.IntN(len(lines))])
		from := rng.IntN(len(sample)) * rng.IntN(2)
		piece := sample[from : from+rng.IntN(len(sample)-from)]
		if len(piece) > 0 && rng.IntN(4) == 0 {
			piece = append(slices.Clone(piece), bytes.Repeat(piece[len(piece)-1:], rng.IntN(100))...)
		}
		payload = append(append(payload, piece...), regextest.Text(rng, "~ ", rng.IntN(3)*rng.IntN(60))...)
	}
	return payload[:size]
}

func randomWords(rng *rand.Rand, count, length int, flags string) (lines []string) {
	for range count {
		lines = append(lines, fmt.Sprintf("/%s/%s", regextest.Text(rng, "abcdefghijklmnopqrstuvwxyz", length), flags))
	}
	return lines
}

// agreeAtEveryOffset also puts each sample at both ends of a payload.
func (h *harness) agreeAtEveryOffset(rng *rand.Rand, db *regex.Database, lines []string) {
	for gap := range 2 * blockBytes {
		sample := regextest.Sample(rng, lines[rng.IntN(len(lines))])
		filler := func(n int) []byte { return bytes.Repeat([]byte{'~'}, n) }
		for _, payload := range [][]byte{
			slices.Concat(sample, filler(gap)), slices.Concat(filler(gap), sample), slices.Concat(filler(rng.IntN(1400)), sample, filler(gap)),
			slices.Concat(filler(gap), sample[1:], filler(gap)),
		} {
			h.agree(rng, rng.IntN(3), db, lines, payload)
		}
	}
}

func TestKernelReadsBitmapsOfEveryShape(t *testing.T) {
	rng := testbed.Rand(t)
	for _, lines := range [][]string{
		randomWords(rng, 400, 6, ""), randomWords(rng, 400, 6, "i"), append(randomWords(rng, 200, 11, ""), randomWords(rng, 20, 11, "i")...),
		{`/[0-9a-f]{2}-[0-9a-f]{2}/`, `/[0-9]{6}/`},
	} {
		db := regextest.Compile(t, lines...)
		if !wantsBitmap(db.Prefilters[0]) {
			t.Fatalf("%q and the rest have no bitmap", lines[0])
		}
		everyForm(t, db).agreeAtEveryOffset(rng, db, lines)
	}
}

func TestKernelComparesNeighbouringPairsInOneStep(t *testing.T) {
	rng := testbed.Rand(t)
	for _, lines := range [][]string{{`/[PQ]Z/`}, {`/[PQR]Z/`}, {`/\x91Z|QJ|\x90Z/`}} {
		db := regextest.Compile(t, lines...)
		pairs, _ := lanePairs(db.Prefilters[0])
		if len(pairs) < 2 || !slices.Contains(laneKeys(withNeighbours(pairs))[1:], 0) {
			t.Fatalf("%q has the pairs %x", lines, pairs)
		}
		everyForm(t, db).agreeAtEveryOffset(rng, db, lines)
	}
}

func TestLanesFindAPairAtEveryOffset(t *testing.T) {
	rng := testbed.Rand(t)
	for _, lines := range [][]string{{`/QZ/`}, {`/QZJ/`}} { // strides of 1 and 2
		db := regextest.Compile(t, lines...)
		if kernelOf(db.Prefilters[0]).keys == 0 {
			t.Fatalf("%q gets no lanes", lines)
		}
		h, sample := everyForm(t, db), regextest.Sample(rng, lines[0])
		for size := 2*blocksPerGroup*blockBytes - 2; size < 4*blocksPerGroup*blockBytes; size += 43 {
			for at := range size - len(sample) + 1 {
				payload := bytes.Repeat([]byte{'~'}, size)
				copy(payload[at:], sample)
				h.agree(rng, rng.IntN(3), db, lines, payload)
			}
		}
	}
}

func TestKernelReadsSpreads(t *testing.T) {
	rng := testbed.Rand(t)
	for _, lines := range [][]string{randomWords(rng, 70, 4, ""), randomWords(rng, 50, 5, "i"), regextest.RandomSignatures(rng, 100)} {
		db := regextest.Compile(t, lines...)
		if !wantsSpread(db.Prefilters[0]) || wantsBitmap(db.Prefilters[0]) {
			t.Fatalf("%q and the rest have no spread", lines[0])
		}
		everyForm(t, db).agreeAtEveryOffset(rng, db, lines)
	}
}

func TestKernelGateLetsEveryMatchThrough(t *testing.T) {
	rng, depths := testbed.Rand(t), map[int]bool{}
	for _, lines := range [][]string{
		{`/[a-f0-9]{8}-[a-f0-9]{4}/`, `/[A-Z]{12}[0-9]{6}/`},
		{`/[0-9a-f]{32}/i`},
		{`/[\x80-\xff]{17}/`},
		{`/x([\x80-\xbf]{14}|[A-Z]{15}\d+)\b/`, `/^[0-9]{16}$/`},
		{`/[a-z]{25}/`},
		{`/[a-m0-9]{30}/`, `/[\x01-\x1f]{30}/`},
	} {
		db := regextest.Compile(t, lines...)
		if db.Gate == nil {
			t.Fatalf("%q has no gate", lines)
		}
		depths[db.Gate.Depth] = true
		everyForm(t, db).agreeAtEveryOffset(rng, db, lines)
	}
	if len(depths) < 4 {
		t.Errorf("only the depths %v were tried", depths)
	}
}

func TestKernelFindsAMatchAnywhereInALongPayload(t *testing.T) {
	rng, rounds := testbed.Rand(t), 300
	if testbed.InVM() {
		rounds = 30
	}
	for name, c := range map[string]struct {
		lines []string
		has   func(*regex.Database) bool
	}{
		"whole": {[]string{`/first.*(se\d+\.)+last/s`, `/a line[^\n]*ends$/m`, `/o{3,12}/`}, func(db *regex.Database) bool { return db.Whole != nil }},
		"race":  {[]string{`/[a-f][^~]*[g-m][^~]*[n-z]\b/`}, func(db *regex.Database) bool { return len(db.Prefilters) == 0 }},
		"bits": {regextest.RandomSignatures(rng, rounds+300), func(db *regex.Database) bool {
			return db.Whole == nil && wantsBitmap(db.Prefilters[0]) || testbed.InVM()
		}},
		"two prefilters": {append(randomWords(rng, 200, 24, ""), `/QZ/`), func(db *regex.Database) bool { return len(db.Prefilters) == 2 }},
		"lanes":          {[]string{`/botnet/`, `/o{3,12}/`}, func(db *regex.Database) bool { return kernelOf(db.Prefilters[0]).keys > 1 }},
	} {
		db := regextest.Compile(t, c.lines...)
		if !c.has(db) {
			t.Fatalf("%s: the list does not get that engine", name)
		}
		h, matches := everyForm(t, db), 0
		for round := range rounds {
			size := 1 + rng.IntN([]int{60, 600, 2100, 5000}[round%4])
			payload := bytes.Repeat([]byte{'~'}, size)
			if rng.IntN(3) > 0 {
				payload = crowd(rng, c.lines[max(len(c.lines)-20, 0):], size)
			}
			if sample := regextest.Sample(rng, c.lines[rng.IntN(len(c.lines))]); rng.IntN(2) == 0 {
				copy(payload[max(size-len(sample)-rng.IntN(size)*rng.IntN(2), 0):], sample)
			}
			if h.agree(rng, rng.IntN(3), db, c.lines, payload) {
				matches++
			}
		}
		if matches == 0 || matches == rounds {
			t.Errorf("%s: %d of %d payloads matched", name, matches, rounds)
		}
	}
}

func TestKernelGuardsLingeringSearches(t *testing.T) {
	rng := testbed.Rand(t)
	for _, c := range []struct {
		lines      []string
		head, tail string
	}{
		{[]string{`/^rcon .*quit/s`}, "rcon ", "quit"},
		{[]string{`/^rcon .*quit/s`, `/^rcon [a-z]{40}$/`}, "rcon ", "quit"},
		{[]string{`/^GET [^\n]*(\.php|\.asp)/i`, `/^GET [a-z]*$/`}, "GET ", ".AsP"},
		{[]string{`/^name=[^\x00]*\x00/`}, "name=", "\x00"},
		{[]string{`/^a.*early.*late/s`}, "aearly", "late"},
		{[]string{`/^hi.{0,900}evil/s`}, "hi", "evil"},
	} {
		db := regextest.Compile(t, c.lines...)
		if db.Searches[0].Guard == nil {
			t.Fatalf("%q has no guard", c.lines)
		}
		h := everyForm(t, db)
		for _, gap := range []int{0, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 39, 40, 41, 55, 56, 57, 58, 59, 60, 61, 300, 900, 901, 2100, 4500} {
			body := c.head + string(regextest.Text(rng, "abcdefgh", gap))
			for _, end := range []string{"", "\n", c.tail, c.tail[1:], "\n" + c.tail, c.tail + strings.Repeat("~", 200)} {
				h.agree(rng, rng.IntN(3), db, c.lines, []byte(body+end))
			}
		}
	}
}

func TestKernelRacesByPairsThroughACrowdOfNearMisses(t *testing.T) {
	rng, rounds := testbed.Rand(t), 400
	if testbed.InVM() {
		rounds = 20
	}
	for _, c := range []struct{ lines, misses []string }{
		{[]string{`/botnet/`, `/o{3,12}/`, `/the-end$/`}, []string{"botne", "oo~", "otnet~", "the-end~"}},
		{[]string{`/first.*last\b/s`}, []string{"lastx", "firs~", "irst", "firstx"}},
	} {
		db := regextest.Compile(t, c.lines...)
		if at, _ := newTables().addPairs(db.Whole.Table); at == 0 {
			t.Fatalf("%q has no table of pairs", c.lines)
		}
		h, matches := everyForm(t, db), 0
		for range rounds {
			var payload []byte
			for size := 100 + rng.IntN(2400); len(payload) < size; {
				payload = append(payload, c.misses[rng.IntN(len(c.misses))]...)
			}
			if rng.IntN(2) == 0 {
				at := len(payload) - rng.IntN(len(payload))*rng.IntN(2)
				payload = slices.Concat(payload[:at], regextest.Sample(rng, c.lines[rng.IntN(len(c.lines))]), payload[at:])
			}
			if h.agree(rng, rng.IntN(3), db, c.lines, payload) {
				matches++
			}
		}
		if matches == 0 || matches == rounds {
			t.Errorf("%q: %d of %d payloads matched", c.lines, matches, rounds)
		}
	}
}
