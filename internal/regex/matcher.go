package regex

import (
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/baleen-xdp/baleen/internal/regex/dfa"
	"github.com/baleen-xdp/baleen/internal/regex/nfa"
	"github.com/baleen-xdp/baleen/internal/regex/prefilter"
)

// A Matcher follows a database's plan in user space. It is not safe for concurrent use.
type Matcher struct {
	db      *Database
	budget  int
	floor   int      // the budget at which patience ends
	owed    []uint64 // a bit for each pattern
	vectors []uint64
}

// NewMatcher allocates all that a scan needs.
func (db *Database) NewMatcher() *Matcher {
	words := 0
	for _, machine := range db.Machines {
		words = max(words, machine.Words)
	}
	return &Matcher{db: db, owed: make([]uint64, (len(db.Machines)+63)/64), vectors: make([]uint64, 2*words)}
}

// Match reports whether any pattern matches.
func (m *Matcher) Match(payload []byte) bool {
	if len(payload) < m.db.MinLength {
		return false
	}
	m.budget = BudgetBase + BudgetPerByte*len(payload)
	m.floor = (BudgetPerByte - m.db.Patience) * len(payload)
	clear(m.owed)
	for i := range m.db.Searches {
		search := &m.db.Searches[i]
		if outcome, _ := forward(search.Table, payload, len(payload)); m.conclude(outcome, search.Patterns[0]) {
			return true
		}
	}
	for _, filter := range m.db.Filters {
		if m.sift(filter, payload) {
			return m.budget >= m.floor || m.settleAll(payload)
		}
	}
	return m.settle(payload)
}

// conclude reports a match, and notes a pattern that is undecided.
func (m *Matcher) conclude(outcome dfa.State, pattern int) bool {
	if outcome == dfa.Undecided {
		m.owed[pattern/64] |= 1 << (pattern % 64)
	}
	return outcome == dfa.Matched
}

func (m *Matcher) settle(payload []byte) bool {
	for i, word := range m.owed {
		for ; word != 0; word &= word - 1 {
			if m.db.Machines[64*i+bits.TrailingZeros64(word)].Match(payload, m.vectors) {
				return true
			}
		}
	}
	return false
}

func (m *Matcher) settleAll(payload []byte) bool {
	return slices.ContainsFunc(m.db.Machines, func(machine *nfa.Machine) bool { return machine.Match(payload, m.vectors) })
}

// sift reports whether it stopped early: at a match, or out of patience.
func (m *Matcher) sift(filter *prefilter.Filter, payload []byte) bool {
	mask := filter.Mask()
	for end := filter.Span(); end <= len(payload); end += filter.Stride {
		var gram uint32
		if end >= 4 {
			gram = binary.LittleEndian.Uint32(payload[end-4:end]) & mask
		} else {
			gram = uint32(wordBefore(payload, end)>>32) & mask
		}
		if filter.Marked(gram) && m.tryBucket(filter.Bucket(gram), gram, payload, end) {
			return true
		}
	}
	return false
}

// wordBefore reads the eight bytes that end at end, with zeros for any before the payload.
func wordBefore(payload []byte, end int) (word uint64) {
	if end >= 8 {
		return binary.LittleEndian.Uint64(payload[end-8 : end])
	}
	for _, b := range payload[:end] {
		word = word>>8 | uint64(b)<<56
	}
	return word
}

func (m *Matcher) tryBucket(entries []prefilter.Entry, gram uint32, payload []byte, end int) bool {
	for i := range entries {
		e := &entries[i]
		checkEnd := end - int(e.CheckBack) + prefilter.CheckSize
		if e.Gram != gram || checkEnd > len(payload) || wordBefore(payload, checkEnd)&e.Mask != e.Value {
			continue
		}
		trigger := &m.db.Triggers[e.Factor]
		if m.conclude(m.confirm(trigger, payload, end-int(e.FactorBack)), trigger.Pattern) || m.budget < m.floor {
			return true
		}
	}
	return false
}

func (m *Matcher) confirm(t *Trigger, payload []byte, at int) dfa.State {
	reach := LongReach
	if m.budget <= 0 {
		reach = ShortReach
	}
	m.budget -= ConfirmFee
	verdict := dfa.Matched
	for _, backwards := range [...]bool{t.BackwardFirst, !t.BackwardFirst} {
		outcome, read := dfa.Matched, 0
		if !backwards {
			outcome, read = forward(t.Forward, payload[at:], reach)
		} else if t.Backward != nil {
			outcome, read = backward(t.Backward, payload[:at+1], reach)
		}
		if m.budget -= read; outcome == dfa.Dead {
			return dfa.Dead
		}
		verdict = max(verdict, outcome)
	}
	return verdict
}

// forward reads up to reach bytes from the start of text.
func forward(t *dfa.Table, text []byte, reach int) (outcome dfa.State, read int) {
	state := dfa.Initial
	for i, b := range text[:min(reach, len(text))] {
		if state = t.Step(state, b); state < dfa.Initial {
			return state, i + 1
		}
	}
	if reach < len(text) {
		return dfa.Undecided, reach
	}
	return t.AtEnd(state), len(text)
}

// backward reads up to reach bytes from the end of text.
func backward(t *dfa.Table, text []byte, reach int) (outcome dfa.State, read int) {
	state := dfa.Initial
	for read = 1; read <= min(reach, len(text)); read++ {
		if state = t.Step(state, text[len(text)-read]); state < dfa.Initial {
			return state, read
		}
	}
	if reach < len(text) {
		return dfa.Undecided, reach
	}
	return t.AtEnd(state), len(text)
}
