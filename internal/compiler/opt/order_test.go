package opt

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/baleen-xdp/baleen/internal/compiler/backend/interp"
	"github.com/baleen-xdp/baleen/internal/compiler/verify"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/ir"
)

const denseValues = 4

// denseFilter tests a few bytes again and again, alone and in ranges, so that most paths know something of most tests.
func denseFilter(rng *rand.Rand, tests int) *ir.Func {
	b := ir.NewBuilder(&ir.Data{})
	labels := make([]ir.Label, tests+2)
	load := func(base *ir.Value) *ir.Value {
		at := rng.Uint32N(3)
		b.Branch(ir.IfGreater, b.WithConst(ir.Add, base, at+1), b.Length(), &labels[tests+1], nil)
		return b.Value(ir.Load8, at, base)
	}
	for i := range tests {
		b.Bind(&labels[i])
		later := func() *ir.Label { return &labels[min(i+1+rng.IntN(3), tests+1)] }
		x, c, yes, no := load(b.Const(0)), rng.Uint32N(denseValues-1), later(), later()
		if rng.IntN(8) == 0 {
			x = load(b.WithConst(ir.And, x, 1))
		}
		if rng.IntN(3) == 0 {
			b.Branch(ir.IfGreater, x, b.Const(c), nil, no)
			b.Branch(ir.IfGreater, x, b.Const(c+1), no, yes)
		} else {
			b.Branch(ir.IfEqual+ir.Exit(rng.IntN(3)), x, b.Const(c), yes, no)
		}
	}
	for i, result := range []uint32{1, 0} {
		b.Bind(&labels[tests+i])
		b.Return(b.Const(result))
	}
	return b.Finish()
}

func TestDenseFiltersKeepEveryResult(t *testing.T) {
	rng := testbed.Rand(t)
	packets := [][]byte{nil}
	for i := 0; len(packets[i]) < 4; i++ {
		for value := range byte(denseValues) {
			packets = append(packets, append([]byte{value}, packets[i]...))
		}
	}
	for round := range 2000 {
		f := denseFilter(rng, 2+rng.IntN(14))
		optimized := Optimize(f, Options{Classic: round%2 == 0})
		before, after := interp.New(f), interp.New(optimized)
		for _, packet := range packets {
			if want, got := before.Run(packet, 60), after.Run(packet, 60); got != want {
				t.Fatalf("packet %x gives %d, want %d\nbefore:\n%s\nafter:\n%s", packet, got, want, f, optimized)
			}
		}
	}
}

func TestAGuardStaysBehindTheTestThatMakesItSafe(t *testing.T) {
	b := ir.NewBuilder(&ir.Data{})
	var rejected ir.Label
	b.Branch(ir.IfGreater, b.Length(), b.Const(9), nil, &rejected)
	divisor := b.Value(ir.Load8, 0, b.Const(0))
	b.Branch(ir.IfEqual, divisor, b.Const(0), &rejected, nil)
	b.Branch(ir.IfGreater, b.WithConst(ir.Add, b.Value(ir.Div, 0, b.Const(9), divisor), 20), b.Length(), &rejected, nil)
	b.Return(b.Const(1))
	b.Bind(&rejected)
	b.Return(b.Const(0))
	if _, err := verify.Func(Optimize(b.Finish(), Options{Classic: true})); err != nil {
		t.Error(err)
	}
}

func TestTheTestThatSettlesMostComesFirst(t *testing.T) {
	f := graph(test{0, ir.IfEqual, 5, 1, reject}, test{1, ir.IfEqual, 7, accept, reject})
	f.Usual = map[ir.Field][]uint32{{Load: ir.Load8, Offset: 0}: {5}}
	if text := Optimize(f, Options{Classic: true}).String(); strings.Index(text, "== 7") > strings.Index(text, "== 5") {
		t.Errorf("the test that mostly holds comes first in\n%s", text)
	}
}
