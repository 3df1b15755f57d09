// Package regex compiles patterns in Hyperscan's line format into a plan for scanning payloads, and runs it.
//
// The plan is tables alone, so that every back end follows the same one:
//
//  1. Searches read the payload from its start. They hold the anchored patterns, and those with no useful factor.
//  2. Filters sample the payload for factors. At each hit, a Trigger's automata confirm it in both directions.
//  3. A pattern that these leave undecided, for lack of states or of budget, is owed. It is settled by a run of its
//     Program, or of its Machine if it has none or the payload is too long.
//
// Both are always right and take linear time, and run at most once in a scan. The rest only spares them work.
//
// To list every match, steps 1 and 2 owe each pattern that they do not rule out, and its Machine lists the ends.
package regex

import (
	"context"
	"fmt"
	"math"

	"github.com/baleen-xdp/baleen/internal/regex/dfa"
	"github.com/baleen-xdp/baleen/internal/regex/nfa"
	"github.com/baleen-xdp/baleen/internal/regex/prefilter"
	"github.com/baleen-xdp/baleen/internal/regex/stream"
	"github.com/baleen-xdp/baleen/internal/source"
)

// MaxPatterns is the most that a database holds.
const MaxPatterns = 1 << 15

// Repeats may add this many positions and edges to a database, beyond sizePerByte for each byte of its text.
const (
	maxExpansion = 1 << 23
	sizePerByte  = 4
)

// A Database is a compiled list of patterns. It is safe for concurrent use, and must not be changed.
type Database struct {
	MinLength int // no shorter payload matches
	Patience  int // the price after which a scan drops the filters, and owes every pattern
	Searches  []Search
	Filters   []*prefilter.Filter
	Triggers  []Trigger        // by prefilter.Entry.Factor
	Machines  []*nfa.Machine   // by pattern
	Programs  []stream.Program // by pattern; nil for one that only its machine can settle
	Reports   []Report         // by pattern
	lines     []string

	userSpace
}

// A Search finds any of its patterns. Only the table of a single pattern can end undecided.
type Search struct {
	Table    *dfa.Table
	Patterns []int
	Anchored bool
	// Price is that of settling all its patterns, or 0 if that never pays.
	// A search that has read its Lead owes them, if the rest of the payload would cost more.
	Price, Lead int
	Alone       []*dfa.Table // if there are several patterns, the table of each
}

// A Trigger confirms a hit. There is a match through it if, from the factor's first byte, both automata match.
type Trigger struct {
	Pattern       int
	Forward       *dfa.Table
	Backward      *dfa.Table // nil if a match may begin at the factor
	BackwardFirst bool       // it is the likelier to stop soon
	// Reach is how far each may read. LateReach is what it may in a payload longer than LongReach,
	// once some pattern is owed: less, if it can stay in a gap.
	Reach, LateReach Reach
	Price            int // that is spent on confirming before the pattern is owed instead
}

// A Reach is a number of bytes in each direction.
type Reach struct{ Forward, Backward int }

// A PatternError is the fault of one pattern. Its span is in the pattern's Line.
type PatternError struct {
	Index int
	Fault *source.Fault
}

func (e *PatternError) Error() string { return fmt.Sprintf("pattern %d: %v", e.Index+1, e.Fault) }
func (e *PatternError) Unwrap() error { return e.Fault }

// Compile plans the scan for patterns from ParseLine. An error is a *PatternError.
func Compile(patterns []Pattern) (*Database, error) {
	return CompileContext(context.Background(), patterns)
}

// CompileContext is Compile, but returns the context's error soon after the context ends.
func CompileContext(ctx context.Context, patterns []Pattern) (*Database, error) {
	if len(patterns) > MaxPatterns {
		return nil, &PatternError{MaxPatterns, source.Faultf(patterns[MaxPatterns].span,
			"there are %d patterns in the list, and the limit is %d", len(patterns), MaxPatterns).WithHint("split the list")}
	}
	p := &planner{ctx: ctx, db: &Database{MinLength: math.MaxInt32}}
	room := maxExpansion
	for i, pattern := range patterns {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		size, err := p.add(pattern)
		if err != nil {
			hint := "use * or + in place of a large repeat, or split it into several patterns"
			if pattern.minLength > 0 {
				hint = "lower min_length, which counts as a repeat; " + hint
			}
			return nil, &PatternError{i, source.Faultf(pattern.span, "%v", err).WithHint("%s", hint)}
		}
		if room += sizePerByte*len(pattern.Line) - size; room < 0 {
			return nil, &PatternError{i, source.Faultf(pattern.span,
				"the list is too large: its repeats, written out, pass the limit of %d positions and transitions", maxExpansion).
				WithHint("use * or + in place of large repeats, or split the list")}
		}
	}
	p.plan()
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return p.db, nil
}
