package verify

import (
	"math/rand/v2"
	"testing"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/ir"
)

func nearAnEdge(rng *rand.Rand) uint32 {
	return []uint32{0, 16, 1 << 16, 1 << 31, rng.Uint32()}[rng.IntN(5)] + rng.Uint32N(40) - 20
}

func around(rng *rand.Rand, c uint32) span {
	s := exactly(c)
	for range rng.IntN(3) {
		s = s.join(exactly([]uint32{nearAnEdge(rng), c + rng.Uint32N(9), c ^ 1<<rng.IntN(32)}[rng.IntN(3)]))
	}
	return s
}

func TestSpansHoldEveryResult(t *testing.T) {
	rng := testbed.Rand(t)
	for range 300_000 {
		op, x, y := ir.Add+ir.Op(rng.IntN(int(ir.Shr-ir.Add)+1)), nearAnEdge(rng), nearAnEdge(rng)
		if y == 0 && (op == ir.Div || op == ir.Mod) {
			continue
		}
		xs, ys, result := around(rng, x), around(rng, y), op.Eval(x, y)
		if got := apply(op, xs, ys); !got.holds(result) {
			t.Fatalf("%s of %x and %x is %x, which lacks %#x", op, xs, ys, got, result)
		}
		if results := around(rng, result); !undo(op, results, y).meet(xs).holds(x) {
			t.Fatalf("undoing %s by %#x from %x loses %#x", op, y, results, x)
		}
	}
}
