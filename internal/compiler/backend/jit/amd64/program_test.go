//go:build amd64 && (linux || darwin)

package amd64

import (
	"io"
	"math/rand/v2"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/baleen-xdp/baleen/internal/compiler/backend/interp"
	"github.com/baleen-xdp/baleen/internal/compiler/opt"
	"github.com/baleen-xdp/baleen/internal/compiler/verify/verifytest"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/dev/testbed/sets"
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/ir/irtest"
	"github.com/baleen-xdp/baleen/internal/ir/table"
)

func compile(t *testing.T, f *ir.Func) *Program {
	t.Helper()
	p, err := Compile(verifytest.Prove(t, f))
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// guardedPage returns a page after which nothing can be read.
func guardedPage(t *testing.T) []byte {
	t.Helper()
	size := unix.Getpagesize()
	memory, err := allocate(2 * size)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { release(memory) })
	if err := unix.Mprotect(memory[size:], unix.PROT_NONE); err != nil {
		t.Fatal(err)
	}
	return memory[:size:size]
}

type service string

func (service) Effects() ir.Effects { return ir.WritesState }

func (s service) String() string { return string(s) }

// host answers with a hash of all that it is given.
func host(s ir.Service, args []uint32, packet []byte) uint32 {
	sum := uint32(len(s.String()) + len(packet))
	for _, arg := range args {
		sum = 31*sum + arg
	}
	return sum
}

// agree compares results and counters with the interpreter's, on packets that end at a guard page.
func agree(t *testing.T, f *ir.Func, packets [][]byte) {
	t.Helper()
	p, page := compile(t, f), guardedPage(t)
	native, reference := p.NewMachine(), interp.New(f)
	native.Host, reference.Host = host, host
	for i, bytes := range packets {
		packet, wireLength := page[len(page)-len(bytes):], uint32(len(bytes)+i%3)
		copy(packet, bytes)
		got, want := native.Run(packet, wireLength), reference.Run(packet, wireLength)
		if got != want || len(f.Services) == 0 && p.Run(packet, wireLength) != want {
			listing, err := Listing(verifytest.Prove(t, f))
			t.Fatalf("packet %x gives %d, want %d\n%s\n%s%v", packet, got, want, f, listing, err)
		}
	}
	if !slices.Equal(native.Tallies, reference.Tallies) {
		t.Fatalf("the counters are %v, want %v\n%s", native.Tallies, reference.Tallies, f)
	}
}

func randomPackets(rng *rand.Rand, n int) [][]byte {
	packets := make([][]byte, n)
	for i := range packets {
		if packets[i] = irtest.Packet(rng); i%8 == 0 {
			packets[i] = packets[i][:rng.IntN(15)]
		}
	}
	return packets
}

func TestRandomFunctions(t *testing.T) {
	rng := testbed.Rand(t)
	for round := range 800 {
		f := irtest.Func(rng, 1+rng.IntN(30))
		if round%2 == 0 {
			f = opt.Optimize(f, opt.Options{})
		}
		agree(t, f, randomPackets(rng, 60))
		if _, err := Listing(verifytest.Prove(t, f)); err != nil {
			t.Fatal(err)
		}
	}
}

// crowded returns a function that keeps many values alive while it computes more from them.
func crowded(rng *rand.Rand, values int, withCalls bool) *ir.Func {
	data := &ir.Data{}
	if withCalls {
		data.Services = []ir.Service{service("one"), service("other")}
	}
	b := ir.NewBuilder(data)
	var short ir.Label
	b.Branch(ir.IfGreater, b.Length(), b.Const(13), nil, &short)
	live := []*ir.Value{b.Length(), b.WireLength(), b.Const(7)}
	pick := func() *ir.Value { return live[rng.IntN(len(live))] }
	for range values {
		op, x, y := ir.Add+ir.Op(rng.IntN(int(ir.Shr-ir.Add)+1)), pick(), pick()
		switch {
		case rng.IntN(3) == 0:
			live = append(live, b.Value(ir.Load32, rng.Uint32N(4), b.WithConst(ir.And, x, 7)))
		case withCalls && rng.IntN(3) == 0:
			live = append(live, b.Value(ir.Call, rng.Uint32N(2), []*ir.Value{x, y, pick(), pick()}[:rng.IntN(ir.MaxCallArgs+1)]...))
		case op == ir.Div || op == ir.Mod:
			live = append(live, b.Value(op, 0, x, b.WithConst(ir.Or, y, 1)))
		default:
			live = append(live, b.Value(op, 0, x, y))
		}
	}
	sum := b.Const(0)
	for _, v := range live {
		sum = b.Value(ir.Add, 0, b.WithConst(ir.Mul, sum, 31), v)
	}
	b.Return(sum)
	b.Bind(&short)
	b.Return(b.Const(0))
	return b.Finish()
}

func TestSpillsAndCalls(t *testing.T) {
	rng := testbed.Rand(t)
	for round := range 400 {
		agree(t, crowded(rng, round/4, round%2 == 0), randomPackets(rng, 20))
	}
}

func TestChoicesOfConstants(t *testing.T) {
	rng := testbed.Rand(t)
	for round := range 300 {
		b := ir.NewBuilder(&ir.Data{})
		results := make([]ir.Label, 3)
		b.Branch(ir.IfGreater, b.Length(), b.Const(13), nil, &results[0])
		fields := []*ir.Value{b.Value(ir.Load16, 0, b.Const(0)), b.Value(ir.Load8, 2, b.Const(0)), b.Value(ir.Load8, 3, b.Const(0))}
		for range 1 + round%7 {
			if rng.IntN(2) == 0 {
				offset := rng.Uint32N(24)
				if offset > 10 {
					b.Branch(ir.IfGreater, b.Length(), b.Const(offset+3), nil, &results[0])
				}
				fields[0] = b.Value(ir.Load32, offset, b.Const(0))
			}
			var to [2]*ir.Label
			to[rng.IntN(2)] = &results[rng.IntN(1+round%3)]
			b.Branch(ir.IfEqual+ir.Exit(rng.IntN(3)), fields[rng.IntN(3)], b.Const(rng.Uint32N(3)), to[0], to[1])
		}
		for i := range slices.Backward(results) {
			b.Bind(&results[i])
			b.Return(b.Const(uint32(i)))
		}
		agree(t, b.Finish(), randomPackets(rng, 60))
	}
}

