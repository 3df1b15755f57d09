package opt

import (
	"slices"

	"github.com/baleen-xdp/baleen/internal/ir"
)

// maxDecisionWork bounds the steps of work on one diagram.
const maxDecisionWork = 60_000

// A decision is a node in a diagram of a function that has no effects and no phis. The diagram has no guards: read
// the packet as if zeros followed it, and each leaf says how long it must really be. So tests can come in any order
// in which no load goes past what every leaf below asks for.
type decision struct {
	choice
	// room is what every path from here demands, but for those that return 0 anyway.
	room room
}

// A choice is a test and where its outcomes lead, or else the return of x.
type choice struct {
	predicate
	yes, no *decision
}

func (d *decision) isLeaf() bool { return d.yes == nil }

// A diagram holds one decision for each choice, so that equal ones are the same.
type diagram struct {
	*rewriter
	reject     *decision
	all        map[decision]*decision
	byBlock    map[placedBlock]*decision
	restricted map[restriction]*decision
	assumed    map[predicateFact]facts
	// work runs out if the diagram grows too large or cannot express the function. What is built after that is of no use.
	work int
}

type placedBlock struct {
	block *ir.Block
	room  room
}

type restriction struct {
	of *decision
	by predicateFact
}

func newDiagram(f *ir.Func) *diagram {
	g := &diagram{
		rewriter: newRewriter(f), work: maxDecisionWork, all: map[decision]*decision{},
		byBlock: map[placedBlock]*decision{}, restricted: map[restriction]*decision{}, assumed: map[predicateFact]facts{},
	}
	g.reject = g.node(decision{choice: choice{predicate: predicate{x: g.constant(0)}}})
	return g
}

func (g *diagram) failed() bool { return g.work < 0 }

func (g *diagram) fail() *decision {
	g.work = -1
	return g.reject
}

func (g *diagram) node(d decision) *decision {
	if g.all[d] == nil {
		g.all[d] = &d
	}
	return g.all[d]
}

func (g *diagram) test(p predicate, yes, no *decision) *decision {
	d := decision{choice{p, yes, no}, yes.room}
	switch {
	case yes == no:
		return yes
	case yes == g.reject:
		d.room = no.room
	case no != g.reject && no.room != yes.room:
		var fits bool
		if d.room, fits = yes.room.or(no.room); !fits {
			return g.fail()
		}
	}
	return g.node(d)
}

// at returns the decision for a block, on paths whose guards have asked for some room.
func (g *diagram) at(b *ir.Block, asked room) *decision {
	key := placedBlock{b, asked}
	if g.byBlock[key] == nil {
		if g.work--; g.failed() || !g.skippable(b) {
			return g.fail()
		}
		g.byBlock[key] = g.exitOf(b, asked)
	}
	return g.byBlock[key]
}

func (g *diagram) exitOf(b *ir.Block, asked room) *decision {
	switch {
	case b.Exit == ir.Jump:
		return g.at(b.Succs[0].Block, asked)
	case b.Exit == ir.Return && b.X.Is(0):
		return g.reject
	case b.Exit == ir.Return && asked.allows(g.of(b.X)):
		return g.node(decision{choice{predicate: predicate{x: g.of(b.X)}}, asked})
	case b.Exit == ir.Return:
		return g.fail()
	}
	br := g.branchOf(b)
	if check, is := guardOf(br.predicate); is && g.at(br.succ(!check.passes).Block, asked) == g.reject {
		if more, fits := asked.with(check.extent); fits && (check.base == nil || asked.allows(check.base)) {
			return g.at(br.succ(check.passes).Block, more)
		}
	}
	if !asked.allows(br.x) || !asked.allows(br.y) {
		return g.fail()
	}
	return g.split(br.predicate, g.at(br.succs[0].Block, asked), g.at(br.succs[1].Block, asked))
}

// split makes a test, and takes out of what follows the tests that it answers.
func (g *diagram) split(p predicate, yes, no *decision) *decision {
	return g.test(p, g.given(yes, predicateFact{p, true}), g.given(no, predicateFact{p, false}))
}

// given returns what is left of a decision once an outcome is known.
func (g *diagram) given(d *decision, outcome predicateFact) *decision {
	if d.isLeaf() || g.failed() {
		return d
	}
	key := restriction{d, outcome}
	if rest := g.restricted[key]; rest != nil {
		return rest
	}
	g.work--
	known, found := g.assumed[outcome]
	if !found {
		known = facts{}.assume(outcome.predicate, outcome.holds).note(outcome.predicate, outcome.holds)
		g.assumed[outcome] = known
	}
	var rest *decision
	switch holds, sure := known.decide(d.predicate); {
	case !sure:
		rest = g.test(d.predicate, g.given(d.yes, outcome), g.given(d.no, outcome))
	case holds:
		rest = g.given(d.yes, outcome)
	default:
		rest = g.given(d.no, outcome)
	}
	g.restricted[key] = rest
	return rest
}

// inOrder lists the decisions from a root on, each before those that it leads to.
func inOrder(root *decision) (list []*decision) {
	seen := map[*decision]bool{}
	var visit func(*decision)
	visit = func(d *decision) {
		if d != nil && !seen[d] {
			seen[d] = true
			visit(d.no)
			visit(d.yes)
			list = append(list, d)
		}
	}
	visit(root)
	slices.Reverse(list)
	return list
}

// write turns a diagram back into a function, with a guard wherever the room grows.
func (g *diagram) write(root *decision) *ir.Func {
	decisions := append(slices.DeleteFunc(inOrder(root), func(d *decision) bool { return d == g.reject }), g.reject)
	labels := map[*decision]*ir.Label{}
	for _, d := range decisions {
		labels[d] = new(ir.Label)
	}
	goTo := func(d *decision, had room) {
		for _, e := range append([]extent{{size: d.room.fixed}}, d.room.bases()...) {
			if short := g.lacking(e); !had.covers(e) {
				g.Branch(short.test, g.compute(short.x), g.compute(short.y), labels[g.reject], nil)
			}
		}
		g.Jump(labels[d])
	}
	goTo(root, room{})
	for _, d := range decisions {
		switch g.Bind(labels[d]); {
		case !g.Reachable():
		case d.isLeaf():
			g.Return(g.compute(d.x))
		default:
			var no ir.Label
			g.Branch(d.test, g.compute(d.x), g.compute(d.y), nil, &no)
			goTo(d.yes, d.room)
			g.Bind(&no)
			goTo(d.no, d.room)
		}
	}
	return g.Finish()
}
