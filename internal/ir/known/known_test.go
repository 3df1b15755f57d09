package known

import (
	"math/rand/v2"
	"testing"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/ir"
)

func (n Number) allows(v uint32) bool {
	return n.Low <= v && v <= n.High && v&n.Zeros == 0 && v&n.Ones == n.Ones
}

// sample returns a value, and something true of it.
func sample(rng *rand.Rand) (uint32, Number) {
	draw := func() uint32 { return (rng.Uint32() >> rng.IntN(33)) ^ -uint32(rng.IntN(5)/4) }
	v := draw()
	n := Exactly(v)
	for range rng.IntN(3) {
		n = n.Or(Exactly(v ^ draw()))
	}
	return v, n
}

func TestNothingFalseIsKnown(t *testing.T) {
	rng := testbed.Rand(t)
	for range 100_000 {
		x, ofX := sample(rng)
		y, ofY := sample(rng)
		for op := ir.Add; op <= ir.Shr; op++ {
			if y == 0 && (op == ir.Div || op == ir.Mod) {
				continue
			}
			result := op.Eval(x, y)
			ofResult := Compute(op, ofX, ofY)
			if !ofResult.allows(result) {
				t.Fatalf("%s %#x %#x: %+v from %+v and %+v", op, x, y, ofResult, ofX, ofY)
			}
			if back := Operand(op, Exactly(result).Or(Exactly(result^1<<rng.IntN(33))), ofX, y); !back.allows(x) {
				t.Fatalf("%s %#x %#x: the operand is taken for %+v", op, x, y, back)
			}
		}
		for test := ir.IfEqual; test <= ir.IfAnyBit; test++ {
			truth := test.Holds(x, y)
			if holds, sure := Decide(test, ofX, ofY); sure && holds != truth {
				t.Fatalf("test %d of %#x and %#x is decided wrongly from %+v and %+v", test, x, y, ofX, ofY)
			}
			if newX, newY := Assume(test, truth, ofX, ofY); !newX.allows(x) || !newY.allows(y) {
				t.Fatalf("test %d of %#x and %#x leads to %+v and %+v", test, x, y, newX, newY)
			}
		}
	}
}
