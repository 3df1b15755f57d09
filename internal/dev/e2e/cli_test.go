package e2e

import (
	"errors"
	"os"
	"regexp"
	"strings"
	"testing"
	"unicode"

	"github.com/baleen-xdp/baleen/internal/cli"
)

func TestUsage(t *testing.T) {
	s := newShell(t)
	for line, message := range map[string]string{
		"":                                   "no command",
		"chek p":                             "Did you mean",
		"check":                              "missing POLICY",
		"check a b":                          `unexpected argument "b"`,
		"check --frob p":                     "unknown flag",
		"replay p":                           "missing CAPTURE",
		"replay p c --engine jet":            "choose from user|kernel",
		"replay p c --json --verdicts":       "only one of",
		"replay p c --json --write-passed -": "only one of",
		"replay - -":                         "only once",
		"apply p":                            "missing -i",
		"apply -i nowhere":                   "missing POLICY",
		"apply p -i nowhere --hook frob":     "choose from auto",
		"detach":                             "missing -i",
		"status now":                         "unexpected argument",
	} {
		s.run(2, strings.Fields(line)...).prints("").says(message, "usage: baleen")
	}
}

func TestHelpAndVersion(t *testing.T) {
	s := newShell(t)
	if help := s.run(0, "--help").says().stdout; !strings.Contains(help, "replay") {
		t.Errorf("help is %q", help)
	}
	version := s.run(0, "version").says().stdout
	if !regexp.MustCompile(`^baleen \S+, commit \w+\n$`).MatchString(version) {
		t.Errorf("version is %q", version)
	}
	s.run(0, "--version").prints(version)
}

func TestCheck(t *testing.T) {
	s := newShell(t)
	good := s.policy("name: dns, match: udp dst port 53, action: drop")
	s.run(0, "check", good).says().withoutCost().prints(good + " is valid: 1 rule, 0 routes, 0 warnings\n")
	s.stdin = strings.NewReader(s.read(good))
	s.run(0, "check", "-").withoutCost().prints("<stdin> is valid: 1 rule, 0 routes, 0 warnings\n")

	mixed := s.policy("name: a, match: udp and port 1 or port 2, action: drop")
	s.run(0, "check", mixed).says("warning").withoutCost().prints(mixed + " is valid: 1 rule, 0 routes, 1 warning\n")

	s.run(2, "check", s.policy("name: a, match: udp dst prot 53, action: drop")).prints("").says("policy.yaml:3:")
	s.run(2, "check", s.policy("name: a, match: host nowhere.example, action: drop")).says("policy.yaml:3:")
	s.run(1, "check", s.path("absent.yaml")).prints("").says("absent.yaml")
}

func TestCheckSaysHowListsWereRead(t *testing.T) {
	s := newShell(t)
	s.write("a.txt", "apnic|ZZ|ipv4|192.0.2.0|48|20200101|allocated\napnic|ZZ|ipv6|2001:db8::|32|20200101|allocated\n")
	s.write("b.txt", "64.0.0.0/2 10.0.0.1\n")
	text := "version: 1\nsets: {a: {file: a.txt, except: {file: b.txt, format: words}}}\nrules: [{name: a, match: udp and src net @a, action: drop}]\n"
	policy := s.write("p.yaml", text)
	s.run(0, "check", policy).withoutCost().prints(policy + " is valid: 1 rule, 0 routes, 0 warnings\n" +
		"set a: a.txt has format delegated: 2 entries, 48 IPv4 addresses, 2^96 IPv6 addresses\n" +
		"exceptions of a: b.txt has format words: 2 entries, 1073741825 IPv4 addresses (25% of all), 0 IPv6 addresses\n")
	const first = `{"set":"a","except":false,"file":"a.txt","format":"delegated","entries":2,"ipv4_addresses":48,"ipv6_addresses":"79228162514264337593543950336"}`
	if got := strings.Join(strings.Fields(s.run(0, "check", "--json", policy).stdout), ""); !strings.Contains(got, first) {
		t.Errorf("got %s", got)
	}
	s.run(2, "check", s.write("p.yaml", strings.Replace(text, "words", "ipsets", 1))).says(`did you mean "ipset"`)
}

func TestControlCharactersNeverReachTheTerminal(t *testing.T) {
	const hostile = "a\x1b[2J\u009b\u202e\x7f\rb"
	s := newShell(t)
	policy := s.write("p.yaml", "version: 1\nroutes:\n  - {match: \"udp and\\n\\tport 1\", profile: p}\nprofiles: {p: {default: pass}}\n")
	capture := s.capture(dns)
	results := []result{
		s.run(0, "replay", policy, capture),
		s.run(1, "replay", policy, s.path(hostile)),
		s.run(2, hostile),
		s.run(2, "check", "--"+hostile),
	}
	if os.Rename(policy, s.path(hostile)) == nil {
		results = append(results, s.run(0, "check", s.path(hostile)))
	}
	for _, r := range results {
		if text := r.stdout + r.stderr; strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }) {
			t.Errorf("unsafe output %q", text)
		}
	}
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, errors.New("no space left") }

func TestLostOutputIsAFailure(t *testing.T) {
	s := newShell(t)
	policy, capture := s.policy("name: a, match: udp, action: drop"), s.capture(dns)
	for _, args := range [][]string{{"version"}, {"replay", policy, capture, "--verdicts"}, {"replay", policy, capture, "--write-dropped", "-"}} {
		var stderr strings.Builder
		if code := cli.Run(s.env(fullDisk{}, &stderr), args); code != 1 || strings.Count(stderr.String(), "no space left") != 1 {
			t.Errorf("%v: exit %d, %q", args, code, &stderr)
		}
	}
}
