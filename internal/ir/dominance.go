package ir

// dominance is a block's place in the dominator tree. The tree grows a leaf at a time as blocks are built,
// and the skip pointers (a skew-binary list) reach any ancestor in logarithmic time.
type dominance struct {
	parent, skip *Block
	depth        int
}

func (b *Block) joinDominatorTree() {
	if len(b.Preds) == 0 {
		b.skip = b
		return
	}
	parent := b.Preds[0].Block
	for _, pred := range b.Preds[1:] {
		parent = commonDominator(parent, pred.Block)
	}
	b.parent, b.skip, b.depth = parent, parent, parent.depth+1
	if far := parent.skip; parent.depth-far.depth == far.depth-far.skip.depth {
		b.skip = far.skip
	}
}

// Dominates reports whether every path to other passes through b.
func (b *Block) Dominates(other *Block) bool { return other.ancestorAt(b.depth) == b }

func (b *Block) ancestorAt(depth int) *Block {
	for b.depth > depth {
		if b.skip.depth >= depth {
			b = b.skip
		} else {
			b = b.parent
		}
	}
	return b
}

func commonDominator(a, b *Block) *Block {
	a, b = a.ancestorAt(b.depth), b.ancestorAt(a.depth)
	for a != b {
		if a.skip != b.skip {
			a, b = a.skip, b.skip
		} else {
			a, b = a.parent, b.parent
		}
	}
	return a
}
