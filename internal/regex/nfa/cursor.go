package nfa

import (
	"slices"

	"github.com/baleen-xdp/baleen/internal/regex/syntax"
)

// A Cursor is a run of a BitParallel that can start anywhere, and pause.
type Cursor struct {
	At int // the next offset to read. The payload's end is read too

	bitNFA                    *BitParallel
	active, entered, previous []uint64
	starts, nextStarts        []int // nil unless starts are wanted
}

// A Stop says why a Cursor stopped.
type Stop uint8

// The reasons.
const (
	Found  Stop = iota // a match ends at At-1
	Paused             // it came to the limit
	Idle               // no match that began before At can end later
)

// NewCursor allocates all that a run needs.
func (m *BitParallel) NewCursor(withStarts bool) Cursor {
	vectors := make([]uint64, 3*m.Words)
	c := Cursor{bitNFA: m, active: vectors[:m.Words], entered: vectors[m.Words : 2*m.Words], previous: vectors[2*m.Words:]}
	if withStarts {
		c.starts, c.nextStarts = make([]int, m.Accept+1), make([]int, m.Accept+1)
	}
	return c
}

// Seek starts a run that finds the matches which begin at the offset or later.
func (c *Cursor) Seek(at int) {
	clear(c.active)
	c.At, c.active[0] = at, 1<<Start
}

// Start returns where the match just found begins, or 0 if starts are not wanted.
func (c *Cursor) Start() int {
	if c.starts == nil {
		return 0
	}
	return c.starts[c.bitNFA.Accept]
}

// Run reads on, up to limit, which may be one past the payload's end. It looks for new matches at least until it has read
// the offset busy, unless none can begin.
func (c *Cursor) Run(payload []byte, busy, limit int) Stop {
	m := c.bitNFA
	over := min(len(payload), m.MaxEnd) + 1
	limit = min(limit, over)
	for c.At < limit {
		if m.Words == 1 && c.starts == nil && c.At < min(limit, len(payload)-1) {
			c.sprint(payload, busy, min(limit, len(payload)-1))
		} else {
			c.step(payload)
		}
		switch {
		case has(c.active, m.Accept):
			if c.At > m.MinEnd {
				return Found
			}
		case (c.active[0] == 0 || c.active[0] == 1<<Start && c.At > busy) &&
			!slices.ContainsFunc(c.active[1:], func(word uint64) bool { return word != 0 }):
			return Idle
		}
	}
	if c.At >= over {
		return Idle
	}
	return Paused
}

func (c *Cursor) kindBefore(payload []byte, at int) Kind {
	if at == 0 {
		return Outside
	}
	kind, _ := c.bitNFA.read(payload, at-1)
	return kind
}

func (c *Cursor) step(payload []byte) {
	m := c.bitNFA
	kind, class := m.read(payload, c.At)
	context := Between(c.kindBefore(payload, c.At), kind)
	if c.starts == nil {
		m.step(c.active, c.entered, context, class)
	} else {
		copy(c.previous, c.active)
		m.step(c.active, c.entered, context, class)
		c.starts[Start] = c.At
		m.carryStarts(c.previous, c.active, context, c.starts, c.nextStarts)
		c.starts, c.nextStarts = c.nextStarts, c.starts
	}
	c.At++
}

// sprint runs an NFA of one word in a register, until Run has something to look at. It leaves out the last byte.
func (c *Cursor) sprint(payload []byte, busy, limit int) {
	m := c.bitNFA
	var jumping uint64
	for i := range m.Jumps {
		jumping |= m.Jumps[i].From
	}
	active, shifts, loops, accept := c.active[0], m.Shifts[0], m.Loops[0], uint64(1)<<m.Accept
	payload = payload[:limit+1]
	at := c.At
	for at < limit {
		next := active<<1&shifts | active&loops
		if active&jumping != 0 {
			for i := range m.Jumps {
				jump := &m.Jumps[i]
				if active&jump.From != 0 &&
					(jump.When == Anywhere || jump.When&Between(c.kindBefore(payload, at), KindOf(payload[at])) != 0) {
					next |= jump.To
				}
			}
		}
		active = next & m.Reads[m.ClassOf[payload[at]]]
		if at++; active&accept != 0 || active == 0 || at > busy && active == 1<<Start {
			break
		}
	}
	c.At, c.active[0] = at, active
}

// MaxLength bounds the length of a match, if no edge leads back.
func (m *BitParallel) MaxLength() (length int, bounded bool) {
	for i, loops := range m.Loops {
		if i == 0 {
			loops &^= 1 << Start
		}
		if loops != 0 {
			return 0, false
		}
	}
	return int(m.Accept), !slices.ContainsFunc(m.Jumps, func(j Jump) bool {
		return j.ToWord < j.FromWord || j.ToWord == j.FromWord && j.To&-j.To <= j.From
	})
}

// Alphabet returns the bytes that a match may hold.
func (m *BitParallel) Alphabet() (alphabet syntax.ByteSet) {
	others := make([]uint64, m.Words)
	set(others, Start)
	set(others, m.Accept)
	for b := range syntax.AnyByte.All() {
		for i, readers := range m.Reads[int(m.ClassOf[b])*m.Words:][:m.Words] {
			if readers&^others[i] != 0 {
				alphabet.Add(b)
			}
		}
	}
	return alphabet
}
