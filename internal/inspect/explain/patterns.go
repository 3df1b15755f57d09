package explain

import (
	"fmt"
	"strings"

	"github.com/baleen-xdp/baleen/internal/lang/expr"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/regex"
	regexsyntax "github.com/baleen-xdp/baleen/internal/regex/syntax"
	"github.com/baleen-xdp/baleen/internal/source"
)

// A trace is the first pattern of a list that matches the payload, or else the one that came nearest.
type trace struct {
	regex.Trace
	pattern source.Snippet
}

// traceOf is nil unless the condition scans a payload that the packet has, for at least one pattern.
func (e *Explanation) traceOf(condition expr.Expr) *trace {
	var list *policy.Patterns
	switch condition := condition.(type) {
	case *expr.PatternSet:
		list = e.policy.Patterns[condition.Patterns]
	case *expr.Regex:
		list = e.policy.Regexes[condition.Literal]
	}
	if list == nil || e.packet.Payload() == nil {
		return nil
	}
	best, known := e.traces[list]
	if known {
		return best
	}
	for i, pattern := range list.List {
		t, err := pattern.Trace(e.packet.Payload())
		if err == nil && (best == nil || t.Beats(best.Trace)) {
			best = (&trace{t, list.Lines[i]})
			if t.Matched {
				break
			}
		}
	}
	e.traces[list] = best
	return best
}

// marked chooses what the hex dump shows: the matches of the deciding rule, or else the nearest miss of an allowlist,
// or else the matches of the last step that has any.
func (e *Explanation) marked() []*trace {
	var nearest *trace
	var latest []*trace
	for _, stage := range e.stages {
		for _, s := range stage.steps {
			var matches []*trace
			for _, t := range e.decisiveTraces(s) {
				switch {
				case t.Matched && e.matches(s):
					matches = append(matches, t)
				case !t.Matched && e.isAllowlist(s) && (nearest == nil || t.Beats(nearest.Trace)):
					nearest = t
				}
			}
			if matches != nil && e.decides(s) {
				return matches
			} else if matches != nil {
				latest = matches
			}
		}
	}
	if nearest != nil {
		return []*trace{nearest}
	}
	return latest
}

// isAllowlist reports whether a match of the step's patterns could have spared the packet.
func (e *Explanation) isAllowlist(s step) bool {
	return s.rule != nil && (s.rule.Action == policy.Pass) != e.matches(s)
}

// decisiveTraces are all those of a step that matches, and of any other step those of its only failing part.
func (e *Explanation) decisiveTraces(s step) (traces []*trace) {
	_, failed := e.score(s)
	for _, term := range conjuncts(s.match.Expr) {
		if failed == 0 || failed == 1 && !e.holds[term] {
			expr.Walk(term, func(part expr.Expr) {
				if t := e.traceOf(part); t != nil {
					traces = append(traces, t)
				}
			})
		}
	}
	return traces
}

// describe says how far the pattern got, and what stopped it.
func (t *trace) describe(payload []byte) string {
	got := fmt.Sprintf("payload bytes %d to %d", t.Start, t.End-1)
	switch t.End - t.Start {
	case 1:
		got = fmt.Sprint("payload byte ", t.Start)
	case 0:
		got = "no byte"
	}
	if t.Matched {
		return "matches " + got
	}
	var wanted []string
	if t.Wanted != (regexsyntax.ByteSet{}) {
		wanted = append(wanted, describeBytes(t.Wanted))
	}
	if t.WantsEnd {
		wanted = append(wanted, "the end")
	}
	switch {
	case wanted == nil:
		return fmt.Sprintf("fits %s; at byte %d an assertion or an offset parameter fails", got, t.End)
	case t.End == len(payload):
		return fmt.Sprintf("fits %s; the payload ends where it wants %s", got, strings.Join(wanted, " or "))
	}
	return fmt.Sprintf("fits %s; byte %d is %s where it wants %s", got, t.End, describeByte(payload[t.End]), strings.Join(wanted, " or "))
}

func describeByte(b byte) string {
	if isText(b) {
		return fmt.Sprintf("%02x '%c'", b, b)
	}
	return fmt.Sprintf("%02x", b)
}

func isText(b byte) bool { return b >= ' ' && b <= '~' }

func describeBytes(set regexsyntax.ByteSet) string {
	if set == regexsyntax.AnyByte {
		return "any byte"
	}
	var ranges []string
	for low := 0; low < 256; low++ {
		if !set.Has(byte(low)) {
			continue
		}
		high := low
		for high < 255 && set.Has(byte(high+1)) {
			high++
		}
		if high <= low+1 {
			ranges = append(ranges, describeByte(byte(low)))
		} else {
			ranges, low = append(ranges, fmt.Sprintf("%02x-%02x", low, high)), high
		}
	}
	return strings.Join(ranges, ", ")
}
