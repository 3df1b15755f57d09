package policy_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/source"
)

var offline = policy.Options{Resolver: func(string) ([]netip.Addr, error) { return nil, errors.New("no such host") }}

// parse reads a policy in a folder that holds files, given as name and content in turn.
func parse(t testing.TB, text string, files ...string) (*policy.Policy, error) {
	folder := "nowhere"
	if len(files) > 0 {
		folder = t.TempDir()
	}
	for file := range slices.Chunk(files, 2) {
		if err := os.WriteFile(filepath.Join(folder, file[0]), []byte(file[1]), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return policy.Parse(t.Context(), filepath.Join(folder, "p.yaml"), []byte(text), offline)
}

func mustParse(t testing.TB, text string, files ...string) *policy.Policy {
	t.Helper()
	p, err := parse(t, text, files...)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func texts(snippets []source.Snippet) (out []string) {
	for _, snippet := range snippets {
		out = append(out, snippet.Text)
	}
	return out
}

func describe(p *policy.Policy) string {
	var lines []string
	actions := []string{policy.Pass: "pass", policy.Drop: "drop", policy.Count: "count"}
	rules := func(scope string, rules []*policy.Rule, otherwise policy.Default) {
		for _, r := range rules {
			lines = append(lines, fmt.Sprintf("%s%s %q %s monitor=%t shared=%t", scope, r.Name.Text, r.Match.Text.Text, actions[r.Action], r.Monitor, r.Shared))
		}
		lines = append(lines, scope+"default "+actions[otherwise.Action])
	}
	for name, set := range p.Sets {
		lines = append(lines, fmt.Sprint("set ", name, set.Addresses.Ranges()))
	}
	for name, patterns := range p.Patterns {
		lines = append(lines, fmt.Sprintf("patterns %s %q", name, texts(patterns.Lines)))
	}
	for literal := range p.Regexes {
		lines = append(lines, "regex "+literal)
	}
	slices.Sort(lines)
	rules("", p.Rules, p.Default)
	for _, route := range p.Routes {
		lines = append(lines, fmt.Sprintf("route %q %s", route.Name.Text, route.Profile.Name.Text))
	}
	for _, profile := range p.Profiles {
		rules(profile.Name.Text+"/", profile.Rules, profile.Default)
	}
	return strings.Join(append(lines, fmt.Sprint("judge malformed ", p.JudgeMalformed)), "\n")
}

const whole = `version: 1
sets:
  admins: {list: [192.0.2.0/24, "2001:db8::/127"], except: [192.0.2.128/25]}
patterns:
  floods:
    - '101:/foo<bar>/'
    - /\xff+/s
malformed: continue
rules:
  - {name: admins, match: src net @admins, action: pass}
  - name: 010
    action: count
routes:
  - {match: udp, profile: game}
  - {match: udp, profile: game}
  - {name: 'udp #2', match: tcp, profile: game}
  - {profile: game}
profiles:
  game:
    rules:
      - {name: admins, match: payload ~ @floods, action: drop, monitor: true, shared: false}
      - {name: bot, match: 'payload ~ /\r\nbot: [a-z]{3,9}/i', action: drop, shared: true}
    default: drop
`

const wholeDescribed = `patterns floods ["101:/foo<bar>/" "/\\xff+/s"]
regex /\r\nbot: [a-z]{3,9}/i
set admins[192.0.2.0-192.0.2.127 2001:db8::-2001:db8::1]
admins "src net @admins" pass monitor=false shared=false
010 "" count monitor=false shared=false
default pass
route "udp" game
route "udp #3" game
route "udp #2" game
route "all" game
game/admins "payload ~ @floods" drop monitor=true shared=false
game/bot "payload ~ /\\r\\nbot: [a-z]{3,9}/i" drop monitor=false shared=true
game/default drop
judge malformed true`

func TestEverySpellingOfAPolicy(t *testing.T) {
	var tree any
	if err := yaml.Load([]byte(strings.Replace(whole, "010", "'010'", 1)), &tree); err != nil {
		t.Fatal(err)
	}
	asJSON, err := json.Marshal(tree)
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"as it is":        whole,
		"CRLF and a BOM":  "\ufeff" + strings.ReplaceAll(whole, "\n", "\r\n"),
		"UTF-16":          strings.Join(strings.Split(whole, ""), "\x00") + "\x00",
		"trailing space":  strings.ReplaceAll(whole, "\n", " \t\n\t\n"),
		"comments":        strings.ReplaceAll(whole, "\n", " # caf\xe9, see https://example.net/\n\t# 鲸\n"),
		"document marks":  "---\n" + whole + "...\n---\n",
		"letter case":     strings.NewReplacer("action", "Action", "rules", "RULES", "drop", "DROP", "true", "Yes", "false", "False", "continue", "Continue").Replace(whole),
		"JSON from PHP":   strings.ReplaceAll(string(asJSON), "/", `\/`),
		"JSON":            string(asJSON),
		"merge and alias": strings.Replace(whole, "{match: udp, profile: game}\n  - {match: udp, profile: game}", "&r {match: &m udp, profile: game}\n  - {<<: [*r, {profile: x}], match: *m}", 1),
	} {
		p, err := parse(t, text)
		if err != nil {
			t.Errorf("%s: %v", name, err)
		} else if got := describe(p); got != wholeDescribed || len(p.Warnings) > 0 {
			t.Errorf("%s: got\n%s\n%v", name, got, p.Warnings)
		}
	}
}

func TestFiles(t *testing.T) {
	p := mustParse(t, `version: 1
sets:
  a: {file: a.txt, list: [10.0.0.0/8], except: {file: b.txt}}
  none: {file: empty, allow_empty: true}
patterns:
  p: {file: p.txt}
rules: [{name: r, match: net @a or net @none or payload ~ @p, action: drop}]
`, "a.txt", "192.0.2.0/24\r\n", "b.txt", "192.0.2.0/25\n10.0.0.0/9", "empty", "# none\n",
		"p.txt", "\ufeff# floods\r\n\r\n1:/a #b/i  \r\n  1:/a #b/i\r\n/\xff\xfe/")
	want := `patterns p ["1:/a #b/i" "1:/a #b/i" "/\xff\xfe/"]
set a[10.128.0.0-10.255.255.255 192.0.2.128-192.0.2.255]
set none[]`
	if got := describe(p); !strings.HasPrefix(got, want) || len(p.Warnings) > 0 || len(p.Files) != 4 {
		t.Errorf("got\n%s\n%v, %v", got, p.Warnings, p.Files)
	}
}

func TestMistakesInFiles(t *testing.T) {
	const set, patterns = "version: 1\nsets: {x: {file: f}}", "version: 1\npatterns: {x: {file: f}}"
	for _, c := range []struct{ policy, file, want string }{
		{set, "# none\n", "p.yaml:2:18: "},
		{set, "192.0.2.1\n 192.0.2.300", "f:2:2: "},
		{set, "\x1f\x8b\x08", "cut short"},
		{patterns, "", "allow_empty"},
		{patterns, "# x\n1:/a/\n2:/b/I\n", "f:3:6: "},
		{patterns, "1:/a/i # note\n", "f:1:8: a comment cannot follow"},
		{patterns, "1:/a/ # either/i\n", "f:1:7: warning: this looks like a comment"},
		{patterns, "1:/café/\n", "f:1:7: warning: non-ASCII"},
		{patterns, "\xff\xfe/\x00\xe9\x00/\x00", "f:1:2: a non-ASCII character in a UTF-16 file"},
	} {
		p, err := parse(t, c.policy, "f", c.file)
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(p.Warnings)
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%q: got %s\nwant %q", c.file, got, c.want)
		}
	}
}

// In these policies, ‸ stands before the place that the first diagnostic must name.
const (
	caret   = "‸"
	rule    = "version: 1\nrules:\n  - name: r\n    action: drop\n    "
	flow    = "version: 1\nrules:\n  - {name: r, "
	pattern = "version: 1\npatterns:\n  p:\n    - "
)

var mistakes = []struct{ text, want string }{
	{"‸", "policy is empty"},
	{"‸rules: []", "no version"},
	{"version: ‸2", "unknown policy version"},
	{"‸- a", "must be a mapping"},
	{"version: 1\n‸rule: []", `did you mean "rules"`},
	{"version: 1\n‸Version: 1", "repeated"},
	{"version: 1\nunwrap: [gre, ‸vxln]", `did you mean "vxlan"?`},
	{"version: 1\n---\n‸version: 1", "second YAML document"},
	{"version: 1\n‸default:", `"default" is empty`},
	{"version: 1\ndefault: ‸count", "pass or drop"},
	{"version: 1\nrules: ‸{name: r}", "must be a list"},
	{"version: 1\nprofiles:\n  ‸- web", "must be a mapping"},
	{"version: 1\nprofiles: {‸Default: {}}", "reserved"},
	{"version: 1\nprofiles: {a‸/b: {}}", "cannot be in the name"},
	{"version: 1\nprofiles: {a‸\xe9: {}}", "cannot be in the name"},
	{"version: 1\nsets:\n  a: []\n  ‸a: []", "the first is on line 3"},
	{"version: 1\nsets:\n  ‸a:", "[] for none"},
	{"version: 1\nsets: {a: {file: ‸missing.txt}}", "relative to the folder"},
	{"version: 1\nsets: {‸a: {except: [10.0.0.1]}}", "needs a file or a list"},
	{"version: 1\nsets: {a: [10.0.0.1, '‸10.0.0.256']}", "from 0 to 255"},
	{"version: 1\nsets: {a: [10.0.0.1 ‸10.0.0.2]}", "its own item"},
	{"version: 1\nsets:\n  a:\n    - ‸2001:db8::\n", "'2001:db8::'"},
	{"version: 1\nroutes: [{profile: ‸wbe}]\nprofiles: {web: }", `did you mean "web"`},
	{"version: 1\nroutes: [‸{match: tcp}]", "no profile"},
	{"version: 1\nroutes: [{name: a, profile: p}, {name: ‸a, profile: p}]\nprofiles: {p: }", "a second route"},
	{"version: 1\nrules: [‸{action: drop}]", "no name"},
	{"version: 1\nrules: [‸{name: r}]", "no action"},
	{"version: 1\nrules: &a [‸*a]", "inside the value"},
	{"version: 1\nrules:\n‸\t- a", "a tab in the indentation"},
	{"version: 1\nrules:\n‸\u00a0 - a", "U+00A0"},
	{"version:‸\u00a01", "U+00A0"},
	{"‸```yaml\nversion: 1\n```", "Markdown"},
	{"version: 1\n‸rules\ndefault: drop", "key: value"},
	{"version: 1\nrules:\n  - name: r\n   ‸action: drop", "indentation"},
	{"version: 1\nrules:\n  - name: r\n      action‸: drop", "line it up"},
	{"version: 1 # a‸\u2028default: drop", "control character"},
	{flow + "action: ‸dorp}", `did you mean "drop"`},
	{flow + "‸action:drop}", "space after the colon"},
	{flow + "action: drop}\n  - {name: ‸r, action: drop}", "a second rule"},
	{flow + "action: drop\n  - ‸{name: s, action: drop}", "closing bracket of the { on line 3"},
	{rule + "monitor: ‸maybe", "false or true"},
	{rule + "‸mach: tcp", `did you mean "match"`},
	{rule + "match: src net ‸@nobody", "no set is named"},
	{rule + "match: payload ~ ‸@nothing", "no pattern list is named"},
	{rule + "match: ‸@admins", "src net @NAME"},
	{rule + "match: ‸[tcp, udp]", "single value"},
	{rule + "match: ‸'tcp\n", "never closed"},
	{rule + "match: 'payload ~ /it'‸s/'", "twice"},

	// YAML must not change a meaning silently.
	{rule + "‸match:", "leave out `match`"},
	{rule + "‸match: ' '", "leave out `match`"},
	{rule + "‸match: ~", "leave out `match`"},
	{rule + "‸match: # tcp", "leave out `match`"},
	{rule + "match: ‸! tcp", "'! tcp'"},
	{rule + "match: ‸!tcp", "'!tcp'"},
	{rule + "match: ‸!(tcp or udp) # note", "'!(tcp or udp)'"},
	{rule + "match: &a ‸! tcp", "'! tcp'"},
	{flow + "match: ‸! tcp, action: drop}", "'! tcp'"},
	{rule + `match: "payload ~ /‸\xff\\d/"`, `'payload ~ /\xff\d/'`},
	{rule + `match: "payload ~ /‸\bword/"`, `'payload ~ /\bword/'`},
	{rule + `match: "payload ~ /a‸\x2eb/"`, `'payload ~ /a\x2eb/'`},
	{rule + `match: "payload ~ /a‸\x2fb/"`, `'payload ~ /a\x2fb/'`},
	{rule + `match: "payload ~ /‸\d+/"`, `'payload ~ /\d+/'`},
	{rule + `match: "payload ~ /a‸\/i"`, `'payload ~ /a\/i'`},
	{rule + `match: "payload ~ /a‸\/b/"`, `'payload ~ /a\/b/'`},
	{rule + `match: payload ~ /a\ ‸#b/`, `'payload ~ /a\ #b/'`},
	{"version: 1\nsets:\n  a:\n    - 10.0.0.0/8\n    ‸except: [10.0.0.1]", "under `list:`"},
	{rule + "match: payload ~ /caf‸é/", `\xc3\xa9`},
	{rule + "match: payload ~ /caf‸\xe9/", `\xe9`},
	{rule + "match: payload ~ /a‸\tb/", `\x09`},
	{rule + "match: payload ~ /a‸\x01/", `\x01`},
	{rule + "match: payload ~ /join ‸#flood/", "'payload ~ /join #flood/'"},
	{rule + "match: payload ~ /GET / ‸#x/", "rest of the regex"},
	{rule + "match: payload ~ /host‸: x/", "'payload ~ /host: x/'"},
	{flow + "match: payload ~ /a‸{3,10}/, action: drop}", "'payload ~ /a{3,10}/'"},
	{flow + "match: payload ~ /a‸,b/, action: drop}", "'payload ~ /a,b/'"},
	{flow + "match: tcp port 80‸,443, action: drop}", "'tcp port 80,443'"},
	{flow + "action: drop, match: tcp‸[13] = 2}", "'tcp[13] = 2'"},
	{"version: 1\npatterns: {p: [/a‸,b/]}", "at this \",\""},
	{pattern + "‸101: /foo/", "'101: /foo/'"},
	{pattern + "/a ‸#b/", "'/a #b/'"},
	{pattern + "‸/a/\n      /b/", "start each pattern with a dash"},
	{pattern + `"1:/‸\0/"`, `'1:/\0/'`},
	{pattern + "|\n      /a/‸\n      /b/\n", "one line"},

	// A place in a value is a place in the file, however YAML spells the value.
	{rule + "match: udp and\n      tcp   \n\n      and net ‸@x", "no set"},
	{rule + "match: &name # note\n      net ‸@x", "no set"},
	{rule + "match: 'payload ~ /it''s''/ and\n      net ‸@x'", "no set"},
	{rule + `match: "\x75dp\tand \u0074cp \` + "\n      " + `\ and net ‸@x"`, "no set"},
	{rule + "match: > # note\n\n      udp and\n      tcp\n\n        and\n      ip\n\n      and net ‸@x\n", "no set"},
	{rule + "match: |-\n      udp and\n\n         net ‸@x\n", "no set"},
	{rule + "match: |2\n          udp and\n      net ‸@x\n", "no set"},
	{"version: 1\nroutes: [{name: 鲸é, match: net ‸@x}]", "no set"},
	{pattern + "'1:/it''s/‸I'", "I"},
}

var doubts = []struct{ text, want string }{
	{"version: 1\nsets: {‸a: []}", "no match uses the set"},
	{"version: 1\npatterns: {‸a: [/x/]}", "no match uses the patterns"},
	{"version: 1\nprofiles: {‸a: }", "no route leads"},
	{"version: 1\nsets: {a: [‸10.1.1.1/8]}", "read as 10.0.0.0/8"},
	{rule + "match: payload ~ ‸/a\n      b/", "line break"},
	{rule + "match: payload ~ /a/ ‸# b/", "rest of the regex"},
}

// checkPlace compares a diagnostic with the place that text marks.
func checkPlace(t *testing.T, text, want string, got *source.Diagnostic) {
	t.Helper()
	before, _, _ := strings.Cut(text, caret)
	line, column := strings.Count(before, "\n")+1, len([]rune(before[strings.LastIndex(before, "\n")+1:]))+1
	if got.Line != line || got.Column != column || !strings.Contains(got.Message+"\n"+got.Hint, want) {
		t.Errorf("%q: want %q at %d:%d, got\n%v", text, want, line, column, got)
	}
}

func TestMistakes(t *testing.T) {
	for _, c := range mistakes {
		_, err := parse(t, strings.Replace(c.text, caret, "", 1))
		if got, ok := errors.AsType[*source.Diagnostic](err); ok {
			checkPlace(t, c.text, c.want, got)
		} else {
			t.Errorf("%q: got %v", c.text, err)
		}
	}
}

func TestWarnings(t *testing.T) {
	for _, c := range doubts {
		if p := mustParse(t, strings.Replace(c.text, caret, "", 1)); len(p.Warnings) > 0 {
			checkPlace(t, c.text, c.want, p.Warnings[0])
		} else {
			t.Errorf("%q: no warning", c.text)
		}
	}
}

func manyRules(count int, action string) string {
	var text strings.Builder
	text.WriteString("version: 1\nrules:\n")
	for i := range count {
		fmt.Fprintf(&text, "  - {name: r%d, match: dst net 10.%d.%d.0/24 and udp dst port 53, action: %s}\n", i, i>>8&255, i&255, action)
	}
	return text.String()
}

func TestSeveralMistakesAreReportedUpToALimit(t *testing.T) {
	for rules, want := range map[int]int{3: 3, 500: 10} {
		if _, err := parse(t, manyRules(rules, "dorp")); strings.Count(fmt.Sprint(err), "p.yaml:") != want {
			t.Errorf("%d bad rules give\n%v", rules, err)
		}
	}
}

func TestAliasesCannotExplode(t *testing.T) {
	for _, level := range []string{"a%d: &a%[1]d [*a%d, *a%[2]d]\n", "a%d: &a%[1]d {<<: [*a%d, *a%[2]d]}\n"} {
		text := "a0: &a0 {k: " + strings.Repeat("x", 1000) + "}\n"
		for i := range 64 {
			text += fmt.Sprintf(level, i+1, i)
		}
		if _, err := parse(t, text); !strings.Contains(fmt.Sprint(err), "larger than the limit") {
			t.Errorf("got %v", err)
		}
	}
}

func TestProgressEnds(t *testing.T) {
	var done []int64
	_, err := policy.Parse(t.Context(), "p", []byte(manyRules(5000, "drop")), policy.Options{Progress: func(_ string, n, _ int64) { done = append(done, n) }})
	if err != nil || !slices.Equal(done, []int64{4096, 5000}) {
		t.Errorf("got %v, %v", done, err)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(whole)
	for _, c := range slices.Concat(mistakes, doubts) {
		f.Add(strings.Replace(c.text, caret, "", 1))
	}
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Count(strings.ToLower(text), "file") != strings.Count(text, "profile") {
			return // it could name any file of this machine
		}
		p, err := parse(t, text)
		if err == nil {
			for _, rule := range p.Rules {
				if rule.Name.Text == "" || (rule.Match.Expr == nil) != (rule.Match.Text.Text == "") {
					t.Fatalf("a rule is not whole: %s", describe(p))
				}
			}
		} else if d, ok := errors.AsType[*source.Diagnostic](err); !ok || d.Line == 0 || d.Error() == "" {
			t.Fatalf("an error with no place: %v", err)
		}
	})
}

// The peer is the YAML library alone, which no loader built on it can beat.
func BenchmarkHundredThousandRules(b *testing.B) {
	text := manyRules(100_000, "drop")
	b.Run("policy", func(b *testing.B) {
		for b.Loop() {
			mustParse(b, text)
		}
	})
	b.Run("yaml", func(b *testing.B) {
		for b.Loop() {
			if err := yaml.Load([]byte(text), &yaml.Node{}); err != nil {
				b.Fatal(err)
			}
		}
	})
}

// checkFault wants the text to be refused, at its caret.
func checkFault(t *testing.T, text, want string) {
	t.Helper()
	_, err := parse(t, strings.Replace(text, caret, "", 1))
	if got, ok := errors.AsType[*source.Diagnostic](err); ok {
		checkPlace(t, text, want, got)
	} else {
		t.Errorf("%q: got %v", text, err)
	}
}
