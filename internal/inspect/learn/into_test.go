package learn

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
)

func parsed(t *testing.T, text string) *policy.Policy {
	t.Helper()
	p, err := policy.Parse(t.Context(), "p", []byte(text), policy.Options{})
	if err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	return p
}

// isOnlyAddedTo reports whether all of the old text is still there, in order.
func isOnlyAddedTo(old, text string) bool {
	for _, word := range strings.Fields(strings.NewReplacer("[", " [ ", "]", " ] ", "}", " } ", "~", "").Replace(old)) {
		var found bool
		if _, text, found = strings.Cut(text, word); !found {
			return false
		}
	}
	return true
}

func learnedForInto(t *testing.T) *Result {
	w := world{testbed.Rand(t)}
	return &Result{Rules: []*Rule{{
		Name: "new", Match: `udp and payload ~ /a{1,2}\x22/ and dns name @flooded-1`, Notes: []string{"score"},
		lists: []nameList{{"flooded-1", []string{"*.example.org"}}}, caught: sampleOf(400, 0, w.game()).all(),
	}}}
}

func TestIntoActsAndKeepsThePolicy(t *testing.T) {
	const admins, game = "{name: admins, match: src net 10.1.0.0/24, action: pass}", "{name: game, match: udp, action: pass}"
	result := learnedForInto(t)
	for text, order := range map[string]string{
		"# one\nversion: 1 # two\n":     "new",
		"version: 1":                    "new",
		"---\nversion: 1\n...\n# end\n": "new",
		"  version: 1\n  rules: # none yet\n  default: drop\n":                                                "new",
		"version: 1\nrules: ~\nnames: {}\n":                                                                   "new",
		"version: 1\nrules:\n- {name: new, action: count}\n\n# two\ndefault:   drop":                          "new new.2",
		"version: 1\nRULES:\n    # one\n    - name: r\n      action: count\n      match: >\n        tcp\n# x": "r new",
		"version: 1\nrules:\n  - name: r\n    action: count\n    match: |+\n      tcp\n\n":                    "r new",
		"version: 1\nnames:\n  own: [a.test]\nrules: &all\n  - " + admins + "\n  # é\n  -\n    " + game:       "admins new game",
		"version: 1\nrules:\n  - {name: cap, match: udp, action: drop, limit: {rate: 5/s}}\n":                 "new cap",
		"version: 1\nrules: [" + admins + ", # ] é\n  " + game + ",] # ]\n":                                   "admins new game",
		"{version: 1, names: {own: [a.test]}, rules: [" + admins + ",]} # }\n":                                "admins new",
		"version: 1\nrules: [" + admins + " # last\n  ] # ]\n":                                                "admins new",
		`{"version": 1, "rules": []}`:                                                                         "new",
		"{\n  \"version\": 1\n}\n":                                                                            "new",
	} {
		merged, _, err := result.Into(t.Context(), parsed(t, text), text)
		if err != nil {
			t.Errorf("%s\n%v", text, err)
			continue
		}
		p := parsed(t, merged)
		var names []string
		for _, rule := range p.Rules {
			names = append(names, rule.Name.Text)
		}
		monitors := slices.ContainsFunc(p.Rules, func(r *policy.Rule) bool { return r.Monitor })
		if strings.Join(names, " ") != order || !monitors || !isOnlyAddedTo(text, merged) || json.Valid([]byte(text)) != json.Valid([]byte(merged)) {
			t.Errorf("%s\nbecomes\n%s", text, merged)
		}
		if again, _, _ := result.Into(t.Context(), p, merged); again != merged {
			t.Errorf("the rule is added twice:\n%s", again)
		}
	}
}

func TestIntoRefusesRulesThatAreShared(t *testing.T) {
	const route = "routes: [{name: r, match: tcp, profile: p}]\n"
	for _, text := range []string{
		"version: 1\nrules: &all [{name: a, action: count}]\nprofiles: {p: {rules: *all}}\n" + route,
		"version: 1\nprofiles: {p: {rules: &all [{name: a, action: count}]}}\nrules: *all\n" + route,
	} {
		if merged, _, err := learnedForInto(t).Into(t.Context(), parsed(t, text), text); err == nil || !strings.Contains(err.Error(), "anchor") {
			t.Errorf("%v\n%s", err, merged)
		}
	}
}
