package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/baleen-xdp/baleen/internal/added"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

type addedRule struct {
	Name, Origin, Match string
	Packets, Bytes      int
}

func (l lab) addedRules() []addedRule {
	l.Helper()
	var list struct {
		Version int
		Rules   []addedRule
	}
	if l.ok(json.Unmarshal([]byte(l.run(0, "rule", "list", "--json").says().stdout), &list)); list.Version != 1 || list.Rules == nil {
		l.Fatalf("the list is %+v", list)
	}
	return list.Rules
}

// wantAdded takes NAME:PACKETS for each rule.
func (l lab) wantAdded(want ...string) {
	l.Helper()
	var got []string
	for _, rule := range l.addedRules() {
		got = append(got, fmt.Sprint(rule.Name, ":", rule.Packets))
	}
	if fmt.Sprint(got) != fmt.Sprint(want) {
		l.Errorf("the added rules are %v, want %v", got, want)
	}
}

const routed = `version: 1
rules: [{name: cap, match: udp, action: drop, limit: {rate: 1/h, burst: 2}}]
routes: [{name: other, match: udp dst port 1, profile: p}, {name: game, match: udp dst port 9, profile: p}]
profiles: {p: {}}
`

func TestLiveAddedRulesRunAheadOfThePolicy(t *testing.T) {
	onEveryHook(t, func(l lab, hook string) {
		l.raiseMTUs(eth0)
		policy, server, client := l.write("routed.yaml", routed), l.listenUDP(), l.dial("udp", testbed.Server6, udpPort)
		l.run(0, "apply", policy, "-i", eth0, "--hook", hook)
		l.run(0, "rule", "add", "bad", "udp and payload[payload len - 1] = 0x21").says().prints("added bad, for 1h0m0s\n")
		l.send(client, "no!", strings.Repeat("no", 4000)+"!", "no!", "the flood has taken no token")
		l.receive(server, "the flood has taken no token")

		l.run(0, "apply", policy, "-i", eth0, "--hook", hook).says()
		l.send(client, "no!", "after a reload")
		l.receive(server, "after a reload")
		l.wantAdded("bad:4")
		status := l.status()
		if game := status.Routes[1]; status.packets("added/bad") != 4 || status.Dropped.Packets != 4 || game.Dropped.Packets != 4 || status.Routes[0].Dropped.Packets != 0 {
			l.Errorf("the status is %+v", status)
		}

		l.run(0, "rule", "del", "bad").says().prints("deleted bad\n")
		l.send(client, "now the cap drops it!")
		l.eventually("the policy has it", func() bool { return l.status().packets("cap") == 1 })
		l.run(0, "detach", "-i", eth0)
		l.wantNothingLeft()
	})
}

func TestAddedRuleOptions(t *testing.T) {
	t.Parallel()
	l, to := newLab(t), func(port uint16) []byte { return testbed.Layers{}.UDP(port, nil) }
	l.run(1, "rule", "add", "early", "udp").says("no filter is attached")
	policy := l.write("p.yaml", "version: 1\nsets: {friends: [203.0.113.1]}\nrules: [{name: f, match: src net @friends, action: count}]\n")
	l.run(0, "apply", policy, "-i", eth0)
	l.wantAdded()

	l.run(0, "rule", "add", "limited", "udp dst port 1", "--limit", "1/h")
	l.run(0, "rule", "add", "watched", "udp dst port 2", "--monitor")
	l.run(0, "rule", "add", "all", "not udp dst portrange 1-3 and not src net @friends or arp")
	stranger := testbed.Layers{Src: testbed.Client4.Next().Next()}
	for i, c := range []struct {
		frame   []byte
		dropped bool
	}{{to(1), false}, {to(1), true}, {to(2), false}, {to(4), false}, {stranger.UDP(4, nil), true}, {stranger.ARP(), false}, {stranger.ICMP(3, 4, make([]byte, 28)), false}} {
		if l.drops(eth0, c.frame, 1) != c.dropped {
			t.Errorf("frame %d is not dropped: %v", i, c.dropped)
		}
	}
	if l.run(0, "set", "add", "friends", stranger.Src.String()); l.drops(eth0, stranger.UDP(4, nil), 1) {
		t.Error("the rule does not see an entry that was added to its set")
	}
	l.run(0, "apply", l.policy(passAll), "-i", eth0).says("the rule added/all is not in force")
	l.run(0, "rule", "del", "all")

	l.run(0, "rule", "add", "watched", "udp dst port 2", "--monitor", "--ttl", "2h")
	l.run(0, "rule", "add", "limited", "udp dst port 3")
	l.wantAdded("limited:0", "watched:1")
	l.run(0, "apply", policy, "-i", eth0, "--monitor", "--force")
	if l.drops(eth0, to(3), 1) {
		t.Error("a rule drops under a policy that only monitors")
	}
	l.wantAdded("limited:1", "watched:1")

	l.reboot()
	l.run(0, "apply", policy, "-i", eth0)
	l.run(0, "rule", "add", "brief", "udp dst port 5", "--ttl", "1s")
	l.eventually("the rule lapses", func() bool { return !l.drops(eth0, to(5), 1) && len(l.addedRules()) == 2 })
	if !l.drops(eth0, to(3), 1) {
		t.Error("a reboot has lost a rule")
	}
}

