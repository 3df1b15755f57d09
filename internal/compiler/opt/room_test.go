package opt

import (
	"testing"

	"github.com/baleen-xdp/baleen/internal/ir"
)

func TestRoomsShareOnlyBasesThatBothCanLoad(t *testing.T) {
	ts := newTerms(&ir.Func{})
	nibbleAt := func(base *term, offset uint32) *term {
		return ts.withConst(ir.And, ts.simplify(shape{op: ir.Load8, imm: offset, x: base}), 15)
	}
	outer := nibbleAt(ts.constant(0), 0)
	inner := nibbleAt(outer, 10)
	deep, _ := room{fixed: 1}.with(extent{outer, 11})
	deep, _ = deep.with(extent{inner, 8})
	both, _ := deep.or(room{fixed: 20})
	if want := (room{11, [maxBases]extent{{outer, 5}}}); both != want {
		t.Errorf("got %v, want %v", both, want)
	}
}
