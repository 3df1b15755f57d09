package regex_test

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/baleen-xdp/baleen/internal/regex"
	"github.com/baleen-xdp/baleen/internal/regex/regextest"
	"github.com/baleen-xdp/baleen/internal/source"
	"github.com/baleen-xdp/baleen/internal/testbed"
)

// agree checks the plan, and the linear engine alone, against an oracle's answer.
func agree(t *testing.T, db *regex.Database, m *regex.Matcher, lines []string, payload []byte, want bool) {
	t.Helper()
	if planned, linear := m.Match(payload), regextest.Linear(db, payload); planned != want || linear != want {
		t.Errorf("%q on %.300q: the plan says %v, the linear engine %v, the oracle %v", lines[:min(len(lines), 6)], payload, planned, linear, want)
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
			want := peer.Match(payload)
			agree(t, db, m, lines, payload, want)
			if compared++; want {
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

// linesOf returns the lines of shared files, without blank ones and comments.
func linesOf(t *testing.T, folder, glob string) (lines []string) {
	t.Helper()
	names, _ := filepath.Glob(filepath.Join(testbed.Shared(t, folder), glob))
	for _, name := range names {
		data, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		for line := range strings.SplitSeq(string(data), "\n") {
			if line != "" && line[0] != '#' {
				lines = append(lines, line)
			}
		}
	}
	return lines
}

var (
	corpusLine   = regexp.MustCompile(`(?s)^(\d+)(?:="(.*)":[\d, ]*|:(.*))$`)
	corpusEscape = regexp.MustCompile(`\\(x[[:xdigit:]]{2}|.)`)
)

// corpus returns the inputs for each pattern id.
func corpus(lines []string) map[string][][]byte {
	inputs := map[string][][]byte{}
	for _, line := range lines {
		if found := corpusLine.FindStringSubmatch(line); found != nil {
			inputs[found[1]] = append(inputs[found[1]], corpusEscape.ReplaceAllFunc([]byte(found[2]+found[3]), unescape))
		}
	}
	return inputs
}

func unescape(escape []byte) []byte {
	if value, err := strconv.ParseUint(string(escape[2:]), 16, 8); err == nil {
		return []byte{byte(value)}
	}
	if i := strings.IndexByte("0aefnvrt", escape[1]); i >= 0 {
		return []byte{"\x00\a\x1b\f\n\v\r\t"[i]}
	}
	return escape[1:]
}

// refusedByName reports whether err says which construct is missing, and what to do.
func refusedByName(err error) bool {
	fault, isFault := errors.AsType[*source.Fault](err)
	return isFault && strings.Contains(fault.Message, "not supported") && fault.Hint != ""
}

func TestHyperscanSuite(t *testing.T) {
	rng, peer := testbed.Rand(t), regextest.NewHyperscan(t)
	inputs := corpus(linesOf(t, "data/regex/corpora", "*.txt"))
	agreed, refused := 0, 0
	for _, line := range linesOf(t, "data/regex/pcre", "*.txt") {
		closing := strings.LastIndexByte(line, '/')
		line = line[:closing] + strings.ReplaceAll(line[closing:], "O", "") // a flag of their test tool
		_, _, err := regex.ParseLine(line)
		if refusedByName(err) {
			refused++
			continue
		}
		if peer.Compile(line) != nil {
			continue
		}
		if err != nil {
			t.Errorf("%s: %v", line, err)
			continue
		}
		id, _, _ := strings.Cut(line, ":")
		db, lines := regextest.Compile(t, line), []string{line}
		m := db.NewMatcher()
		for _, payload := range append(inputs[id], regextest.Payloads(rng, lines, 8)...) {
			agree(t, db, m, lines, payload, peer.Match(payload))
		}
		agreed++
	}
	if t.Logf("%d patterns compared, %d refused by name", agreed, refused); agreed < 500 {
		t.Error("too few patterns were compared")
	}
}

// TestRealSignatures runs each list in parts, since as a whole it matches nearly every input.
func TestRealSignatures(t *testing.T) {
	const perPart = 100
	rng := testbed.Rand(t)
	var inputs [][]byte
	for _, agent := range linesOf(t, "data/signatures/uap", "user-agents.txt") {
		inputs = append(inputs, []byte(agent))
	}
	examples := corpus(linesOf(t, "data/signatures/recog", "corpora.txt"))
	for _, name := range []string{"uap", "recog"} {
		t.Run(name, func(t *testing.T) {
			peer := regextest.NewHyperscan(t)
			var lines []string
			for _, line := range linesOf(t, "data/signatures/"+name, "patterns.txt") {
				if _, _, err := regex.ParseLine(line); err == nil {
					lines = append(lines, line)
				} else if !refusedByName(err) {
					t.Errorf("%s: %v", line, err)
				}
			}
			whole := regextest.Compile(t, lines...)
			t.Logf("%d patterns: %d searches, %d filters, %d triggers", len(lines), len(whole.Searches), len(whole.Filters), len(whole.Triggers))
			// Hyperscan takes long over these, so a run sees a few parts, and other seeds see the rest.
			for range 3 {
				part := lines[rng.IntN(len(lines)-perPart):][:perPart]
				if err := peer.Compile(part...); err != nil {
					t.Fatal(err)
				}
				payloads := regextest.Payloads(rng, part, 300)
				for _, line := range part {
					id, _, _ := strings.Cut(line, ":")
					payloads = append(append(payloads, examples[id]...), inputs[rng.IntN(len(inputs))])
				}
				db := regextest.Compile(t, part...)
				m, all := db.NewMatcher(), whole.NewMatcher()
				for _, payload := range payloads {
					want := peer.Match(payload)
					if agree(t, db, m, part, payload, want); want && !all.Match(payload) {
						t.Errorf("the whole list misses %q", payload)
					}
				}
			}
		})
	}
}
