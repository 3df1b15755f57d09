package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

const hostingPolicy = `version: 1
include: [customers/*.yaml]
profiles:
  closed: {default: drop}
  game:
    params: {budget: 1/h}
    rules: [{name: budget, limit: {rate: $budget, burst: 2, per: src}, ban: {for: 1h}, action: drop}]
`

// host writes a policy that has no customer yet.
func (s *shell) host() string {
	s.ok(os.Mkdir(s.path("customers"), 0o700))
	return s.write("hosting.yaml", hostingPolicy)
}

func (s *shell) customer(name string, port int, profile string) string {
	return s.write(filepath.Join("customers", name+".yaml"), fmt.Sprintf("routes:\n  - {name: %s, match: udp dst port %d, profile: %s}\n", name, port, profile))
}

func TestIncludedRoutesFollowInOrderOfName(t *testing.T) {
	s := newShell(t)
	s.host()
	policy := s.write("hosting.yaml", "version: 1\ninclude: [customers/*.yaml, '*.yaml', customers/b.yaml]\nprofiles: {closed: {default: drop}}\n"+
		"sets: {own: {file: list}}\nroutes: [{name: own, match: src net @own, profile: closed}]\n")
	s.write("list", "10.0.0.0/8\n")
	s.write("customers/list", "0.0.0.0/0\n")
	s.customer("b", 2, "closed")
	s.write("customers/a.yaml", "version: 1\nsets: {a: {file: list}}\nprofiles: {a: }\nroutes: [{name: a, match: src net @a and udp dst port 1, profile: a}]\n")
	s.write("customers/.#a.yaml", "an editor's lock")
	s.write("customers/a.yaml~", "an editor's copy")
	got := s.run(0, "replay", policy, s.capture(testbed.Layers{}.UDP(1, nil), testbed.Layers{}.UDP(2, nil)), "--json").says().counters()
	if len(got.Routes) != 3 || got.Routes[0].Route != "own" || got.Routes[1].Route != "a" || got.Routes[1].Passed.Packets != 1 || got.Routes[2].Dropped.Packets != 1 {
		t.Errorf("the routes are %+v", got.Routes)
	}
}

func TestMistakesInIncludedFiles(t *testing.T) {
	s := newShell(t)
	policy, first := s.host(), s.customer("a", 1, "closed")
	s.run(0, "check", policy)
	for text, want := range map[string][]string{
		"routes:\n  - {name: a, profile: game}": {"b.yaml:2:12", `a second route is named "a"`, "line 2 of " + first},
		"profiles: {game: }":                    {"b.yaml:1:12", `a second profile`, "line 5 of " + policy},
		"\nrules: []":                           {"b.yaml:2:1", `unknown key "rules" in an included file`},
		"include: [c.yaml]":                     {"b.yaml:1:1", `unknown key "include"`},
		"version: 2":                            {"b.yaml:1:10", "unknown policy version"},
		"":                                      {"b.yaml", "empty"},
		"routes: [{":                            {"b.yaml:1:"},
		"routes: [{profile: game, params: {budget: fast}}]":                   {"b.yaml:1:43", "not a rate"},
		"routes: [{profile: game, match: payload ~ /a{1,2}/}]":                {"b.yaml:1:", "single quotes"},
		`routes: [{profile: game, match: "payload ~ /\x00/"}]`:                {"b.yaml:1:45", "use single quotes"},
		"sets: {b: {file: gone}}\nroutes: [{match: net @b, profile: closed}]": {"b.yaml:1:18", s.path("customers/gone")},
	} {
		s.write("customers/b.yaml", text)
		s.run(2, "check", policy).says(want...)
	}
	s.customer("b", 1, "game")
	s.run(0, "check", policy).says(`route "b" can never match`, "line 2 of "+first)
	for pattern, want := range map[string]string{"gone/*.yaml": "no such file", "gone.yaml": "no such file", "'*/a.yaml'": "only the last part", "'[a'": "malformed", "''": "empty"} {
		s.run(2, "check", s.write("other.yaml", "version: 1\ninclude: ["+pattern+"]\n")).says("other.yaml:2:", want)
	}
}
