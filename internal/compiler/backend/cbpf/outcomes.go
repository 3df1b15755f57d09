package cbpf

import (
	"slices"

	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/ir/known"
)

// The optimizer forgets what paths knew where they meet, so it often leaves a second test of an ether type or a protocol.
// A version of a block can skip that test: it is written for paths that agree on the outcomes of the commonest tests.

// maxQuestions is the number of bits in a set of questions.
const maxQuestions = 64

// outcomes is the sets of questions that are known to hold and to fail.
type outcomes struct{ hold, fail uint64 }

func (o outcomes) with(other outcomes) outcomes {
	return outcomes{o.hold | other.hold, o.fail | other.fail}
}

func (o outcomes) among(questions uint64) outcomes {
	return outcomes{o.hold & questions, o.fail & questions}
}

// A question is the test of a branch.
type question struct {
	exit ir.Exit
	x, y *term
}

// answers returns what an outcome of q shows of some questions. They are about q's own terms, so a path
// that skips one has made its loads.
func (q question) answers(holds bool, questions []question) (o outcomes) {
	x, y := known.Assume(q.exit, holds, q.x.number, q.y.number)
	for bit, other := range questions {
		answer, sure := holds, other == q
		if !sure && other.x == q.x && other.y.isConst() && !x.Impossible() && !y.Impossible() {
			answer, sure = known.Decide(other.exit, x, other.y.number)
		}
		if sure && answer {
			o.hold |= 1 << bit
		} else if sure {
			o.fail |= 1 << bit
		}
	}
	return o
}

// chooseQuestions notes in the plans which tests are followed, what each edge shows of them, and where they are still ahead.
func (g *generator) chooseQuestions(f *ir.Func) {
	var questions []question
	asked, askedOf := map[question]int{}, map[*term]int{}
	questionAt := func(b *ir.Block) (question, bool) {
		p := &g.plans[b.ID]
		return question{b.Exit, p.x, p.y}, len(p.succs) == 2 && !p.reach.rejects
	}
	for _, b := range f.Blocks {
		if q, is := questionAt(b); is {
			askedOf[q.x]++
			if asked[q]++; asked[q] == 1 {
				questions = append(questions, q)
			}
		}
	}
	questions = slices.DeleteFunc(questions, func(q question) bool { return askedOf[q.x] == 1 })
	slices.SortStableFunc(questions, func(a, b question) int { return asked[b] - asked[a] })
	questions = questions[:min(len(questions), maxQuestions)]

	for _, b := range slices.Backward(f.Blocks) {
		p := &g.plans[b.ID]
		if q, is := questionAt(b); is {
			p.shows = [2]outcomes{q.answers(true, questions), q.answers(false, questions)}
			if bit := slices.Index(questions, q); bit >= 0 {
				p.question = 1 << bit
			}
		}
		p.ahead = p.question
		for _, e := range p.succs {
			next := &g.plans[e.Block.ID]
			if p.ahead |= next.ahead; p.question != 0 || len(p.succs) == 1 { // A may come through as it is
				p.inA = union(p.inA, next.inA)
			}
		}
		p.inA = p.inA[:min(len(p.inA), maxWanted)]
	}
}
