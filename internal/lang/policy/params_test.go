package policy_test

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

const game = `version: 1
profiles:
  game:
    params: {budget: 100/s, depth: 7, term: 1m, common: 9/s}
    rules:
      - {name: fixed, action: drop, limit: {rate: 3/s}}
      - {name: budget, action: drop, limit: {rate: $budget}}
      - {name: each, action: drop, limit: {rate: $budget, burst: $depth, per: src, prefix4: 24}, ban: {for: $term}}
      - {name: common, action: drop, shared: true, limit: {rate: $common}}
routes:
`

func TestRoutesGiveParameters(t *testing.T) {
	p := mustParse(t, game+`  - {name: a, profile: game, params: {budget: 5/s}}
  - {name: b, profile: game}
  - {name: c, profile: game, params: {term: 2h}}
  - {name: d, profile: game, params: {budget: 8mbit/s, depth: 3000}}
`).Monitoring()
	for i, want := range []struct {
		tokens float64
		depth  uint64
		term   time.Duration
	}{{5, 7, time.Minute}, {100, 7, time.Minute}, {100, 7, 2 * time.Hour}, {1e6, 3000, time.Minute}} {
		fixed := p.Routes[i].Rule(0).Limit
		budget := p.Routes[i].Rule(1).Limit
		each, ban := p.Routes[i].Rule(2).Limit, p.Routes[i].Rule(2).Ban
		if fixed.Tokens != 3 || budget.Tokens != want.tokens || budget.Burst != uint64(want.tokens) ||
			each.Tokens != want.tokens || each.Burst != want.depth || ban.For != want.term || ban.Prefixes.IPv4 != 24 {
			t.Errorf("route %d has %+v, %+v, %+v and %+v", i, fixed, budget, each, ban)
		}
	}
	if len(p.Warnings) > 0 {
		t.Error(p.Warnings)
	}
}

func TestMistakesInParameters(t *testing.T) {
	route := func(params string) string { return game + "  - {profile: game, params: " + params + "}" }
	profile := func(params, keys string) string {
		return "version: 1\nprofiles: {a: {params: " + params + ", rules: [{name: r, action: drop, " + keys + "}]}}"
	}
	for text, want := range map[string]string{
		route("{‸budgt: 5/s}"):                                                 `did you mean "budget"`,
		route("{budget: ‸5}"):                                                  "not a rate",
		route("{‸budget: }"):                                                   "is empty",
		route("{budget: ‸[5/s]}"):                                              "a single value",
		route("{budget: ‸$common}"):                                            "cannot stand for another",
		route("{budget: 5/s, ‸budget: 6/s}"):                                   "a second parameter",
		route("‸[budget]"):                                                     "must be a mapping",
		route("{depth: ‸0}"):                                                   "whole number",
		route("{term: ‸5/s}"):                                                  "cannot last",
		route("{common: ‸5/s}"):                                                "all routes share",
		route("{budget: ‸8mbit/s}"):                                            "between packets and bytes",
		profile("{r: 5/s}", "limit: {rate: ‸$s}"):                              `no parameter is named "s"`,
		profile("{r: 5}", "limit: {rate: ‸$r/s}"):                              "a whole rate",
		profile("{r: ‸5}", "limit: {rate: $r}"):                                "not a rate",
		profile("{r: 5/s}", "limit: {rate: 1/s, burst: ‸$b}"):                  `no parameter is named "b"`,
		profile("{r: 5/s}", "ban: {for: ‸$t}"):                                 `no parameter is named "t"`,
		profile("{p: 24}", "limit: {rate: 1/s, per: src, prefix4: ‸$p}"):       "0 to 32",
		rule + "limit: {rate: ‸$r}":                                            "only a profile",
		"version: 1\nprofiles: {a: }\nroutes: [{profile: a, params: {‸b: 1}}]": `no parameter of a is named "b"`,
	} {
		checkFault(t, text, want)
	}
}

func TestUnusedParameterGetsAWarning(t *testing.T) {
	const text = "version: 1\nprofiles: {a: {params: {‸r: 5/s}}}\nroutes: [{profile: a}]"
	p := mustParse(t, strings.Replace(text, caret, "", 1))
	if len(p.Warnings) != 1 {
		t.Fatal(p.Warnings)
	}
	checkPlace(t, text, "no rule uses", p.Warnings[0])
}

func TestParametersChangeABoundedNumberOfRules(t *testing.T) {
	var text strings.Builder
	text.WriteString("version: 1\nprofiles:\n  a:\n    params: {r: 5/s}\n    rules:\n")
	for i := range 1100 {
		fmt.Fprintf(&text, "      - {name: r%d, action: drop, limit: {rate: $r}}\n", i)
	}
	text.WriteString("routes:\n" + strings.Repeat("  - {profile: a, params: {r: 6/s}}\n", 1000))
	if _, err := parse(t, text.String()); err == nil || !strings.Contains(err.Error(), "the limit of 1048576") {
		t.Error(err)
	}
}
