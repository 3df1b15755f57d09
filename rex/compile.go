package rex

import (
	"errors"
	"fmt"
	"strings"

	"github.com/baleen-xdp/baleen/internal/regex"
	"github.com/baleen-xdp/baleen/internal/regex/patternfile"
	"github.com/baleen-xdp/baleen/internal/source"
)

// An Error is a mistake in a pattern.
type Error struct {
	Pattern      string // the line that holds the mistake, if one does
	Line, Column int    // both count from 1, and a column is a character
	Message      string
	Hint         string // the way out, if one is known
}

func (e *Error) Error() string {
	if e.Hint == "" {
		return fmt.Sprintf("rex: %d:%d: %s", e.Line, e.Column, e.Message)
	}
	return fmt.Sprintf("rex: %d:%d: %s (%s)", e.Line, e.Column, e.Message, e.Hint)
}

// Compile compiles patterns such as "101:/foo/i" or "/foo/i". Each counts as one line, and one that has no id
// gets the number of its line. With no patterns, nothing matches. An error is an *Error, for the first mistake.
func Compile(patterns ...string) (*Database, error) {
	var list patternfile.List
	for i, pattern := range patterns {
		if list.Add(source.Inline("", pattern)); len(list.Mistakes) > 0 {
			return nil, newError(list.Mistakes[0], i+1, pattern)
		}
	}
	plan, err := regex.Compile(list.Patterns)
	if bad, failed := errors.AsType[*regex.PatternError](err); failed {
		return nil, newError(list.Lines[bad.Index].Diagnose(bad.Fault), bad.Index+1, patterns[bad.Index])
	}
	return &Database{plan: plan}, nil
}

// CompileText compiles the content of a pattern file: a pattern on each line, but for blank lines and comments
// that start with #. A text with no patterns is a mistake. In all else it is like [Compile].
func CompileText(text []byte) (*Database, error) {
	file, err := source.Decode("", string(text))
	if err != nil {
		return nil, firstMistake(err, string(text))
	}
	plan, _, err := patternfile.Load(file)
	if err != nil {
		return nil, firstMistake(err, file.Text)
	}
	return &Database{plan: plan}, nil
}

func firstMistake(err error, text string) error {
	mistake, placed := errors.AsType[*source.Diagnostic](err)
	if !placed {
		return err
	}
	lines := strings.Split(text, "\n")
	line := min(max(mistake.Line, 1), len(lines))
	return newError(mistake, line, lines[line-1])
}

func newError(mistake *source.Diagnostic, line int, pattern string) *Error {
	return &Error{Pattern: pattern, Line: line, Column: max(mistake.Column, 1), Message: mistake.Message, Hint: mistake.Hint}
}
