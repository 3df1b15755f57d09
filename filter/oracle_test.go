package filter_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/baleen-xdp/baleen/filter"
	"github.com/baleen-xdp/baleen/internal/capture"
	"github.com/baleen-xdp/baleen/internal/compiler/tcpdump"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/dev/testbed/gen"
	"github.com/baleen-xdp/baleen/internal/lang/expr"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func pick[T any](rng *rand.Rand, choices ...T) T { return choices[rng.IntN(len(choices))] }

// A sample is packets of one link type. The time of each is its index.
type sample struct {
	link    capture.LinkType
	packets []capture.Packet
	file    []byte
}

func newSample(link capture.LinkType, packets []capture.Packet) sample {
	var file bytes.Buffer
	writer := capture.NewWriter(&file)
	for i, p := range packets {
		must(0, writer.Write(capture.Packet{Data: p.Data, WireLength: p.WireLength, Link: link, Time: time.Unix(int64(i), 1000)}))
	}
	must(0, writer.Close())
	return sample{link, packets, file.Bytes()}
}

func readPackets(file []byte) (packets []capture.Packet) {
	reader := must(capture.NewReader(bytes.NewReader(file)))
	for {
		p, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return packets
		}
		p.Data = slices.Clone(must(p, err).Data)
		packets = append(packets, p)
	}
}

// tcpdump returns which packets it selects, or nil if it refuses the expression.
func (s sample) tcpdump(t *testing.T, text string, flags ...string) []bool {
	command := exec.CommandContext(t.Context(), testbed.NeedTool(t, "tcpdump"), append(flags, "-r", "-", "-w", "-", "--", text)...)
	command.Stdin = bytes.NewReader(s.file)
	out, err := command.Output()
	if err != nil {
		return nil
	}
	selected := make([]bool, len(s.packets))
	for _, p := range readPackets(out) {
		selected[p.Time.Unix()] = true
	}
	return selected
}

// verdicts returns which packets match, having checked that all engines agree, optimized or not.
func (s sample) verdicts(t *testing.T, text string) []bool {
	t.Helper()
	native, err := filter.Compile(text, filter.LinkType(s.link), nil)
	if err != nil {
		t.Fatalf("%s: %s: %v", s.link, text, err)
	}
	tree, _, _ := expr.Parse(text, expr.Options{})
	lowered := must(tcpdump.FromExpression(tree, s.link))
	lowered.Unoptimized = true
	plain := must(lowered.Compile()).Interpreted()
	engines := map[string]*filter.Filter{
		"optimized":   native,
		"unoptimized": must(filter.Compile(text, filter.LinkType(s.link), &filter.Options{NoOptimize: true})),
	}
	if program, err := native.BPF(); err == nil {
		engines["classic"] = must(filter.FromBPF(program, nil))
	} else if !strings.Contains(text, "~") {
		t.Errorf("%s: %s: %v", s.link, text, err)
	}
	verdicts := make([]bool, len(s.packets))
	for i, p := range s.packets {
		verdicts[i] = plain(p.Data, uint32(p.WireLength)) != 0
		for name, f := range engines {
			if f.Match(p.Data, p.WireLength) != verdicts[i] {
				t.Fatalf("%s: %s: the %s code differs from the interpreter's %v on %x of %d bytes", s.link, text, name, verdicts[i], p.Data, p.WireLength)
			}
		}
	}
	return verdicts
}

// compare checks each packet on which tcpdump agrees with itself, and reports whether it took the expression.
func (s sample) compare(t *testing.T, text string) bool {
	t.Helper()
	want := s.tcpdump(t, text, "-O")
	if want == nil {
		return false
	}
	got := s.verdicts(t, text)
	if slices.Equal(got, want) {
		return true
	}
	for i, optimized := range s.tcpdump(t, text) {
		if got[i] != want[i] && want[i] == optimized {
			t.Errorf("%s: %s: got %v, unlike tcpdump, on %x of %d bytes", s.link, text, got[i], s.packets[i].Data, s.packets[i].WireLength)
			break
		}
	}
	return true
}

// randomSample has whole packets and cut ones.
func randomSample(rng *rand.Rand, link capture.LinkType) sample {
	var packets []capture.Packet
	for range 600 {
		data := relink(rng, link, wrap(rng, pick(rng, gen.Frame, gen.PlainFrame, gen.PlainFrame, foreignFrame)(rng)))
		p := capture.Packet{Data: data, WireLength: len(data)}
		if rng.IntN(3) == 0 {
			p.Data = data[:rng.IntN(min(len(data), 90)+1)]
		}
		packets = append(packets, p)
	}
	return newSample(link, packets)
}