func TestABadRuleChangesNothing(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	l.run(0, "apply", l.policy(passAll), "-i", eth0)
	l.run(0, "rule", "add", "dns", "udp dst port 53")
	for want, args := range map[string][]string{
		"EXPRESSION:1:":           {"dns", "udp and ("},
		"is empty":                {"dns", " "},
		"host names":              {"dns", "host example.org"},
		"no set of the policy":    {"dns", "src net @nobody"},
		"a list of patterns":      {"dns", "payload ~ @floods"},
		"the host's sockets":      {"dns", "unsolicited"},
		"EXPRESSION:1:13":         {"dns", "payload ~ /a(/"},
		"is not a rate":           {"dns", "udp", "--limit", "fast"},
		"--limit is empty":        {"dns", "udp", "--limit", ""},
		"--ttl must be more":      {"dns", "udp", "--ttl", "0"},
		"at most 366 days":        {"dns", "udp", "--ttl", "400d"},
		"the name of a rule":      {"a/b", "udp"},
		"and the limit is 4096: ": {"dns", strings.Repeat("udp or ", 600) + "udp"},
	} {
		l.run(2, append([]string{"rule", "add"}, args...)...).says(want)
	}
	l.run(1, "rule", "del", "nameless").says("there is no added rule")

	l.ssh = fmt.Sprintf("%s 50000 %s 22", testbed.Client4, testbed.Server4)
	l.run(1, "rule", "add", "dns", "tcp").says("SSH connection", "--force")
	if !l.drops(eth0, dns, 1) {
		t.Error("the rule is lost")
	}
	l.run(0, "rule", "add", "tcp", "tcp", "--force")
	for i := 2; i < added.MaxRules; i++ {
		l.run(0, "rule", "add", fmt.Sprint(i), fmt.Sprint("udp dst port ", i+100))
	}
	l.run(2, "rule", "add", "more", "udp").says("at most 64 rules")
	if rules := l.addedRules(); len(rules) != added.MaxRules || rules[0].Packets != 1 {
		t.Errorf("there are %d rules, and the first is %+v", len(rules), rules[0])
	}
}

func TestRulesComeAndGoUnderTraffic(t *testing.T) {
	l := newLab(t)
	l.run(0, "apply", l.write("p.yaml", "version: 1\nroutes: [{name: r, match: udp, profile: p}]\nprofiles: {p: {rules: [{"+dropBad+"}]}}"), "-i", eth0)
	stop := l.traffic()
	for range 10 {
		l.run(0, "rule", "add", "also", "udp and payload[0] = 0x62")
		l.run(0, "rule", "add", "also", "udp and payload[1] = 0x61")
		l.run(0, "rule", "del", "also")
	}
	if sent, counted := stop(), l.status().Routes[0].Dropped.Packets; counted != sent {
		t.Errorf("the route has counted %d drops of %d", counted, sent)
	}
}
