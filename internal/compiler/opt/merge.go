package opt

import (
	"slices"

	"github.com/baleen-xdp/baleen/internal/ir"
)

// mergeBlocks makes one block of those that test the same thing and go the same ways, and drops a test whose
// ways are the same. It works from the end, so whole tails merge at once.
func mergeBlocks(f *ir.Func) (*ir.Func, bool) {
	m := &merger{rewriter: newRewriter(f), instead: make([]ir.Edge, len(f.Blocks))}
	// The rewriter numbers phis as it copies them, so this look ahead needs terms of its own.
	terms := newTerms(f)
	type exit struct {
		predicate
		succs [2]ir.Edge
		rare  bool
	}
	last, changed := map[exit]*ir.Block{}, false
	for _, b := range slices.Backward(f.Blocks[1:]) {
		if !m.skippable(b) {
			continue
		}
		key := exit{rare: b.Rare}
		switch b.Exit {
		case ir.Jump:
			m.instead[b.ID] = m.resolve(b.Succs[0])
			continue
		case ir.Return:
			key.x = terms.of(b.X)
		default:
			br := terms.branchOf(b)
			key.predicate, key.succs = br.predicate, [2]ir.Edge{m.resolve(br.succs[0]), m.resolve(br.succs[1])}
			if key.succs[0] == key.succs[1] {
				m.instead[b.ID], changed = key.succs[0], true
				continue
			}
		}
		if twin := last[key]; twin != nil {
			m.instead[b.ID], changed = ir.Edge{Block: twin}, true
		} else {
			last[key] = b
		}
	}
	return m.run(m), changed
}

type merger struct {
	*rewriter
	stayOnEdges
	instead []ir.Edge // by block, where to go in its place
}

// resolve returns the edge that replaces e. Edges into a block with no phis are all alike.
func (m *merger) resolve(e ir.Edge) ir.Edge {
	if other := m.instead[e.Block.ID]; other.Block != nil {
		return other
	}
	if len(m.targets[e.Block.ID].phis) == 0 {
		e.Index = 0
	}
	return e
}

func (m *merger) route(e ir.Edge, _ predicate, _ bool) ir.Edge { return m.resolve(e) }
