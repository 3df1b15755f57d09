package compiler_test

import (
	"bytes"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/compiler"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/dev/testbed/gen"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/packet"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// A splitRun runs a program with frags on frames of which only a little is in the first buffer. A test run fills that
// buffer first, so a frame goes behind filler, which a prologue cuts off. The kernel leaves at least an Ethernet header.
type splitRun struct {
	testing.TB
	program *ebpf.Program
	filler  int
}

func newSplitRun(tb testing.TB, text string, inFirst int) (*compiler.Program, splitRun) {
	tb.Helper()
	testbed.NeedRoot(tb)
	ok := func(err error) {
		tb.Helper()
		if err != nil {
			tb.Fatalf("%-30v\n%.3000s", err, text)
		}
	}
	load := func(spec *ebpf.CollectionSpec) *ebpf.Program {
		collection, err := ebpf.NewCollection(spec)
		ok(err)
		tb.Cleanup(collection.Close)
		return collection.Programs[bpfasm.ProgramName]
	}
	probe := bpfasm.New()
	probe.Main().Emit(bpfasm.LoadDataEnd(asm.R0, asm.R1), bpfasm.LoadData(asm.R1, asm.R1), asm.Sub.Reg(asm.R0, asm.R1), asm.Return())
	spec, err := probe.Build()
	ok(err)
	buffer, err := load(spec).Run(&ebpf.RunOptions{Data: make([]byte, os.Getpagesize())})
	ok(err)
	filler := int(buffer) - inFirst

	parsed, err := policy.Parse(tb.Context(), "policy.yaml", []byte(text), policy.Options{})
	ok(err)
	program, err := compiler.Policy(tb.Context(), parsed)
	ok(err)
	spec, err = program.EBPF(tb.Context(), bpfasm.XDPFrags, compiler.Report)
	ok(err)
	code := &spec.Programs[bpfasm.ProgramName].Instructions
	prologue := asm.Instructions{asm.Mov.Reg(asm.R6, asm.R1), asm.Mov.Imm(asm.R2, int32(filler)), asm.FnXdpAdjustHead.Call(), asm.Mov.Reg(asm.R1, asm.R6)}
	prologue[0].Metadata, (*code)[0].Metadata = (*code)[0].Metadata, asm.Metadata{}
	*code = append(prologue, *code...)
	return program, splitRun{tb, load(spec), filler}
}

// run returns the decision, and the frame as the program left it.
func (s splitRun) run(frame []byte) (verdict.Decision, []byte) {
	s.Helper()
	options := ebpf.RunOptions{Data: append(make([]byte, s.filler), frame...), DataOut: make([]byte, s.filler+len(frame)+64)}
	result, err := s.program.Run(&options)
	if err != nil {
		s.Fatal(err)
	}
	return verdict.Decision(result), options.DataOut
}

func TestKernelJudgesFramesInLaterBuffers(t *testing.T) {
	rng := testbed.Rand(t)
	sizes := []int{3, 0, 8, 13}
	if !testbed.InVM() {
		sizes = append(slices.Repeat(sizes, 2), 150)
	}
	for i, rules := range sizes {
		text := gen.Policy(rng, rules)
		switch i {
		case 0:
			text = gen.KeyPolicy(rng, 80)
		case 1:
			text, _ = randomHost(rng, 1500, 30) // its counters are in a plain array
		}
		program, split := newSplitRun(t, text, []int{packet.EtherSize, 15 + rng.IntN(60), 250 + rng.IntN(12)}[i%3])
		judge := program.NewInterpretingJudge()
		for _, frame := range randomFrames(rng, 300) {
			if got, _ := split.run(frame); got != judge.Judge(frame) {
				t.Fatalf("frame %x gives %#x, want %#x\n%.3000s", frame, got, judge.Judge(frame), text)
			}
		}
	}
}

func TestKernelRoutesManyCustomersInLaterBuffers(t *testing.T) {
	const customers = 1200 // enough for their counters to be in a plain array
	program, split := newSplitRun(t, "version: 1\nroutes: ["+joined(customers, ", ", func(i int) string { return testbed.PortRanges.Route(testbed.Customer(i), "std/") })+"]", 20)
	for c := testbed.Customer(0); c < customers; c += 7 {
		got, _ := split.run(testbed.PortRanges.Frame(c, netip.MustParseAddr("192.0.2.9"), []byte("junk")))
		if label := program.Labels[got.Counter()]; label.Route != c.String() {
			t.Fatalf("a packet for %v is counted under %v", c, label)
		}
	}
}

func TestKernelReadsAcrossTheEndOfTheHead(t *testing.T) {
	var rules []string
	for at := 248; at < 260; at++ {
		rules = append(rules, fmt.Sprintf("{name: e%d, match: 'ether[%[1]d:4] = 0x01020304', action: drop}", at))
		rules = append(rules, fmt.Sprintf("{name: u%d, match: 'udp[%d:4] = 0x05060708', action: drop}", at, at-38))
	}
	program, split := newSplitRun(t, "version: 1\nrules: ["+strings.Join(rules, ",")+"]", packet.EtherSize)
	judge, deciders := program.NewInterpretingJudge(), map[int]bool{}
	for at := 248; at < 260; at++ {
		for _, mark := range [][]byte{{1, 2, 3, 4}, {5, 6, 7, 8}} {
			frame := testbed.Layers{Options: []byte{1, 1, 1, 1}}.UDP(9, append(make([]byte, at-46), mark...))
			got, _ := split.run(frame)
			if deciders[got.Counter()] = true; got != judge.Judge(frame) {
				t.Errorf("%x at %d gives %#x", mark, at, got)
			}
		}
	}
	if len(deciders) != len(rules) {
		t.Errorf("%d of %d rules decide", len(deciders), len(rules))
	}
}

func TestKernelAnswersSYNsInLaterBuffers(t *testing.T) {
	const text = "version: 1\nrules: [{name: c, action: syncookie}]"
	testbed.NeedRoot(t)
	_, whole := loadPolicy(t, text, compiler.Report)
	defer whole.Close()
	for _, inFirst := range []int{packet.EtherSize, 40} {
		_, split := newSplitRun(t, text, inFirst)
		for i := range 2 * 2 * 5 {
			options := [][]byte{nil, {2, 4, 5, 0xb4, 1, 3, 3, 8, 1, 1, 4, 2}}[i/2%2]
			syn := testbed.Layers{IPv6: i%2 == 0, TCPOptions: options, Tags: make([]testbed.Tag, i/4)}.TCP(80, testbed.SYN, nil)
			run := ebpf.RunOptions{Data: syn, DataOut: make([]byte, 512)}
			want, err := whole.Programs[bpfasm.ProgramName].Run(&run)
			got, reply := split.run(syn)
			// What follows the IP packet is padding.
			size := len(syn) - len(options) + packet.TCPOptionMSSSize
			if err != nil || got != verdict.Decision(want) || bytes.Equal(run.DataOut, syn) || !bytes.HasPrefix(reply, run.DataOut[:size]) {
				t.Errorf("with %d bytes in the first buffer, %x gives %#x and\n%x, want %#x (%v) and\n%x", inFirst, syn, got, reply, want, err, run.DataOut)
			}
		}
	}
}

// When a run is repeated, the prologue finds too little left to cut, and does nothing.
func BenchmarkLaterBuffers(b *testing.B) {
	frame := testbed.Layers{IPv6: true}.UDP(53, bytes.Repeat([]byte("some text "), 140))
	for name, match := range map[string]string{
		"empty": "ether[0] = 1", "headers": "udp dst port 53 and payload[0:4] + payload[4:4] + payload[8:4] = 1", "scan": "payload ~ /[a-m][0-9][n-z]/",
	} {
		for where, inFirst := range map[string]int{"first": len(frame), "later": packet.EtherSize} {
			b.Run(name+"/"+where, func(b *testing.B) {
				_, split := newSplitRun(b, "version: 1\nrules: [{name: r, action: drop, match: '"+match+"'}]", inFirst)
				b.ResetTimer()
				if _, err := split.program.Run(&ebpf.RunOptions{Data: append(make([]byte, split.filler), frame...), Repeat: uint32(b.N)}); err != nil {
					b.Fatal(err)
				}
			})
		}
	}
}
