package regextest

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/baleen-xdp/baleen/internal/regex"
	"github.com/baleen-xdp/baleen/internal/regex/bitstream"
	"github.com/baleen-xdp/baleen/internal/regex/syntax"
)

// Compile returns the database of lines that must be valid.
func Compile(t testing.TB, lines ...string) *regex.Database {
	t.Helper()
	patterns := make([]regex.Pattern, len(lines))
	for i, line := range lines {
		var err error
		if patterns[i], _, err = regex.ParseLine(line); err != nil {
			t.Fatalf("%s: %v", line, err)
		}
	}
	db, err := regex.Compile(patterns)
	check(t, err)
	return db
}

// AllPending returns a database that leaves every pattern undecided, on any payload.
func AllPending(t testing.TB, lines ...string) *regex.Database {
	t.Helper()
	db, undecided := Compile(t, lines...), Compile(t, `/x*/V{max_offset=1}`).Searches[0].Table
	db.Prefilters, db.Searches = nil, nil
	for i := range lines {
		db.Searches = append(db.Searches, regex.Search{Table: undecided, Patterns: []int{i}, Lead: regex.LongReach})
	}
	return db
}

// Linear reports whether any pattern matches, by the NFA alone.
func Linear(db *regex.Database, payload []byte) bool {
	for _, bitNFA := range db.NFAs {
		if bitNFA.Match(payload, make([]uint64, 2*bitNFA.Words)) {
			return true
		}
	}
	return false
}

// LinearEvents lists every match, by the NFA alone.
func LinearEvents(db *regex.Database, payload []byte) []regex.Event {
	var hits []regex.Hit
	for pattern := range db.NFAs {
		hits = db.AppendHits(hits, pattern, payload)
	}
	return db.Events(hits)
}

// LineWithOptions is Line with, at random, flag H or L and parameters.
func LineWithOptions(rng *rand.Rand) string {
	low := 1 + rng.IntN(30)
	return Line(rng) + pick(rng, "", "", "H", "L") + pick(rng, "", "",
		fmt.Sprintf("{min_offset=%d}", low), fmt.Sprintf("{max_offset=%d}", 4*low), fmt.Sprintf("{min_length=%d}", low),
		fmt.Sprintf("{min_offset=%d,max_offset=%d,min_length=%d}", low, 40+low, 1+rng.IntN(20)))
}

func pick[T any](rng *rand.Rand, from ...T) T { return from[rng.IntN(len(from))] }

// Text returns size bytes of an alphabet.
func Text(rng *rand.Rand, alphabet string, size int) []byte {
	text := make([]byte, size)
	for i := range text {
		text[i] = alphabet[rng.IntN(len(alphabet))]
	}
	return text
}

// Line returns a random valid pattern. Few letters make near misses common, and long literals bring in the prefilters.
func Line(rng *rand.Rand) string {
	for {
		line := fmt.Sprintf("/%s%s%s/%s",
			pick(rng, "", "", "", "", "", "^", `\A`, `\b`, `\B`, `(?:^|-)`), sequence(rng, 2),
			pick(rng, "", "", "", "", "", "$", `\z`, `\Z`, `\b`, `(?:$|-)`), pick(rng, "", "", "i", "s", "m", "is", "sm"))
		if _, _, err := regex.ParseLine(line); err == nil {
			return line
		}
	}
}

