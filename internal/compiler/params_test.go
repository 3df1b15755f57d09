package compiler_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/baleen-xdp/baleen/internal/compiler"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
)

// customers has a route for each of the first addresses of 192.0.2.0/24.
func customers(count int, params func(customer int) string) string {
	var text strings.Builder
	text.WriteString("profiles: {game: {params: {budget: 10/s, term: 1s}, rules: [{name: r, action: drop, limit: {rate: $budget, per: src}, ban: {for: $term}}]}}\nroutes:\n")
	for i := range count {
		fmt.Fprintf(&text, "- {name: c%d, match: dst host 192.0.2.%d, profile: game, params: {%s}}\n", i, i+1, params(i))
	}
	return text.String()
}

func ownBudget(customer int) string {
	if customer%3 == 0 {
		return ""
	}
	return fmt.Sprintf("budget: %d/s, term: %ds", 20+customer, 1+customer)
}

func TestEachRouteHasItsOwnParameters(t *testing.T) {
	for _, count := range []int{3, 200} { // tried in turn, and looked up
		m := newMeter(t, customers(count, ownBudget))
		for _, at := range []time.Duration{0, 100 * time.Second} {
			m.now = at
			for i := range count {
				want := 20 + i
				if i%3 == 0 {
					want = 10
				} else if time.Duration(1+i)*time.Second > at && at > 0 {
					want = 0 // still banned
				}
				m.want(fmt.Sprintf("customer %d at %v", i, at), between("198.51.100.1", fmt.Sprint("192.0.2.", i+1)), 300, want)
			}
		}
	}
}

func TestParametersAddNoCode(t *testing.T) {
	size := func(params func(int) string) int {
		p, err := policy.Parse(t.Context(), "policy.yaml", []byte("version: 1\n"+customers(200, params)), policy.Options{})
		if err != nil {
			t.Fatal(err)
		}
		program, err := compiler.Policy(t.Context(), p)
		if err != nil {
			t.Fatal(err)
		}
		spec, err := program.XDP(t.Context(), compiler.Live)
		if err != nil {
			t.Fatal(err)
		}
		return len(spec.Programs["baleen"].Instructions)
	}
	if plain, varied := size(func(int) string { return "" }), size(ownBudget); varied != plain {
		t.Errorf("%d instructions with parameters, and %d without", varied, plain)
	}
}
