package rexdb

import (
	"maps"
	"slices"

	"github.com/baleen-xdp/baleen/internal/regex"
	"github.com/baleen-xdp/baleen/internal/regex/dfa"
	"github.com/baleen-xdp/baleen/internal/regex/nfa"
)

// namingWork bounds the time spent on finding which pattern each match of a DFA belongs to. Its unit is a word of an NFA
// advanced over one byte. A match that is left unnamed is still right, and takes the kernel longer.
const namingWork = 1 << 22

func (e *encoder) search(search regex.Search) searchRecord {
	bits := map[uint32]uint64{}
	for _, pattern := range search.Patterns {
		bits[e.place[pattern]/64] |= 1 << (e.place[pattern] % 64)
	}
	var words []wordRecord
	for _, index := range slices.Sorted(maps.Keys(bits)) {
		words = append(words, wordRecord{uint64(index), bits[index]})
	}
	return searchRecord{
		Automaton: e.automaton(search.Table, search.Patterns), WordCount: uint32(len(words)), Words: e.add(words),
		Price: uint32(search.Price), Lead: uint32(search.Lead),
	}
}

func (e *encoder) trigger(t regex.Trigger) triggerRecord {
	record := triggerRecord{
		Pattern: e.place[t.Pattern], Forward: e.automaton(t.Forward, []int{t.Pattern}), Price: uint32(t.Price),
		Reach:     [2]uint16{uint16(t.Reach.Forward), uint16(t.Reach.Backward)},
		LateReach: [2]uint16{uint16(t.LateReach.Forward), uint16(t.LateReach.Backward)},
	}
	if t.Backward != nil {
		if record.Backward = e.automaton(t.Backward, nil); t.BackwardFirst {
			record.BackwardFirst = 1
		}
	}
	return record
}

// plain reports whether a pattern's matches end with the byte at which an automaton says so, and are whole events.
func (e *encoder) plain(pattern int) bool {
	m := e.db.NFAs[pattern]
	endsOnAssertion := slices.ContainsFunc(m.Jumps, func(j nfa.Jump) bool {
		return j.When != nfa.Anywhere && nfa.Position(j.ToWord) == m.Accept/64 && j.To>>(m.Accept%64)&1 != 0
	})
	return !endsOnAssertion && m.MinLength > 0 && !m.Bounded() && e.flags[e.db.Reports[pattern].ID]&^flagShared == 0
}

// automaton adds a table whose matches are those of the given patterns.
func (e *encoder) automaton(t *dfa.Table, patterns []int) offset {
	rows := t.Rows[dfa.Initial:]
	width := t.Width()
	e.limit(2*len(rows), maxRowsSize, "bytes in an automaton")
	plain := slices.DeleteFunc(slices.Clone(patterns), func(pattern int) bool { return !e.plain(pattern) })
	plain = plain[:min(len(plain), int(^cellEnded/2))]
	name := func(int) (int, bool) { return 0, len(plain) == 1 }
	if len(patterns) > 1 {
		name = newNamer(e.db, t, width, plain).name
	}
	cells := make([]uint16, len(rows))
	for i, state := range rows {
		switch state {
		case dfa.Dead:
			cells[i] = cellDead
		case dfa.Undecided:
			cells[i] = cellUndecided
		case dfa.Matched:
			if cells[i] = cellMatched; i%width == 0 {
				break // at the end of the text
			}
			if n, known := name(i); known {
				cells[i] = cellEnded + 2*uint16(n)
			}
		default:
			cells[i] = 2 * uint16(state-dfa.Initial)
		}
	}
	ids := make([]uint32, len(plain))
	for n, pattern := range plain {
		ids[n] = e.db.Reports[pattern].ID
	}
	return e.add(automatonRecord{Columns: t.ClassOf, IDs: e.add(ids)}, cells)
}

// A namer finds which of a search's patterns has matched in a cell. All texts that lead to a cell end the same
// matches there, so it asks the NFAs about one.
type namer struct {
	nfas     []*nfa.BitParallel
	scratch  []uint64
	width    int
	samples  []byte // a byte of each column
	entries  []int  // by row, the cell through which it is first reached
	last     int    // neighbouring cells mostly have the same pattern
	workLeft int
}

func newNamer(db *regex.Database, t *dfa.Table, width int, patterns []int) *namer {
	rows := t.Rows[dfa.Initial:]
	n := &namer{
		scratch: make([]uint64, 2*maxWords), width: width, workLeft: namingWork,
		samples: make([]byte, width), entries: make([]int, len(rows)/width),
	}
	for _, pattern := range patterns {
		n.nfas = append(n.nfas, db.NFAs[pattern])
	}
	for b, class := range t.ClassOf {
		n.samples[1+int(class)] = byte(b)
	}
	for queue := []int{0}; len(queue) > 0; queue = queue[1:] {
		for cell := queue[0] * width; cell < (queue[0]+1)*width; cell++ {
			if row := (int(rows[cell]) - int(dfa.Initial)) / width; row > 0 && rows[cell] > dfa.Initial && n.entries[row] == 0 {
				n.entries[row], queue = cell, append(queue, row)
			}
		}
	}
	return n
}

// name returns the index of a pattern that ends in the cell.
func (n *namer) name(cell int) (pattern int, known bool) {
	text := []byte{0} // a byte after the match, so that nothing depends on the text's end
	for ; cell != 0 && n.workLeft > 0; cell = n.entries[cell/n.width] {
		text = append(text, n.samples[cell%n.width])
		n.workLeft--
	}
	slices.Reverse(text)
	for i := 0; i < len(n.nfas) && n.workLeft > 0; i++ {
		pattern = (n.last + i) % len(n.nfas)
		m := n.nfas[pattern]
		n.workLeft -= len(text) * (m.Words + len(m.Jumps))
		m.Ends(text, n.scratch, func(end int) bool {
			known = end == len(text)-1
			return !known
		})
		if known {
			n.last = pattern
			return pattern, true
		}
	}
	return 0, false
}
