package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/baleen-xdp/baleen/internal/capture"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

const onlyDNS = "version: 1\nrules: [{name: dns, match: udp dst port 53, action: pass}]\ndefault: drop\n"

var dnsAnswer = testbed.Layers{Src: testbed.Server4, Dst: testbed.Client4, SrcPort: 53}.UDP(testbed.ClientPort, []byte("me"))

// pcapng takes packets that are whole, and Ethernet unless they say otherwise.
func (s *shell) pcapng(packets ...capture.Packet) string {
	s.Helper()
	var file bytes.Buffer
	writer := capture.NewPcapngWriter(&file)
	for _, p := range packets {
		p.WireLength, p.Link, p.Time = len(p.Data), max(p.Link, capture.Ethernet), time.Unix(1, 0)
		s.ok(writer.Write(p))
	}
	s.ok(writer.Close())
	return s.write("in.pcapng", file.String())
}

// showsJSON takes parts with no spaces.
func (r result) showsJSON(parts ...string) {
	r.t.Helper()
	var compact bytes.Buffer
	if err := json.Compact(&compact, []byte(r.stdout)); err != nil {
		r.t.Fatal(err)
	}
	r.stdout = compact.String()
	r.shows(parts...)
}

func TestNoCommandJudgesOwnPackets(t *testing.T) {
	s := newShell(t)
	policy, open := s.write("dns.yaml", onlyDNS), s.write("open.yaml", "version: 1\n")
	cooked := func(kind byte, frame []byte) capture.Packet {
		return capture.Packet{Data: slices.Concat([]byte{0, kind, 0, 1, 0, 6}, frame[6:12], []byte{0, 0}, frame[12:]), Link: capture.LinuxSLL}
	}
	for _, c := range []struct {
		query, answer capture.Packet
		flags         []string
	}{
		{cooked(0, dns), cooked(4, dnsAnswer), nil},
		{capture.Packet{Data: dns}, capture.Packet{Data: dnsAnswer, Outbound: true}, nil},
		{capture.Packet{Data: dns}, capture.Packet{Data: dnsAnswer}, []string{"--local", "::1", "--local", testbed.Server4.String()}},
	} {
		run := func(code int, args ...string) result { return s.run(code, append(args, c.flags...)...) }
		in, dropped := s.pcapng(c.answer, c.query), s.path("dropped.pcap")
		run(0, "replay", policy, in, "--verdicts").says().prints("1\toutbound\t-\n2\tpass\tdns\n")
		run(0, "replay", policy, in, "--write-dropped", dropped).shows("1 packet: 1 passed, 0 dropped\nnot judged: 1 outbound\n")
		s.wantFrames(s.read(dropped))
		run(0, "replay", policy, in, "--json").showsJSON(`"dropped":{"packets":0,`, fmt.Sprintf(`"outbound":{"packets":1,"bytes":%d}`, len(dnsAnswer)))
		run(0, "replay", policy, in, "--report", "-").shows("not judged: 1 outbound", "<b>0</b> dropped")
		run(0, "diff", open, policy, in, "--max-changed", "0").prints("1 packet: none changed\nnot judged: 1 outbound\n")
		run(0, "explain", policy, in, "--packet", "1").shows("Packet 1: outbound")
		run(0, "explain", policy, in, "--packet", "2").shows("Packet 2: pass, by dns")

		in = s.pcapng(slices.Repeat([]capture.Packet{c.answer}, 100)...)
		run(1, "learn", "--normal", in).says("only outbound packets")
		run(1, "diff", open, policy, in, "--max-changed", "0").says("no packets to judge")
	}
	s.run(2, "replay", policy, s.capture(dns), "--local", "eth0").says("--local", "not an IP address")
}

func TestSampledCaptures(t *testing.T) {
	s := newShell(t)
	policy := s.write("dns.yaml", onlyDNS)
	in := s.pcapng(capture.Packet{Data: dns, Comment: []byte("verdict=pass rule=dns")}, capture.Packet{Data: good1, Comment: []byte("verdict=drop rule=default weight=64")})
	dropped := s.path("dropped.pcapng")
	s.run(0, "replay", policy, in, "--write-dropped", dropped).says().shows("2 packets: 1 passed, 1 dropped\n", "about 65 packets: 1 passed, 64 dropped\n")
	s.run(0, "replay", policy, dropped).shows("about 64 packets")
	s.run(0, "replay", policy, in, "--json").showsJSON(`"dropped":{"packets":1,`,
		fmt.Sprintf(`"estimated":{"passed":{"packets":1,"bytes":%d},"dropped":{"packets":64,"bytes":%d}`, len(dns), 64*len(good1)))
	s.run(0, "replay", policy, in, "--report", "-").shows("about 65 packets", "<b>1</b> dropped", "Stands for about 64 (98.5%)")
	s.run(0, "replay", s.policy("name: each, limit: {rate: 10/s, per: src}, action: drop"), in).says("they would drop more")
	s.run(0, "diff", s.write("open.yaml", "version: 1\n"), policy, in).shows("2 packets: 1 changed (50%)", "about 65 packets: 64 changed (98.5%)")
}

