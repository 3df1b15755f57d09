package opt

import (
	"encoding/binary"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/baleen-xdp/baleen/internal/compiler/backend/interp"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/ir"
)

// A list describes a chain of tests of one or two fields, whose hits return one of a few results.
type list struct {
	tests, fields, places int
	load                  ir.Op
	ranges                bool
}

// build also returns the values at the edges of the tests.
func (l list) build(rng *rand.Rand) (*ir.Func, []uint32) {
	b := ir.NewBuilder(&ir.Data{})
	places, edges := make([]ir.Label, l.places+1), []uint32{0, 1<<32 - 1}
	b.Branch(ir.IfGreater, b.Length(), b.Const(7), nil, &places[0])
	base, spread := rng.Uint32(), 32-rng.IntN(2)*rng.IntN(28)
	for range l.tests {
		x, place := b.Value(l.load, uint32(4*rng.IntN(l.fields)), b.Const(0)), &places[1+rng.IntN(l.places)]
		low := (base + uint32(rng.Uint64N(1<<spread))) & uint32(1<<(8*l.load.LoadSize())-1)
		high, mask := low, uint32(1)<<rng.IntN(8)-1
		switch kind := rng.IntN(3); {
		case !l.ranges || kind == 0:
			b.Branch(ir.IfEqual, x, b.Const(low), place, nil)
		case kind == 1:
			low, high = low&^mask, low|mask
			b.Branch(ir.IfEqual, b.WithConst(ir.And, x, ^mask), b.Const(low), place, nil)
		default:
			var miss ir.Label
			high += mask
			b.Branch(ir.IfGreater, b.Const(low), x, &miss, nil)
			b.Branch(ir.IfGreater, x, b.Const(high), nil, place)
			b.Bind(&miss)
		}
		edges = append(edges, low-1, low, high, high+1)
	}
	for result := range places {
		b.Bind(&places[result])
		b.Return(b.Const(uint32(result)))
	}
	return b.Finish(), edges
}

func TestTablesKeepResults(t *testing.T) {
	rng := testbed.Rand(t)
	for round := range testbed.Rounds(600) {
		l := list{1 + rng.IntN(1<<(round%10)), 1 + rng.IntN(2), 1 + rng.IntN(2)*rng.IntN(6), ir.Load8 + ir.Op(rng.IntN(3)), rng.IntN(2) == 0}
		f, edges := l.build(rng)
		optimized := Optimize(f, Options{Classic: round%4 == 0})
		before, after := interp.New(f), interp.New(optimized)
		for range 100 {
			var packet []byte
			for range 2 {
				packet = binary.BigEndian.AppendUint32(packet, edges[rng.IntN(len(edges))]<<(32-8*l.load.LoadSize()))
			}
			if want, got := before.Run(packet, 8), after.Run(packet, 8); got != want {
				t.Fatalf("packet %x gives %d, want %d\nbefore:\n%s\nafter:\n%s", packet, got, want, f, optimized)
			}
		}
	}
}

func longestPath(f *ir.Func) int {
	tests := make([]int, len(f.Blocks))
	longest := 0
	for _, b := range f.Blocks {
		for _, pred := range b.Preds {
			tests[b.ID] = max(tests[b.ID], tests[pred.Block.ID]+len(pred.Block.Succs)-1)
		}
		longest = max(longest, tests[b.ID])
	}
	return longest
}

func TestTablesAreChosenByCost(t *testing.T) {
	for name, c := range map[string]struct {
		list
		classic   bool
		want, not string
		tests     int
	}{
		"linear":     {list{3, 1, 1, ir.Load32, false}, false, "==", "table", 4},
		"binary":     {list{100, 1, 1, ir.Load32, false}, true, "v0 >", "table", 9},
		"bitmap":     {list{100, 1, 1, ir.Load16, true}, false, "table", "mul", 2},
		"hash":       {list{30, 1, 1, ir.Load32, false}, false, "mul", "xor", 2},
		"large hash": {list{5000, 1, 1, ir.Load32, false}, false, "xor", "inset", 2},
		"two fields": {list{60, 2, 1, ir.Load32, false}, false, "mul", "inset", 3},
		"trie":       {list{100, 1, 1, ir.Load32, true}, false, "inset32", "table", 2},
	} {
		f, _ := c.build(rand.New(rand.NewPCG(1, 2)))
		optimized := Optimize(f, Options{Classic: c.classic})
		if text := optimized.String(); !strings.Contains(text, c.want) || strings.Contains(text, c.not) || longestPath(optimized) > c.tests {
			t.Errorf("%s: want %q, no %q and at most %d tests on a path in\n%.2000s", name, c.want, c.not, c.tests, text)
		}
	}
}
