package regex_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/regex"
	"github.com/baleen-xdp/baleen/internal/regex/regextest"
)

// engines names what a plan runs on every payload.
func engines(db *regex.Database) string {
	var names []string
	for _, search := range db.Searches {
		names = append(names, map[bool]string{true: "anchored", false: "floating"}[search.Anchored])
	}
	for _, filter := range db.Prefilters {
		names = append(names, fmt.Sprint("stride ", filter.Stride))
	}
	return strings.Join(names, ", ")
}

func words(t testing.TB, count int, format string) []string {
	rng, lines := testbed.Rand(t), make([]string, count)
	for i := range lines {
		lines[i] = fmt.Sprintf(format, regextest.Text(rng, "abcdefghijklmnopqrstuvwxyz", 20))
	}
	return lines
}

func TestChoiceOfEngines(t *testing.T) {
	for want, lines := range map[string][]string{
		"":                    {},
		"anchored":            {`/^abc/`, `/\A[0-9]+x/`, `/^.{8}STAT/s`},
		"floating":            {`/[a-z]\b/`, `/\d/`},
		"stride 16":           {`/x*a literal of more than twenty bytes/i`},
		"anchored, stride 5":  {`/^abc/`, `/QUERY!/`},
		"stride 1, stride 16": append(words(t, 300, "/%s/"), `/\x90\x91/`),
	} {
		if got := engines(regextest.Compile(t, lines...)); got != want {
			t.Errorf("%q: got %q, want %q", lines[:min(len(lines), 3)], got, want)
		}
	}
}

// An automaton that is undecided within a few bytes costs ordinary traffic a fallback scan for its pattern.
func TestConfirmingAutomataAreComplete(t *testing.T) {
	for _, line := range []string{
		`/Mobile.{0,200}Safari.{0,40}(Version|Build)/`,
		`/[a-z ]{1,100}Crawler[^;]{0,300}\) AppleWebKit/`,
		"/(?:" + strings.Join(words(t, 100, "%.6s"), "|") + `)\xfe\xfd\xfc\xfb\xfa\xf9\xf8/`,
	} {
		for _, trigger := range regextest.Compile(t, line).Triggers {
			if !trigger.Forward.Complete || trigger.Backward != nil && !trigger.Backward.Complete {
				t.Errorf("%.50s has an automaton that can end undecided", line)
			}
		}
	}
}

// Once a pattern is pending, DFAs stop early at a gap. If they stopped before it, every pattern that hits would become pending.
func TestLateReachCoversWhatPrecedesAGap(t *testing.T) {
	trigger := regextest.Compile(t, `/ab.*cd.{0,30}the longest literal/s`).Triggers[0]
	if late := trigger.LateReach; late.Backward < 32 || late.Backward > 64 || late.Forward != trigger.Reach.Forward {
		t.Errorf("got %+v of %+v", late, trigger.Reach)
	}
}

func TestRelaxedRunsKeepTheirBounds(t *testing.T) {
	for _, bound := range []int{24, 100, 255, 256, 300} {
		for _, line := range []string{`/a long literal.{0,%d}(xyx|yxy|zzx)/`, `/(xyx|yxy|zzx).{0,%d}a long literal/`} {
			m := regextest.Compile(t, fmt.Sprintf(line, bound)).NewMatcher()
			for gap := bound - 20; gap < bound+3; gap++ {
				filler := strings.Repeat("~", gap)
				if got := m.Match([]byte("xyx" + filler + "a long literal" + filler + "xyx")); got != (gap <= bound) {
					t.Errorf(line+" across %d bytes: got %v", bound, gap, got)
				}
			}
		}
	}
}

func TestLargeInputsCompileAndMatch(t *testing.T) {
	testbed.Slow(t)
	rng := testbed.Rand(t)
	for name, lines := range map[string][]string{
		"many signatures":  words(t, 10000, `/%.9s\d{2,6}/`),
		"many anchored":    words(t, 3000, `/^%.4s.*;/`),
		"one factor":       words(t, 600, `/\x90\x91\x92\x93.{30}[%.9s]{3}/s`),
		"no factor":        words(t, 40, `/[%.14s].{20}\d/`),
		"longest regex":    {"/" + string(regextest.Text(rng, "abcd", 16000)) + "/"},
		"widest choice":    {"/(?:" + strings.Join(words(t, 1990, "%.7s"), "|") + ")/"},
		"deepest nesting":  {"/" + strings.Repeat("(a", 250) + strings.Repeat(")+", 3) + strings.Repeat(")", 247) + "/"},
		"largest repeats":  {`/a.{32767}b/s`, `/x[^y]{0,32767}y/`},
		"exponential DFAs": {`/a.{40}b/`, `/(a|b)*a[ab]{200}/`},
	} {
		t.Run(name, func(t *testing.T) {
			m := regextest.Compile(t, lines...).NewMatcher()
			for _, line := range []string{lines[0], lines[len(lines)/2], lines[len(lines)-1]} {
				if !m.Match(regextest.Sample(rng, line)) {
					t.Errorf("%.50s misses its sample", line)
				}
			}
			if m.Match([]byte(strings.Repeat("~", 2000))) {
				t.Error("filler matches")
			}
		})
	}
}

func TestCompileNamesItsLimits(t *testing.T) {
	testbed.Slow(t)
	for limit, lines := range map[string][]string{
		"65536 positions":     {`/a/`, `/((a{1000}){1000}){1000}/`},
		"1048576 transitions": {`/a/`, "/x" + strings.Repeat("a?", 7000) + "/"},
		"1048576 parts":       {`/a/`, `/a(((\b){999}){999}){999}/`},
		"8388608 positions":   slices.Repeat([]string{`/a{1,32767}/`}, 200),
		"limit is 32768":      slices.Repeat([]string{`/a/`}, 32769),
	} {
		patterns := make([]regex.Pattern, len(lines))
		for i, line := range lines {
			patterns[i], _, _ = regex.ParseLine(line)
		}
		_, err := regex.Compile(patterns)
		if fault, ok := errors.AsType[*regex.PatternError](err); !ok || fault.Index == 0 || !strings.Contains(err.Error(), limit) {
			t.Errorf("%s: got %v", limit, err)
		}
	}
}

func TestSpentBudgetChangesNoVerdict(t *testing.T) {
	// Alone, the pattern soon spends the whole work budget. In a long list it only reaches the price of its own trigger.
	for _, others := range []int{0, 200} {
		spendBudget(t, regextest.Compile(t, append(words(t, others, "/%s/"), `/foo.*bar.{0,30}baz/s`)...).NewMatcher())
	}
}

func spendBudget(t *testing.T, m *regex.Matcher) {
	flood, gap := strings.Repeat("barbaz", 5000), strings.Repeat("~", 1000)
	for tail, want := range map[string]bool{
		"": false, "foo": false,
		"foo" + gap + "bar" + gap[:30] + "baz": true,
		"foo" + gap + "bar" + gap[:31] + "baz": false,
	} {
		payload := []byte(flood + tail)
		if allocations := testing.AllocsPerRun(1, func() {
			if m.Match(payload) != want {
				t.Errorf("a tail of %d bytes: want %v", len(tail), want)
			}
		}); allocations > 0 {
			t.Errorf("a scan allocates %v times", allocations)
		}
	}
}
