package regalloc

import (
	"slices"

	"github.com/baleen-xdp/baleen/internal/ir"
)

// A Move copies into a home. If From is Nowhere, what it copies is Value, a constant or a length.
type Move struct {
	To, From Home
	Value    *ir.Value
}

// Moves returns the copies that set the phis at the end of an edge, in an order in which none overwrites what
// a later one reads. It breaks cycles through spare, a register that is no value's home.
func (a *Allocation) Moves(e ir.Edge, spare Home) []Move {
	var pending []Move
	for _, phi := range e.Block.Phis {
		arg := phi.Args[e.Index]
		if to := a.Home(phi); to.Kind != Nowhere {
			pending = append(pending, Move{to, a.Home(arg), arg})
		}
	}
	return Order(pending, spare)
}

// Order does the same for any moves that are to happen at once.
func Order(pending []Move, spare Home) (ordered []Move) {
	pending = slices.DeleteFunc(pending, func(m Move) bool { return m.To == m.From })
	for len(pending) > 0 {
		ready := slices.IndexFunc(pending, func(m Move) bool {
			return !slices.ContainsFunc(pending, func(other Move) bool { return other.From == m.To })
		})
		if ready >= 0 {
			ordered = append(ordered, pending[ready])
			pending = slices.Delete(pending, ready, ready+1)
			continue
		}
		saved := pending[0].To
		ordered = append(ordered, Move{To: spare, From: saved})
		for i := range pending {
			if pending[i].From == saved {
				pending[i].From = spare
			}
		}
	}
	return ordered
}
