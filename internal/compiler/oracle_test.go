package compiler_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"

	"github.com/baleen-xdp/baleen/internal/compiler"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/dev/testbed/gen"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// A subject is a compiled policy under test.
type subject struct {
	policy *policy.Policy
	labels []verdict.Label
	order  verdict.Order
	judge  bothJudges
}

func newSubject(t *testing.T, yaml string) subject {
	t.Helper()
	p, err := policy.Parse(t.Context(), "policy.yaml", []byte(yaml), policy.Options{})
	if err != nil {
		t.Fatalf("%v\n%s", err, yaml)
	}
	program, err := compiler.Policy(t.Context(), p)
	if err != nil {
		t.Fatalf("%v\n%s", err, yaml)
	}
	return subject{p, program.Labels, program.Order, bothJudges{t, program.NewInterpretingJudge(), program.NewJudge()}}
}

// bothJudges answers as the interpreter does, and fails the test if native code differs.
type bothJudges struct {
	t                   *testing.T
	interpreter, native *compiler.Judge
}

func (b bothJudges) Judge(frame []byte) verdict.Decision {
	want := b.interpreter.Judge(frame)
	if got := b.native.Judge(frame); got != want {
		b.t.Fatalf("native code decides %#x and the interpreter %#x, on %x", got, want, frame)
	}
	return want
}

func (b bothJudges) Tallies() []verdict.Tally {
	want := b.interpreter.Tallies()
	if got := b.native.Tallies(); !slices.Equal(got, want) {
		b.t.Fatalf("native code counts %v and the interpreter %v", got, want)
	}
	return want
}

// dropping returns a subject whose one rule drops what matches, malformed or not.
func dropping(t *testing.T, match string) subject {
	t.Helper()
	return newSubject(t, fmt.Sprintf("version: 1\nmalformed: continue\nrules: [{name: rule, match: '%s', action: drop}]", match))
}

func (s subject) decide(frame []byte) verdict.Label { return s.labels[s.judge.Judge(frame).Counter()] }
func (s subject) drops(frame []byte) bool           { return s.decide(frame).Verdict == verdict.Drop }

func manyOf[T any](n int, next func() T) []T {
	items := make([]T, n)
	for i := range items {
		items[i] = next()
	}
	return items
}

// TestDissectorAgainstReference asks for each thing that the dissector finds, on many frames.
func TestDissectorAgainstReference(t *testing.T) {
	rng := testbed.Rand(t)
	frames := manyOf(20_000, func() []byte { return gen.Frame(rng) })
	for length := range 14 {
		frames = append(frames, gen.Frame(rng)[:length])
	}
	subjects := map[string]subject{"malformed and essential": newSubject(t, "version: 1\ndefault: drop")}
	for match := range strings.SplitSeq("ip, ip6, arp, vlan, vlan 10, ether proto 0x8100, ether broadcast, ether src 2:0:0:0:0:1, "+
		"tcp, udp, sctp, icmp, icmp6, ah, proto 44, proto 60, fragment, src net 0.0.0.0/0, dst net 128.0.0.0/1, dst net ::/0, ip multicast, "+
		"portrange 0-65535, dst port 53, ip[0] >= 0, ip[30] >= 0, ip6[0] >= 0, ip6[60] >= 0, arp[27] >= 0, tcp[0] >= 0, tcp[22] >= 0, "+
		"udp[0] >= 0, udp[10] >= 0, icmp[0] >= 0, icmp6[0] >= 0, igmp[0] >= 0, payload len >= 0, payload len & 1 = 0, "+
		`payload[0] & 1 = 0, payload ~ /bar\z/`, ", ") {
		subjects[match] = dropping(t, match)
	}
	for name, s := range subjects {
		ref := newReference(s.policy)
		for _, frame := range frames {
			if got, want := s.decide(frame), ref.judge(frame); got != want {
				t.Errorf("%s: got %v, want %v, on %x", name, got, want, frame)
				break
			}
		}
	}
}

func TestExpressionsAgainstReference(t *testing.T) {
	rng := testbed.Rand(t)
	frames := manyOf(400, func() []byte { return gen.Frame(rng) })
	for i := range testbed.Rounds(600) {
		match := gen.Expression(rng, i%4)
		s := dropping(t, match)
		ref := newReference(s.policy)
		for _, frame := range frames {
			if got, want := s.decide(frame), ref.judge(frame); got != want {
				t.Fatalf("%s: got %v, want %v, on %x", match, got, want, frame)
			}
		}
	}
}

func TestPoliciesAgainstReference(t *testing.T) {
	rng := testbed.Rand(t)
	for i := range testbed.Rounds(120) {
		yaml := gen.Policy(rng, i%30)
		if i%8 == 0 {
			yaml = gen.KeyPolicy(rng, 60+3*i)
		}
		s := newSubject(t, yaml)
		ref := newReference(s.policy)
		for range 300 {
			frame := gen.Frame(rng)
			if got, want := s.decide(frame), ref.judge(frame); got != want {
				t.Fatalf("got %v, want %v, on %x\n%s", got, want, frame, yaml)
			}
		}
		for counter, got := range s.judge.Tallies() {
			label := s.labels[counter]
			if want := ref.tallies[label]; got != want {
				t.Fatalf("counter %v is %v, want %v\n%s", label, got, want, yaml)
			}
			delete(ref.tallies, label)
		}
		if len(ref.tallies) > 0 {
			t.Fatalf("no counters for %v\n%s", ref.tallies, yaml)
		}
	}
}

func TestExpressionsAgainstTcpdump(t *testing.T) {
	rng := testbed.Rand(t)
	frames := manyOf(400, func() []byte { return gen.PlainFrame(rng) })
	file := numberedCapture(t, frames)
	for i := range testbed.Rounds(300) {
		match := gen.PlainExpression(rng, i%3)
		s, matched := dropping(t, match), tcpdumpMatches(t, file, match)
		for number, frame := range frames {
			if got := s.drops(frame); got != matched[number] {
				t.Fatalf("%s: got %v, unlike tcpdump, on %x", match, got, frame)
			}
		}
	}
}

// numberedCapture returns a pcap file in which each packet's time is its index, in seconds after the first second.
func numberedCapture(t *testing.T, frames [][]byte) []byte {
	t.Helper()
	var file bytes.Buffer
	w := pcapgo.NewWriter(&file)
	err := w.WriteFileHeader(1<<16, layers.LinkTypeEthernet)
	for i, frame := range frames {
		info := gopacket.CaptureInfo{Timestamp: time.Unix(int64(i)+1, 0), CaptureLength: len(frame), Length: len(frame)}
		err = errors.Join(err, w.WritePacket(info, frame))
	}
	if err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

// tcpdumpMatches turns libpcap's optimizer off, since that refuses an expression which matches nothing.
func tcpdumpMatches(t *testing.T, file []byte, match string) map[int]bool {
	t.Helper()
	var complaint strings.Builder
	cmd := exec.CommandContext(t.Context(), testbed.NeedTool(t, "tcpdump"), "-n", "-O", "-r", "-", "-w", "-", "--", match)
	cmd.Stdin, cmd.Stderr = bytes.NewReader(file), &complaint
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v: %s", match, err, &complaint)
	}
	r, err := pcapgo.NewReader(bytes.NewReader(out))
	matched := map[int]bool{}
	for err == nil {
		var info gopacket.CaptureInfo
		if _, info, err = r.ReadPacketData(); err == nil {
			matched[int(info.Timestamp.Unix())-1] = true
		}
	}
	if !errors.Is(err, io.EOF) {
		t.Fatal(err)
	}
	return matched
}
