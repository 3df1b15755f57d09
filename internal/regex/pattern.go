package regex

import (
	"errors"
	"math"
	"strconv"
	"strings"

	"github.com/baleen-xdp/baleen/internal/regex/nfa"
	"github.com/baleen-xdp/baleen/internal/regex/syntax"
	"github.com/baleen-xdp/baleen/internal/source"
)

// A Pattern is a parsed line of a pattern file.
type Pattern struct {
	Line  string // as it was written
	ID    uint32
	HasID bool

	tree syntax.Node
	span source.Span // of the regex in Line
}

// refusedFlags are those of Hyperscan's flags that have no meaning here.
var refusedFlags = map[byte]struct{ what, hint string }{
	'8': {"UTF-8 mode", `write each character as its bytes, such as \xc3\xa9`},
	'W': {"Unicode properties", "list the bytes in a class, such as [A-Za-z]"},
	'L': {"start of match", "remove it: a verdict does not depend on where a match starts"},
	'P': {"prefilter mode", "remove it, and any construct that needs it"},
	'C': {"logical combination", "combine patterns in the rule, with and, or and not"},
	'Q': {"quiet", "remove the pattern, or the flag"},
}

// ParseLine reads "101:/foo/i" or "/foo/i", and returns warnings too. An error is a *source.Fault.
// All spans are offsets in line.
func ParseLine(line string) (Pattern, []*source.Fault, error) {
	open, closing := strings.IndexByte(line, '/'), strings.LastIndexByte(line, '/')
	if open == closing {
		return Pattern{}, nil, source.Faultf(source.Span{End: len(line)}, "a regex must stand between two slashes").
			WithHint("write /regex/flags, or with an id 101:/regex/flags")
	}
	p := Pattern{Line: line, HasID: open > 0, span: source.Span{Start: open + 1, End: closing}}
	if p.HasID {
		digits, hasColon := strings.CutSuffix(line[:open], ":")
		id, err := strconv.ParseUint(digits, 10, 32)
		if err != nil || !hasColon {
			return Pattern{}, nil, source.Faultf(source.Span{End: open}, "only an id and a colon may stand before the regex").
				WithHint("write 101:/regex/flags, with an id from 0 to %d, or just /regex/flags", uint32(math.MaxUint32))
		}
		p.ID = uint32(id)
	}
	flags, allowEmpty, err := parseFlags(line, closing+1)
	if err != nil {
		return Pattern{}, nil, err
	}
	tree, warnings, err := syntax.Parse(line[p.span.Start:p.span.End], flags)
	if fault, failed := errors.AsType[*source.Fault](err); failed {
		return Pattern{}, nil, p.place(fault)
	}
	for i, warning := range warnings {
		warnings[i] = p.place(warning)
	}
	if !allowEmpty && nfa.MatchesAnything(tree) {
		fault := source.Faultf(source.Span{Start: open, End: closing + 1}, "the regex matches the empty buffer, and so every payload").
			WithHint("make it need a byte (+ in place of *), or add flag V if that is meant")
		if nfa.Vacuous(tree) {
			return Pattern{}, nil, fault
		}
		warnings = append(warnings, fault) // Hyperscan takes such as ^x*
	}
	p.tree = tree
	return p, warnings, nil
}

// place turns a fault's offsets in the regex into offsets in the line.
func (p Pattern) place(fault *source.Fault) *source.Fault {
	fault.Start += p.span.Start
	fault.End += p.span.Start
	return fault
}

func parseFlags(line string, from int) (flags syntax.Flags, allowEmpty bool, err error) {
	for i := from; i < len(line); i++ {
		at := source.Span{Start: i, End: i + 1}
		switch c := line[i]; c {
		case 'i', 's', 'm':
			flags |= syntax.FlagOf(c)
		case 'V':
			allowEmpty = true
		case 'H': // one match a pattern, which is all that a verdict needs
		case '{':
			return 0, false, source.Faultf(source.Span{Start: i, End: len(line)}, "extended parameters are not supported").
				WithHint("bound the place of a match with an anchor and a repeat, such as ^.{10,20}")
		default:
			if refused, known := refusedFlags[c]; known {
				return 0, false, source.Faultf(at, "flag %c (%s) is not supported", c, refused.what).WithHint("%s", refused.hint)
			}
			return 0, false, source.Faultf(at, "unknown regex flag %q", line[i:i+1]).
				WithHint("the flags are i, s, m, H and V, in that letter case, and nothing may follow them")
		}
	}
	return flags, allowEmpty, nil
}
