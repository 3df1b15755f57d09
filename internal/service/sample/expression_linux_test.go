package sample_test

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/cilium/ebpf"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/capture"
	"github.com/baleen-xdp/baleen/internal/compiler/tcpdump"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/dev/testbed/gen"
	"github.com/baleen-xdp/baleen/internal/lang/expr"
	"github.com/baleen-xdp/baleen/internal/regex/regextest"
	"github.com/baleen-xdp/baleen/internal/service/sample"
	"github.com/baleen-xdp/baleen/internal/service/sample/bytecode"
)

func TestOnOldKernel(t *testing.T) { testbed.OnOldKernel(t, "^TestKernel") }

// An expression has its test for the kernel, and as a reference, what `filter` makes of it.
type expression struct {
	text    string
	test    *bytecode.Program
	matches tcpdump.Runner
}

func parse(text string) (expression, error) {
	tree, _, err := expr.Parse(text, expr.Options{})
	if err != nil {
		return expression{}, err
	}
	f, err := tcpdump.FromExpression(tree, capture.Ethernet)
	if err != nil {
		return expression{}, err
	}
	return expression{text, bytecode.Encode(must(f.CompileWithoutTables()).Code.Func()), must(f.Compile()).Interpreted()}, nil
}

// A bench is a filter with one reader, whose test can be changed faster than a new reader could start.
type bench struct {
	filter
	t       *testing.T
	program *ebpf.Map
}

func newBench(t *testing.T, hook bpfasm.Hook) bench {
	b := bench{filter: loadAt(t, hook), t: t, program: must(ebpf.NewMap(bytecode.ProgramSpec()))}
	stop := b.read(t, sample.Request{Rate: 1, Snapshot: 1, Test: must(parse("ip")).test}, func(sample.Packet) {})
	t.Cleanup(func() { stop(); _ = b.program.Close() })
	if err := b.source.Tests.Put(uint32(0), b.program); err != nil {
		t.Fatal(err)
	}
	return b
}

func (b bench) seen() (sum uint64) {
	var counts []uint64
	if err := b.source.Seen.Lookup(uint32(0), &counts); err != nil {
		b.t.Fatal(err)
	}
	for _, count := range counts {
		sum += count
	}
	return sum
}

// compare fails if the kernel refuses a frame that matches. It returns those that it takes though they do not.
func (b bench) compare(e expression, frames [][]byte) (undecided [][]byte) {
	b.t.Helper()
	if err := b.program.Put(uint32(0), e.test.Bytes()); err != nil {
		b.t.Fatal(err)
	}
	before := b.seen()
	for _, frame := range frames {
		if _, err := b.Run(&ebpf.RunOptions{Data: frame}); err != nil {
			b.t.Fatalf("%x: %v", frame, err)
		}
		after := b.seen()
		switch taken, matches := after > before, e.matches(frame, uint32(len(frame))) != 0; {
		case matches && !taken:
			b.t.Fatalf("%.200s: the kernel refuses %.200x", e.text, frame)
		case taken && !matches:
			undecided = append(undecided, frame)
		}
		before = after
	}
	return undecided
}

func (b bench) agrees(e expression, frames [][]byte) {
	b.t.Helper()
	if undecided := b.compare(e, frames); undecided != nil {
		b.t.Fatalf("%.200s: the kernel takes %.200x", e.text, undecided[0])
	}
}

func rounds(n int) int {
	if testbed.InVM() {
		return n / 10
	}
	return testbed.Rounds(n)
}

func TestKernelTestsAsFilterDoes(t *testing.T) {
	rng := testbed.Rand(t)
	for _, hook := range []bpfasm.Hook{bpfasm.XDP, bpfasm.XDPFrags, bpfasm.TC} {
		var frames [][]byte
		for len(frames) < 150 {
			// A test run at TC refuses a frame that ends in its IP header.
			if frame := gen.Frame(rng); len(frame) >= 54 || hook != bpfasm.TC && len(frame) >= 14 {
				frames = append(frames, frame)
			}
		}
		b := newBench(t, hook)
		for i := range rounds(120) {
			b.agrees(must(parse(gen.Expression(rng, i%4))), frames)
		}
		for _, text := range []string{
			"ip6 protochain 17", "ether[len - 1] & 1 = 0", "ether[0] << ether[20] > 255", "ether[16:4] >> ether[23] = 0", "len % ether[14] > 9",
			"(ether[16:4] * 77777 ^ len | 1) / 3 - len > 0x20000000", "len > 0", "len < 0",
		} {
			b.agrees(must(parse(text)), frames)
		}
	}
}

