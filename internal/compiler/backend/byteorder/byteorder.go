// Package byteorder lets a little-endian back end swap the bytes of constants instead of those of the packet.
package byteorder

import (
	"math/bits"
	"slices"

	"github.com/baleen-xdp/baleen/internal/ir"
)

// Unswapped is the values that stay in the packet's order: loads that are only masked with constants and tested against them.
// The zero value has none.
type Unswapped struct {
	spoiled []bool // by the ID of a load
}

// FindUnswapped looks at every use of every load.
func FindUnswapped(f *ir.Func) Unswapped {
	u := Unswapped{make([]bool, f.NumValues)}
	spoil := func(values []*ir.Value) {
		for _, v := range values {
			if load := loadOf(v); load != nil {
				u.spoiled[load.ID] = true
			}
		}
	}
	for _, b := range f.Blocks {
		for _, v := range slices.Concat(b.Phis, b.Values) {
			if v.Op != ir.And || loadOf(v) == nil {
				spoil(v.Args)
			}
		}
		if b.Exit != ir.IfEqual && b.Exit != ir.IfAnyBit || loadOf(b.X) == nil || !fits(b.Y, loadOf(b.X)) {
			spoil(b.Operands())
		}
	}
	return u
}

// loadOf returns the load of several bytes that v is, or masks with a constant; or else nil.
func loadOf(v *ir.Value) *ir.Value {
	if v.Op == ir.And && fits(v.Args[1], v.Args[0]) {
		v = v.Args[0]
	}
	if v.Op.LoadSize() > 1 {
		return v
	}
	return nil
}

func fits(c, load *ir.Value) bool { return c.IsConst() && uint64(c.Imm)>>(8*load.Op.LoadSize()) == 0 }

// Has reports whether v stays in the packet's order.
func (u Unswapped) Has(v *ir.Value) bool {
	load := loadOf(v)
	return load != nil && u.spoiled != nil && !u.spoiled[load.ID]
}

// Like returns an operand as it must be to meet v, which changes only a constant.
func (u Unswapped) Like(v, operand *ir.Value) *ir.Value {
	if !u.Has(v) {
		return operand
	}
	return &ir.Value{ID: operand.ID, Op: ir.Const, Imm: bits.ReverseBytes32(operand.Imm) >> (32 - 8*loadOf(v).Op.LoadSize())}
}
