package cbpf

import (
	"errors"
	"math"
	"math/bits"

	"github.com/baleen-xdp/baleen/internal/ir"
)

// maxRunInstructions ends the code for an expression whose shared parts, for want of scratch words, are computed again and again.
const maxRunInstructions = 1 << 18

var errScratch = errors.New("the filter needs more than the 16 scratch words of classic BPF")

// A state is what a path brings to a block. A nil register holds nothing of use.
type state struct {
	a, x    *term
	pending pendingChecks
	known   outcomes
}

// A writer writes a run of instructions, and follows what the registers hold.
type writer struct {
	*generator
	state
	code []instruction
	busy uint16 // scratch words
	// uses counts how often the present expression will yet ask for a term, and saved holds the words of those it asks for again.
	uses  map[*term]int
	saved map[*term]uint32
}

func (w *writer) emit(op uint16, k uint32) {
	if w.code = append(w.code, instruction{Op: op, K: k}); len(w.code) > maxRunInstructions {
		w.err = errScratch
	}
}

// begin starts an expression.
func (w *writer) begin(roots ...*term) {
	for _, slot := range w.saved {
		w.busy &^= 1 << slot
	}
	w.uses, w.saved = map[*term]int{}, map[*term]uint32{}
	for _, t := range roots {
		w.uses[t]++
	}
	walk(func(t *term) { w.uses[t.x]++; w.uses[t.y]++ }, roots...)
}

func (w *writer) compute(t *term) {
	w.begin(t)
	w.toA(t)
}

func (w *writer) store() (slot uint32) {
	if slot = uint32(bits.TrailingZeros16(^w.busy)); slot == scratchWords {
		w.err = errScratch
	}
	w.busy |= 1 << slot
	w.emit(classStore, slot)
	return slot
}

func (w *writer) used(t *term) {
	w.uses[t]--
	if slot, isSaved := w.saved[t]; isSaved && w.uses[t] <= 0 {
		w.busy &^= 1 << slot
		delete(w.saved, t)
	}
}

// source returns the mode and the constant with which either register can load a term.
func (w *writer) source(t *term) (mode uint16, k uint32, found bool) {
	switch t.op {
	case ir.Const:
		return modeConstant, t.imm, true
	case ir.Length, ir.WireLength:
		return modeLength, 0, true
	case ir.Phi:
		return modeScratch, t.slot, true
	default:
		k, found = w.saved[t]
		return modeScratch, k, found
	}
}

func (w *writer) toA(t *term) {
	// spareWords are kept for operands that must wait, which cannot do without.
	const spareWords = 4
	switch mode, k, found := w.source(t); {
	case w.a == t || w.err != nil:
	case w.x == t:
		w.emit(opTxa, 0)
	case found:
		w.emit(classLoad|mode, k)
	case t.isNibble() && w.a != t.x && w.a != t.x.x:
		w.emit(opNibble, t.x.x.imm)
		w.emit(opTxa, 0)
		w.x = t
	default:
		if w.operate(t); w.uses[t] > 1 && t.depth > 2 && !t.isNibble() && bits.OnesCount16(^w.busy) > spareWords {
			w.saved[t] = w.store()
		}
	}
	w.a = t
	w.used(t)
}

func (w *writer) operate(t *term) {
	switch {
	case t.y == nil && t.imm > math.MaxInt32: // no packet is so long, and Linux gives such offsets other meanings
		w.emit(opRet, 0)
	case t.y == nil && t.x.is(0):
		w.emit(loadSizes[t.op]|modeAbsolute, t.imm)
	case t.y == nil:
		if t.x.number.High >= linkOffset-t.imm {
			w.uses[t.x]++
			w.toA(t.x)
			w.rejectAbove(math.MaxInt32 - t.imm)
		}
		w.toX(t.x)
		w.emit(loadSizes[t.op]|modeIndirect, t.imm)
	case t.y.isConst():
		w.toA(t.x)
		w.emit(opcodes[t.op], t.y.imm)
	case t.op.Commutes() && w.betterSwapped(t.x, t.y):
		w.toBoth(t.y, t.x)
		w.emit(opcodes[t.op]|fromX, 0)
	default:
		w.toBoth(t.x, t.y)
		w.emit(opcodes[t.op]|fromX, 0)
	}
}

// rejectAbove keeps an offset in A from those that Linux takes as negative.
func (w *writer) rejectAbove(limit uint32) {
	w.code = append(w.code, instruction{Op: opJgt, Jf: 1, K: limit}, instruction{Op: opRet})
}

// reachesX reports whether a term can be put in X with no change to A.
func (w *writer) reachesX(t *term) bool {
	_, _, found := w.source(t)
	return found || t.isNibble()
}

func (w *writer) toX(t *term) {
	switch mode, k, found := w.source(t); {
	case w.x == t:
	case w.a == t:
		w.emit(opTax, 0)
	case found:
		w.emit(classLoadX|mode, k)
	case t.isNibble():
		w.emit(opNibble, t.x.x.imm)
	default:
		w.toA(t)
		w.emit(opTax, 0)
		w.uses[t]++ // it was used once, not twice
	}
	w.x = t
	w.used(t)
}

// toBoth puts one term in A and another in X.
func (w *writer) toBoth(a, x *term) {
	switch {
	case a == x:
		w.toA(a)
		w.toX(x)
	case !a.needsX && (w.a == x || !w.reachesX(x)):
		w.toX(x)
		w.toA(a)
	case w.reachesX(x):
		w.uses[x] += maxRunInstructions // so that a saved x outlasts a
		w.toA(a)
		w.uses[x] -= maxRunInstructions
		w.toX(x)
	case a.depth > x.depth: // the deeper goes first, so that few operands wait at once
		w.toA(a)
		slot := w.store()
		w.toX(x)
		w.emit(classLoad|modeScratch, slot)
		w.a, w.busy = a, w.busy&^(1<<slot)
	default:
		w.toA(x)
		slot := w.store()
		w.toA(a)
		w.emit(classLoadX|modeScratch, slot)
		w.x, w.busy = x, w.busy&^(1<<slot)
	}
}

func (w *writer) betterSwapped(a, x *term) bool {
	ease := func(a, x *term) int {
		switch {
		case w.reachesX(x) && (w.x == x || w.a == a):
			return 3
		case w.reachesX(x):
			return 2
		case !a.needsX:
			return 1
		default:
			return 0
		}
	}
	return ease(x, a) > ease(a, x)
}

// test prepares a branch and returns it. If it is negated, its edges change places.
func (w *writer) test(exit ir.Exit, x, y *term) (branch instruction, negated bool) {
	w.begin(x, y)
	switch {
	case y.isConst():
		w.toA(x)
		return instruction{Op: jumps[exit], K: y.imm}, false
	case !w.betterSwapped(x, y):
		w.toBoth(x, y)
	case exit == ir.IfGreater:
		w.toBoth(y, x)
		return instruction{Op: opJge | fromX}, true
	default:
		w.toBoth(y, x)
	}
	return instruction{Op: jumps[exit] | fromX}, false
}