func TestKernelScansAsFilterDoes(t *testing.T) {
	rng, b := testbed.Rand(t), newBench(t, bpfasm.XDP)
	tried, exact := 0, 0
	for i := range rounds(200) {
		line := regextest.Line(rng)
		e, err := parse([]string{"", "not "}[i%2] + "payload ~ " + line)
		if err != nil {
			continue
		}
		var frames [][]byte
		for _, payload := range slices.Concat(regextest.Payloads(rng, []string{line}, 30), regextest.AtEdges(rng, line)) {
			frames = append(frames, testbed.Layers{}.UDP(7, payload[:min(len(payload), 3000)]))
		}
		if tried++; b.compare(e, frames) == nil {
			exact++
		}
	}
	if exact <= tried*2/3 {
		t.Errorf("the kernel decides only %d of %d regexes", exact, tried)
	}
}

func TestKernelReadsLongFrames(t *testing.T) {
	b := newBench(t, bpfasm.XDPFrags)
	long := func(size int, end string) []byte {
		return testbed.Layers{}.UDP(7, append(bytes.Repeat([]byte{'-'}, size), end...))
	}
	var frames [][]byte
	for _, size := range []int{0, 80, 81, 82, 83, 84, 85, 86, 87, 128, 1400, 9000, 16000} {
		frames = append(frames, long(size, "alice"), long(size, "bob"))
	}
	for _, text := range []string{"payload ~ /alice$/", "not payload ~ /bob/", "ether[len - 4:4] = 0x6c696365", "payload ~ /a.{0,200}e/"} {
		e := must(parse(text))
		b.agrees(e, frames)
		b.compare(e, [][]byte{long(20000, "alice"), long(20000, "bob")})
	}
}

func TestKernelAcceptsWhatIsPastItsLimits(t *testing.T) {
	b := newBench(t, bpfasm.XDP)
	list := func(n int, format string) string {
		terms := make([]string, n)
		for i := range terms {
			terms[i] = fmt.Sprintf(format, 3*i+1)
		}
		return strings.Join(terms, " or ")
	}
	frames := [][]byte{testbed.Layers{}.UDP(1, nil), testbed.Layers{}.UDP(2, nil), testbed.Layers{}.UDP(3298, nil), testbed.Layers{}.TCP(1, testbed.SYN, nil)}
	b.agrees(must(parse(list(1100, "udp dst port %d"))), frames)
	if undecided := b.compare(must(parse("udp and ("+list(1100, "udp[2:2] * %d = 3298")+")")), frames); len(undecided) != 1 {
		t.Errorf("%d frames are left to user space, want the one of UDP that does not match", len(undecided))
	}
}

func TestKernelTestsBeforeItSamples(t *testing.T) {
	const rare = 20
	f := load(t)
	var found, weights uint64
	stopOther := f.read(t, sample.Request{Rate: 1, Snapshot: 64, Test: must(parse("udp dst port 7")).test}, func(sample.Packet) {})
	stop := f.read(t, sample.Request{Rate: 100, Snapshot: 64, Test: must(parse("udp dst port 9")).test}, func(p sample.Packet) {
		found, weights = found+1, weights+p.Weight
	})
	for range rare {
		f.send(dropped, 500)
		f.send(passed, 1)
	}
	if totals, other := stop(), stopOther(); totals.Seen != rare || found != rare || weights != rare || other.Seen != 500*rare {
		t.Errorf("found %d of weight %d with %+v, and the other reader %+v", found, weights, totals, other)
	}
	for _, outer := range []*ebpf.Map{f.source.Tests, f.source.Scratch} {
		var id uint32
		if err := outer.Lookup(uint32(1), &id); !errors.Is(err, ebpf.ErrKeyNotExist) {
			t.Errorf("%v still holds the map %d (%v)", outer, id, err)
		}
	}
}

// BenchmarkExpression gives the cost of a packet that a reader's expression refuses.
func BenchmarkExpression(b *testing.B) {
	frame := testbed.Layers{}.UDP(7, make([]byte, 1000))
	for _, text := range []string{"src host 203.0.113.9", "udp port 27015", "payload ~ /^alice/", "payload ~ /alice/"} {
		b.Run(text, func(b *testing.B) {
			f, best := load(b), math.Inf(1)
			defer f.read(b, sample.Request{Rate: 1000, Snapshot: 64, Test: must(parse(text)).test}, func(sample.Packet) {})()
			for b.Loop() {
				_, took, err := f.Benchmark(frame, 10_000, nil)
				best = min(best, float64(must(took, err).Nanoseconds()))
			}
			b.ReportMetric(best, "ns/op")
		})
	}
}
