package nfa

import (
	"math"
	"slices"
)

// An Outline tells which positions a match cannot avoid. It is nil for a part that can be skipped.
type Outline struct {
	position  Position // of a leaf; otherwise Start
	branching bool     // a match passes through one of the parts, not through all
	parts     []*Outline
}

// Cut finds the cheapest set of positions such that every match passes through one of them, and appends it to cut.
// The total is infinite if there is none.
func (o *Outline) Cut(cut []Position, cost func(Position) float64) (_ []Position, total float64) {
	switch {
	case o == nil:
		return cut, math.Inf(1)
	case o.position != Start:
		return append(cut, o.position), cost(o.position)
	case o.branching:
		for _, part := range o.parts {
			var price float64
			cut, price = part.Cut(cut, cost)
			total += price
		}
		return cut, total
	}
	base := len(cut)
	total = math.Inf(1)
	for _, part := range o.parts {
		if longer, price := part.Cut(cut, cost); price < total {
			cut, total = slices.Delete(longer, base, len(cut)), price
		} else {
			cut = longer[:len(cut)]
		}
	}
	return cut, total
}