func sequence(rng *rand.Rand, depth int) string {
	var text strings.Builder
	for range 1 + rng.IntN(4) {
		switch roll := rng.IntN(20); {
		case roll < 7:
			text.Write(Text(rng, "xyzXQ7_", pick(rng, 1, 2, 3, 4, 5, 7, 10, 22)))
		case roll < 10 && depth > 0:
			fmt.Fprintf(&text, "%s%s|%s)%s", pick(rng, "(", "(?:", "(?i:", "(?-s:", "(?:|"),
				sequence(rng, depth-1), sequence(rng, 0), pick(rng, "", "", "", "?", "*", "+", "{2}", "{0,2}"))
		case roll == 10:
			text.WriteString(pick(rng, `\b`, `\B`, `\b`, `(?m:$)\n`, `\n(?m:^)`, `$\n`))
		default:
			text.WriteString(pick(rng, ".", ".", "x", "[xy]", "[^x]", `\d`, `\w`, `\W`, `\s`, `\n`, `\x00`, `\xfe`, "[[:upper:]]", "-"))
			text.WriteString(pick(rng, "", "", "", "", "?", "*", "+", "*?", "{3}", "{2,}", "{1,5}", "{0,20}", "{17}", "{0,70}"))
		}
	}
	return text.String()
}

// filler is what surrounds a sample.
const filler = "xxyyzXQ7_- \n\x00\xfe"

// Payloads returns matches of the patterns and near misses, at any alignment and at both ends.
func Payloads(rng *rand.Rand, lines []string, count int) [][]byte {
	payloads := [][]byte{{}, {'\n'}}
	for len(payloads) < count {
		var middle []byte
		for range pick(rng, 1, 1, 1, 2, 12) {
			piece := Sample(rng, pick(rng, lines...))
			if len(piece) > 0 && (middle != nil || rng.IntN(2) == 0) {
				i := rng.IntN(len(piece))
				piece = slices.Replace(piece, i, i+1, Text(rng, filler, rng.IntN(3))...)
			}
			middle = append(middle, piece...)
		}
		padding := func() []byte {
			return Text(rng, pick(rng, filler, "~", "\n"), pick(rng, 0, 0, 0, 1, rng.IntN(20), rng.IntN(150), rng.IntN(1000)))
		}
		payloads = append(payloads, slices.Concat(padding(), middle, padding()))
	}
	return payloads
}

// AtEdges returns payloads that end in a sample, at lengths where a row gains a word or is full.
func AtEdges(rng *rand.Rand, line string) (payloads [][]byte) {
	for _, size := range []int{bitstream.MaxLength, bitstream.MaxLength + 1, 64*(1+rng.IntN(8)) + rng.IntN(3) - 1, 255, 256} {
		payload := append(Text(rng, pick(rng, filler, "~"), size), Sample(rng, line)...)
		payloads = append(payloads, payload[len(payload)-size:])
	}
	return payloads
}

// Sample returns a text that a valid pattern matches, if its assertions happen to hold.
func Sample(rng *rand.Rand, line string) []byte {
	open, closing := strings.IndexByte(line, '/'), strings.LastIndexByte(line, '/')
	var flags syntax.Flags
	letters, _, _ := strings.Cut(line[closing:], "{")
	for _, letter := range []byte(letters) {
		if flags |= syntax.FlagOf(letter); letter == '8' {
			flags |= syntax.UTF8
		}
	}
	tree, _, err := syntax.Parse(line[open+1:closing], flags)
	if err != nil {
		panic(err)
	}
	return appendSample(rng, nil, tree)
}

func appendSample(rng *rand.Rand, text []byte, node syntax.Node) []byte {
	switch node := node.(type) {
	case *syntax.Bytes:
		if b := filler[rng.IntN(len(filler))]; node.Set.Has(b) && node.Set.Len() > 2 {
			return append(text, b)
		}
		if node.Set.Len() > 0 {
			return append(text, pick(rng, slices.Collect(node.Set.All())...))
		}
	case syntax.Concat:
		for _, part := range node {
			text = appendSample(rng, text, part)
		}
	case syntax.Alternate:
		return appendSample(rng, text, pick(rng, node...))
	case *syntax.Repeat:
		most := node.Max
		if _, single := node.Body.(*syntax.Bytes); most == syntax.Unbounded {
			if most = node.Min + 2; single && rng.IntN(8) == 0 {
				most += 2 * regex.LongReach
			}
		}
		for range pick(rng, node.Min, most, node.Min+rng.IntN(most-node.Min+1)) {
			text = appendSample(rng, text, node.Body)
		}
	}
	return text
}
