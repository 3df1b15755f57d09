package scanner

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/regex"
	"github.com/baleen-xdp/baleen/internal/regex/regextest"
)

func newTestRun(t *testing.T, db *regex.Database) *TestRun {
	t.Helper()
	testbed.NeedRoot(t)
	testRun, err := NewTestRun(db)
	if err != nil {
		t.Fatalf("%-20v", err)
	}
	t.Cleanup(func() {
		if err := testRun.Close(); err != nil {
			t.Error(err)
		}
	})
	return testRun
}

func scanned(t *testing.T, testRun *TestRun, data []byte) []regex.Event {
	t.Helper()
	events, err := testRun.Scan(data)
	if err != nil {
		t.Fatal(err)
	}
	return events
}

func listsAll(t *testing.T, testRun *TestRun, data []byte) {
	t.Helper()
	if got, want := scanned(t, testRun, data), regextest.LinearEvents(testRun.db, data); !slices.Equal(got, want) {
		t.Fatalf("on %.200q: got %.300s, want %.300s", data, fmt.Sprint(got), fmt.Sprint(want))
	}
}

func TestKernelListsEveryMatch(t *testing.T) {
	rng := testbed.Rand(t)
	lines := []string{`1:/^x/`, `1:/x+/`, `2:/^\W/`, `/é*/8V{max_offset=9}`}
	for range 20 {
		lines = append(lines, regextest.LineWithOptions(rng))
	}
	testRun := newTestRun(t, regextest.Compile(t, lines...))
	for _, payload := range regextest.Payloads(rng, lines, 60) {
		listsAll(t, testRun, payload)
	}
}

func TestListingGoesOnWhenItsMapIsFull(t *testing.T) {
	testRun := newTestRun(t, regextest.Compile(t, `/a/`, `/aa/`, `/a*/V`, `/a$/`, `/a/H`))
	listsAll(t, testRun, bytes.Repeat([]byte{'a'}, MaxTestRun))
	listsAll(t, testRun, bytes.Repeat([]byte{'a'}, maxHits/2))
	if _, err := testRun.Scan(make([]byte, MaxTestRun+1)); !errors.Is(err, ErrTooLong) {
		t.Errorf("got %v for too long a scan", err)
	}
	listsAll(t, newTestRun(t, regextest.Compile(t)), []byte("a"))
}

// TestHyperscanSuite gives each pattern a database of its own for verdicts, and a shared one for events.
func TestHyperscanSuite(t *testing.T) {
	cases := regextest.Suite(t)
	var dbs []*regex.Database
	for _, c := range cases {
		dbs = append(dbs, regextest.Compile(t, c.Line))
	}
	h := load(t, tunedAllowance, dbs...)
	for i, c := range cases {
		for _, input := range c.Inputs {
			if len(input.Data) <= MaxTestRun && h.match(frame(i, nil, input.Data, nil)) != (input.Ends != nil) {
				t.Errorf("%s on %.100q: the ends are %v", c.Line, input.Data, input.Ends)
			}
		}
	}
	for part := range slices.Chunk(cases, 64) {
		var lines []string
		for _, c := range part {
			lines = append(lines, c.Line)
		}
		testRun := newTestRun(t, regextest.Compile(t, lines...))
		for _, c := range part {
			for _, input := range c.Inputs {
				if len(input.Data) > MaxTestRun {
					continue
				}
				if got := regextest.Ends(scanned(t, testRun, input.Data), c.ID); !slices.Equal(got, input.Ends) {
					t.Errorf("%s on %.100q: got %v, want %v", c.Line, input.Data, got, input.Ends)
				}
			}
		}
	}
}

// TestRealSignatures holds the whole plan, in both engines, to the NFAs alone.
func TestRealSignatures(t *testing.T) {
	rng := testbed.Rand(t)
	for _, name := range []string{"uap", "recog"} {
		lines, inputs := regextest.Signatures(t, name)
		db := regextest.Compile(t, lines...)
		h, testRun := load(t, tunedAllowance, db), newTestRun(t, db)
		for _, payload := range regextest.Payloads(rng, lines, 20) {
			h.agree(rng, 0, db, lines, payload)
		}
		for i, input := range inputs {
			if i%50 == 0 {
				listsAll(t, testRun, input)
			}
			if verdict := db.NewMatcher().Match(input); h.match(frame(0, nil, input, nil)) != verdict || verdict != (scanned(t, testRun, input) != nil) {
				t.Fatalf("%s: the engines differ on %q", name, input)
			}
		}
	}
}

func TestKernelRunsBitstreamPrograms(t *testing.T) {
	rng, count := testbed.Rand(t), 150
	if testbed.InVM() {
		count = 10
	}
	lines := []string{`/x[^y]{64,}y$/`, `/^[\x00-\xfe]*\bx.{0,700}\z/s`}
	for range count {
		lines = append(lines, regextest.LineWithOptions(rng))
	}
	var dbs []*regex.Database
	for _, line := range lines {
		dbs = append(dbs, regextest.AllPending(t, line))
	}
	h := load(t, allowance{}, dbs...)
	for i, db := range dbs {
		for _, payload := range slices.Concat(regextest.Payloads(rng, lines[i:i+1], 12), regextest.AtEdges(rng, lines[i])) {
			h.agree(rng, i, db, lines[i:i+1], payload)
		}
	}
}

func TestKernelPacksStrands(t *testing.T) {
	rng := testbed.Rand(t)
	var lists [][]string
	var dbs []*regex.Database
	for _, size := range []int{1, 1, 2, 5, 9, 70} {
		var lines []string
		for range size {
			line := string(regextest.Text(rng, "xyzXQ7_", 4))
			for range 1 + rng.IntN(3) {
				line += strings.Fields(`.* x+ y? .{0,9} \d{1,3} [xy]* \w{2,} Q`)[rng.IntN(8)] + string(regextest.Text(rng, "xyzXQ7_", rng.IntN(4)))
			}
			lines = append(lines, "/"+line+"/")
		}
		db := regextest.AllPending(t, lines...)
		clear(db.Bitstreams)
		lists, dbs = append(lists, lines), append(dbs, db)
	}
	h := load(t, allowance{}, dbs...)
	for i, db := range dbs {
		for _, payload := range regextest.Payloads(rng, lists[i], 30) {
			h.agree(rng, i, db, lists[i], payload)
		}
	}
	for _, size := range []int{bytesPerCopy - 1, bytesPerCopy, bytesPerCopy + 1, 2 * bytesPerCopy, 70000} {
		sample := regextest.Sample(rng, lists[0][0])
		payload := append(make([]byte, max(size-len(sample), 0)), sample...)
		if !h.match(frame(0, nil, payload, nil)) {
			t.Errorf("%s is missed at the end of %d bytes", lists[0][0], size)
		}
	}
}
