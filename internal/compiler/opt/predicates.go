package opt

import "github.com/baleen-xdp/baleen/internal/ir"

// An edge may always skip freeSteps blocks. Longer walks draw on an allowance for the whole function,
// for in a long list every edge could otherwise walk to the end.
const (
	freeSteps     = 24
	stepsPerBlock = 8
	spareSteps    = 20_000
)

// maxLookAhead is how many open tests deep an edge looks for outcomes that do not matter.
const maxLookAhead = 2

// eliminatePredicates is redundant predicate elimination. It carries ranges, known bits and the outcomes of tests
// along edges, and moves each edge past the branches that its facts decide. Facts belong to edges and not to blocks,
// so a test is skipped on the paths that know its outcome even if it stays for the others.
func eliminatePredicates(f *ir.Func) (*ir.Func, bool) {
	t := &threader{rewriter: newRewriter(f), onEntry: make([]*facts, len(f.Blocks)), allowance: spareSteps + stepsPerBlock*len(f.Blocks)}
	t.onEntry[0], t.rangeMisses = &facts{}, map[ir.Edge]facts{}
	return t.run(t), t.changed
}

type threader struct {
	*rewriter
	stayOnEdges
	onEntry []*facts // by old block
	here    facts
	// rangeMisses holds the facts from before a test of a range, for the two edges that miss it. If those learned on
	// which side they are, they would part ways, and a list of ranges would no longer be a chain for the tables pass.
	rangeMisses map[ir.Edge]facts
	allowance   int
	changed     bool
}

func (t *threader) enter(b *ir.Block) {
	t.here, t.onEntry[b.ID] = *t.onEntry[b.ID], nil
	if test, is := t.rangeTestAt(b); is && test.above.Block != nil {
		t.rangeMisses[test.miss], t.rangeMisses[test.above] = t.here, t.here
	}
}

func (t *threader) decide(p predicate) (holds, sure bool) {
	holds, sure = t.here.decide(p)
	t.changed = t.changed || sure
	return holds, sure
}

func (t *threader) route(e ir.Edge, p predicate, holds bool) ir.Edge {
	onEdge := t.here
	if before, missesRange := t.rangeMisses[e]; missesRange && p.test.IsBranch() {
		onEdge = before.or(onEdge).note(p, holds) // other edges may have been moved to the second test
	} else if p.test.IsBranch() {
		onEdge = onEdge.assume(p, holds)
	}
	e = t.follow(e, onEdge, maxLookAhead)
	if e.Block.Rare != t.Rare {
		onEdge = facts{}
	}
	if earlier := t.onEntry[e.Block.ID]; earlier != nil {
		onEdge = earlier.or(onEdge)
	}
	t.onEntry[e.Block.ID] = &onEdge
	return e
}

// follow returns the first edge from e on whose block the facts do not show the way through.
// Rare code stays apart from the rest, with few ways in, so that a back end can move it away.
func (t *threader) follow(e ir.Edge, onEdge facts, lookAhead int) ir.Edge {
	for steps := 0; e.Block.Exit != ir.Return && e.Block.Rare == t.Rare && t.skippable(e.Block); steps++ {
		if steps >= freeSteps {
			if lookAhead < maxLookAhead {
				break
			}
			if t.allowance--; t.allowance < 0 {
				break
			}
		}
		if e.Block.Exit == ir.Jump {
			e = e.Block.Succs[0]
			continue
		}
		br := t.branchOf(e.Block)
		if holds, sure := onEdge.decide(br.predicate); sure {
			e = br.succ(holds)
		} else if past, same := t.eitherWay(br, onEdge, lookAhead); same {
			e = past
		} else {
			break
		}
		t.changed = t.changed || lookAhead == maxLookAhead
	}
	return e
}

// eitherWay reports whether, given the facts, both outcomes of a branch lead to one place.
func (t *threader) eitherWay(br branch, onEdge facts, lookAhead int) (ir.Edge, bool) {
	if lookAhead == 0 || len(t.old.Blocks) > largeFunc && !onEdge.hasChoice(br.x) {
		return ir.Edge{}, false
	}
	yes := t.follow(br.succs[0], onEdge.assume(br.predicate, true), lookAhead-1)
	return yes, t.sameWay(yes, t.follow(br.succs[1], onEdge.assume(br.predicate, false), lookAhead-1))
}
