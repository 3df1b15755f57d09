package verdict

import "slices"

// An Order gives the number of each counter, in the order in which they are listed: that in which a packet meets their rules,
// one route after another. It is nil if they are numbered in that order too.
type Order []uint32

// A Numbering names a program's counters.
type Numbering struct {
	// Labels has each counter at its number.
	Labels []Label
	Order  Order
}

// ByRule numbers listed counters so that those of one rule, on all the routes to its profile, are neighbours. Traffic to
// thousands of routes mostly meets the same few rules, and so writes to few cache lines and pages.
//
// The counters of a profile's routes become one block, in the place of its first route's. Pinned counters depend on this.
func ByRule(listed []Label) Order {
	type block struct{ start, routes, placed uint32 }
	type shape struct {
		profile  string
		counters int
	}
	type run struct {
		*block
		counters int
	}
	var runs []run
	blocks := map[shape]*block{}
	for rest := listed; len(rest) > 0; {
		next := run{&block{}, 1}
		if first := rest[0]; first.Route != "" {
			for next.counters < len(rest) && rest[next.counters].Route == first.Route {
				next.counters++
			}
			if key := (shape{first.Profile, next.counters}); blocks[key] != nil {
				next.block = blocks[key]
			} else {
				blocks[key] = next.block
			}
		}
		next.routes++
		runs, rest = append(runs, next), rest[next.counters:]
	}
	order, taken := make(Order, 0, len(listed)), uint32(0)
	for _, r := range runs {
		if r.placed == 0 {
			r.start, taken = taken, taken+r.routes*uint32(r.counters)
		}
		for i := range uint32(r.counters) {
			order = append(order, r.start+i*r.routes+r.placed)
		}
		r.placed++
	}
	return order
}

// Listed puts values that go by the numbers of counters in their order. Any further values stay at the end.
func Listed[T any](order Order, byNumber []T) []T {
	if order == nil {
		return byNumber
	}
	listed := slices.Clone(byNumber)
	for i, number := range order {
		listed[i] = byNumber[number]
	}
	return listed
}
