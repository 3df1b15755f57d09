package scanner

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/regex"
	"github.com/baleen-xdp/baleen/internal/regex/prefilter"
	"github.com/baleen-xdp/baleen/internal/regex/regextest"
)

// A chainedList is random patterns whose pieces come from few letters, so that they overlap, repeat and are shared.
type chainedList struct {
	lines, pieces []string
}

func newChainedList(rng *rand.Rand, count int) (l chainedList) {
	pick := func(from ...string) string { return from[rng.IntN(len(from))] }
	// A, a and ! are one symbol to the automaton.
	letters := pick("abc", "abcA!", "abcdefgh")
	for range 4 * count {
		size := []int{1, 2, 3, 4, 4, 5, 5, 6, 7, 9, 12, 30}[rng.IntN(12)]
		l.pieces = append(l.pieces, string(regextest.Text(rng, letters, size+len(fmt.Sprint(count))-1)))
	}
	var tails []string
	for range count {
		line := "/" + pick("", "", "", "", "", `\b`, `\d+`, ".*", `[^a]`) + string(regextest.Text(rng, letters, rng.IntN(2)*4))
		var head int
		for i := range 2 + rng.IntN(3) {
			if i > 0 {
				if rng.IntN(i) == 0 {
					head = len(line)
				}
				line += pick(".*", ".*", ".*", ".+", ".{0,30}", ".{0,3}", ".{5,20}", ".{40,90}", ".{20,}", ".{0,300}", `[^b]*`, `\s+`, `\w{2,9}`, `[a-c]*`, `\d*`, `[^~]+`)
			}
			line += pick(l.pieces...) + pick("", "", "", "", "", "", "", "", "", "", `\b`, `\d`, "..", "(a|bc)", "(ab)?", `\n`)
		}
		line += pick("", "", "", "", "", "", "", "", "", "", `\w{2,5}`, ".*", "$", `\z`, "(ab)+c", "(ab)+", `[a-c]*(ab|c){2,}a`)
		line += "/" + pick("", "s", "s", "i", "si")
		if tails = append(tails, line[head:]); rng.IntN(3) == 0 { // many end alike
			line = line[:head] + pick(tails[:min(len(tails), 2)]...)
		}
		l.lines = append(l.lines, line)
	}
	return l
}

// payload is dense in pieces and in matches that are spoilt. One in two has no match left, but perhaps at its last byte.
func (l chainedList) payload(rng *rand.Rand, db *regex.Database) (payload []byte) {
	lines := l.lines[rng.IntN(len(l.lines)-5):][:1+rng.IntN(6)]
	for size := []int{20, 100, 300, 1400, 2500}[rng.IntN(5)]; len(payload) < size; {
		part := regextest.Sample(rng, lines[rng.IntN(len(lines))])
		switch cut := rng.IntN(len(part)); rng.IntN(8) {
		case 0:
			part = []byte(strings.Repeat(l.pieces[rng.IntN(len(l.pieces))], 1+rng.IntN(20)))
		case 1:
			part = slices.Repeat(part[:min(cut, 12)], 1+rng.IntN(8))
		case 2:
			part = part[:cut]
		case 3:
			part = part[cut:]
		case 4:
			part = slices.Delete(part, cut, cut+1)
		case 5:
			part = slices.Insert(part, cut, regextest.Text(rng, "\n~ b1", 1)...)
		case 6:
			part = slices.Insert(part, cut, regextest.Text(rng, "x", rng.IntN(70))...)
		case 7:
			part = slices.Concat(part[:cut], part[rng.IntN(cut+1):])
		}
		payload = append(payload, part...)
	}
	if rng.IntN(4) == 0 {
		return payload
	}
	// Either side of the first match is where a wrong distance shows.
	for _, event := range regextest.LinearEvents(db, payload) {
		payload = payload[:min(len(payload), event.End)]
	}
	return payload[:len(payload)-rng.IntN(2)]
}

func TestKernelFollowsChains(t *testing.T) {
	rng, counts, payloads := testbed.Rand(t), []int{20, 20, 20, 20, 20, 30, 30, 40, 40, 300}, testbed.Rounds(100)
	if testbed.InVM() {
		counts, payloads = []int{20, 30}, 40
	}
	var lists []chainedList
	var dbs []*regex.Database
	for len(lists) < len(counts) {
		l := newChainedList(rng, counts[len(lists)])
		if db := regextest.Compile(t, l.lines...); db.Chains != nil {
			unbudgeted := *db
			unbudgeted.WorkBudget = 0
			lists, dbs = append(lists, l), append(dbs, db, &unbudgeted)
		}
	}
	h := load(t, allowance{functions: 3, verified: tunedAllowance.verified}, dbs...)
	h.withinBudget()
	seen, first, verdicts := make([]uint64, h.matches.MaxEntries()), 0, map[bool]int{}
	for i, db := range dbs {
		l := lists[i/2]
		for range payloads {
			payload := l.payload(rng, db)
			verdicts[h.agree(rng, i, db, l.lines, payload)]++
			for _, pattern := range h.attributed(seen, first, len(l.lines)) {
				if db.AppendHits(nil, pattern, payload) == nil {
					t.Fatalf("%q is attributed to %s", payload, l.lines[pattern])
				}
			}
		}
		first += len(l.lines)
	}
	if t.Log(verdicts); 5*min(verdicts[false], verdicts[true]) < payloads*len(dbs) {
		t.Errorf("the verdicts are too one-sided: %v", verdicts)
	}
}

