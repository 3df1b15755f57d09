package regex

import (
	"container/heap"
	"math"
	"slices"

	"github.com/baleen-xdp/baleen/internal/regex/dfa"
	"github.com/baleen-xdp/baleen/internal/regex/nfa"
	"github.com/baleen-xdp/baleen/internal/regex/syntax"
)

// Matches are listed one stretch of the payload at a time. First the prefilters wake the NFA of each pattern that they
// do not rule out, a little before the hit. Then the NFAs that are awake run to the end of the stretch, and a heap puts their
// matches in order. Each goes to sleep once it is past its last hit and has no match under way.
// So a pattern reads only the surroundings of its hits, and memory does not grow with the number of matches.

// A track is the running NFA of one pattern.
type track struct {
	nfa.Cursor
	Report
	maxLength int // of a match; 0 if that is more than LongReach
	alphabet  syntax.ByteSet

	scan    uint64 // the scan to which the fields below belong
	awake   bool
	retired bool // it has flag H, and has matched
	origin  int  // where the present run began
	busy    int  // the last hit
	// idleAt is an offset at which a run over the whole payload would have no match under way, so no run need begin before it.
	// A run that begins there moves it on, which keeps the time linear.
	idleAt int
}

const budgetPerByte = 4

// listing is the state of a matcher that lists matches.
type listing struct {
	scan     uint64
	budget   int // for confirming, in bytes read. Past it, automata have a ShortReach
	awake    []*track
	ready    byEnd
	reported map[uint32]uint64 // for an id with flag H, the last scan that reported it
}

func (m *Matcher) track(pattern int) *track {
	t := m.tracks[pattern]
	if t == nil {
		bitNFA, report := m.db.NFAs[pattern], m.db.Reports[pattern]
		t = &track{Cursor: bitNFA.NewCursor(report.Backward != nil), Report: report, alphabet: bitNFA.Alphabet()}
		if length, bounded := bitNFA.MaxLength(); bounded && length <= LongReach {
			t.maxLength = length
		}
		if m.tracks[pattern] = t; report.Once && m.reported == nil {
			m.reported = map[uint32]uint64{}
		}
	}
	if t.scan != m.scan {
		t.scan, t.awake, t.retired, t.idleAt = m.scan, false, false, 0
	}
	return t
}

// Each yields every match, in the order of their ends and then of their ids, until yield returns false.
func (m *Matcher) Each(payload []byte, yield func(Event) bool) {
	if len(payload) < m.db.MinLength {
		return
	}
	m.scan++
	m.payload, m.budget, m.awake = payload, LongReach, m.awake[:0]
	for i := range m.db.Searches {
		search := &m.db.Searches[i]
		if outcome, _ := forward(search.Table, payload, len(payload)); outcome != dfa.Dead {
			for _, pattern := range search.Patterns {
				m.wake(m.track(pattern), 0, math.MaxInt)
			}
		}
	}
	for from := 0; from <= len(payload); from += stretch {
		to := min(from+stretch, len(payload))
		m.budget += budgetPerByte * (to - from)
		for i := range m.sieves {
			m.sieves[i].Sift(payload, from, to, (*waking)(m))
		}
		if len(m.awake) > 0 && !m.list(from, from+stretch, yield) {
			break
		}
	}
	m.payload = nil
}

// waking is the sift.Sink of Each: it wakes the track of each hit that it cannot rule out.
type waking Matcher

func (w *waking) Hit(factor uint32, at int) bool {
	m := (*Matcher)(w)
	trigger := &m.db.Triggers[factor]
	if t := m.tracks[trigger.Pattern]; t != nil && t.scan == m.scan {
		if t.retired || t.awake && (t.origin == t.idleAt || t.maxLength > 0 && t.origin <= at-t.maxLength) {
			t.busy = max(t.busy, at)
			return true
		}
	}
	reach := trigger.Reach
	if m.budget <= 0 {
		reach = Reach{ShortReach, ShortReach}
	}
	outcome, start, read := m.confirm(trigger, at, reach)
	if m.budget -= ConfirmFee + read; outcome == dfa.Dead {
		return true
	}
	t := m.track(trigger.Pattern)
	if outcome == dfa.Undecided || t.Backward != nil { // a match that begins earlier may matter
		start = m.earliestStart(t, at)
	}
	m.wake(t, start, at)
	return true
}

// earliestStart returns an offset before which no match through a hit can begin.
func (m *Matcher) earliestStart(t *track, hit int) int {
	if t.maxLength > 0 {
		return hit - t.maxLength
	}
	for start := hit; start > max(hit-LongReach, 0) && m.budget > 0; start-- {
		if m.budget--; !t.alphabet.Has(m.payload[start-1]) {
			return start
		}
	}
	return 0
}

// wake makes sure that a track runs from start, or earlier, until it is past hit.
func (m *Matcher) wake(t *track, start, hit int) {
	start = max(start, t.idleAt)
	if !t.awake {
		t.awake, t.origin, t.busy = true, math.MaxInt, hit
		m.awake = append(m.awake, t)
	}
	if t.busy = max(t.busy, hit); start < t.origin {
		t.origin = start
		t.Seek(start)
	}
}

// list yields the matches that end in [from, to), and reports whether to go on.
func (m *Matcher) list(from, to int, yield func(Event) bool) bool {
	m.ready = m.ready[:0]
	for _, t := range m.awake {
		if t.advance(m.payload, from, to) {
			m.ready = append(m.ready, t)
		}
	}
	heap.Init(&m.ready)
	for last := (Event{End: -1}); len(m.ready) > 0; {
		t := m.ready[0]
		if event := (Event{t.ID, t.Start(), t.At - 1}); m.spend(t) && (event.End != last.End || event.ID != last.ID) {
			if last = event; !yield(event) {
				return false
			}
		}
		if t.retired || !t.advance(m.payload, from, to) {
			heap.Pop(&m.ready)
		} else if len(m.ready) > 1 {
			heap.Fix(&m.ready, 0)
		}
	}
	m.awake = slices.DeleteFunc(m.awake, func(t *track) bool { return !t.awake })
	return true
}

// spend reports whether flag H lets a track's match be reported.
func (m *Matcher) spend(t *track) bool {
	if !t.Once {
		return true
	}
	fresh := m.reported[t.ID] != m.scan
	t.retired, t.awake, m.reported[t.ID] = true, false, m.scan
	return fresh
}

// advance reports whether it found one more match that ends in [from, to).
func (t *track) advance(payload []byte, from, to int) bool {
	for {
		switch t.Run(payload, t.busy, to) {
		case nfa.Found:
			if t.At > from {
				return true
			}
		case nfa.Idle:
			if t.awake = false; t.origin == t.idleAt {
				t.idleAt = t.At
			}
			return false
		case nfa.Paused:
			return false
		}
	}
}

// byEnd is a heap of tracks that each stand at a match.
type byEnd []*track

func (h *byEnd) Len() int      { return len(*h) }
func (h *byEnd) Swap(i, j int) { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }
func (h *byEnd) Push(t any)    { *h = append(*h, t.(*track)) }

func (h *byEnd) Less(i, j int) bool {
	switch a, b := (*h)[i], (*h)[j]; {
	case a.At != b.At:
		return a.At < b.At
	case a.ID != b.ID:
		return a.ID < b.ID
	default:
		return a.Start() < b.Start()
	}
}

func (h *byEnd) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