func words(values ...uint16) []byte { return must(binary.Append(nil, binary.BigEndian, values)) }

// foreignFrame returns a frame of a stack other than IP.
func foreignFrame(rng *rand.Rand) []byte {
	kind := pick(rng, words(60, 0xfefe, 0x0383, 0, pick[uint16](rng, 15, 16, 17, 18, 20, 24, 25, 26, 27)), words(60, 0xfefe, 0x0381),
		words(4, 0xfefe, 0x8300, 0, 0x1100), words(60, 0x4242, uint16(rng.Uint32())), words(60, 0xf0f0, 0x0100), words(4, 0xe0e0), words(1, 0xffff),
		words(4, 0xaaaa, 0x0308, 0x0007, 0x809b), words(4, 0xaaaa, 0x0300, 0, pick[uint16](rng, 0x80f3, 0x8137)), words(4, 0x0606),
		words(0x6003, 0, 0x0202, 0x0402, 0x0400), words(0x6003, 0, 0x8102, 0x0204, 0x0304), words(0x6003, 0, 0x0600, 0, 0, 0x0002, 0x0400),
		words(pick[uint16](rng, 0x809b, 0x80f3, 0x8137, 0x8863, 0x6001, 0x6002, 0x6004, 0x6007)))
	return slices.Concat(make([]byte, 12), kind, make([]byte, 40))
}

// wrap may put a frame's packet under labels, in a PPPoE session or in a Geneve tunnel.
func wrap(rng *rand.Rand, frame []byte) []byte {
	if len(frame) < 14 {
		return frame
	}
	switch rng.IntN(10) {
	case 0:
		return slices.Concat(frame[:12], pick(rng, words(0x8847, 0, 0xa140), words(0x8847, 0, 0xa040, 1, 0x4140)), frame[14:])
	case 1:
		return slices.Concat(frame[:12], words(0x8864, 0x1100, pick[uint16](rng, 10, 20), 0, pick[uint16](rng, 0x21, 0x57, 0x281, 0x23)), frame[14:])
	case 2:
		outer := pick(rng, testbed.Layers{}, testbed.Layers{Src: testbed.Client6, Dst: testbed.Server6})
		return outer.UDP(6081, pick(rng, append(words(0, 0x6558, 0, 0x0a00), frame...),
			slices.Concat(words(0x0100), frame[12:14], words(0, 0x1400, 0, 0), frame[14:])))
	}
	return frame
}

// relink gives a frame another link header.
func relink(rng *rand.Rand, link capture.LinkType, frame []byte) []byte {
	if link == capture.Ethernet || len(frame) < 14 {
		return frame
	}
	sent := pick[uint16](rng, 0, 4)
	return append(map[capture.LinkType][]byte{
		capture.LinuxSLL:  append(words(sent, 1, 6, 0, 0, 0, 0), frame[12:14]...),
		capture.LinuxSLL2: slices.Concat(frame[12:14], words(0, 0, pick[uint16](rng, 7, 8), 1, sent<<8|6, 0, 0, 0, 0)),
		capture.Null:      {pick[byte](rng, 2, 2, 2, 10, 24, 28, 30), 0, 0, 0},
		capture.Loop:      {0, 0, 0, pick[byte](rng, 2, 2, 2, 10, 24, 28, 30)},
	}[link], frame[14:]...)
}

var links = []capture.LinkType{
	capture.Ethernet, capture.Raw, capture.IPv4, capture.IPv6, capture.LinuxSLL, capture.LinuxSLL2, capture.Null, capture.Loop,
}

func TestRandomExpressionsAgainstTcpdump(t *testing.T) {
	rng := testbed.Rand(t)
	shifts := []string{"", "", "", "", "vlan and ", "vlan 10 or ", "not vlan and vlan and ", "mpls and ", "mpls 10 and mpls 20 and ", "pppoes 10 and ", "geneve and ", "geneve 10 and vlan and "}
	for _, link := range links {
		s, rounds, compared := randomSample(rng, link), 16, 0
		if link == capture.Ethernet {
			rounds = 100
		}
		for range rounds {
			text := "(" + gen.PlainExpression(rng, rng.IntN(3)) + ")"
			if link == capture.Ethernet {
				text = pick(rng, shifts...) + text
			}
			if s.compare(t, text) {
				compared++
			}
		}
		if compared < rounds/8 {
			t.Errorf("%s: tcpdump took only %d of %d expressions", link, compared, rounds)
		}
	}
}

