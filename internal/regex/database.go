// Package regex compiles patterns in Hyperscan's line format into a plan for scanning payloads, and runs it.
//
// The plan consists only of tables, so that every back end follows the same one. A scan has three steps:
//
//  1. Searches are DFAs that read the payload from its start. They hold the anchored patterns, and those with no useful factor.
//  2. Prefilters sample the payload for factors: short runs of bytes that a match must hold. At each hit, a Trigger's DFAs
//     confirm it in both directions.
//  3. A DFA can run out of states, and confirming can run out of its work budget. The pattern is then pending, and gets a
//     fallback scan of the whole payload. That is a run of its bitstream program or, if it has none or the payload is too
//     long, of its bit-parallel NFA.
//
// A fallback scan is always right, takes linear time, and runs at most once for each pattern. Steps 1 and 2 only save work.
//
// In the kernel, the patterns of a long list that have gaps can share one fallback scan: see package chain.
//
// To list every match, steps 1 and 2 only rule patterns out. The NFA of each pattern that is left lists the ends.
package regex

import (
	"context"
	"fmt"
	"math"

	"github.com/baleen-xdp/baleen/internal/regex/bitstream"
	"github.com/baleen-xdp/baleen/internal/regex/dfa"
	"github.com/baleen-xdp/baleen/internal/regex/nfa"
	"github.com/baleen-xdp/baleen/internal/regex/prefilter"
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
	MinLength  int // no shorter payload matches
	WorkBudget int // the price that confirming may cost in all. Past it, every pattern gets a fallback scan
	// Gate, unless nil, rules out most payloads more quickly than the steps do.
	Gate       *prefilter.Gate
	Searches   []Search
	Prefilters []*prefilter.Filter
	// Whole, unless nil, finds all the patterns of the prefilters in one pass. It can stand in for their fallback scans.
	Whole      *Search
	Chains     *Chains             // nil if there is Whole, or if few patterns have gaps
	Triggers   []Trigger           // by prefilter.Entry.Factor
	NFAs       []*nfa.BitParallel  // by pattern
	Bitstreams []bitstream.Program // by pattern; nil if its fallback scan always needs the NFA
	Reports    []Report            // by pattern
	lines      []string

	*userSpace
}

// A Search finds any of its patterns. Only the table of a single pattern can end undecided.
type Search struct {
	Table    *dfa.Table
	Patterns []int
	Anchored bool
	// Price is the cost of fallback scans for all its patterns, or 0 if they are never cheaper than the search.
	// After Lead bytes, the search stops and makes its patterns pending, if reading the rest would cost more than that.
	Price, Lead int
	Alone       []*dfa.Table // if there are several patterns, the table of each
	Guard       *Guard
}

// A Trigger confirms a prefilter's hit. Its two DFAs start at the factor's first byte, and the pattern matches if both do.
type Trigger struct {
	Pattern       int
	Forward       *dfa.Table
	Backward      *dfa.Table // nil if a match may begin at the factor
	BackwardFirst bool       // the backward DFA is the likelier to stop soon
	// Reach is how far each DFA may read. LateReach replaces it once some pattern is pending, in a payload longer than
	// LongReach. It is shorter if the DFA could stay in a gap such as .*, where reading on decides nothing.
	Reach, LateReach Reach
	Price            int // what confirming may cost before the pattern is made pending instead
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
	return new(Totals).Compile(context.Background(), patterns)
}

// Compile plans the scan for one of several lists. It returns the context's error soon after the context ends.
func (t *Totals) Compile(ctx context.Context, patterns []Pattern) (*Database, error) {
	if len(patterns) > MaxPatterns {
		return nil, &PatternError{MaxPatterns, source.Faultf(patterns[MaxPatterns].span,
			"there are %d patterns in the list, and the limit is %d", len(patterns), MaxPatterns).WithHint("split the list")}
	}
	p := &planner{ctx: ctx, totals: t, db: &Database{MinLength: math.MaxInt32, userSpace: new(userSpace)}}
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
		if t.built += size - sizePerByte*len(pattern.Line); t.built > maxTotalExpansion && !t.Unlimited {
			return nil, &PatternError{i, tooManyRepeats(pattern)}
		}
	}
	p.plan()
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return p.db, nil
}
