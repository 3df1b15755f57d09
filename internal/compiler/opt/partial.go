package opt

import (
	"slices"

	"github.com/baleen-xdp/baleen/internal/ir"
)

// maxMergedEdges bounds the moves that a merged value costs. A block merges one value, its last, since each takes a register.
const maxMergedEdges = 8

// eliminatePartialRedundancy finds a value that a block computes although some of the paths into it have done so
// already. It computes the value on the other edges, and merges the results with a phi: no path does more work, and some
// do less. Any later pass would undo this.
func eliminatePartialRedundancy(f *ir.Func) (*ir.Func, bool) {
	r, terms := newRewriter(f), newTerms(f)
	recent := map[*term][]*ir.Block{} // where each term was computed
	for _, b := range f.Blocks {
		for _, v := range slices.Backward(b.Values) {
			t := terms.of(v)
			atHand := func(pred ir.Edge) bool {
				return slices.ContainsFunc(recent[t], func(at *ir.Block) bool { return at.Rare == b.Rare && at.Dominates(pred.Block) })
			}
			if len(b.Preds) > 1 && len(b.Preds) <= maxMergedEdges && r.live[v.ID] &&
				t.isCostly() && knownOnEntry(v, b) && slices.ContainsFunc(b.Preds, atHand) {
				r.targets[b.ID].phis = append(r.targets[b.ID].phis, v)
				break
			}
		}
		for _, v := range b.Values {
			t := terms.of(v)
			recent[t] = appendRecent(recent[t], b, maxMergedEdges)
		}
	}
	return r.run(stayOnEdges{}), false
}

// isCostly reports whether a term takes more than one instruction, which is what keeping it may cost.
func (t *term) isCostly() bool {
	return t.op == ir.Scan || t.op == ir.InSet32 || t.op == ir.InSet128 || t.x != nil && (t.x.x != nil || t.y != nil && t.y.x != nil)
}

// knownOnEntry reports whether v needs none of its block's phis or pinned values.
func knownOnEntry(v *ir.Value, b *ir.Block) bool {
	needed := map[*ir.Value]bool{v: true}
	for _, u := range slices.Backward(slices.Concat(b.Phis, b.Values)) {
		if !needed[u] {
			continue
		}
		if u.Op == ir.Phi || u.Op.IsPinned() {
			return false
		}
		for _, arg := range u.Args {
			needed[arg] = true
		}
	}
	return true
}
