package regex_test

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/regex"
	"github.com/baleen-xdp/baleen/internal/regex/regextest"
	"github.com/baleen-xdp/baleen/internal/source"
)

// agree checks the plan, and the NFA alone, against an oracle's answer.
func agree(t *testing.T, db *regex.Database, m *regex.Matcher, lines []string, payload []byte, want bool) {
	t.Helper()
	if planned, linear := m.Match(payload), regextest.Linear(db, payload); planned != want || linear != want {
		t.Errorf("%q on %.300q: the plan says %v, the NFAs %v, the oracle %v", lines[:min(len(lines), 6)], payload, planned, linear, want)
	}
}

func TestRandomDatabasesAgreeWithHyperscan(t *testing.T) {
	rng, peer := testbed.Rand(t), regextest.NewHyperscan(t)
	compared, matched := 0, 0
	for round := 0; round < 120 && !t.Failed(); round++ {
		var lines []string
		for range []int{1, 1, 1, 2, 4}[round%5] {
			lines = append(lines, regextest.Line(rng))
		}
		if peer.Compile(lines...) != nil { // it refuses some anchors in the middle
			continue
		}
		db := regextest.Compile(t, lines...)
		m := db.NewMatcher()
		for _, payload := range regextest.Payloads(rng, lines, 50) {
			sameEvents(t, peer, db, lines, payload)
			if compared++; m.Match(payload) {
				matched++
			}
		}
	}
	if compared < 2000 || matched < compared/5 || matched > compared*4/5 {
		t.Errorf("a lopsided sample: %d of %d payloads match", matched, compared)
	}
}

func TestRandomPatternsAgreeWithGo(t *testing.T) {
	rng := testbed.Rand(t)
	for round := 0; round < 400 && !t.Failed(); round++ {
		line := strings.ReplaceAll(regextest.Line(rng), `\xfe`, `\x7f`)
		closing := strings.LastIndexByte(line, '/')
		peer, err := regexp.Compile("(?" + line[closing+1:] + ":" + line[1:closing] + ")")
		if err != nil { // \Z
			continue
		}
		lines := []string{line}
		db := regextest.Compile(t, line)
		m := db.NewMatcher()
		for _, payload := range regextest.Payloads(rng, lines, 25) {
			// Go reads UTF-8, leaves \v out of \s, and has no rule for a last newline.
			for i := range payload {
				if payload[i] &= 0x7f; payload[i] == '\v' || payload[i] == '\n' && i == len(payload)-1 {
					payload[i] = ' '
				}
			}
			agree(t, db, m, lines, payload, peer.Match(payload))
		}
	}
}

// refusedByName reports whether err says which construct is missing, and what to do.
func refusedByName(err error) bool {
	fault, isFault := errors.AsType[*source.Fault](err)
	return isFault && strings.Contains(fault.Message, "not supported") && fault.Hint != ""
}

// sameEvents checks the NFA's matches, and the plan's verdict, against Hyperscan.
func sameEvents(t *testing.T, peer *regextest.Hyperscan, db *regex.Database, lines []string, payload []byte) {
	t.Helper()
	got, want := regextest.LinearEvents(db, payload), peer.Events(payload)
	if verdict := db.NewMatcher().Match(payload); !slices.Equal(got, want) || verdict != (want != nil) {
		t.Errorf("%q on %.300q: got %v and %.200s, want %.200s", lines, payload, verdict, fmt.Sprint(got), fmt.Sprint(want))
	}
}

func TestFlagsAndParametersAgreeWithHyperscan(t *testing.T) {
	rng, peer := testbed.Rand(t), regextest.NewHyperscan(t)
	for round := 0; round < 100 && !t.Failed(); round++ {
		// With H, Hyperscan may report any one match.
		lines := []string{strings.ReplaceAll(regextest.LineWithOptions(rng), "H", "")}
		if peer.Compile(lines...) == nil {
			db := regextest.Compile(t, lines...)
			for _, payload := range regextest.Payloads(rng, lines, 30) {
				sameEvents(t, peer, db, lines, payload)
			}
		}
	}
}

