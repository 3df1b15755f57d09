package regex_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/regex"
	"github.com/baleen-xdp/baleen/internal/regex/regextest"
	"github.com/baleen-xdp/baleen/internal/source"
)

func TestParseLineReadsIDs(t *testing.T) {
	for line, want := range map[string]regex.Pattern{"101:/a/b/i": {ID: 101, HasID: true}, "0:/a/": {HasID: true}, "/a/H": {}} {
		got, warnings, err := regex.ParseLine(line)
		if err != nil || len(warnings) > 0 || got.ID != want.ID || got.HasID != want.HasID || got.Line != line {
			t.Errorf("%s: got %+v, %v, %v", line, got, warnings, err)
		}
	}
}

type complaint struct{ line, blamed, message string }

func (c complaint) check(t *testing.T, fault *source.Fault) {
	t.Helper()
	if fault == nil {
		t.Errorf("%.60s: no complaint", c.line)
	} else if blamed := c.line[fault.Start:fault.End]; blamed != c.blamed || !strings.Contains(fault.Message, c.message) || fault.Hint == "" {
		t.Errorf("%.60s: blames %.60q with %q, hint %q", c.line, blamed, fault.Message, fault.Hint)
	}
}

func TestParseLineFaults(t *testing.T) {
	for _, c := range []complaint{
		{`foo`, `foo`, "two slashes"},
		{`1:/foo`, `1:/foo`, "two slashes"},
		{`x:/a/`, `x:`, "an id"},
		{`4294967296:/a/`, `4294967296:`, "an id"},
		{`/a/I`, `I`, "unknown regex flag"},
		{`/a/8W`, `W`, "not supported"},
		{`/(*UTF8)(*UCP)a/`, `(*UCP`, "not supported"},
		{`/a(*UTF8)/`, `(*UTF`, "not supported"},
		{"/a\xff/8", "\xff", "not valid UTF-8"},
		{`/\x{d800}/8`, `\x{d800}`, "not a Unicode character"},
		{`/a/{min_offset=1,edit_distance=1}`, `edit_distance=1`, "not supported"},
		{`/a/{offset=1}`, `offset=1`, "unknown parameter"},
		{`/a/{max_offset=-1}`, `max_offset=-1`, "needs a number"},
		{`/a/{max_offset=1}i`, `{max_offset=1}i`, "do not end in }"},
		{`/a/{min_offset=2,max_offset=1}`, `{min_offset=2,max_offset=1}`, "no match"},
		{`7:/a*/`, `/a*/`, "empty buffer"},
		{`//`, `//`, "empty buffer"},
		{`12:/a(b/`, `(`, "never closed"},
		{`/a)/`, `)`, "closes no group"},
		{`/a[b/`, `[`, "never closed"},
		{`/a(?#b/`, `(?#b`, "never closed"},
		{`/*a/`, `*`, "nothing before"},
		{`/a(?i)+/`, `+`, "nothing before"},
		{`/^*a/`, `*`, "cannot be repeated"},
		{`/a{3,2}/`, `{3,2}`, "wrong way round"},
		{`/a{32768}/`, `{32768}`, "32767"},
		{`/a{1,99999999999999999999}/`, `{1,99999999999999999999}`, "32767"},
		{`/a++/`, `++`, "possessive"},
		{`/[z-a]/`, `z-a`, "wrong way round"},
		{`/[a-\d]/`, `a-\d`, "end in a class"},
		{`/[:alpha:]/`, `[:alpha:]`, "inside brackets"},
		{`/[[:alfa:]]/`, `[:alfa:]`, "unknown POSIX class"},
		{`/[[.a.]]/`, `[.a.]`, "collating"},
		{`/(a)\1/`, `\1`, "back-reference"},
		{`/a(?=b)/`, `(?=`, "look-ahead"},
		{`/(?<!a)b/`, `(?<!`, "look-behind"},
		{`/(a)(?1)/`, `(?1`, "subroutine"},
		{`/(?U)a/`, `U`, "inline flag"},
		{`/\p{Elvish}/`, `\p{Elvish}`, "Unicode property"},
		{"/" + strings.Repeat(`\pL`, 5000) + "/8", `\pL`, "262144 ranges"},
		{`/\x{100}/`, `\x{100}`, "does not fit"},
		{`/\400/`, `\400`, "does not fit"},
		{`/\x{g}/`, `\x{`, "number in braces"},
		{`/a\/`, `\`, "ends in a backslash"},
		{`/a\c/`, `\c`, "ASCII"},
		{"/" + strings.Repeat("(", 251) + "a" + strings.Repeat(")", 251) + "/", "(", "250"},
		{"/a" + strings.Repeat("{1}", 300) + "/", "{1}", "250"},
		{"/" + strings.Repeat("a", 16000) + "b/", "b", "16000"},
	} {
		_, _, err := regex.ParseLine(c.line)
		fault, _ := errors.AsType[*source.Fault](err)
		c.check(t, fault)
	}
}

func TestRefuseSerialized(t *testing.T) {
	if !refusedByName(regex.RefuseSerialized([]byte("\xdb\xdb\xdb\xdb\x00\x00\x04\x05"))) || regex.RefuseSerialized([]byte("/\xdb/")) != nil {
		t.Error("only a serialized database must be refused")
	}
}

func TestParseLineWarnings(t *testing.T) {
	for _, c := range []complaint{
		{`1:/a{3.10}/`, `{3.10}`, "not a repeat"},
		{`/a{,3}/`, `{,3}`, "not a repeat"},
		{`/a{1, 3}/`, `{1, 3}`, "not a repeat"},
		{`/\yes/`, `\y`, "no meaning"},
		{`/\xg/`, `\x`, "no digits"},
		{`/^a*/`, `/^a*/`, "every payload"},
	} {
		if _, warnings, err := regex.ParseLine(c.line); err != nil || len(warnings) != 1 {
			t.Errorf("%s: got %v, %v", c.line, warnings, err)
		} else {
			c.check(t, warnings[0])
		}
	}
}

// TestOddSpellings strings together pieces of syntax at random, and holds the parser to Hyperscan's reading.
func TestOddSpellings(t *testing.T) {
	pieces := strings.Fields(`a a B 1 8 - - ] ] [ [ [^ ^ $ ( ) ) | ? * + {2} {1,} { } , . \ \Q \E \x \x4 \x{41} \0 \12 \101 \o{101} \cA \ca
		\b \d \D \h \v \V \s \e \C \- \] (?i) (?-i) (?i: (?x) (?s) (?m) (?#a) (?<n> # : [:upper:] [:^lower:] [:punct:] ` + "\xe9")
	pieces = append(pieces, " ", "\n")
	rng, peer := testbed.Rand(t), regextest.NewHyperscan(t)
	for range 2500 {
		line := "/"
		for range 1 + rng.IntN(6) {
			line += pieces[rng.IntN(len(pieces))]
		}
		line += "/"
		_, _, err := regex.ParseLine(line)
		refusal := peer.Compile(line)
		switch {
		case refusal != nil:
			if err == nil && strings.Contains(refusal.Error(), "empty buffer") {
				t.Errorf("%q is taken; %v", line, refusal)
			}
		case err != nil:
			if !refusedByName(err) {
				t.Errorf("%q: %v", line, err)
			}
		default:
			db, lines := regextest.Compile(t, line), []string{line}
			payloads := regextest.Payloads(rng, lines, 12)
			for range 12 {
				payloads = append(payloads, regextest.Text(rng, "aAbB18-]^ \n\x01", 1+rng.IntN(3)))
			}
			for _, payload := range payloads {
				if agree(t, db, db.NewMatcher(), lines, payload, peer.Match(payload)); t.Failed() {
					return
				}
			}
		}
	}
}

func FuzzParseLine(f *testing.F) {
	for _, line := range []string{`1:/^a(?i:b|[^\d-]){2,}\b$/m`, `/\Qa.\E\x{41}[[:alpha:]]+?/`, `/foo.*bar.{0,30}baz/s`,
		`/[^é\p{Lu}].+/8iL{min_length=4,max_offset=9}`} {
		f.Add(line, []byte("foo bar baz\n"))
	}
	f.Fuzz(func(t *testing.T, line string, payload []byte) {
		pattern, faults, err := regex.ParseLine(line)
		var db *regex.Database
		if err == nil {
			db, err = regex.Compile([]regex.Pattern{pattern})
		}
		if fault, isFault := errors.AsType[*source.Fault](err); isFault {
			faults = append(faults, fault)
		} else {
			agree(t, db, db.NewMatcher(), []string{line}, payload, regextest.Linear(db, payload))
		}
		for _, fault := range faults {
			if fault.Start < 0 || fault.Start > fault.End || fault.End > len(line) {
				t.Errorf("%v is outside the line: %+v", fault, fault.Span)
			}
		}
	})
}
