package learn

import (
	"bytes"
	"math"
	"slices"
	"strings"

	"github.com/baleen-xdp/baleen/internal/regex"
)

// maxTokens is as far as a template goes.
const maxTokens = 24

// tokens cuts the start of a payload into words of letters and digits, and single other bytes.
func tokens(payload []byte) (cut [][]byte, whole bool) {
	for len(payload) > 0 && len(cut) < maxTokens {
		size := 1
		for alphanumeric.members[payload[0]] && size < len(payload) && alphanumeric.members[payload[size]] {
			size++
		}
		cut, payload = append(cut, payload[:size]), payload[size:]
	}
	return cut, len(payload) == 0
}

// skeleton is what a payload has in common with all others from its template: everything but its words.
func skeleton(p *packet) string {
	var text strings.Builder
	cut, whole := tokens(p.payload)
	for _, token := range cut {
		if alphanumeric.members[token[0]] {
			text.WriteByte('w')
		} else {
			text.WriteByte(token[0])
		}
	}
	if whole {
		text.WriteString("end")
	}
	return text.String()
}

// templateTests returns tests for the most common texts that differ only in their words.
func templateTests(packets []*packet) (tests []*test) {
	const templates = 3
	packets = filter(subsample(packets, 1500), func(p *packet) bool { return len(p.payload) > 0 })
	for range templates {
		form, count := mostCommon(packets, skeleton)
		if count < minCovered {
			break
		}
		fits := func(p *packet) bool { return skeleton(p) == form }
		if strings.Contains(strings.TrimSuffix(form, "end"), "w") {
			tests = append(tests, regexTest(template(filter(packets, fits)), content))
		}
		packets = filter(packets, func(p *packet) bool { return !fits(p) })
	}
	return tests
}

func template(packets []*packet) string {
	var columns [maxTokens][][]byte
	whole := false
	for _, p := range packets {
		var cut [][]byte
		cut, whole = tokens(p.payload)
		for i, token := range cut {
			columns[i] = append(columns[i], token)
		}
	}
	text := "^"
	for _, column := range columns {
		if column != nil {
			text += wordPattern(column)
		}
	}
	if whole {
		text += `\z`
	}
	return text
}

// wordPattern describes the words that stand in one place of a template. It disregards a few, which may be of normal packets.
func wordPattern(words [][]byte) string {
	mostly := func(holds func([]byte) bool) bool {
		return share(len(slices.DeleteFunc(slices.Clone(words), holds)), len(words)) <= 1-nearlyAll
	}
	usual := words[len(words)/2]
	if mostly(func(word []byte) bool { return bytes.Equal(word, usual) }) {
		return join(literalAtoms(usual))
	}
	c := classes[slices.IndexFunc(classes, func(c class) bool { return mostly(c.holds) })]
	if mostly(func(word []byte) bool { return len(word) == len(usual) }) {
		return repeat(c.atom, len(usual), len(usual))
	}
	shortest := math.MaxInt
	for _, word := range words {
		if c.holds(word) {
			shortest = min(shortest, len(word))
		}
	}
	if c.atom == classes[0].atom { // a random number can have any few digits
		shortest = 1
	}
	return repeat(c.atom, shortest, unbounded)
}

// runTests returns tests for runs of a class that are far longer than any in normal traffic, given the longest of each there.
func runTests(packets []*packet, normal []int) (tests []*test) {
	const longestWanted = 64
	packets = subsample(packets, 400)
	for i, c := range classes {
		var lengths []int
		for _, p := range packets {
			if length := c.longestRun(p.payload); length > normal[i]+normal[i]/4+1 {
				lengths = append(lengths, length)
			}
		}
		if len(lengths) > len(packets)/20 {
			length := min(slices.Min(lengths), max(longestWanted, 2*normal[i]))
			tests = append(tests, &test{
				text: payloadMatches(repeat(c.atom, length, length), ""), tier: shape,
				holds: func(p *packet) bool { return c.longestRun(p.payload) >= length },
			})
		}
	}
	return tests
}

func longestRuns(packets []*packet) []int {
	longest := make([]int, len(classes))
	for _, p := range packets {
		for i, c := range classes {
			longest[i] = max(longest[i], c.longestRun(p.payload))
		}
	}
	return longest
}

// regexTest returns nil for a regex that is past a limit of the compiler.
func regexTest(text string, t tier) *test {
	pattern, _, err := regex.ParseLine("/" + text + "/")
	if err != nil {
		return nil
	}
	db, err := regex.Compile([]regex.Pattern{pattern})
	if err != nil {
		return nil
	}
	matcher := db.NewMatcher()
	return &test{text: payloadMatches(text, ""), tier: t, holds: func(p *packet) bool { return p.payload != nil && matcher.Match(p.payload) }}
}
