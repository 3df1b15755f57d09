package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

func TestReplayCountsCookiesByRuleAndRoute(t *testing.T) {
	s := newShell(t)
	syn := func(port uint16) []byte { return testbed.Layers{}.TCP(port, testbed.SYN, nil) }
	capture := s.capture(syn(80), syn(443), syn(443), syn(80), testbed.Layers{}.TCP(443, testbed.ACK, nil))
	for extra, want := range map[string]string{
		"":              "a syncookie 2, a drop 0, b syncookie 2, b drop 0; a 0 0 2; b 1 0 2",
		"shared: true":  " syncookie 3,  drop 1; a 0 1 1; b 1 0 2",
		"monitor: true": "a would-syncookie 2, a would-drop 0, b would-syncookie 2, b would-drop 0; a 2 0 0; b 3 0 0",

		"monitor: true, shared: true": " would-syncookie 3,  would-drop 1; a 2 0 0; b 3 0 0",
	} {
		policy := s.write("p.yaml", `version: 1
routes: [{name: a, match: port 80, profile: web}, {name: b, match: port 443, profile: web}]
profiles: {web: {rules: [{name: cookies, action: syncookie, limit: {rate: 1/h, burst: 3}, `+extra+`}]}}`)
		counts := s.run(0, "replay", policy, capture, "--json").says().counters()
		var rows []string
		for _, row := range counts.Rules {
			if row.Rule == "cookies" {
				rows = append(rows, fmt.Sprintf("%s %s %d", row.Route, row.Verdict, row.Packets))
			}
		}
		got := strings.Join(rows, ", ")
		for _, row := range counts.Routes {
			got += fmt.Sprintf("; %s %d %d %d", row.Route, row.Passed.Packets, row.Dropped.Packets, row.Answered.Packets)
		}
		if got != want {
			t.Errorf("with %q the counts are\n%s, want\n%s", extra, got, want)
		}
	}
}

func TestReplayNeitherPassesNorDropsAnAnsweredSYN(t *testing.T) {
	s := newShell(t)
	syn, ack := testbed.Layers{}.TCP(443, testbed.SYN, nil), testbed.Layers{}.TCP(443, testbed.ACK, nil)
	passed, dropped := s.path("passed.pcap"), s.path("dropped.pcap")
	table := s.run(0, "replay", s.policy("name: cookies, action: syncookie"), s.capture(syn, ack), "--write-passed", passed, "--write-dropped", dropped).stdout
	if !strings.HasSuffix(table, "2 packets: 1 passed, 0 dropped, 1 answered\n") {
		t.Errorf("replay prints\n%s", table)
	}
	holds := func(path string, frame []byte) bool { return strings.Contains(s.read(path), string(frame)) }
	if got := []bool{holds(passed, ack), holds(passed, syn), holds(dropped, syn)}; !slices.Equal(got, []bool{true, false, false}) {
		t.Errorf("the ACK is in passed, the SYN in passed, the SYN in dropped: %v", got)
	}
}

func TestCheckKnowsWhatCookiesTake(t *testing.T) {
	s := newShell(t)
	said := s.run(0, "check", s.policy("name: a, match: udp, action: syncookie", "name: b, action: syncookie", "name: c, match: tcp, action: pass",
		"name: d, match: icmp and unsolicited, action: drop")).stderr
	for rule, dead := range map[string]bool{"a": true, "b": false, "c": false, "d": true} {
		if strings.Contains(said, fmt.Sprintf("rule %q can never match", rule)) != dead {
			t.Errorf("rule %s should be found dead: %v, but check says\n%s", rule, dead, said)
		}
	}
}

func TestASYNInATunnelGetsNoCookie(t *testing.T) {
	const ipInIP = 4
	s := newShell(t)
	syn := testbed.Layers{}.TCP(443, testbed.SYN, nil)
	policy := s.write("p.yaml", "version: 1\nunwrap: [ipip]\nrules: [{name: cookies, action: syncookie}, {name: web, match: tcp dst port 443, action: pass}]")
	s.run(0, "replay", policy, s.capture(syn, testbed.Layers{}.IP(ipInIP, syn[14:])), "--verdicts").prints("1\tsyncookie\tcookies\n2\tpass\tweb\n")
}

func TestOnlyAPolicyKnowsUnsolicited(t *testing.T) {
	newShell(t).run(2, "compile", "udp and unsolicited").says("only a policy")
}
