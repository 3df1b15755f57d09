package opt

import (
	"slices"

	"github.com/baleen-xdp/baleen/internal/ir"
)

// maxBases is how many variable offsets a room can hold.
const maxBases = 4

// An extent is size bytes after base, or from the start of the packet if that is nil.
type extent struct {
	base *term
	size uint32
}

func byBase(a, b extent) int { return a.base.id - b.base.id }

// A room is some extents that a packet has, or must have. The variable ones are in the order of their bases' numbers,
// so each comes after any that its base is loaded from.
type room struct {
	fixed    uint32
	variable [maxBases]extent
}

func (r room) bases() []extent {
	if free := slices.Index(r.variable[:], extent{}); free >= 0 {
		return r.variable[:free]
	}
	return r.variable[:]
}

// from returns the bytes that there are after a base.
func (r room) from(base *term) (size uint32) {
	if base == nil {
		return r.fixed
	}
	for _, e := range r.variable {
		if e.base == base {
			size = e.size
		}
	}
	return max(size, r.fixed-min(r.fixed, base.number.High))
}

func (r room) covers(e extent) bool { return r.from(e.base) >= e.size }

// with adds an extent, and reports whether there was a place for it.
func (r room) with(e extent) (room, bool) {
	if r.covers(e) {
		return r, true
	}
	if e.base == nil {
		r.fixed = e.size
		return r, true
	}
	r.fixed = max(r.fixed, e.base.number.Low+e.size)
	bases := slices.DeleteFunc(r.bases(), func(old extent) bool { return old.base == e.base })
	bases = append(bases, e)
	slices.SortFunc(bases, byBase)
	return r, copy(r.variable[:], bases) == len(bases)
}

// or returns what two rooms have in common, and whether there was a place for it.
func (r room) or(other room) (both room, fits bool) {
	both.fixed = min(r.fixed, other.fixed)
	for _, e := range slices.SortedFunc(slices.Values(slices.Concat(r.bases(), other.bases())), byBase) {
		if !both.allows(e.base) { // only one of them can find it
			continue
		}
		if both, fits = both.with(extent{e.base, min(r.from(e.base), other.from(e.base))}); !fits {
			return room{}, false
		}
	}
	return both, true
}

// allows reports whether a term can be computed wherever the packet has this room, whatever else holds there.
func (r room) allows(t *term) bool {
	switch size := t.op.LoadSize(); {
	case size > 0 && t.x.isConst():
		return !mayWrap(t.imm, size) && r.covers(extent{nil, t.imm + size})
	case size > 0:
		return !mayWrap(t.imm, size) && r.covers(extent{t.x, t.imm + size}) && r.allows(t.x)
	case (t.op == ir.Div || t.op == ir.Mod) && t.y.number.Low == 0:
		return false
	case t.op.IsArithmetic():
		return t.size <= maxMovedTerm && r.allows(t.x) && r.allows(t.y)
	default: // classic BPF knows the captured length only in a guard
		return t.op == ir.Const || t.op == ir.WireLength
	}
}
