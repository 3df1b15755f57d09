package fleet

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/baleen-xdp/baleen/internal/added"
)

func ruleFor(name, match string, ttl time.Duration) Rule {
	return Rule{Rule: added.Rule{Name: name, Terms: added.Terms{Match: match}, Expires: time.Now().Add(ttl)}}
}

// hasRules takes text such as "a:udp b:tcp".
func (r rig) hasRules(h *paperHost, want string) {
	r.Helper()
	r.eventually("a node has the rules "+want, func() bool {
		h.lock.Lock()
		defer h.lock.Unlock()
		var got []string
		for _, rule := range h.ahead {
			got = append(got, rule.Name+":"+rule.Match)
		}
		return strings.Join(got, " ") == want
	})
}

func TestRules(t *testing.T) {
	r := newRig(t)
	r.fails(r.AddRule(t.Context(), ruleFor("z", "udp", time.Hour)), "no revision yet")
	r.push("first")
	node := r.join("n")
	for _, rule := range []Rule{ruleFor("z", "udp", time.Hour), ruleFor("0000000002", "tcp", time.Hour), ruleFor("gone", "ip", 0), ruleFor("z", "icmp", time.Hour)} {
		r.ok(r.AddRule(t.Context(), rule))
	}
	r.hasRules(node, "z:icmp 0000000002:tcp")
	r.wantHistory("1:released")
	r.ok(r.DeleteRule(t.Context(), "0000000002"))
	r.fails(r.DeleteRule(t.Context(), "0000000002"), "has no rule")
	r.hasRules(r.join("late"), "z:icmp")

	r.push("z")
	r.reports("n", "z clashes")
	r.push("second")
	r.hasRules(node, "z:icmp")

	r.put(r.key(rulesPrefix+"a/b"), `{"format":1,"match":"ip","expires":"2999-01-01T00:00:00Z"}`)
	r.reports("n", "damaged key plan/rules/a/b")
	r.ok(r.DeleteRule(t.Context(), "a/b"))
	r.put(r.key(rulesPrefix+"early"), `{"format":1,"match":"ip","action":"challenge","expires":"2999-01-01T00:00:00Z"}`)
	r.hasRules(node, "early:ip z:icmp")
	if rules, _ := r.Rules(t.Context()); rules[0].Check() != nil || rules[0].Action != added.Drop {
		t.Errorf("a node could not take %+v", rules[0])
	}

	for i := range added.MaxRules - 2 {
		r.put(r.key(fmt.Sprint(rulesPrefix, i)), `{"format":1,"match":"ip","expires":"2999-01-01T00:00:00Z"}`)
	}
	if err := r.AddRule(t.Context(), ruleFor("gone", "ip", time.Hour)); !errors.Is(err, added.ErrTooMany) {
		t.Errorf("one too many: %v", err)
	}
	r.ok(r.AddRule(t.Context(), ruleFor("z", "udp", time.Hour)))

	r.put(r.key(nodesPrefix+"old"), `{"format":1,"mode":"following"}`)
	if names, err := r.NodesWithoutRules(t.Context()); !slices.Equal(names, []string{"old"}) {
		t.Errorf("the nodes without rules are %v (%v)", names, err)
	}
}
