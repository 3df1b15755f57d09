package regex

import (
	"math"
	"math/bits"

	"github.com/baleen-xdp/baleen/internal/regex/bitstream"
	"github.com/baleen-xdp/baleen/internal/regex/dfa"
	"github.com/baleen-xdp/baleen/internal/regex/nfa"
	"github.com/baleen-xdp/baleen/internal/regex/sift"
)

// stretch is how much of a payload every prefilter reads before any of them reads on.
// It bounds the work that an early stop wastes, and the time spent in assembly, which cannot be preempted.
const stretch = 2048

// A Matcher follows a database's plan in user space. It is not safe for concurrent use.
// It allocates what it needs for a pattern once, when that pattern first needs it.
type Matcher struct {
	db              *Database
	sieves          []sift.Sieve
	payload         []byte
	spent, deducted int // on confirming, in bytes read: see budget.go
	sheet           *bitstream.Sheet
	pending         []uint64 // a bit for each pattern
	anyPending      bool
	tracks          []*track // by pattern
	listing
}

// NewMatcher returns a matcher for one goroutine.
func (db *Database) NewMatcher() *Matcher {
	db.sieving.Do(func() { db.sieves = db.newSieves(false) })
	return &Matcher{db: db, sieves: db.sieves, pending: make([]uint64, (len(db.NFAs)+63)/64), tracks: make([]*track, len(db.NFAs))}
}

// Match reports whether any pattern matches.
func (m *Matcher) Match(payload []byte) bool {
	if len(payload) < m.db.MinLength {
		return false
	}
	if m.anyPending {
		clear(m.pending)
		m.anyPending = false
	}
	for i := range m.db.Searches {
		if m.search(&m.db.Searches[i], payload) {
			return true
		}
	}
	m.payload, m.spent, m.deducted = payload, 0, InitialDeduction
	for from := 0; from < len(payload) && len(m.sieves) > 0; from += stretch {
		for i := range m.sieves {
			if !m.sieves[i].Sift(payload, from, min(from+stretch, len(payload)), (*deciding)(m)) {
				m.payload = nil
				return m.withinBudget(payload) || m.fallBackForAll(payload) // a match, or the work budget is spent
			}
		}
	}
	m.payload = nil
	return m.anyPending && m.fallBack(payload)
}

func (m *Matcher) search(s *Search, payload []byte) bool {
	reach := len(payload)
	if s.Price > 0 && len(payload)-s.Lead > (SetupPrice+s.Price)*StepCost(len(payload)) {
		reach = s.Lead
	}
	outcome, _ := forward(s.Table, payload, reach)
	if outcome == dfa.Undecided {
		for _, pattern := range s.Patterns {
			m.conclude(outcome, pattern)
		}
	}
	return outcome == dfa.Matched
}

// deciding is the sift.Sink of Match: it confirms each hit, to learn whether any pattern matches.
type deciding Matcher

func (d *deciding) Hit(factor uint32, at int) bool {
	m := (*Matcher)(d)
	if m.spent += ConfirmFee; !m.withinBudget(m.payload) {
		return false
	}
	trigger := &m.db.Triggers[factor]
	if m.pending[trigger.Pattern/64]>>(trigger.Pattern%64)&1 != 0 {
		return true
	}
	if step := StepCost(len(m.payload)); m.spent-m.deducted > (SetupPrice+trigger.Price)*step {
		m.deducted += trigger.Price * step
		return !m.conclude(dfa.Undecided, trigger.Pattern)
	}
	reach := trigger.Reach
	if m.anyPending && len(m.payload) > LongReach {
		reach = trigger.LateReach
	}
	outcome, _, read := m.confirm(trigger, at, reach)
	if m.conclude(outcome, trigger.Pattern) {
		return false
	}
	m.spent += read
	return true
}

func (m *Matcher) withinBudget(payload []byte) bool {
	return m.spent <= m.db.WorkBudget*StepCost(len(payload))
}

// conclude reports whether an outcome is a match. If it is undecided, the pattern becomes pending.
func (m *Matcher) conclude(outcome dfa.State, pattern int) bool {
	if outcome == dfa.Undecided {
		m.pending[pattern/64] |= 1 << (pattern % 64)
		m.anyPending = true
	}
	return outcome == dfa.Matched
}

// fallBack runs the fallback scan of each pending pattern, until one matches.
func (m *Matcher) fallBack(payload []byte) bool {
	if len(payload) <= bitstream.MaxLength {
		if m.sheet == nil {
			m.sheet = new(bitstream.Sheet)
		}
		m.sheet.Read(payload)
	}
	for i, word := range m.pending {
		for ; word != 0; word &= word - 1 {
			if pattern := 64*i + bits.TrailingZeros64(word); pattern < len(m.db.NFAs) && m.matches(pattern, payload) {
				return true
			}
		}
	}
	return false
}

func (m *Matcher) fallBackForAll(payload []byte) bool {
	for i := range m.pending {
		m.pending[i] = math.MaxUint64
	}
	m.anyPending = true
	return m.fallBack(payload)
}

func (m *Matcher) matches(pattern int, payload []byte) bool {
	if len(payload) < m.db.NFAs[pattern].MinLength {
		return false
	}
	if program := m.db.Bitstreams[pattern]; program != nil && len(payload) <= bitstream.MaxLength {
		return m.sheet.Ends(program) != nil
	}
	cursor := &m.track(pattern).Cursor
	cursor.Seek(0)
	return cursor.Run(payload, len(payload), len(payload)+1) == nfa.Found
}

// confirm runs a trigger's automata. If they match, one of the matches begins at start or later.
func (m *Matcher) confirm(t *Trigger, at int, reach Reach) (verdict dfa.State, start, total int) {
	verdict, start = dfa.Matched, at
	for _, backwards := range [...]bool{t.BackwardFirst, !t.BackwardFirst} {
		outcome, read := dfa.Matched, 0
		if !backwards {
			outcome, read = forward(t.Forward, m.payload[at:], reach.Forward)
		} else if t.Backward != nil {
			outcome, read = backward(t.Backward, m.payload[:at+1], reach.Backward)
			start = at + 1 - read
		}
		if total += read; outcome == dfa.Dead {
			return dfa.Dead, at, total
		}
		verdict = max(verdict, outcome)
	}
	return verdict, start, total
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
