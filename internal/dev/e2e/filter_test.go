package e2e

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/baleen-xdp/baleen/internal/capture"
	"github.com/baleen-xdp/baleen/internal/compiler"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/dev/testbed/gen"
)

func filterFrames() [][]byte {
	ip6 := testbed.Layers{Src: testbed.Client6, Dst: testbed.Server6}
	return [][]byte{testbed.Layers{}.UDP(53, []byte("a#b")), testbed.Layers{}.ARP(), ip6.TCP(80, testbed.SYN, nil)}
}

func TestFilterOutputs(t *testing.T) {
	s := newShell(t)
	in := s.capture(filterFrames()...)
	s.run(0, "filter", "-r", in).says().prints(
		"1\t1970-01-01T00:00:01.000000Z\t203.0.113.1:40000\t203.0.113.2:53\tudp\t45\n" +
			"2\t1970-01-01T00:00:02.000000Z\t02:00:00:00:00:01\t02:00:00:00:00:02\tarp\t42\n" +
			"3\t1970-01-01T00:00:03.000000Z\t[2001:db8::1]:40000\t[2001:db8::2]:80\ttcp\t74\n")
	if line := s.run(0, "filter", "-r", in, "tcp").stdout; !strings.HasPrefix(line, "3\t") {
		t.Errorf("the line is %q", line)
	}
	s.run(0, "filter", "-r", in, "--count", "port", "53", "or", "80").says().prints("2 packets\n")
	s.run(0, "filter", "-r", in, "--count", "-F", s.write("f", "# a comment\npayload ~ /a#b/ # or tcp\n")).prints("1 packet\n")
	s.run(0, "filter", "-r", in, "--count", "--bpf", s.write("f", s.run(0, "compile", "-ddd", "not arp").stdout)).prints("2 packets\n")
	s.run(0, "filter", "-r", in, "--count", "tcp and udp and arp").says("matches no packet").prints("0 packets\n")

	s.stdin = strings.NewReader(s.run(0, "filter", "-r", in, "-w", "-", "not udp").stdout)
	s.run(0, "filter", "-r", "-", "--count").prints("2 packets\n")

	whole := s.read(in)
	s.run(1, "filter", "-r", s.write("cut.pcap", whole[:len(whole)-1]), "--count").says("after packet 2").prints("2 packets\n")
}

func TestFilterMistakes(t *testing.T) {
	s := newShell(t)
	in, out := s.capture(filterFrames()...), s.write("out.pcap", "kept")
	s.run(2, "filter", "tcp").says("missing -r")
	s.run(2, "filter", "-r", in, "-w", in).says("not overwritten")
	s.run(2, "filter", "-r", in, "-F", out, "tcp").says("only one of")
	s.run(2, "filter", "-r", in, "-F", s.write("f", "tcp and\n  prot 1")).says("f:2:3")
	s.run(2, "filter", "-r", in, "--bpf", s.write("f", "1\n48 0 0 9\n")).prints("")
	s.run(2, "filter", "-r", in, "-w", out, "inbound").says("expression:1:1", "EN10MB")
	s.run(1, "filter", "-r", out).says("not a pcap")
	if s.read(out) != "kept" {
		t.Error("a bad filter destroyed the output")
	}
}

func TestFilterFollowsLinkTypes(t *testing.T) {
	s := newShell(t)
	frame := filterFrames()[0]
	var file bytes.Buffer
	writer := capture.NewPcapngWriter(&file)
	for _, p := range []capture.Packet{{Link: capture.Raw, Data: frame[14:]}, {Link: capture.Ethernet, Data: frame}, {Link: capture.Raw, Data: frame}} {
		s.ok(writer.Write(p))
	}
	s.ok(writer.Close())
	in := s.write("mixed.pcapng", file.String())
	s.run(0, "filter", "-r", in, "--count", "udp port 53").prints("2 packets\n")

	empty, err := capture.NewReader(strings.NewReader(s.run(0, "filter", "-r", in, "-w", "-", "tcp").stdout))
	s.ok(err)
	if link := empty.Kind().Link; link != capture.Raw {
		t.Errorf("an output with no packets has link type %s", link)
	}
}

