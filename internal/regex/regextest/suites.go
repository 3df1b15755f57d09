package regextest

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/regex"
)

// A Case is a pattern of Hyperscan's test suite.
type Case struct {
	Line   string
	ID     uint32
	Inputs []Input
}

// An Input comes with the ends that Hyperscan 5.4.0 reports in it.
type Input struct {
	Data []byte
	Ends []int
}

// Suite returns the patterns that Hyperscan compiles, but for those that ask for a mode which Baleen lacks.
func Suite(t testing.TB) (cases []Case) {
	t.Helper()
	inputs, files := map[string][]Input{}, map[string][]string{}
	for _, row := range linesOf(t, "regex", "hyperscan-5.4.0-results.tsv")[1:] {
		fields := strings.Split(row, "\t")
		id, file := fields[0], fields[1]
		if files[file] == nil {
			data, err := os.ReadFile(testbed.Data(t, "regex/corpora/"+file))
			check(t, err)
			files[file] = strings.Split(string(data), "\n")
		}
		input := Input{Data: corpusData(files[file][number(t, fields[2])-1])}
		for end := range strings.FieldsFuncSeq(fields[3], func(c rune) bool { return c == ',' }) {
			input.Ends = append(input.Ends, number(t, end))
		}
		inputs[id] = append(inputs[id], input)
	}
	for _, line := range linesOf(t, "regex/pcre", "*.txt") {
		id, _, _ := strings.Cut(line, ":")
		closing := strings.LastIndexByte(line, '/')
		options := strings.ReplaceAll(line[closing:], "O", "") // a flag of their test tool
		if inputs[id] != nil && !lacking.MatchString(options) && !strings.Contains(line, "(*UCP)") && id != reclassified {
			cases = append(cases, Case{line[:closing] + options, uint32(number(t, id)), inputs[id]})
		}
	}
	return cases
}

// reclassified seeks \p{Mn} in a text with U+1885, which became a mark after the Unicode that Hyperscan knows.
const reclassified = "88018"

var lacking = regexp.MustCompile(`[WPCQ]|_distance`)

// Ends returns where the events with an id end.
func Ends(events []regex.Event, id uint32) (ends []int) {
	for _, event := range events {
		if event.ID == id {
			ends = append(ends, event.End)
		}
	}
	return ends
}

// Signatures returns the real patterns of "uap" or "recog", and real inputs for them.
func Signatures(t testing.TB, name string) (lines []string, inputs [][]byte) {
	t.Helper()
	folder := "signatures/" + name
	for _, agent := range linesOf(t, folder, "user-agents.txt") {
		inputs = append(inputs, []byte(agent))
	}
	for _, line := range linesOf(t, folder, "corpora.txt") {
		inputs = append(inputs, corpusData(line))
	}
	return slices.DeleteFunc(linesOf(t, folder, "patterns.txt"), func(line string) bool {
		return lacking.MatchString(line[strings.LastIndexByte(line, '/'):])
	}), inputs
}

func number(t testing.TB, text string) int {
	n, err := strconv.Atoi(text)
	check(t, err)
	return n
}

// linesOf returns the lines of files of the public data, without blank ones and comments.
func linesOf(t testing.TB, folder, glob string) (lines []string) {
	t.Helper()
	names, _ := filepath.Glob(filepath.Join(testbed.Data(t, folder), glob))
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

func corpusData(line string) []byte {
	found := corpusLine.FindStringSubmatch(line)
	return corpusEscape.ReplaceAllFunc([]byte(found[2]+found[3]), unescape)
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
