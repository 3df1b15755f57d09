// Package byteorder lets a little-endian back end swap the bytes of constants instead of those of the packet.
package byteorder

import (
	"math/bits"
	"slices"

	"github.com/baleen-xdp/baleen/internal/ir"
)

// Unswapped marks, by ID, the loads that are only tested against constants, and so can stay in the packet's order.
func Unswapped(f *ir.Func) []bool {
	unswapped := make([]bool, f.NumValues)
	for _, b := range f.Blocks {
		for _, v := range slices.Concat(b.Phis, b.Values) {
			unswapped[v.ID] = v.Op.LoadSize() > 1
			for _, arg := range v.Args {
				unswapped[arg.ID] = false
			}
		}
		if (b.Exit == ir.IfEqual || b.Exit == ir.IfAnyBit) && b.Y.IsConst() && uint64(b.Y.Imm)>>(8*b.X.Op.LoadSize()) == 0 {
			continue
		}
		for _, v := range b.Operands() {
			unswapped[v.ID] = false
		}
	}
	return unswapped
}

// Swap returns a constant as an unswapped load would give it.
func Swap(c uint32, load ir.Op) uint32 { return bits.ReverseBytes32(c) >> (32 - 8*load.LoadSize()) }
