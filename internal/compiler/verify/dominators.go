package verify

import "github.com/baleen-xdp/baleen/internal/ir"

// dominators is the dominator tree, by block ID. An ancestor has a lower ID than its descendants,
// and leaps of skew-binary lengths reach one in logarithmic time.
type dominators []struct{ parent, leap, depth int }

func newDominators(blocks []*ir.Block) dominators {
	tree := make(dominators, len(blocks))
	for _, b := range blocks[1:] {
		parent := b.Preds[0].Block.ID
		for _, pred := range b.Preds[1:] {
			parent = tree.meet(parent, pred.Block.ID)
		}
		node, above := &tree[b.ID], tree[parent]
		node.parent, node.leap, node.depth = parent, parent, above.depth+1
		if next := tree[above.leap]; above.depth+tree[next.leap].depth == 2*next.depth {
			node.leap = next.leap
		}
	}
	return tree
}

// climb returns the first of a block and its ancestors whose ID is at most limit.
func (tree dominators) climb(block, limit int) int {
	for block > limit {
		if node := tree[block]; node.leap >= limit {
			block = node.leap
		} else {
			block = node.parent
		}
	}
	return block
}

func (tree dominators) meet(a, b int) int {
	for a != b {
		a, b = min(a, b), tree.climb(max(a, b), min(a, b))
	}
	return a
}

func (tree dominators) dominates(a, b *ir.Block) bool { return tree.climb(b.ID, a.ID) == a.ID }
