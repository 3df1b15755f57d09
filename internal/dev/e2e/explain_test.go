package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

// shows checks that standard output has the parts, in order.
func (r result) shows(parts ...string) result {
	r.t.Helper()
	rest := r.stdout
	for _, part := range parts {
		var found bool
		if _, rest, found = strings.Cut(rest, part); !found {
			r.t.Fatalf("standard output lacks %q, or has it too early:\n%s", part, r.stdout)
		}
	}
	return r
}

func (s *shell) explain(policy, capture string, number int, flags ...string) result {
	s.Helper()
	return s.run(0, append([]string{"explain", policy, capture, "--packet", fmt.Sprint(number)}, flags...)...)
}

func TestExplainAMatch(t *testing.T) {
	s := newShell(t)
	t.Chdir(s.dir)
	s.gamePolicy()
	s.explain("game.yaml", s.capture(dns, bad2), 2).says().prints(`Packet 2: drop, by game/bad
  Frame    48 bytes, at 1970-01-01 00:00:02.000000 UTC
  Ethernet 02:00:00:00:00:01 > 02:00:00:00:00:02, type 0x0800
  IPv4     203.0.113.1 > 203.0.113.2, protocol 17, length 34, ttl 64, id 1
  UDP      40000 > 2
  Payload  6 bytes

Rules
  seen: count  (game.yaml:5)
    yes udp
  blocked: no match  (game.yaml:6)
    no  src net @blocked

Routes
  one: no match  (game.yaml:8)
    no  udp dst port 1
  two: taken, to profile game  (game.yaml:9)
    yes udp dst port 2

Profile game
  bad: drop  (game.yaml:13)
    yes payload ~ /bad/
        matches payload bytes 3 to 5

Verdict: drop, by game/bad, on route two

Headers
      0  02 00 00 00 00 02 02 00 00 00 00 01 08 00 45 00  ..............E.
     16  00 22 00 01 00 00 40 11 02 c6 cb 00 71 01 cb 00  ."....@.....q...
     32  71 02 9c 40 00 02 00 0e f6 54                    q..@.....T
Payload, with ^^ under the match of /bad/
      0  73 6f 20 62 61 64                                so bad
                  ^^ ^^ ^^
`)
}

func TestExplainAnAllowlistMiss(t *testing.T) {
	s := newShell(t)
	tagged := testbed.Layers{IPv6: true, Tags: []testbed.Tag{{ID: 7}, {ID: 300}}}
	capture := s.capture(tagged.UDP(1, []byte("getstamp!!")), tagged.UDP(1, []byte("gets")), tagged.UDP(1, []byte("getinfo\x1b")))
	const patterns = "version: 1\npatterns: {known: ['1:/^.{9}x/', '2:/^getinfo\\z/', '3:/^getstatus/']}\n"
	for _, rules := range []string{
		"rules: [{name: a, match: udp and payload ~ @known, action: pass}]\ndefault: drop\n",
		"rules: [{name: a, match: udp and not payload ~ @known, action: drop}]\n",
	} {
		policy := s.write("p.yaml", patterns+rules)
		s.explain(policy, capture, 1).shows("VLAN     7\n  VLAN     300\n  IPv6     2001:db8::1 > 2001:db8::2", "no  payload ~ @known",
			"nearest 3:/^getstatus/", "fits payload bytes 0 to 5; byte 6 is 6d 'm' where it wants 74 't'", "\n         ^^ ^^ ^^ ^^ ^^ ^^ !!\n")
		s.explain(policy, capture, 2).shows("the payload ends where it wants 74 't'")
		s.explain(policy, capture, 3).shows("nearest 2:", "byte 7 is 1b where it wants the end", "getinfo.\n")
	}
}

func TestExplainMarksEveryMatchOfTheDecidingRule(t *testing.T) {
	s := newShell(t)
	s.explain(s.policy("name: a, match: payload ~ /^s/ and payload ~ /ad/ and not payload ~ /o x/, action: drop"), s.capture(bad2), 1).
		shows("under the match of /^s/ and /ad/\n", "\n         ^^          ^^ ^^\n")
}

func TestExplainParts(t *testing.T) {
	s := newShell(t)
	policy := s.policy(`name: a, match: 'tcp[tcpflags] & tcp-syn != 0 and port (1 or 80) and not (ip and less 99) and not unsolicited', action: drop`,
		"name: b, action: drop, monitor: true", "name: c, match: tcp, action: syncookie")
	s.explain(policy, s.capture(testbed.Layers{}.TCP(80, testbed.SYN|testbed.ACK, nil)), 1).shows("flags SYN+ACK", `
    yes tcp[tcpflags] & tcp-syn != 0
    yes port 1 or port 80
        yes port 80
    no  not (ip and less 99)
        yes ip and less 99
            yes ip
            yes less 99
    yes not unsolicited
  b: would-drop`, "c: matches, but is no SYN", "Verdict: pass, by default")
}

