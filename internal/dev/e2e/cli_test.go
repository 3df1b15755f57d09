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
	s.run(0, "check", good).says().prints(good + " is valid: 1 rule, 0 routes, 0 warnings\n")
	s.stdin = strings.NewReader(s.read(good))
	s.run(0, "check", "-").prints("<stdin> is valid: 1 rule, 0 routes, 0 warnings\n")

	mixed := s.policy("name: a, match: udp and port 1 or port 2, action: drop")
	s.run(0, "check", mixed).says("warning").prints(mixed + " is valid: 1 rule, 0 routes, 1 warning\n")

	s.run(2, "check", s.policy("name: a, match: udp dst prot 53, action: drop")).prints("").says("policy.yaml:3:")
	s.run(2, "check", s.policy("name: a, match: host nowhere.example, action: drop")).says("policy.yaml:3:")
	s.run(1, "check", s.path("absent.yaml")).prints("").says("absent.yaml")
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
