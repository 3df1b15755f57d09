package e2e

import (
	"fmt"
	"strings"
	"testing"
)

func TestCheckNamesEnginesAndCostlyPatterns(t *testing.T) {
	s := newShell(t)
	policy := "version: 1\npatterns:\n  bad:\n    - /^hello/\n    - /a plain literal/\n    - /[a-m].{70}[n-z]/\n"
	for i := range 9 {
		policy += fmt.Sprintf("    - /begin%d.{70,}end/\n", i) // so long a gap rules out a chain
	}
	policy += "rules:\n  - {name: bad, match: payload ~ @bad, action: drop}\ndefault: pass\n"
	s.stdin = strings.NewReader(policy)
	summary := strings.Split(s.run(0, "check", "-").withoutCost().stdout, "\n")
	if len(summary) != 9 || summary[1] != "12 patterns: 1 anchored, 10 by filter, 1 by automaton; 10 costly" ||
		!strings.HasPrefix(summary[2], "  /[a-m].{70}[n-z]/  automaton") || !strings.Contains(summary[3], "force a pass of its own") {
		t.Errorf("the summary is %q", summary)
	}
	s.stdin = strings.NewReader(policy)
	if all := s.run(0, "check", "--patterns", "-").stdout; strings.Count(all, "\n  /") != 12 || !strings.Contains(all, "/^hello/  anchored\n") {
		t.Errorf("the full list is %q", all)
	}
}
