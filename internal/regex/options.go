package regex

import (
	"math"
	"strconv"
	"strings"

	"github.com/baleen-xdp/baleen/internal/regex/nfa"
	"github.com/baleen-xdp/baleen/internal/regex/syntax"
	"github.com/baleen-xdp/baleen/internal/source"
)

// options are what follows a regex: flags, then parameters in braces.
type options struct {
	flags                           syntax.Flags
	allowEmpty, once, leftmost      bool
	minOffset, maxOffset, minLength int
}

// refusedFlags are those of Hyperscan's flags that have no meaning here.
var refusedFlags = map[byte]struct{ what, hint string }{
	'W': {"Unicode properties", syntax.PropertiesHint},
	'P': {"prefilter mode", "remove it, and any construct that needs it"},
	'C': {"logical combination", "combine patterns in the rule, with and, or and not"},
	'Q': {"quiet", "remove the pattern, or the flag"},
	'O': {"ordered matches", "remove it: only Hyperscan's test tools read it"},
}

func parseOptions(line string, from int) (options, error) {
	o := options{maxOffset: nfa.NoMaxEnd}
	for i := from; i < len(line); i++ {
		at := source.Span{Start: i, End: i + 1}
		switch c := line[i]; c {
		case 'i', 's', 'm':
			o.flags |= syntax.FlagOf(c)
		case '8':
			o.flags |= syntax.UTF8
		case 'V':
			o.allowEmpty = true
		case 'H':
			o.once = true
		case 'L':
			o.leftmost = true
		case '{':
			err := o.parseParameters(line, i)
			return o, err
		default:
			if refused, known := refusedFlags[c]; known {
				return o, source.Faultf(at, "flag %c (%s) is not supported", c, refused.what).WithHint("%s", refused.hint)
			}
			return o, source.Faultf(at, "unknown regex flag %q", line[i:i+1]).
				WithHint("the flags are i, s, m, H, V, 8 and L, in that letter case, and only {parameters} may follow them")
		}
	}
	return o, nil
}

const parametersHint = "write {min_offset=10,max_offset=20,min_length=5}, or some of these, at the end of the line"

// parseParameters reads from an opening brace to the end of the line.
func (o *options) parseParameters(line string, open int) error {
	whole := source.Span{Start: open, End: len(line)}
	list, closed := strings.CutSuffix(line[open+1:], "}")
	if !closed {
		return source.Faultf(whole, "the parameters do not end in }").WithHint(parametersHint)
	}
	start := open + 1
	for parameter := range strings.SplitSeq(list, ",") {
		if err := o.setParameter(parameter, source.Span{Start: start, End: start + len(parameter)}); err != nil {
			return err
		}
		start += len(parameter) + len(",")
	}
	if max(o.minOffset, o.minLength) > o.maxOffset {
		return source.Faultf(whole, "no match can meet these parameters").
			WithHint("make max_offset at least as large as min_offset and min_length")
	}
	return nil
}

func (o *options) setParameter(parameter string, at source.Span) error {
	name, digits, _ := strings.Cut(parameter, "=")
	var field *int
	switch name = strings.TrimSpace(name); name {
	case "min_offset":
		field = &o.minOffset
	case "max_offset":
		field = &o.maxOffset
	case "min_length":
		field = &o.minLength
	case "edit_distance", "hamming_distance":
		return source.Faultf(at, "%s (approximate matching) is not supported", name).
			WithHint("write the variants that are meant as branches, such as (?:foo|f.o)")
	default:
		return source.Faultf(at, "unknown parameter %q", name).WithHint(parametersHint)
	}
	value, err := strconv.ParseUint(strings.TrimSpace(digits), 10, 64)
	if err != nil {
		return source.Faultf(at, "%s needs a number of bytes", name).WithHint(parametersHint)
	}
	*field = int(min(value, math.MaxInt))
	return nil
}
