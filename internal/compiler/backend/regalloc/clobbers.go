package regalloc

import (
	"slices"

	"github.com/baleen-xdp/baleen/internal/ir"
)

// clobberings are the moments at which the volatile registers are lost.
type clobberings struct {
	moments     []int
	blockStarts []int // by block, and one more for the end
}

func (c clobberings) between(after, before int) bool {
	next, _ := slices.BinarySearch(c.moments, after+1)
	return next < len(c.moments) && c.moments[next] < before
}

// threaten reports whether a value may meet one on its way to a use. A call that merely stands
// in between, on a branch that leads elsewhere, is no threat.
func (c clobberings) threaten(life *Life) bool {
	const maxSteps = 64 // past which it is taken to be one
	if !c.between(life.start, life.end) {
		return false
	}
	pending, seen := slices.Clone(life.reads), map[*ir.Block]bool{}
	for steps := 0; len(pending) > 0; steps++ {
		at := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		if steps == maxSteps || c.between(max(life.start, c.blockStarts[at.block.ID]), at.now) {
			return true
		}
		if at.block == life.Value.Block {
			continue
		}
		for _, pred := range at.block.Preds {
			if !seen[pred.Block] {
				seen[pred.Block], pending = true, append(pending, place{pred.Block, c.blockStarts[pred.Block.ID+1]})
			}
		}
	}
	return false
}
