package opt

import (
	"slices"
	"strings"
	"testing"

	"github.com/baleen-xdp/baleen/internal/compiler/backend/interp"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/ir/irtest"
)

func TestPassesKeepResultsAndCounts(t *testing.T) {
	rng := testbed.Rand(t)
	all := append(slices.Concat(first, repeated, final), pass{"all", func(f *ir.Func, o Options) (*ir.Func, bool) { return Optimize(f, o), false }})
	for round := range testbed.Rounds(1500) {
		f := irtest.Func(rng, 1+rng.IntN(25))
		for _, p := range all {
			optimized, _ := p.run(f, Options{Classic: round%4 == 0})
			before, after := interp.New(f), interp.New(optimized)
			for range 40 {
				packet := irtest.Packet(rng)
				if want, got := before.Run(packet, 60), after.Run(packet, 60); got != want || !slices.Equal(before.Tallies, after.Tallies) {
					t.Fatalf("%s: packet %x gives %d, want %d\nbefore:\n%s\nafter:\n%s", p.name, packet, got, want, f, optimized)
				}
			}
		}
	}
}

// test is one branch on a byte of the packet, for the table below.
type test struct {
	at      uint32
	exit    ir.Exit
	c       uint32
	yes, no int // the index of a later test; past them, `accept` or `reject`
}

const accept, reject = -1, -2

func graph(tests ...test) *ir.Func {
	b := ir.NewBuilder(&ir.Data{})
	labels := map[int]*ir.Label{accept: {}, reject: {}}
	for i := range tests {
		labels[i] = new(ir.Label)
	}
	b.Branch(ir.IfGreater, b.Length(), b.Const(9), nil, labels[reject])
	for i, t := range tests {
		b.Bind(labels[i])
		b.Branch(t.exit, b.Value(ir.Load8, t.at, b.Const(0)), b.Const(t.c), labels[t.yes], labels[t.no])
	}
	for result, label := range []int{reject, accept} {
		b.Bind(labels[label])
		b.Return(b.Const(uint32(result)))
	}
	return b.Finish()
}

func TestOptimizeRemovesTests(t *testing.T) {
	for name, c := range map[string]struct {
		f               *ir.Func
		branches, loads int
	}{
		"repeated":       {graph(test{0, ir.IfEqual, 5, 1, reject}, test{0, ir.IfEqual, 5, accept, reject}), 2, 1},
		"contradiction":  {graph(test{0, ir.IfEqual, 5, 1, reject}, test{0, ir.IfEqual, 6, accept, reject}), 0, 0},
		"range":          {graph(test{0, ir.IfGreater, 9, 1, reject}, test{0, ir.IfGreater, 3, accept, reject}), 2, 1},
		"known bits":     {graph(test{0, ir.IfAnyBit, 6, reject, 1}, test{0, ir.IfAnyBit, 2, reject, accept}), 2, 1},
		"one load":       {graph(test{0, ir.IfEqual, 5, accept, 1}, test{0, ir.IfEqual, 7, accept, reject}), 3, 1},
		"past the range": {graph(test{0, ir.IfGreater, 255, accept, reject}), 0, 0},
		"either way": {graph(test{0, ir.IfEqual, 5, 3, 1}, test{1, ir.IfEqual, 1, 2, reject}, test{0, ir.IfEqual, 5, accept, reject},
			test{2, ir.IfEqual, 1, accept, reject}), 3, 2},
		"one of two values": {graph(test{0, ir.IfEqual, 6, 2, 1}, test{0, ir.IfEqual, 17, 2, reject}, test{1, ir.IfEqual, 1, accept, 3},
			test{0, ir.IfEqual, 6, 5, 4}, test{0, ir.IfEqual, 17, 5, reject}, test{2, ir.IfEqual, 1, accept, reject}), 5, 3},
		"on one edge only": {graph(test{0, ir.IfEqual, 5, 1, 2}, test{1, ir.IfEqual, 1, accept, 2},
			test{0, ir.IfEqual, 5, 3, reject}, test{2, ir.IfEqual, 1, accept, reject}), 4, 3},
	} {
		text := Optimize(c.f, Options{}).String()
		if strings.Count(text, "if ") != c.branches || strings.Count(text, "load") != c.loads {
			t.Errorf("%s: want %d branches and %d loads in\n%s", name, c.branches, c.loads, text)
		}
	}
}

func TestGuardsMerge(t *testing.T) {
	b := ir.NewBuilder(&ir.Data{})
	var short ir.Label
	for _, at := range []uint32{12, 23, 36} {
		b.Branch(ir.IfGreater, b.Length(), b.Const(at), nil, &short)
		b.Branch(ir.IfEqual, b.Value(ir.Load8, at, b.Const(0)), b.Const(1), nil, &short)
	}
	b.Return(b.Const(1))
	b.Bind(&short)
	b.Return(b.Const(0))
	if text := Optimize(b.Finish(), Options{}).String(); strings.Count(text, "length") != 1 || !strings.Contains(text, "length > 36") {
		t.Errorf("want one guard, for 37 bytes, in\n%s", text)
	}
}

func TestPartialRedundancyMovesToTheOtherEdge(t *testing.T) {
	b := ir.NewBuilder(&ir.Data{})
	var short, second ir.Label
	costly := func() *ir.Value { return b.WithConst(ir.Mul, b.Value(ir.Load8, 0, b.Const(0)), 3) }
	b.Branch(ir.IfGreater, b.Length(), b.Const(9), nil, &short)
	b.Branch(ir.IfEqual, b.Value(ir.Load8, 1, b.Const(0)), b.Const(1), nil, &second)
	b.Branch(ir.IfEqual, costly(), b.Const(9), &short, nil)
	b.Bind(&second)
	b.Return(costly())
	b.Bind(&short)
	b.Return(b.Const(0))
	f := Optimize(b.Finish(), Options{})
	for _, block := range f.Blocks {
		if block.Exit == ir.Return && !block.X.IsConst() && block.X.Op != ir.Phi {
			t.Errorf("the product is computed again in\n%s", f)
		}
	}
}

func TestAnEdgeIntoARangeTestKeepsItsOwnFacts(t *testing.T) {
	f := graph(test{1, ir.IfEqual, 1, 2, 1}, test{0, ir.IfGreater, 79, 2, reject},
		test{0, ir.IfGreater, 79, 3, 4}, test{0, ir.IfGreater, 100, 4, 5}, test{1, ir.IfEqual, 1, accept, reject},
		test{2, ir.IfEqual, 1, accept, reject})
	optimized := Optimize(f, Options{})
	if got := interp.New(optimized).Run([]byte{200, 9: 0}, 10); got != 0 {
		t.Errorf("got %d, want 0, from\n%s", got, optimized)
	}
}
