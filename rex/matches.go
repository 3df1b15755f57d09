package rex

import (
	"iter"

	"github.com/baleen-xdp/baleen/internal/regex"
)

// A Match is one place at which a pattern ends.
type Match struct {
	ID    uint32
	Start int // the leftmost offset at which the match can begin, if the pattern has flag L; otherwise 0
	End   int // the offset just past the match
}

// Matches yields every match in data, in the order of their ends and then of their ids. Matches may overlap:
// /a+/ has three in "aaa". Patterns that share an id give one match for each end.
//
// Matches are found as they are asked for, so data must not change until the loop ends.
func (db *Database) Matches(data []byte) iter.Seq[Match] {
	return func(yield func(Match) bool) { db.each(data, yield) }
}

func (db *Database) each(data []byte, yield func(Match) bool) {
	m := db.matcher()
	m.Each(data, func(e regex.Event) bool { return yield(Match(e)) })
	db.matchers.Put(m)
}