func TestPatternsThatShareAnID(t *testing.T) {
	peer := regextest.NewHyperscan(t)
	for _, lines := range [][]string{{`1:/ab/`, `1:/b+/`, `2:/b/`}, {`1:/bb/H`, `1:/ab/H`, `2:/b/H`}, {`1:/ab/L`, `1:/b+/L`}} {
		if err := peer.Compile(lines...); err != nil {
			t.Fatal(err)
		}
		sameEvents(t, peer, regextest.Compile(t, lines...), lines, []byte("xabbb ab"))
	}
}

func TestUTF8AgreesWithHyperscan(t *testing.T) {
	rng, peer := testbed.Rand(t), regextest.NewHyperscan(t)
	letters := []rune("aAkKsS_1 \n\u0085\u00a0éÉÿŸſ\u07ff\u0800σςΣ\u2003\u2028\u212a空\uffff\U00010000\U00010400\U00010428\U0010ffff")
	for _, text := range strings.Fields(`. .{2} ^.+$ k s é σ \x{10400} \xff [^é] [^k] [a-z] [é-σ] [^\x{7ff}-\x{10000}] \w \W [\w] [^\W] \s \h \H \v
		[[:lower:]] [[:^upper:]] \p{Lu} \P{Ll} [^\p{Lu}] \p{L&} \p{Greek} \p{Xwd} \p{Xsp} \p{Xps} \pZ \p{^Any}|a \Qé\E+ \é \b \B \B. .\B \B|é é* é?\B (*UTF8)é+`) {
		for _, flags := range []string{"8V", "8Vi", "V", "Vi"} {
			lines := []string{"/" + text + "/" + flags}
			if peer.Compile(lines...) != nil {
				continue
			}
			rng.Shuffle(len(letters), func(i, j int) { letters[i], letters[j] = letters[j], letters[i] })
			sameEvents(t, peer, regextest.Compile(t, lines...), lines, []byte(string(letters)))
		}
	}
}

func TestBackwardNFAFindsTheLeftmostStart(t *testing.T) {
	db := regextest.Compile(t, `/\bfo+.*bar/L`)
	payload := []byte("xfoo foo foo bar")
	want := regextest.LinearEvents(db, payload)
	slices.Reverse(payload)
	var start int
	db.Reports[0].Backward.Ends(payload, make([]uint64, 2), func(end int) bool {
		start = len(payload) - end
		return true
	})
	if len(want) != 1 || want[0].Start != 5 || start != 5 {
		t.Errorf("forwards %v, backwards %d", want, start)
	}
}

func TestHyperscanSuite(t *testing.T) {
	cases := regextest.Suite(t)
	for _, c := range cases {
		if _, _, err := regex.ParseLine(c.Line); err != nil {
			t.Errorf("%s: %v", c.Line, err)
			continue
		}
		db := regextest.Compile(t, c.Line)
		m := db.NewMatcher()
		for _, input := range c.Inputs {
			got := regextest.Ends(regextest.LinearEvents(db, input.Data), c.ID)
			if verdict := m.Match(input.Data); !slices.Equal(got, input.Ends) || verdict != (got != nil) {
				t.Errorf("%s on %.100q: got %v and %.100s, want %.100s", c.Line, input.Data, verdict, fmt.Sprint(got), fmt.Sprint(input.Ends))
			}
		}
	}
	if t.Log(len(cases), "patterns"); len(cases) < 1000 {
		t.Error("too few patterns were compared")
	}
}

// TestRealSignatures sees a few parts of each list, since Hyperscan takes long over them. Other seeds see the rest.
func TestRealSignatures(t *testing.T) {
	const perPart = 100
	rng, peer := testbed.Rand(t), regextest.NewHyperscan(t)
	for _, name := range []string{"uap", "recog"} {
		lines, inputs := regextest.Signatures(t, name)
		part := lines[rng.IntN(len(lines)-perPart):][:perPart]
		if err := peer.Compile(part...); err != nil {
			t.Fatal(err)
		}
		db, payloads := regextest.Compile(t, part...), regextest.Payloads(rng, part, 200)
		for range 200 {
			payloads = append(payloads, inputs[rng.IntN(len(inputs))])
		}
		for _, payload := range payloads {
			if utf8.Valid(payload) { // as flag 8 needs
				sameEvents(t, peer, db, part[:1], payload)
			}
		}
	}
}