func TestExplainRemembersEarlierPackets(t *testing.T) {
	s := newShell(t)
	policy := s.policy("name: a, match: udp port 1, action: drop, limit: {rate: 1/h, burst: 1, per: src}, ban: {for: 1h, scope: source}")
	capture := s.capture(good1, good1, dns)
	s.explain(policy, capture, 1).shows("a: matches, but is within the limit", "Verdict: pass")
	s.explain(policy, capture, 2).shows("a: drop, as it is over the limit", "Verdict: drop")
	s.explain(policy, capture, 3).shows("a: drop, as the source is banned", "no  udp port 1", "Verdict: drop")
}

func TestExplainManyRules(t *testing.T) {
	s := newShell(t)
	var rules []string
	for i := range 500 {
		rules = append(rules, fmt.Sprintf("name: r%d, match: tcp and dst port %d, action: drop", i, 500-i))
	}
	policy, capture := s.policy(rules...), s.capture(dns)
	if text := s.explain(policy, capture, 1).shows("r447: no match", "yes dst port 53", "and 490 more").stdout; strings.Count(text, "\n") > 60 {
		t.Errorf("too long:\n%s", text)
	}
	if n := strings.Count(s.explain(policy, capture, 1, "--all").stdout, ": no match"); n != 500 {
		t.Errorf("--all shows %d rules", n)
	}
}

// The parts come from one program and the verdict from another, so a rule without a limit must act just if its parts hold.
func TestExplainAgreesWithReplay(t *testing.T) {
	s := newShell(t)
	policy := s.write("p.yaml", `version: 1
unwrap: [gre, ipip]
rules: [{name: a, match: 'udp and payload ~ /b.d/', action: drop}, {name: b, match: 'ip6 or tcp[13] & 2 != 0', action: pass}]
default: drop`)
	layers := testbed.Layers{Tags: []testbed.Tag{{ID: 1}}}
	frames := [][]byte{layers.ARP(), layers.ICMP(8, 0, nil), layers.IP(4, bad1[14:]), append(good1[:len(good1):len(good1)], 0, 0), testbed.Layers{IPv6: true}.TCP(1, 0, nil)}
	for _, size := range []int{5, 16, 30, 41, 52, 58} { // inside each header
		frames = append(frames, layers.TCP(1, testbed.SYN, nil)[:size])
	}
	capture := s.capture(frames...)
	for _, policy := range []string{policy, s.write("q.yaml", s.read(policy)+"\nmalformed: continue")} {
		for i, line := range strings.Split(strings.TrimSpace(s.run(0, "replay", policy, capture, "--verdicts").stdout), "\n") {
			fields := strings.Split(line, "\t")
			text := s.explain(policy, capture, i+1).shows(fmt.Sprintf("Verdict: %s, by %s", fields[1], fields[2])).stdout
			if regexp.MustCompile(`matches, but|banned`).MatchString(text) {
				t.Errorf("the parts disagree with the verdict:\n%s", text)
			}
		}
	}
}

func TestExplainBadInput(t *testing.T) {
	s := newShell(t)
	policy, whole := s.gamePolicy(), s.pcap(wholePackets, dns, bad1)
	s.run(2, "explain", policy, s.capture(dns)).says("missing --packet")
	s.run(2, "explain", "-", "-", "--packet", "1").says("only once")
	s.run(1, "explain", policy, s.capture(dns), "--packet", "2").prints("").says("no packet 2: the capture has 1")
	s.run(1, "explain", policy, s.path("absent"), "--packet", "1").says("absent")
	s.run(1, "explain", policy, s.write("cut.pcap", whole[:len(whole)-1]), "--packet", "2").prints("").says("cut.pcap")
	s.explain(policy, s.path("cut.pcap"), 1).says()
	s.stdin = strings.NewReader(s.pcap(43, bad1))
	s.explain(policy, "-", 1).shows("lacks the last 2")

	hostile := s.write("h.yaml", "version: 1\nroutes: [{name: \"a\\u202eb\", profile: p}]\nprofiles: {p: {default: drop}}\n")
	s.explain(hostile, s.capture(dns), 1).shows(`  a\u202eb: taken`)
}
