package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

func TestFleetRulesWithNoNodes(t *testing.T) {
	t.Parallel()
	s, etcd := newShell(t), testbed.NewEtcd(t)
	rule := func(code int, args ...string) result {
		t.Helper()
		return s.run(code, slices.Concat([]string{"fleet", "rule"}, args, []string{"--etcd", etcd.URL})...)
	}
	rule(1, "add", "a", "udp").says("no revision yet")
	s.run(0, "fleet", "push", s.write("p.yaml", "version: 1\nsets: {bad: []}\nrules: [{name: bad, match: src net @bad, action: drop}]\n"), "--etcd", etcd.URL)
	for message, args := range map[string][]string{
		"the name of a rule":      {"a/b", "udp"},
		"found `prot`":            {"a", "udp prot 53"},
		"the expression is empty": {"a", ""},
		"the limit is 4096":       {"a", strings.Repeat("udp or ", 600) + "udp"},
		"not host names":          {"a", "host friend.invalid"},
		`"bed"`:                   {"a", "src net @bed"},
		"at most 366 days":        {"a", "udp", "--ttl", "400d"},
		"--limit":                 {"a", "udp", "--limit", "fast"},
	} {
		rule(2, append([]string{"add"}, args...)...).prints("").says(message)
	}
	if keys := etcd.Keys("/baleen/default/plan/rules/"); len(keys) > 0 {
		t.Errorf("etcd has %v", keys)
	}
	rule(0, "list").prints("no rule was added\n")
	rule(0, "add", "a", "src net @bad", "--limit", "10/s", "--monitor", "--force").prints("added a, for 1h0m0s\n")
	rule(0, "list").shows("would drop above 10/s (forced)", "src net @bad")
	rule(0, "list", "--json").shows(`"version": 1`, `"name": "a"`, `"limit": "10/s"`, `"forced": true`, `"seconds_left"`)
	rule(0, "del", "a").prints("deleted a\n")
	rule(1, "del", "a").says(`has no rule "a"`)
	rule(0, "list", "--json").shows(`"rules": []`)
}
