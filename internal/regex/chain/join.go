package chain

import (
	"slices"

	"github.com/baleen-xdp/baleen/internal/regex/syntax"
)

const (
	// These bound the state that each CPU needs. Past maxNamed, no more tails are shared.
	maxHistories = 1 << 15
	maxNamed     = 1 << 9
	// fewestTails chains must end alike for those links to be shared, since a named history costs more.
	fewestTails = 3
	broadClass  = 128
)

type pattern struct {
	index  int
	chains [][]step
}

// A joiner turns chains into links.
type joiner struct {
	Set
	keys
	heads, tails tally
	known        map[linkName]int
	junctions    map[junction]int // their histories
	named        int
}

type linkName struct {
	from int
	stepName
}

// A junction is where chains enter a shared tail. The keys that lead there are equally far from the gap, so its places come in order.
type junction struct {
	tail *tally
	rest int
}

// A tally counts the chains that begin, or end, with the steps that lead to it.
type tally struct {
	count int
	next  map[stepName]*tally
}

func (t *tally) after(s step) *tally {
	if t.next == nil {
		t.next = map[stepName]*tally{}
	}
	if t.next[s.stepName] == nil {
		t.next[s.stepName] = &tally{}
	}
	return t.next[s.stepName]
}

// join returns the links, and the patterns all of whose chains found room.
func join(patterns []pattern) (_ Set, fitting []pattern) {
	j := &joiner{Set: Set{Named: []bool{false}}, keys: newKeys(), known: map[linkName]int{}, junctions: map[junction]int{}}
	for _, p := range patterns {
		for _, steps := range p.chains {
			head, tail := &j.heads, &j.tails
			for i, s := range steps {
				head, tail = head.after(s), tail.after(steps[len(steps)-1-i])
				head.count, tail.count = head.count+1, tail.count+1
			}
		}
	}
	for _, p := range patterns {
		if p.chains != nil && !slices.ContainsFunc(p.chains, func(steps []step) bool { return !j.add(p.index, steps) }) {
			fitting = append(fitting, p)
		}
	}
	return j.Set, fitting
}

// sharedTail returns the longest tail that more chains have in common than have the steps before it, and the last of those steps.
func (j *joiner) sharedTail(steps []step) (entry int, shared *tally) {
	heads := []*tally{&j.heads}
	for i, s := range steps {
		heads = append(heads, heads[i].after(s))
	}
	entry = None
	for i, tail := len(steps)-1, &j.tails; i > 0; i-- {
		if tail = tail.after(steps[i]); tail.count >= fewestTails && tail.count > heads[i].count {
			entry, shared = i-1, tail
		}
	}
	return entry, shared
}

// add reports whether a chain found room.
func (j *joiner) add(pattern int, steps []step) bool {
	entry, tail := j.sharedTail(steps)
	if j.named >= maxNamed && j.junctions[junction{tail, 0}] == 0 {
		entry = None
	}
	var before Link
	head := &j.heads
	for i, s := range steps {
		head = head.after(s)
		sharers := head.count
		// A gap of a narrow class soon ends. So a payload cannot keep many such patterns awake, and they gain nothing by sharing.
		if entry != None && i > entry && s.gap.Set.Len() > broadClass {
			sharers = tail.count
		}
		name := linkName{before.To, s.stepName}
		at, known := j.known[name]
		if !known || i == entry {
			l, fits := j.link(before, s, sharers)
			if !fits {
				return false
			}
			if at = len(j.Links); i == entry {
				l.To, l.Pattern = j.junction(junction{tail, l.rest()}), pattern
			} else {
				l.To, j.known[name] = j.history(j.Named[l.From]), at
			}
			j.Links = append(j.Links, l)
		}
		if before = j.Links[at]; i == len(steps)-1 && !before.Ends {
			j.Links[at].Ends, j.Links[at].Pattern = true, pattern
		}
	}
	return true
}

func (j *joiner) junction(at junction) int {
	if j.junctions[at] == 0 {
		j.junctions[at] = j.history(true)
	}
	return j.junctions[at]
}

func (j *joiner) history(named bool) int {
	if j.Named = append(j.Named, named); named {
		j.named++
	}
	return len(j.Named) - 1
}

// rest is the bytes of the piece after its key.
func (l Link) rest() int { return len(l.Bytes) - l.KeyEnd }

// link returns the link for a step after another, all but its To, and takes the room for it.
func (j *joiner) link(before Link, s step, sharers int) (_ Link, fits bool) {
	k := j.choose(s)
	l := Link{Piece: s.piece, KeyEnd: k.end, From: before.To, Far: s.gap.Max, Fixed: before.rest() + k.end, Class: None, Pattern: None, key: k.symbols}
	if l.Near = l.Fixed + s.gap.Min; l.Far != syntax.Unbounded {
		l.Far += l.Fixed
	}
	if s.gap.Set != syntax.AnyByte {
		if l.Class = slices.Index(j.Classes, s.gap.Set); l.Class < 0 {
			l.Class = len(j.Classes)
		}
	}
	if l.Near >= Memory || l.Class == MaxClasses || len(j.Named) == maxHistories || !j.take(k.symbols, sharers) {
		return l, false
	}
	if l.Class == len(j.Classes) {
		j.Classes = append(j.Classes, s.gap.Set)
	}
	return l, true
}
