package cbpf

import (
	"slices"

	"golang.org/x/net/bpf"

	"github.com/baleen-xdp/baleen/internal/compiler/verify"
	"github.com/baleen-xdp/baleen/internal/ir"
)

// Paths that bring different registers, pending guards or known outcomes each get their own version of a block. So no path
// loads or tests again what it has, or checks another's guard. These bound the copies, and what they may add to the program.
const (
	maxVersions      = 64
	maxTotalVersions = 100_000
	maxGrowth        = 3
)

// Generate returns a classic program that does what a verified function does, in libpcap and on a Linux socket.
// It may be too long for a socket: see FitsSocket.
//
// Classic BPF knows only the length on the wire. That stands in for the captured length wherever the function
// does more with it than reject a packet that is too short.
func Generate(safe verify.Safe) ([]bpf.RawInstruction, error) {
	f := safe.Func()
	ts, err := newTerms(f)
	if err != nil {
		return nil, err
	}
	g := &generator{terms: ts, plans: make([]plan, len(f.Blocks))}
	for _, b := range slices.Backward(f.Blocks) {
		if g.planBlock(b); g.err != nil {
			return nil, g.err
		}
	}
	for _, b := range f.Blocks {
		g.placePhis(b)
	}
	g.chooseQuestions(f)
	plain := g.write(f, 1)
	allowed := max(len(plain), min(maxGrowth*len(plain), maxSocketInstructions))
	for limit := min(maxVersions, maxTotalVersions/len(f.Blocks)); limit > 1 && g.err == nil; limit /= 4 {
		if program := g.write(f, limit); len(program) <= allowed {
			return program, g.err
		}
	}
	return plain, g.err
}

type generator struct {
	*terms
	plans []plan // by block
	err   error

	versionLimit int
	versions     [][]version // by block
	runs         []*run      // each before those that it leads to
}

// A version is the code of a block for the paths that bring one state.
type version struct {
	state
	run *run
}

// A run is straight code and its way out: a branch with two runs to go to, a return with none, or else one that follows.
type run struct {
	code []instruction
	next []*run
	head *cell
}

func (g *generator) write(f *ir.Func, versionLimit int) []instruction {
	g.versionLimit, g.versions, g.runs = versionLimit, make([][]version, len(f.Blocks)), nil
	g.versions[0] = []version{{run: new(run)}}
	for _, b := range f.Blocks {
		for _, v := range g.versions[b.ID] {
			if g.writeBlock(b, v); g.err != nil {
				return nil
			}
		}
	}
	return layOut(g.runs)
}

func (g *generator) writeBlock(b *ir.Block, v version) {
	p := &g.plans[b.ID]
	g.runs = append(g.runs, v.run)
	w := &writer{generator: g, state: v.state, busy: slotsOf(p.live)}
	succs, shows := p.succs, p.shows
	switch {
	case p.reach.rejects:
		w.emit(opRet, 0)
		succs = nil
	case b.Exit == ir.Return && p.x.isConst():
		w.checkPending()
		w.emit(opRet, p.x.imm)
	case b.Exit == ir.Return:
		w.checkPending()
		w.compute(p.x)
		w.emit(opRetA, 0)
	case p.guard != nil:
		w.deferGuard(p.guard, g.plans[p.guard.passed.Block.ID].reach)
	case w.known.hold&p.question != 0:
		succs = succs[:1]
	case w.known.fail&p.question != 0:
		succs, shows[0] = succs[1:], shows[1]
	case b.Exit.IsBranch():
		branch, negated := w.test(b.Exit, p.x, p.y)
		if w.code = append(w.code, branch); negated {
			succs, shows = []ir.Edge{succs[1], succs[0]}, [2]outcomes{shows[1], shows[0]}
		}
	}
	v.run.code = w.code
	for i, e := range succs {
		onEdge := w.state
		onEdge.known = onEdge.known.with(shows[i])
		v.run.next = append(v.run.next, g.follow(e, onEdge, slotsOf(p.live)))
	}
}

// follow returns the code for an edge, which sets the phis and goes on in a version of the next block.
func (g *generator) follow(e ir.Edge, s state, busy uint16) *run {
	p := &g.plans[e.Block.ID]
	w := &writer{generator: g, state: s, busy: busy | slotsOf(p.live)}
	for _, phi := range p.phis {
		if to, from := g.of(phi), g.of(phi.Args[e.Index]); from.op != ir.Phi || from.slot != to.slot {
			w.compute(from)
			w.emit(classStore, to.slot)
			w.a = to
		}
	}
	w.pending, w.known = w.pending.after(p.reach), w.known.among(p.ahead)
	// If no version fits and there is no room for another, the path forgets its known outcomes, and then the rest of its state.
	versions := &g.versions[e.Block.ID]
	for attempt := 0; ; attempt++ {
		if !slices.Contains(p.inA, w.a) {
			w.a = nil
		}
		if !slices.Contains(p.inX, w.x) && w.x != w.pending.variable.base {
			w.x = nil
		}
		at := slices.IndexFunc(*versions, func(v version) bool { return v.state == w.state })
		if at < 0 && (len(*versions) < g.versionLimit || attempt > 0 && len(*versions) < 2*g.versionLimit || w.state == state{}) {
			at, *versions = len(*versions), append(*versions, version{w.state, new(run)})
		}
		switch {
		case at >= 0 && len(w.code) == 0:
			return (*versions)[at].run
		case at >= 0:
			g.runs = append(g.runs, &run{code: w.code, next: []*run{(*versions)[at].run}})
			return g.runs[len(g.runs)-1]
		case attempt == 0:
			w.known = outcomes{}
		default:
			w.checkPending()
			w.state = state{}
		}
	}
}
