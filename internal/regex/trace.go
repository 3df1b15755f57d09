package regex

import (
	"cmp"
	"math/bits"

	"github.com/baleen-xdp/baleen/internal/regex/nfa"
	"github.com/baleen-xdp/baleen/internal/regex/syntax"
)

// A Trace is the first match of a pattern to end or, if there is none, the attempt that came nearest.
type Trace struct {
	Matched    bool
	Start, End int
	// Wanted and WantsEnd are what would have let an attempt go on at End.
	// Neither is set if an assertion or a parameter stopped it.
	Wanted   syntax.ByteSet
	WantsEnd bool
	// evidence is about how many bits of the payload the pattern vouches for: 8 for a literal, none for a dot.
	evidence int
}

// Beats reports whether t is nearer to a match than other. Of two matches, neither is.
func (t Trace) Beats(other Trace) bool {
	if t.Matched || other.Matched {
		return !other.Matched
	}
	return cmp.Or(t.evidence-other.evidence, t.End-t.Start-(other.End-other.Start)) > 0
}

// Trace tries the pattern on one payload, for a person to read. It builds no tables.
func (p Pattern) Trace(payload []byte) (Trace, error) {
	one := &planner{db: &Database{userSpace: new(userSpace)}}
	p.leftmost, p.once = true, true
	if _, err := one.add(p); err != nil {
		return Trace{}, err
	}
	if hits := one.db.AppendHits(nil, 0, payload); len(hits) > 0 {
		return Trace{Matched: true, Start: hits[0].Start, End: hits[0].End}, nil
	}
	return nearest(one.patterns[0].Graph, payload), nil
}

// nearest follows every attempt at once, and keeps the best at each position.
func nearest(g *nfa.Graph, payload []byte) Trace {
	var best Trace
	stuck := []nfa.Position{nfa.Start}
	active, next := map[nfa.Position]Trace{}, map[nfa.Position]Trace{}
	for at, b := range payload {
		active[nfa.Start] = Trace{Start: at, End: at}
		context := surroundings(payload, at)
		for from, attempt := range active {
			for _, edge := range g.Next[from] {
				if edge.When&context == 0 || edge.To == g.Accept() || !g.Bytes[edge.To].Has(b) {
					continue
				}
				longer := Trace{Start: attempt.Start, End: at + 1, evidence: attempt.evidence + 8 - bits.Len(uint(g.Bytes[edge.To].Len()-1))}
				if longer.Beats(next[edge.To]) {
					next[edge.To] = longer
				}
			}
		}
		for position, attempt := range next {
			if attempt.Beats(best) {
				best, stuck = attempt, stuck[:0]
			}
			if attempt == best {
				stuck = append(stuck, position)
			}
		}
		clear(active)
		active, next = next, active
	}

	context := surroundings(payload, best.End)
	ending := surroundings(payload[:best.End], best.End)
	for _, position := range stuck {
		for _, edge := range g.Next[position] {
			switch {
			case edge.To == g.Accept():
				best.WantsEnd = best.WantsEnd || edge.When&ending != 0 && edge.When&context == 0
			case edge.When&context != 0 || best.End == len(payload):
				best.Wanted = best.Wanted.Union(g.Bytes[edge.To])
			}
		}
	}
	return best
}

// surroundings is the context between a byte and the one before it.
func surroundings(payload []byte, at int) nfa.Context {
	kind := func(at int) nfa.Kind {
		switch {
		case at < 0 || at == len(payload):
			return nfa.Outside
		case at == len(payload)-1 && payload[at] == '\n':
			return nfa.LastNewline
		}
		return nfa.KindOf(payload[at])
	}
	return nfa.Between(kind(at-1), kind(at))
}