// TestWordsAgainstTcpdump has the words and quirks that random expressions lack.
func TestWordsAgainstTcpdump(t *testing.T) {
	rng := testbed.Rand(t)
	texts := []string{
		"iso", "stp or netbeui", "ipx", "not atalk", "aarp or link proto 6", "clnp or l1", "l2", "iih or lsp", "csnp or psnp", "not llc", "llc i or llc rr", "llc u",
		"decnet src 1.2", "decnet dst 1.2", "pppoed or lat or sca or mopdl", "pppoes and ip6", "pppoes and link[1] = 0x21", "inbound", "not outbound", "ifindex 7",
		"ip broadcast", "1 + tcp[0] > 100", "tcp[-1] > 9", "not udp[ip[0] - 70] = 0", "not ip[len - 30] / (ip[1] & 1) = 0", "link[0xfffffff0] = 0 or len > 0",
		"not host 192.0.2.200 and not host 198.51.100.7 and not net 224.0.0.0/8", "not port (22 or 53 or 80) or len > 0", "not src and dst port (53 or 80 or 443)",
		"not host (2001:db8::2 or fe80::1 or 192.0.2.1)", "not (net 192.0.2.1 or net 0.0.0.0/0 or net 224.0.0.0/4)", "not dst portrange (1-60 or 443)",
		"geneve 20 and not ether multicast",
	}
	for _, link := range []capture.LinkType{capture.Ethernet, capture.LinuxSLL, capture.LinuxSLL2, capture.Null} {
		s := randomSample(rng, link)
		for _, text := range texts {
			if _, err := filter.Compile(text, filter.LinkType(link), nil); !s.compare(t, text) && err == nil {
				t.Errorf("%s: %s: only tcpdump refuses it", link, text)
			}
		}
	}
}

// TestEnginesAgree has what tcpdump lacks or leaves undefined, and loads that go anywhere.
func TestEnginesAgree(t *testing.T) {
	rng := testbed.Rand(t)
	s := randomSample(rng, capture.Ethernet)
	for range 80 {
		s.verdicts(t, pick(rng, "", "", "", "geneve or ", "not vxlan and ", "protochain 17 and ")+"("+gen.Expression(rng, rng.IntN(3))+")")
	}
}

// table returns the rows of a file of libpcap's tests.
func table(t *testing.T, name string) (rows [][]string) {
	for line := range strings.Lines(string(must(os.ReadFile(testbed.Data(t, "filters/"+name))))) {
		rows = append(rows, strings.Split(strings.TrimSuffix(line, "\n"), "\t"))
	}
	return rows[1:]
}

func TestLibpcapVerdicts(t *testing.T) {
	for _, row := range table(t, "apply.tsv") {
		packets := readPackets(must(os.ReadFile(testbed.Data(t, "filters/savefiles/"+row[0]))))
		var got string
		for _, matched := range newSample(packets[0].Link, packets).verdicts(t, row[1]) {
			got += map[bool]string{false: "0", true: "1"}[matched]
		}
		if row[0] == "ipv6_ext_headers.pcap" { // its chain of 100 headers is past our stated depth
			row[2] = "0"
		}
		if !strings.HasPrefix(got, row[2]) { // upstream reads only the first packets of a long file
			t.Errorf("%s: %s: got %s, want %s", row[0], row[1], got, row[2])
		}
	}
}

func TestLibpcapExpressions(t *testing.T) {
	rng := testbed.Rand(t)
	samples := map[capture.LinkType]sample{}
	for _, link := range links {
		samples[link] = randomSample(rng, link)
	}
	for _, row := range table(t, "expressions.tsv") {
		link, _ := capture.LinkNamed(row[0])
		text, valid, upstreamError := row[1], row[2] == "accepted", row[7]
		_, err := filter.Compile(text, filter.LinkType(link), noHosts)
		switch {
		case valid && row[4] == "no" && strings.HasPrefix(text, "ifindex"): // only a live capture knows it
			valid = false
		case !valid && text == "ip broadcast": // refused only where an interface has no netmask
			valid = true
		case strings.Contains(upstreamError, "rejects all packets"):
			if err != nil || slices.Contains(samples[link].verdicts(t, text), true) {
				t.Errorf("%s: %s: error %v, or it matches something", link, text, err)
			}
			continue
		}
		if valid != (err == nil) {
			t.Errorf("%s: %s: error %v, but libpcap %s it: %s", link, text, err, row[2], upstreamError)
		} else if valid && !mendedUpstream.MatchString(text) {
			samples[link].compare(t, text)
		}
	}
}

// mendedUpstream matches what libpcap 1.10 gets wrong: it loses its place after AH, and loads no byte for & and |.
var mendedUpstream = regexp.MustCompile(`protochain|^byte \d+ [&|]`)
