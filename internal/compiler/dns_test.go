package compiler_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/baleen-xdp/baleen/internal/compiler"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

const dnsRules = `
rules:
  - {name: both, match: dns type aaaa and dns name @second, action: drop}
  - {name: first, match: dns name @first, action: drop}
  - {name: second, match: dns name @second, action: drop}
  - {name: types, match: dns type (0 or any or 65535), action: drop}
`

// dnsCase is a policy with two lists, and frames with the rule that must drop each, if any.
type dnsCase struct {
	text   string
	frames [][]byte
	rules  []string
}

func dnsQuery(labels []string, kind uint16) []byte {
	message := []byte{0x12, 0x34, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0}
	for _, label := range labels {
		message = append(append(message, byte(len(label))), label...)
	}
	return append(message, 0, byte(kind>>8), byte(kind), 0, 1)
}

// refQuestion is the plain reading of RFC 1035.
func refQuestion(message []byte) (labels []string, kind int, ok bool) {
	if len(message) < 12 || refWord(message, 4) == 0 {
		return nil, 0, false
	}
	rest := message[12:]
	for len(rest) > 0 && rest[0] != 0 {
		size := int(rest[0])
		if size > 63 || size >= len(rest) {
			return nil, 0, false
		}
		labels, rest = append(labels, string(rest[1:1+size])), rest[1+size:]
	}
	if len(rest) < 5 || len(message)-12-len(rest) >= 255 {
		return nil, 0, false
	}
	return labels, refWord(rest, 1), true
}

func refCovers(list, labels []string) bool {
	same := func(listed, asked string) bool { return len(listed) == len(asked) && strings.EqualFold(listed, asked) }
	return slices.ContainsFunc(list, func(entry string) bool {
		listed := strings.Split(strings.TrimSuffix(entry, "."), ".")
		if listed[0] == "*" {
			return len(labels) >= len(listed) && slices.EqualFunc(listed[1:], labels[len(labels)-len(listed)+1:], same)
		}
		return slices.EqualFunc(listed, labels, same)
	})
}

func refDNSRule(first, second []string, message []byte) string {
	labels, kind, ok := refQuestion(message)
	switch {
	case !ok:
	case kind == 28 && refCovers(second, labels):
		return "both"
	case refCovers(first, labels):
		return "first"
	case refCovers(second, labels):
		return "second"
	case kind == 0 || kind == 255 || kind == 65535:
		return "types"
	}
	return ""
}

// newDNSCase varies with its round whether the lists have wildcards, and the longest names.
func newDNSCase(rng *rand.Rand, round, frames int) dnsCase {
	pick := func(choices ...string) string { return choices[rng.IntN(len(choices))] }
	entry := func() string {
		name := strings.Join(manyOf(1+rng.IntN(3), func() string { return pick("a", "b", "Z", "ab", "a-z", "_x9", "example") }), ".")
		if round%2 == 0 && rng.IntN(4) == 0 {
			name = "*." + name
		}
		return name + pick("", ".")
	}
	first, second := manyOf(1+rng.IntN(20), entry), manyOf(1+rng.IntN(20), entry)
	if round%4 < 2 {
		first = append(first, strings.Repeat("x.", 126)+"y", strings.Repeat(strings.Repeat("k", 63)+".", 3)+strings.Repeat("m", 61))
	}
	if round%4 == 0 {
		second = append(second, "*."+strings.Repeat("x.", 125)+"w")
	}
	c := dnsCase{text: fmt.Sprintf("version: 1\nnames: {first: ['%s'], second: ['%s']}%s", strings.Join(first, "', '"), strings.Join(second, "', '"), dnsRules)}
	all, wrappings := slices.Concat(first, second), everyWrapping()
	for range frames {
		name := pick(pick(all...), pick(all...), entry())
		labels := strings.Split(strings.TrimSuffix(pick(name, strings.ToUpper(name)), "."), ".")
		switch rng.IntN(10) {
		case 0:
			labels = labels[1:]
		case 1:
			labels = slices.Insert(labels, 0, pick("a", "\x00", "\xc0\x0c", strings.Repeat("q", 63), strings.Repeat("q", 64)))
		case 2:
			labels = slices.Concat(slices.Repeat([]string{"x"}, 118+rng.IntN(10)), labels)
		case 3:
			if len(labels) > 1 {
				labels = slices.Replace(labels, 0, 2, labels[0]+pick(".", string(rune(len(labels[1]))))+labels[1])
			}
		}
		message := dnsQuery(labels, []uint16{1, 1, 28, 0, 255, 65535, 0xff00}[rng.IntN(7)])
		switch rng.IntN(10) {
		case 0:
			message = message[:rng.IntN(len(message))]
		case 1:
			message = message[:len(message)-1]
		case 2, 3:
			message[rng.IntN(len(message))] ^= []byte{1, 0x20, 0x40, 0x80, 0xc0}[rng.IntN(5)]
		case 4:
			message = append(message, make([]byte, rng.IntN(400))...)
		}
		layers := wrappings[rng.IntN(len(wrappings))]
		if rng.IntN(20) == 0 {
			c.frames, c.rules = append(c.frames, layers.TCP(53, testbed.ACK, message)), append(c.rules, "")
			continue
		}
		// Padding must not complete a question that is cut short.
		frame := append(layers.UDP(53, message), make([]byte, 8*rng.IntN(2))...)
		c.frames, c.rules = append(c.frames, frame), append(c.rules, refDNSRule(first, second, message))
	}
	return c
}

func (c dnsCase) check(t *testing.T, labels []verdict.Label, judge func([]byte) verdict.Decision) {
	t.Helper()
	seen := map[string]bool{}
	for i, frame := range c.frames {
		got := ""
		if label := labels[judge(frame).Counter()]; label.Verdict == verdict.Drop {
			got = label.Rule
		}
		if seen[got] = true; got != c.rules[i] {
			t.Fatalf("frame %x is dropped by %q, want %q\n%s", frame, got, c.rules[i], c.text)
		}
	}
	if len(seen) < 3 {
		t.Errorf("only %v decided", seen)
	}
}

func TestDNSQuestionsAgreeWithTheReference(t *testing.T) {
	rng := testbed.Rand(t)
	for round := range testbed.Rounds(40) {
		c := newDNSCase(rng, round, 1000)
		s := newSubject(t, c.text)
		c.check(t, s.labels, s.judge.Judge)
	}
}

func TestDNSQuestionsStayWithinTheirCost(t *testing.T) {
	rng := testbed.Rand(t)
	for round := range 4 {
		c := newDNSCase(rng, round, 500)
		program, machine := interpretEBPF(t, c.text, compiler.Report)
		bound, err := program.Cost(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		most := 0
		c.check(t, program.Labels, func(frame []byte) verdict.Decision {
			result, cost := machine.Run(frame)
			most = max(most, cost)
			return verdict.Decision(result)
		})
		if t.Logf("found %d of %d", most, bound.Instructions); most > bound.Instructions {
			t.Error("a frame costs more than the bound")
		}
	}
}

func TestEmptyListOfNamesMatchesNothing(t *testing.T) {
	s := newSubject(t, "version: 1\nnames: {none: []}\nrules: [{name: r, match: not dns name @none, action: drop}]")
	if !s.drops(testbed.Layers{}.UDP(53, dnsQuery([]string{"a"}, 1))) {
		t.Error("the name is found")
	}
}