func TestExplainComparesWithTheRecord(t *testing.T) {
	s := newShell(t)
	policy := s.policy("name: seen, match: udp, action: count", "name: each, match: udp, limit: {rate: 10/s, per: src}, action: drop", "name: rest, action: drop")
	for comment, want := range map[string][]string{
		"verdict=drop rule=rest weight=8": {"Recorded: drop, by rest, as a sample of 1 in 8\n", "did the same"},
		"verdict=count rule=seen":         {"does the same"},
		"verdict=would-drop rule=rest":    {"only monitored"},
		"verdict=drop rule=each":          {"Recorded: drop, by each\n", "another version", "limits and bans"},
		`verdict=pass rule="a\x1b[2Jb"`:   {"no rule of that name"},
	} {
		r := s.run(0, "explain", policy, s.pcapng(capture.Packet{Data: dns, Comment: []byte(comment)}), "--packet", "1").shows(want...)
		if strings.Contains(r.stdout, "\x1b") || strings.Contains(r.stdout, "sockets") {
			t.Errorf("%s:\n%q", comment, r.stdout)
		}
	}
}

func TestEveryCommandHintsAtUnwrap(t *testing.T) {
	s := newShell(t)
	policy, in := s.write("dns.yaml", onlyDNS), s.capture(testbed.Layers{}.IP(4, dns[14:]))
	const hint = "unwrap: [ipip]"
	s.run(0, "replay", policy, in, "--report", "-").says(hint).shows(hint)
	s.run(0, "explain", policy, in, "--packet", "1").says(hint)
	s.run(0, "learn", "--attack", in).says(hint)
	opening := s.write("opening.yaml", onlyDNS+hint)
	s.run(0, "diff", opening, policy, in).says(hint)
	s.run(0, "diff", policy, opening, in).says()
}

func TestFilterWithBytecodeFromIptables(t *testing.T) {
	s := newShell(t)
	const isTCP, is40Long = "4,48 0 0 9,21 0 1 6,6 0 0 1,6 0 0 0", "4,128 0 0 0,21 0 1 40,6 0 0 1,6 0 0 0"
	tagged := append(testbed.Layers{Tags: []testbed.Tag{{ID: 7}}}.TCP(80, testbed.SYN, nil), "padding"...)
	lookalike := testbed.Layers{IPv6: true}.UDP(53, nil)
	lookalike[14+9] = 6
	in, out := s.capture(dns, tagged, lookalike, testbed.Layers{}.ARP()), s.path("out.pcap")
	s.run(0, "filter", "-r", in, "--bpf", s.write("tcp.bpf", isTCP), "--count").prints("0 packets\n").says("-y IPV4")
	for _, program := range []string{isTCP, is40Long} {
		s.run(0, "filter", "-r", in, "--bpf", program, "-y", "IPV4", "-w", out).says()
		s.wantFrames(s.read(out), tagged)
	}
	s.run(0, "filter", "-r", in, "-y", "raw", "--count", "udp port 53").prints("2 packets\n")
	s.run(0, "filter", "-r", in, "--bpf", s.write("sctp.bpf", s.run(0, "compile", "-ddd", "sctp").stdout), "--count").prints("0 packets\n").says()
	s.run(2, "filter", "-r", in, "-y", "NULL").says("choose from")
}

func TestFilterLooksInsideNFLOG(t *testing.T) {
	s := newShell(t)
	logged := func(frame []byte) capture.Packet {
		return capture.Packet{Data: slices.Concat([]byte{2, 0, 0, 1, byte(len(frame) - 10), 0, 9, 0}, frame[14:]), Link: capture.NFLOG}
	}
	in := s.pcapng(logged(good1), logged(dns))
	s.run(0, "filter", "-r", in, "udp dst port 53").says().shows("2\t", "203.0.113.2:53\tudp")
	s.run(0, "filter", "-r", in, "--count", "link[0] = 2").prints("2 packets\n")
}
