package chain

import "slices"

// An Automaton finds all keys, in the way of Aho and Corasick. It begins in state 0.
type Automaton struct {
	Rows  [][Symbols]uint16
	First []int // by state: the first link whose key ends there, or None
}

// newAutomaton also sets Next in the links. That leads through those of one key, and on to those of the keys that it ends in.
func newAutomaton(links []Link) Automaton {
	a := Automaton{make([][Symbols]uint16, 1), []int{None}}
	last := map[uint16]int{}
	for i, l := range links {
		state := uint16(0)
		for _, symbol := range []byte(l.key) {
			if a.Rows[state][symbol] == 0 {
				a.Rows[state][symbol] = uint16(len(a.Rows))
				a.Rows, a.First = append(a.Rows, [Symbols]uint16{}), append(a.First, None)
			}
			state = a.Rows[state][symbol]
		}
		if a.First[state] == None {
			last[state] = i
		}
		links[i].Next, a.First[state] = a.First[state], i
	}
	suffix := make([]uint16, len(a.Rows)) // the state of the longest
	for queue := []uint16{0}; len(queue) > 0; queue = queue[1:] {
		state := queue[0]
		if a.First[state] == None {
			a.First[state] = a.First[suffix[state]]
		} else {
			links[last[state]].Next = a.First[suffix[state]]
		}
		for symbol, to := range a.Rows[state] {
			shorter := a.Rows[suffix[state]][symbol]
			if to == 0 {
				a.Rows[state][symbol] = shorter
			} else if queue = append(queue, to); state != 0 {
				suffix[to] = shorter
			}
		}
	}
	return a
}

// Heaviest returns the most that the links which are offered hits can weigh, over so many bytes anywhere in a payload.
func (s *Set) Heaviest(bytes int, weigh func(Link) int) int {
	weights := make([]int, len(s.Rows))
	for state, first := range s.First {
		for i := first; i != None; i = s.Links[i].Next {
			weights[state] += weigh(s.Links[i])
		}
	}
	onward, further := make([]int, len(s.Rows)), make([]int, len(s.Rows))
	for range bytes {
		for state := range s.Rows {
			for _, to := range &s.Rows[state] {
				further[state] = max(further[state], weights[to]+onward[to])
			}
		}
		onward, further = further, onward
	}
	return slices.Max(onward)
}