func TestFinalTestsNeverReadPastAFailedGuard(t *testing.T) {
	b := ir.NewBuilder(&ir.Data{})
	var no ir.Label
	b.Branch(ir.IfGreater, b.Length(), b.Const(3), nil, &no)
	base := b.Value(ir.Load8, 0, b.Const(0))
	b.Branch(ir.IfGreater, b.WithConst(ir.Add, base, 8), b.Length(), &no, nil)
	b.Branch(ir.IfAnyBit, b.WithConst(ir.And, b.Value(ir.Load32, 4, base), 0xff00), b.Const(0x100), nil, &no)
	b.Branch(ir.IfEqual, b.Value(ir.Load8, 3, base), b.Const(0), nil, &no)
	b.Return(b.Const(1))
	b.Bind(&no)
	b.Return(b.Const(0))
	f := b.Finish()
	if listing, err := Listing(verifytest.Prove(t, f)); err != nil || strings.Count(listing, "  j") != 1 {
		t.Errorf("want only the first guard to jump (%v) in\n%s", err, listing)
	}
	agree(t, f, randomPackets(testbed.Rand(t), 500))
}

func TestPrefixes(t *testing.T) {
	rng := testbed.Rand(t)
	for round := range 55 {
		set, probes := sets.Random(rng, round%2 == 0, 1<<(round%13))
		if round >= 52 {
			set, probes = sets.Large(rng, round%2 == 0)
		}
		prefixes := table.NewPrefixes(set.Prefixes())
		b := ir.NewBuilder(&ir.Data{Sets: []*table.Prefixes{prefixes}})
		var short ir.Label
		size := uint32(probes[0].BitLen() / 8)
		b.Branch(ir.IfGreater, b.Length(), b.Const(size), nil, &short)
		at := b.Const(1)
		if round%4 < 2 {
			at = b.Value(ir.Load8, 0, b.Const(0))
			b.Branch(ir.IfGreater, b.WithConst(ir.Add, at, size), b.Length(), &short, nil)
		}
		if prefixes.Wide {
			b.Return(b.Value(ir.InSet128, 0, at))
		} else {
			b.Return(b.Value(ir.InSet32, 0, b.Value(ir.Load32, 0, at)))
		}
		b.Bind(&short)
		b.Return(b.Const(2))
		var packets [][]byte
		for _, probe := range probes {
			packets = append(packets, append([]byte{1}, probe.AsSlice()...))
		}
		agree(t, b.Finish(), packets)
	}
}

func TestHugeFunction(t *testing.T) {
	rng := testbed.Rand(t)
	b := ir.NewBuilder(&ir.Data{})
	var hit ir.Label
	rule := b.NewVar(b.Const(0))
	b.Branch(ir.IfGreater, b.Length(), b.Const(3), nil, &hit)
	for i := range uint32(300_000) {
		b.Set(rule, b.Const(i))
		b.Branch(ir.IfEqual, b.Value(ir.Load32, 0, b.Const(0)), b.Const(i<<13), &hit, nil)
	}
	b.Bind(&hit)
	b.Return(b.WithConst(ir.Add, b.Get(rule), 1))
	var packets [][]byte
	for range 8 {
		packets = append(packets, []byte{byte(rng.Uint32()), byte(rng.Uint32()), 0x20, 0})
	}
	agree(t, b.Finish(), packets)
}

func TestRunAllocatesNothing(t *testing.T) {
	rng := testbed.Rand(t)
	packet := irtest.Packet(rng)
	small, large, machine := compile(t, crowded(rng, 20, false)), compile(t, crowded(rng, 200, false)), compile(t, crowded(rng, 20, true)).NewMachine()
	machine.Host = host
	for i, run := range []func([]byte, uint32) uint32{small.Func(), large.Run, machine.Run} {
		if n := testing.AllocsPerRun(100, func() { run(packet, 0) }); n != 0 {
			t.Errorf("case %d allocates %v times", i, n)
		}
	}
}

// atDepth calls f further down the stack, so that native code meets the stack's end at every distance.
func atDepth(depth int, f func()) {
	if depth == 0 {
		f()
		return
	}
	atDepth(depth-1, f)
}

func TestUnderCollectorAndProfiler(t *testing.T) {
	if pprof.StartCPUProfile(io.Discard) == nil { // it fails if the whole test is being profiled
		defer pprof.StopCPUProfile()
	}
	rng := testbed.Rand(t)
	packets := randomPackets(rng, 50)
	for round := range 30 {
		f := crowded(rng, 5+3*round, false)
		run, reference := compile(t, f).Func(), interp.New(f)
		var want []uint32
		for _, packet := range packets {
			want = append(want, reference.Run(packet, 60))
		}
		var group sync.WaitGroup
		for range 4 {
			group.Go(func() {
				for depth := range 400 {
					atDepth(depth, func() {
						for i, packet := range packets {
							if got := run(packet, 60); got != want[i] {
								t.Errorf("packet %x gives %d, want %d", packet, got, want[i])
							}
						}
					})
				}
			})
		}
		runtime.GC()
		runtime.GC()
		group.Wait()
	}
}
