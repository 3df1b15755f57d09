package bpfgen

import (
	"slices"

	"github.com/baleen-xdp/baleen/internal/compiler/backend/regalloc"
	"github.com/baleen-xdp/baleen/internal/ir"
)

// The verifier walks every path through a function, but checks a global function once and on its own. So the
// blocks are cut into pieces, and all but a few become global functions. A call costs several nanoseconds, which
// is why the first pieces that most packets reach stay in main, and so does the end, which they all reach.
const (
	maxInlineWeight = 4000
	maxEndWeight    = 400
	maxPieceWeight  = 4000
)

// A piece is a run of blocks.
type piece struct {
	blocks   []*ir.Block
	outlined bool
	// entries are the blocks that are reached through a call or a return, in order. A block's ID stands for it on the way.
	entries []*ir.Block
}

func (p *piece) lastID() int { return p.blocks[len(p.blocks)-1].ID }

type layout struct {
	pieces  []*piece
	byBlock []*piece
	end     *ir.Block // see startOfEnd
}

func (l *layout) inEnd(b *ir.Block) bool { return l.end != nil && b.ID >= l.end.ID }

func (l *layout) of(b *ir.Block) *piece { return l.byBlock[b.ID] }

// direct reports whether a jump can lead from one block to another.
func (l *layout) direct(from, to *ir.Block) bool {
	return l.of(from) == l.of(to) || !l.of(from).outlined && !l.of(to).outlined
}

func cut(f *ir.Func, linear bool) *layout {
	l := &layout{byBlock: make([]*piece, len(f.Blocks)), end: startOfEnd(f, linear)}
	var current *piece
	room, inlineRoom := 0, maxInlineWeight
	for _, b := range f.Blocks {
		w := weight(f, b, linear)
		if b == l.end {
			room, inlineRoom = room+maxEndWeight, inlineRoom+maxEndWeight
			if current != nil && current.outlined {
				room = -1 // so that a piece of main starts here
			}
		}
		if current == nil || w > room || b.Rare != current.blocks[0].Rare {
			current = &piece{outlined: current != nil && (b.Rare || w > inlineRoom)}
			l.pieces, room = append(l.pieces, current), inlineRoom
			if current.outlined {
				room = maxPieceWeight
			}
			if current.outlined && !b.Rare {
				inlineRoom = 0
			}
		}
		current.blocks, l.byBlock[b.ID], room = append(current.blocks, b), current, room-w
		if !current.outlined {
			inlineRoom = room
		}
		if slices.ContainsFunc(b.Preds, func(pred ir.Edge) bool { return !l.direct(pred.Block, b) }) {
			current.entries = append(current.entries, b)
		}
	}
	return l
}

// startOfEnd returns the first of the last blocks, which weigh at most maxEndWeight, or nil.
func startOfEnd(f *ir.Func, linear bool) (start *ir.Block) {
	room := maxEndWeight
	for _, b := range slices.Backward(f.Blocks) {
		if room -= weight(f, b, linear); room < 0 || b.Rare {
			break
		}
		start = b
	}
	return start
}

// weight estimates a block's instructions.
func weight(f *ir.Func, b *ir.Block, linear bool) int {
	total := 2
	for _, v := range b.Values {
		switch {
		case v.Op == ir.InSet32 || v.Op == ir.InSet128:
			total += setWeight(f.Sets[v.Imm])
		case v.Op == ir.Classify:
			total += 3*f.Classifiers[v.Imm].Words + 8*len(f.Classifiers[v.Imm].Trees)
		case clobbers(v), v.Op.LoadSize() > 0 && !linear:
			total += 16
		case v.Op == ir.Table, v.Op.LoadSize() > 0 && !v.Args[0].IsConst():
			total += 8
		default:
			total += 2
		}
	}
	for _, succ := range b.Succs {
		total += len(succ.Block.Phis)
	}
	return total
}

// maxTrackedUses is how often a value may be used before it is hidden from the verifier.
const maxTrackedUses = 12

// inMemory reports whether a value must live in the frame. It must if it crosses from one piece to another.
// And there the verifier does not follow it, which is a gain: it would otherwise walk the code after a
// join once for each thing that it might know of a phi, and a list of tests once for each test that held.
func (l *layout) inMemory(life regalloc.Life) bool {
	b := life.Value.Block
	if life.Value.Op == ir.Phi {
		return b.Exit != ir.Return || slices.ContainsFunc(b.Preds, func(pred ir.Edge) bool { return l.of(pred.Block) != l.of(b) })
	}
	return l.of(life.Last) != l.of(b) || life.Uses > maxTrackedUses
}

// startsAfresh reports whether every path to a call leaves the first piece for the second, and takes no value along.
func (l *layout) startsAfresh() bool {
	first, callsAhead := l.pieces[0], false
	inFirst := func(v *ir.Value) bool { return v.Block != nil && l.of(v.Block) == first }
	for _, p := range slices.Backward(l.pieces[1:]) {
		callsAhead = callsAhead || p.outlined
		for _, b := range p.blocks {
			used := b.Operands()
			for _, v := range b.Values {
				used = append(used, v.Args...)
			}
			for _, succ := range b.Succs {
				for _, phi := range succ.Block.Phis {
					used = append(used, phi.Args[succ.Index])
				}
			}
			fromFirst := slices.ContainsFunc(b.Preds, func(pred ir.Edge) bool { return l.of(pred.Block) == first })
			if fromFirst && callsAhead && (p != l.pieces[1] || len(b.Phis) > 0) || slices.ContainsFunc(used, inFirst) {
				return false
			}
		}
	}
	return true
}
