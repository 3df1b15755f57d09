package regex

import (
	"bytes"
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

	options
	tree syntax.Node
	span source.Span // of the regex in Line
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
	var err error
	if p.options, err = parseOptions(line, closing+1); err != nil {
		return Pattern{}, nil, err
	}
	tree, warnings, err := syntax.Parse(line[p.span.Start:p.span.End], p.flags)
	if fault, failed := errors.AsType[*source.Fault](err); failed {
		return Pattern{}, nil, p.place(fault)
	}
	if strings.HasPrefix(line[p.span.Start:], "(*UTF") {
		p.flags |= syntax.UTF8
	}
	for i, warning := range warnings {
		warnings[i] = p.place(warning)
	}
	if !p.allowEmpty && nfa.MatchesAnything(tree) {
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

// serializedMagic begins what hs_serialize_database writes.
const serializedMagic = "\xdb\xdb\xdb\xdb"

// RefuseSerialized returns a *source.Fault if a pattern file is one of Hyperscan's compiled databases.
func RefuseSerialized(file []byte) error {
	if !bytes.HasPrefix(file, []byte(serializedMagic)) {
		return nil
	}
	return source.Faultf(source.Span{}, "a serialized Hyperscan database is not supported").
		WithHint("give the pattern file that it was compiled from, with lines such as 101:/foobar/i")
}