func TestFilterEnginesAgree(t *testing.T) {
	testbed.NeedRoot(t)
	s, rng := newShell(t), testbed.Rand(t)
	var frames [][]byte
	for range 200 {
		frame := gen.Frame(rng)
		frames = append(frames, frame, slices.Clone(frame[:rng.IntN(len(frame)+1)]))
	}
	in := s.write("in.pcap", s.pcap(200, frames...))
	for range 40 {
		text := []string{"", "", "geneve or ", "protochain 17 or "}[rng.IntN(4)] + "(" + gen.Expression(rng, 2) + ")"
		want := s.run(0, "filter", "-r", in, "--engine", "interp", "-O", text).stdout
		for _, engine := range []string{"interp", "jit", "kernel"} {
			if s.run(0, "filter", "-r", in, "--engine", engine, text).stdout != want {
				t.Errorf("%s selects other packets for %s", engine, text)
			}
		}
	}
}

func TestCompile(t *testing.T) {
	s := newShell(t)
	s.run(0, "compile", "-ddd").says().prints("1\n6 0 0 262144\n")
	for line, part := range map[string]string{
		"arp": "ldh", "-dd arp": "{ 0x28, 0, 0, 0x0000000c },", "-y linux_sll arp": "[14]", "-O --emit ir arp": "return",
		"--emit dot arp": "digraph", "--emit ebpf arp": "Exit", "--emit amd64 arp": "ret",
	} {
		if out := s.run(0, strings.Fields("compile "+line)...).says().stdout; !strings.Contains(strings.ToLower(out), strings.ToLower(part)) {
			t.Errorf("compile %s lacks %q:\n%s", line, part, out)
		}
	}
	show := func(when, pass string) string {
		return s.run(0, "compile", "--emit", "ir", when, pass, "tcp or udp").stdout
	}
	if passes := compiler.Passes(); show("--after", passes[0]) != show("--before", passes[1]) || show("--before", "predicates") == show("--after", "predicates") {
		t.Error("--before and --after show the wrong stages")
	}
	for line, message := range map[string]string{
		"-y frob": "unknown link type", "-dddd": "choose from", "-d --emit ir": "only one of", "--after fold": "need --emit",
		"-y raw vlan": "link type RAW", "payload ~ /a/": "classic BPF cannot match a regex",
	} {
		s.run(2, strings.Fields("compile "+line)...).prints("").says(message)
	}
}

func TestCompilePolicy(t *testing.T) {
	s := newShell(t)
	path := s.write("policy.yaml", "version: 1\nrules:\n  - {name: flood, match: udp or tcp, action: drop, limit: {rate: 100/s, per: src}}\n")
	command := func(options string) []string {
		return append([]string{"compile", "--policy", path}, strings.Fields(options)...)
	}
	show := func(options string) string { return s.run(0, command(options)...).says().stdout }
	if show("") != show("--emit ir")+"\n"+show("--emit ebpf --hook xdp") {
		t.Error("the default is not the IR and then the eBPF, or two runs differ")
	}
	seen := map[string]string{}
	for _, options := range []string{
		"", "-O", "--hook tc", "--hook xdp-frags", "--emit dot", "--emit amd64", "--emit ir --before fold", "--emit ir --after fold",
	} {
		out := show(options)
		if earlier, same := seen[out]; same || out == "" {
			t.Errorf("%q prints nothing, or the same as %q", options, earlier)
		}
		seen[out] = options
	}
	for options, message := range map[string]string{
		"udp": "only one of", "-F x": "only one of", "-d": "no classic BPF", "-y raw": "no --linktype", "--hook frob": "choose from",
		"--after fold": "need --emit", "--policy=": "needs the name",
	} {
		s.run(2, command(options)...).prints("").says(message)
	}
	s.run(2, "compile", "--hook", "tc", "udp").prints("").says("--hook needs --policy")
	s.run(2, "compile", "--policy", s.write("bad.yaml", "version: 2\n")).prints("").says("unknown policy version")
}
