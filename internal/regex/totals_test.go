package regex_test

import (
	"slices"
	"testing"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/regex"
	"github.com/baleen-xdp/baleen/internal/regex/regextest"
)

func compileWithin(t *testing.T, totals *regex.Totals, lines []string) *regex.Database {
	var patterns []regex.Pattern
	for _, line := range lines {
		if pattern, _, err := regex.ParseLine(line); err == nil {
			patterns = append(patterns, pattern)
		}
	}
	db, err := totals.Compile(t.Context(), patterns)
	if err != nil {
		t.Fatal(err)
	}
	return db
}

func TestSpentBudgetsChangeNoMatch(t *testing.T) {
	rng := testbed.Rand(t)
	for round := range testbed.Rounds(100) {
		lines := append(regextest.RandomSignatures(rng, 2), regextest.Line(rng), regextest.Line(rng))
		db := compileWithin(t, regex.SpentTotals(round%2 == 0), lines)
		matcher := db.NewMatcher()
		for _, payload := range regextest.Payloads(rng, lines, 20) {
			if got, want := matcher.Match(payload), regextest.Linear(db, payload); got != want {
				t.Fatalf("%q on %q: got %v, want %v", lines, payload, got, want)
			}
		}
	}
}

// The scan of an ordinary list must not get slower for a budget.
func TestOrdinaryListsLeaveRoomInEveryBudget(t *testing.T) {
	testbed.Slow(t)
	var totals regex.Totals
	for _, workload := range regextest.Workloads(testbed.Rand(t)) {
		compileWithin(t, &totals, workload.Lines)
	}
	for _, name := range []string{"recog", "uap"} {
		lines, _ := regextest.Signatures(t, name)
		compileWithin(t, &totals, lines)
	}
	if slices.Max(totals.Shares()) > 0.5 {
		t.Errorf("together they spend %.2f", totals.Shares())
	}
}
