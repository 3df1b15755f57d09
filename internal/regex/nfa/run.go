package nfa

import (
	"math"
	"math/bits"
)

// Match reports whether the regex matches anywhere in payload. It needs 2*Words of scratch.
func (m *BitParallel) Match(payload []byte, scratch []uint64) (found bool) {
	m.Ends(payload, scratch, func(int) bool {
		found = true
		return false
	})
	return found
}

// Ends yields in order each offset at which a match ends, until yield returns false. It needs 2*Words of scratch.
func (m *BitParallel) Ends(payload []byte, scratch []uint64, yield func(end int) bool) {
	if len(payload) < m.MinLength {
		return
	}
	clear(scratch[:2*m.Words])
	active, entered := scratch[:m.Words], scratch[m.Words:2*m.Words]
	set(active, Start)
	before := Outside
	for at := range min(len(payload), m.MaxEnd) + 1 {
		kind, class := m.read(payload, at)
		if !m.step(active, entered, Between(before, kind), class) {
			return
		}
		if has(active, m.Accept) && at >= m.MinEnd && !yield(at) {
			return
		}
		before = kind
	}
}

func has(vector []uint64, p Position) bool { return vector[p/64]>>(p%64)&1 != 0 }

// read describes the byte at an offset, which may be the payload's end.
func (m *BitParallel) read(payload []byte, at int) (kind Kind, class uint8) {
	switch {
	case at == len(payload):
		return Outside, 0
	case at == len(payload)-1 && payload[at] == '\n':
		return LastNewline, m.ClassOf['\n']
	}
	return KindOf(payload[at]), m.ClassOf[payload[at]]
}

// step reads one byte, and reports whether any position is still active.
func (m *BitParallel) step(active, entered []uint64, context Context, class uint8) bool {
	for i := range m.Jumps {
		if jump := &m.Jumps[i]; active[jump.FromWord]&jump.From != 0 && jump.When&context != 0 {
			entered[jump.ToWord] |= jump.To
		}
	}
	reads := m.Reads[int(class)*m.Words:]
	var carry, alive uint64
	for i, word := range active {
		active[i] = ((word<<1|carry)&m.Shifts[i] | word&m.Loops[i] | entered[i]) & reads[i]
		carry, entered[i] = word>>63, 0
		alive |= active[i]
	}
	return alive != 0
}

// Spans is Ends with the leftmost start of each match. It needs 2*64*Words of scratch.
//
// Each active position carries the earliest start of any path that reaches it, so the time stays linear.
func (m *BitParallel) Spans(payload []byte, scratch []int, yield func(start, end int) bool) {
	if len(payload) < m.MinLength {
		return
	}
	vectors := make([]uint64, 3*m.Words)
	active, entered, previous := vectors[:m.Words], vectors[m.Words:2*m.Words], vectors[2*m.Words:]
	starts, next := scratch[:64*m.Words], scratch[64*m.Words:2*64*m.Words]
	set(active, Start)
	before := Outside
	for at := range min(len(payload), m.MaxEnd) + 1 {
		kind, class := m.read(payload, at)
		copy(previous, active)
		if !m.step(active, entered, Between(before, kind), class) {
			return
		}
		starts[Start] = at
		m.carryStarts(previous, active, Between(before, kind), starts, next)
		if has(active, m.Accept) && at >= m.MinEnd && !yield(next[m.Accept], at) {
			return
		}
		before, starts, next = kind, next, starts
	}
}

// carryStarts gives each position of active the least start among those of previous that lead to it.
func (m *BitParallel) carryStarts(previous, active []uint64, context Context, starts, next []int) {
	for i, word := range active {
		for ; word != 0; word &= word - 1 {
			p := Position(64*i + bits.TrailingZeros64(word))
			next[p] = math.MaxInt
			if has(m.Shifts, p) && has(previous, p-1) {
				next[p] = starts[p-1]
			}
			if has(m.Loops, p) && has(previous, p) {
				next[p] = min(next[p], starts[p])
			}
		}
	}
	for _, jump := range m.Jumps {
		from := previous[jump.FromWord] & jump.From
		if from == 0 || jump.When&context == 0 {
			continue
		}
		least := math.MaxInt
		for ; from != 0; from &= from - 1 {
			least = min(least, starts[64*int(jump.FromWord)+bits.TrailingZeros64(from)])
		}
		for to := active[jump.ToWord] & jump.To; to != 0; to &= to - 1 {
			p := 64*int(jump.ToWord) + bits.TrailingZeros64(to)
			next[p] = min(next[p], least)
		}
	}
}
