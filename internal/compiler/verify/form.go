package verify

import (
	"errors"
	"fmt"

	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/ir/table"
)

// checkForm checks all that does not depend on the numbers that values hold.
func checkForm(f *ir.Func) (dominators, error) {
	if f == nil || f.Data == nil || len(f.Blocks) == 0 || f.NumValues < 0 {
		return nil, errors.New("unsafe code: the function is incomplete")
	}
	for i, b := range f.Blocks {
		if b == nil || b.ID != i {
			return nil, fmt.Errorf("unsafe code: block b%d: it is missing or has another number", i)
		}
	}
	for _, b := range f.Blocks {
		if err := checkEdges(f, b); err != nil {
			return nil, err
		}
	}
	c := formChecker{f, newDominators(f.Blocks), make([]*ir.Value, f.NumValues)}
	for _, b := range f.Blocks {
		if err := c.checkValues(b); err != nil {
			return nil, err
		}
	}
	return c.tree, nil
}

// checkEdges also shows that every path returns: any other exit has an edge, and edges lead forward.
func checkEdges(f *ir.Func, b *ir.Block) error {
	want, valid := map[ir.Exit]int{ir.Return: 0, ir.Jump: 1, ir.IfEqual: 2, ir.IfGreater: 2, ir.IfAnyBit: 2}[b.Exit]
	switch {
	case !valid:
		return blockError(b, "unknown exit %d", b.Exit)
	case len(b.Succs) != want:
		return blockError(b, "its exit needs %d edges and has %d", want, len(b.Succs))
	case want == 2 && b.Succs[0].Block == b.Succs[1].Block:
		return blockError(b, "both edges lead to one block")
	case b.ID > 0 && len(b.Preds) == 0:
		return blockError(b, "no edge leads to it")
	case b.ID == 0 && len(b.Phis) > 0:
		return blockError(b, "the entry has a phi")
	}
	inside := func(e ir.Edge) bool {
		return e.Block != nil && e.Block.ID >= 0 && e.Block.ID < len(f.Blocks) && f.Blocks[e.Block.ID] == e.Block
	}
	leadsBack := func(edges []ir.Edge, at, index int) bool {
		return at >= 0 && at < len(edges) && edges[at] == ir.Edge{Block: b, Index: index}
	}
	for i, e := range b.Succs {
		switch {
		case !inside(e):
			return blockError(b, "it jumps out of the function")
		case e.Block.ID <= b.ID:
			return blockError(b, "it jumps back to b%d, which may loop", e.Block.ID)
		case !leadsBack(e.Block.Preds, e.Index, i):
			return blockError(b, "b%d does not list the edge from it", e.Block.ID)
		}
	}
	for i, e := range b.Preds {
		if !inside(e) || !leadsBack(e.Block.Succs, e.Index, i) {
			return blockError(b, "it lists an edge that does not lead to it")
		}
	}
	return nil
}

type formChecker struct {
	f    *ir.Func
	tree dominators
	seen []*ir.Value // by ID
}

func (c formChecker) checkValues(b *ir.Block) error {
	for _, phi := range b.Phis {
		if phi == nil || phi.Op != ir.Phi || len(phi.Args) != len(b.Preds) {
			return blockError(b, "each phi must have one operand for each of its %d edges", len(b.Preds))
		}
		if err := c.define(phi, b, func(arg int) *ir.Block { return b.Preds[arg].Block }); err != nil {
			return err
		}
	}
	for i, v := range b.Values {
		if v == nil {
			return blockError(b, "a value is missing")
		}
		if fault := c.operationFault(v); fault != "" {
			return valueError(b, v, fault)
		}
		if c.f.RewritesPacket(v) && (i < len(b.Values)-1 || b.Exit != ir.Return || b.X != v) {
			return valueError(b, v, "it rewrites the packet, so its answer must be returned at once")
		}
		if err := c.define(v, b, func(int) *ir.Block { return b }); err != nil {
			return err
		}
	}
	for _, v := range b.Operands() {
		if !c.usable(v, b) {
			return blockError(b, "its exit uses a value that is not defined on every path to it")
		}
	}
	return nil
}

func (c formChecker) define(v *ir.Value, b *ir.Block, usedIn func(arg int) *ir.Block) error {
	for i, arg := range v.Args {
		if !c.usable(arg, usedIn(i)) {
			return valueError(b, v, fmt.Sprintf("operand %d is not defined on every path to it", i))
		}
	}
	switch {
	case v.Block != b:
		return valueError(b, v, "it names another block as its own")
	case v.ID < 0 || v.ID >= len(c.seen) || c.seen[v.ID] != nil:
		return valueError(b, v, "its number is taken or out of range")
	}
	c.seen[v.ID] = v
	return nil
}

func (c formChecker) usable(v *ir.Value, in *ir.Block) bool {
	if v == nil || v.ID < 0 || v.ID >= len(c.seen) {
		return false
	}
	if v.Op == ir.Const || v.Op == ir.Length || v.Op == ir.WireLength {
		if c.seen[v.ID] == nil {
			c.seen[v.ID] = v
		}
		return c.seen[v.ID] == v && v.Block == nil && len(v.Args) == 0
	}
	return c.seen[v.ID] == v && v.Op != ir.Count && c.tree.dominates(v.Block, in)
}

// operationFault says what is wrong with a value's operation, its index or the number of its operands.
func (c formChecker) operationFault(v *ir.Value) string {
	operands, exists := 1, true
	switch v.Op {
	case ir.Load8, ir.Load16, ir.Load32, ir.Count:
	case ir.Add, ir.Sub, ir.Mul, ir.Div, ir.Mod, ir.And, ir.Or, ir.Xor, ir.Shl, ir.Shr:
		operands = 2
	case ir.Flag:
		exists = v.Imm <= ir.AheadFlag
	case ir.Table:
		exists = len(element(c.f.Tables, v.Imm)) > 0
	case ir.InSet32, ir.InSet128:
		set := element(c.f.Sets, v.Imm)
		exists = set != nil && set.Wide == (v.Op == ir.InSet128)
	case ir.Scan:
		operands, exists = 2, element(c.f.Databases, v.Imm) != nil
	case ir.Classify:
		k := element(c.f.Classifiers, v.Imm)
		if exists = k != nil && k.Tail >= 0 && k.Tail <= k.Words && k.Words <= table.MaxKeyWords; exists {
			operands = k.Words - k.Tail + min(k.Tail, 1)
		}
	case ir.Call:
		operands, exists = min(len(v.Args), ir.MaxCallArgs), element(c.f.Services, v.Imm) != nil
	default:
		return "a block cannot hold this operation"
	}
	switch {
	case !exists:
		return fmt.Sprintf("#%d is nothing that it can use", v.Imm)
	case len(v.Args) != operands:
		return fmt.Sprintf("it needs %d operands and has %d", operands, len(v.Args))
	}
	return ""
}

func element[T any](list []T, index uint32) (item T) {
	if uint64(index) < uint64(len(list)) {
		return list[index]
	}
	return item
}
