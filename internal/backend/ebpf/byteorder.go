package ebpf

import (
	"encoding/binary"
	"slices"

	"github.com/baleen-xdp/baleen/internal/ir"
)

// findUnswapped marks the loads whose bytes can stay in the packet's order, because they are only
// tested against constants, which can be swapped instead.
func findUnswapped(f *ir.Func) []bool {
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

// inMemoryOrder returns the constant as a load would give it with no swap.
func inMemoryOrder(c *ir.Value, load ir.Op) *ir.Value {
	bytes := binary.BigEndian.AppendUint32(nil, c.Imm)
	if load == ir.Load16 {
		return &ir.Value{Op: ir.Const, Imm: uint32(binary.NativeEndian.Uint16(bytes[2:]))}
	}
	return &ir.Value{Op: ir.Const, Imm: binary.NativeEndian.Uint32(bytes)}
}