func TestKernelMeasuresGapsExactly(t *testing.T) {
	lines := []string{
		`/alpha.{10,40}omega/s`, `/first.*second/`, `/abab.{50,52}abab!/s`, `/\bword\s+next\b/`, `/open[^&]*(shut|close)/i`, `/far.*away/s`,
		`/left.*t(to|its)+self/s`, `/key\d+;x/`, `/tag[^>]{3,}<>/`, `/one.+two/`,
	}
	db := regextest.Compile(t, lines...)
	if db.WorkBudget = 0; db.Chains == nil || !slices.Equal(db.Chains.Others, []int{6}) {
		t.Fatal("all but the pattern with a repeated group should have chains")
	}
	rng, h, fill := testbed.Rand(t), load(t, tunedAllowance, db), strings.Repeat
	for gap := range 140 {
		lead := fill("~", rng.IntN(2*chunkBytes))
		for _, payload := range []string{
			"alpha" + fill("~", gap) + "omega",
			"alpha" + fill("~", gap) + "alphaalphaomega",
			"abab" + fill("~", gap%70) + fill("ab", 2+gap/70*20) + fill("~", gap%9) + "abab!",
			"first\nfirst"[:5+gap%7] + fill("~", gap) + "second",
			"xword"[gap%2:] + fill(" ", gap/4) + "nextx"[:4+gap/2%2],
			"OPEN" + fill("&", gap%2) + fill("~", 5*gap) + "Close",
			"left" + fill("~", gap) + "ttoitsself"[gap%7:],
		} {
			h.agree(rng, 0, db, lines, []byte(lead[:gap%3/2*len(lead)]+payload))
		}
	}
	for _, size := range []int{9000, 65536 + 5, 70000} {
		middle := fill("~", size)
		for payload, want := range map[string]bool{
			"first" + middle + "second": true, "first\n" + middle + "second": false, "far\n" + middle + "away": true, "away" + middle + "far": false,
		} {
			if h.match(frame(0, nil, []byte(payload), nil)) != want {
				t.Errorf("%.8q and %d bytes: want %v", payload, size, want)
			}
		}
	}
}

func TestKernelSharesAPieceOfOneByte(t *testing.T) {
	var words, lines []string
	for i := range 80 {
		words = append(words, fmt.Sprintf("%c%cuv", 'a'+i%20, 'a'+i/20))
		lines = append(lines, fmt.Sprintf([]string{"/%s=[^&;]*&/", "/<[^>]*%s/"}[i%2], words[i]))
	}
	db := regextest.Compile(t, lines...)
	if db.WorkBudget = 0; db.Chains == nil || len(db.Chains.Others) > 0 {
		t.Fatal("all patterns should have chains")
	}
	rng, h := testbed.Rand(t), load(t, tunedAllowance, db)
	for range testbed.Rounds(300) {
		var payload []byte
		for range 2 + rng.IntN(8) {
			word := words[rng.IntN(len(words))]
			payload = append(append(payload, word...), regextest.Text(rng, "==&;<>f", rng.IntN(4))...)
		}
		h.agree(rng, 0, db, lines, payload)
	}
}

// Chains that end alike share a history, which must still tell whose place it was.
func TestChainsNameThePatternOfASharedTail(t *testing.T) {
	var heads, lines []string
	for i := range prefilter.MaxBucket + 140 { // the last find no room in a prefilter, so the chains replace their searches
		heads = append(heads, fmt.Sprintf("%c%cuv", 'a'+i%20, 'a'+i/20))
		lines = append(lines, "/"+heads[i]+[]string{".{20,40}THE-END/s", ".{30,}mid.{9,90}THE-END/s"}[i%2])
	}
	db := regextest.Compile(t, lines...)
	if db.WorkBudget = 0; db.Chains == nil || len(db.Chains.Others) > 0 {
		t.Fatal("all patterns should have chains")
	}
	t.Logf("%d of %d searches are left", len(db.WithChains().Searches), len(db.Searches))
	rng, h, seen := testbed.Rand(t), load(t, tunedAllowance, db), make([]uint64, len(lines))
	for range testbed.Rounds(300) {
		var payload []byte
		for range 2 + rng.IntN(12) {
			head := heads[rng.IntN(len(heads))]
			payload = append(payload, []string{head, head, head, "mid", "THE-END", strings.Repeat("~", rng.IntN(70))}[rng.IntN(6)]...)
		}
		payload = append(payload, "THE-END"...)
		got, attributed := h.match(frame(0, nil, payload, nil)), h.attributed(seen, 0, len(lines))
		if got != regextest.Linear(db, payload) || got && (len(attributed) != 1 || db.AppendHits(nil, attributed[0], payload) == nil) {
			t.Fatalf("%q: match is %v, and it is attributed to patterns %v", payload, got, attributed)
		}
	}
}
