package regex

import (
	"cmp"
	"slices"

	"github.com/baleen-xdp/baleen/internal/regex/nfa"
)

// A Report says how the matches of a pattern are listed.
type Report struct {
	ID       uint32           // as written, or else the pattern's place in the list, from 1
	Once     bool             // flag H: only the first match
	Backward *nfa.BitParallel // with flag L, finds where one match starts; otherwise nil
}

// A Hit is a match of the pattern with the given index. Start is 0 without flag L.
type Hit struct{ Pattern, Start, End int }

// An Event is a match as it is reported. Start is 0 without flag L.
type Event struct {
	ID         uint32
	Start, End int
}

// AppendHits appends the matches of one pattern, by its NFA alone.
func (db *Database) AppendHits(hits []Hit, pattern int, payload []byte) []Hit {
	bitNFA, report := db.NFAs[pattern], db.Reports[pattern]
	add := func(start, end int) bool {
		hits = append(hits, Hit{pattern, start, end})
		return !report.Once
	}
	if report.Backward != nil {
		bitNFA.Spans(payload, make([]int, 2*64*bitNFA.Words), add)
	} else {
		bitNFA.Ends(payload, make([]uint64, 2*bitNFA.Words), func(end int) bool { return add(0, end) })
	}
	return hits
}

// Events sorts hits by end and id, and merges those of patterns that share an id.
func (db *Database) Events(hits []Hit) []Event {
	slices.SortFunc(hits, func(a, b Hit) int {
		return cmp.Or(cmp.Compare(a.End, b.End), cmp.Compare(db.Reports[a.Pattern].ID, db.Reports[b.Pattern].ID), cmp.Compare(a.Start, b.Start))
	})
	var events []Event
	spent := map[uint32]bool{}
	for _, hit := range hits {
		report := db.Reports[hit.Pattern]
		if report.Once {
			if spent[report.ID] {
				continue
			}
			spent[report.ID] = true
		}
		if last := len(events) - 1; last < 0 || events[last].ID != report.ID || events[last].End != hit.End {
			events = append(events, Event{report.ID, hit.Start, hit.End})
		}
	}
	return events
}
