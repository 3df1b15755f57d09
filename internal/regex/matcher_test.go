package regex_test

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

// userEngines is one database on both forms of the user-space engine.
type userEngines struct {
	t        *testing.T
	lines    []string
	db       *regex.Database
	matchers map[string]*regex.Matcher
}

func newUserEngines(t *testing.T, lines ...string) userEngines {
	db := regextest.Compile(t, lines...)
	return userEngines{t, lines, db, map[string]*regex.Matcher{"native": db.NewMatcher(), "portable": db.NewPortableMatcher()}}
}

// expect checks the verdict, the whole list, and a scan that is stopped halfway, whose leftovers the next must not see.
func (e userEngines) expect(payload []byte, want []regex.Event) {
	e.t.Helper()
	for name, m := range e.matchers {
		for _, most := range []int{len(want) + 1, len(want)/2 + 1} {
			var got []regex.Event
			m.Each(payload, func(event regex.Event) bool {
				got = append(got, event)
				return len(got) < most
			})
			if want := want[:min(most, len(want))]; !slices.Equal(got, want) {
				same := 0
				for same < min(len(got), len(want)) && got[same] == want[same] {
					same++
				}
				e.t.Fatalf("%s: %.200q on %d bytes, %.200q: after %d matches, got %v, want %v", name, e.lines[:min(len(e.lines), 8)],
					len(payload), payload, same, got[same:min(same+3, len(got))], want[same:min(same+3, len(want))])
			}
		}
		if m.Match(payload) != (len(want) > 0) {
			e.t.Fatalf("%s: %.200q on %.200q: the verdict is wrong", name, e.lines[:min(len(e.lines), 8)], payload)
		}
	}
}

// expectLinear takes for the oracle the NFAs alone, which the other tests hold to Hyperscan.
func (e userEngines) expectLinear(payload []byte) int {
	e.t.Helper()
	want := regextest.LinearEvents(e.db, payload)
	e.expect(payload, want)
	return len(want)
}

// acrossSeams returns a payload of several stretches, with samples of the patterns near the joints.
func acrossSeams(rng *rand.Rand, lines []string) (payload []byte) {
	for seam := 1; seam <= 3; seam++ {
		sample := regextest.Sample(rng, lines[rng.IntN(len(lines))])
		gap := max(seam*regex.Stretch-len(payload)-rng.IntN(len(sample)+2), 0)
		payload = slices.Concat(payload, bytes.Repeat([]byte{"~~~x\n"[rng.IntN(5)]}, gap), sample)
		payload = append(payload, regextest.Payloads(rng, lines, 3)[rng.IntN(3)]...)
	}
	return payload
}

func TestMatchersListRandomPatterns(t *testing.T) {
	rng, matches := testbed.Rand(t), 0
	for round := range testbed.Rounds(250) {
		var lines []string
		for range []int{1, 1, 2, 3, 6, 1, 2, 3, 1, 20}[round%10] {
			lines = append(lines, fmt.Sprintf("%d:%s", rng.IntN(12), regextest.LineWithOptions(rng)))
		}
		engines := newUserEngines(t, lines...)
		for _, payload := range append(regextest.Payloads(rng, lines, 12), acrossSeams(rng, lines)) {
			matches += engines.expectLinear(payload)
		}
	}
	if matches < testbed.Rounds(10_000) {
		t.Errorf("only %d matches were compared", matches)
	}
}

func TestMatchersListTheSuite(t *testing.T) {
	for _, c := range regextest.Suite(t) {
		if _, _, err := regex.ParseLine(c.Line); err != nil {
			continue
		}
		engines := newUserEngines(t, c.Line)
		for _, input := range c.Inputs {
			engines.expectLinear(input.Data)
		}
	}
}

func TestMatchersListRealSignatures(t *testing.T) {
	rng := testbed.Rand(t)
	for _, name := range []string{"uap", "recog"} {
		lines, inputs := regextest.Signatures(t, name)
		engines, matches := newUserEngines(t, lines...), 0
		for range 25 {
			matches += engines.expectLinear(inputs[rng.IntN(len(inputs))])
		}
		if matches == 0 {
			t.Errorf("%s: nothing matched", name)
		}
	}
}

// literalLists reach every kernel: windows of each width, shared groups, and probes at several strides.
func literalLists(rng *rand.Rand) (lists [][]string) {
	for _, count := range []int{1, 12, 40} {
		for _, length := range []int{2, 3, 4, 7, 19} {
			var words []string
			for range count {
				words = append(words, string(regextest.Text(rng, "abcdefghijklmnopqrstuvwxyz", length)))
			}
			lists = append(lists, words)
		}
	}
	return lists
}

func newLiteralEngines(t *testing.T, words []string) userEngines {
	return newUserEngines(t, strings.Fields("/"+strings.Join(words, "/L /")+"/L")...)
}

// literalMatches is an oracle that knows nothing of the plan.
func literalMatches(words []string, payload []byte) (events []regex.Event) {
	for end := range len(payload) + 1 {
		for i, word := range words {
			if bytes.HasSuffix(payload[:end], []byte(word)) {
				events = append(events, regex.Event{ID: uint32(i + 1), Start: end - len(word), End: end})
			}
		}
	}
	return events
}

func TestMatchersFindALiteralAtEveryOffset(t *testing.T) {
	rng := testbed.Rand(t)
	for _, words := range literalLists(rng) {
		engines := newLiteralEngines(t, words)
		for _, size := range []int{20, 33, 34, 35, 36, 67, 300, regex.Stretch + 20, regex.Stretch + 40} {
			for at := max(size-300, 0); at < size; at++ {
				if size > 300 && at < regex.Stretch-25 {
					continue
				}
				payload := bytes.Repeat([]byte{'.'}, size)
				copy(payload[at:], words[rng.IntN(len(words))])
				engines.expect(payload, literalMatches(words, payload))
			}
		}
	}
}

func TestScansAllocateNothing(t *testing.T) {
	m := regextest.Compile(t, `/^GET /`, `/needle\d+/L`, `/hay.*stack/sH`, `/a.{70}b/`, `/\d/`).NewMatcher()
	payload, matches := bytes.Repeat([]byte("GET hay needle12 stack b"), 200), 0
	allocations := testing.AllocsPerRun(5, func() {
		m.Match(payload[1:14])
		m.Each(payload, func(regex.Event) bool { matches++; return true })
	})
	if allocations != 0 || matches == 0 {
		t.Errorf("%v allocations for %d matches", allocations, matches)
	}
}
