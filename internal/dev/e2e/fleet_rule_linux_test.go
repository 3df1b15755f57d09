package e2e

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/baleen-xdp/baleen/internal/added"
)

func (s *site) reportsError(text string) {
	s.Helper()
	s.eventually("a node reports "+text, func() bool { return strings.Contains(s.fleet(0, "status").stdout, text) })
}

func (n *node) hasRule(name string) bool {
	return strings.Contains(n.run(0, "rule", "list", "--json").stdout, fmt.Sprintf(`"name": %q`, name))
}

func TestNodeTakesTheFleetsRules(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1)
	member, err := url.Parse(s.urls)
	s.ok(err)
	s.push(0, revisionText(1))
	s.fleet(1, "rule", "add", "cut", "tcp[tcpflags] = tcp-syn|tcp-ack").says("would cut nodes off from etcd at")
	s.fleet(1, "rule", "add", "cut", "src host "+member.Hostname()).says("would cut nodes off from etcd at", "--force")
	s.fleet(0, "rule", "add", "one", "src host 198.51.100.1")
	// Only the node knows that this is its own address.
	s.fleet(0, "rule", "add", "cut", "tcp and not dst host "+member.Hostname())
	n := s.addNode("n").start()
	n.eventually("the rule is in force", func() bool { return n.hasRule("one") && n.dropsFrom("198.51.100.1") })
	s.reportsError("the rule cut is not in force: it would cut this node off from etcd")
	s.fleet(0, "rule", "del", "cut")
	if text := n.scrape(); !strings.Contains(text, `baleen_added_rules{origin="fleet"} 1`) || !strings.Contains(text, `rule="fleet/one",verdict="drop"} 1`) {
		t.Errorf("the metrics lack the rule:\n%s", text)
	}

	// A later revision gives a rule a new meaning.
	s.fleet(0, "rule", "add", "listed", "tcp and src net @bad")
	n.eventually("the node has the rule", func() bool { return n.hasRule("listed") })
	s.push(0, dropPort(2)+"sets: {bad: ["+member.Hostname()+"]}\n")
	s.reportsError("the rule listed is not in force")
	s.fleet(0, "rule", "del", "listed")

	for i := range added.MaxRules - 2 {
		n.run(0, "rule", "add", fmt.Sprint("own", i), "udp dst port 77")
	}
	s.fleet(0, "rule", "add", "cut", "src host "+member.Hostname(), "--monitor")
	s.fleet(0, "rule", "add", "extra", "udp dst port 78")
	s.reportsError("the rule extra is not in force: this node has room for 64 added rules, and 62 are its own")
	s.fleet(0, "rule", "add", "cut", "src host "+member.Hostname(), "--force")
	n.eventually("the forced rule is in force", func() bool { return n.dropsFrom(member.Hostname()) })

	n.kill()
	s.members[0].Kill()
	n.reboot()
	if n.start().comesTo(2, 2); !n.dropsFrom("198.51.100.1") {
		t.Error("the rule does not outlast a reboot")
	}
	n.kill()
	n.serve(n.write("own.yaml", revisionText(4)), "-i", eth0)
	if n.blocks(4); n.dropsFrom("198.51.100.1") || !n.hasRule("own0") {
		t.Error("leaving the fleet must remove its rules, and no others")
	}
}
