// Package patternfile reads lists of patterns in Hyperscan's line format, and points at the mistakes in them.
package patternfile

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/baleen-xdp/baleen/internal/regex"
	"github.com/baleen-xdp/baleen/internal/source"
)

// maxMistakes is about a screenful.
const maxMistakes = 10

// A List is the patterns read so far. Reading goes on after a mistake, to report the others too.
type List struct {
	Patterns []regex.Pattern
	Lines    []source.Snippet // the text of each pattern
	Warnings source.Warnings
	Mistakes []*source.Diagnostic
}

// Load is Read and then Compile. The list is never nil.
func Load(file *source.File) (*regex.Database, *List, error) {
	list := Read(file)
	db, err := list.Compile()
	return db, list, err
}

// Read is Parse for a file whose matches are reported: it must hold a pattern, and each gets an id.
func Read(file *source.File) *List {
	var totals regex.Totals
	var tooLarge *source.Diagnostic
	list := Parse(file, func(pattern regex.Pattern, line source.Snippet) bool {
		if fault := totals.Admit(pattern); fault != nil {
			tooLarge = line.Diagnose(fault)
		}
		return tooLarge == nil
	})
	if tooLarge != nil {
		list.Mistakes = append(list.Mistakes, tooLarge)
	}
	if len(list.Patterns)+len(list.Mistakes) == 0 {
		list.fail(file.Slice(source.Span{}), "write one on each line, such as 101:/foobar/i", "the file has no patterns")
	}
	list.numberByLine()
	return list
}

// Parse reads a file that has a pattern, a comment or nothing on each line. It stops after a pattern for which goOn is false.
func Parse(file *source.File, goOn func(regex.Pattern, source.Snippet) bool) *List {
	l, warnedOfText := &List{}, false
	if fault, refused := errors.AsType[*source.Fault](regex.RefuseSerialized([]byte(file.Text))); refused {
		l.Mistakes = append(l.Mistakes, file.Diagnose(fault))
		return l
	}
	for line := range file.Lines() {
		if len(l.Mistakes) >= maxMistakes {
			break
		}
		if line.Text[0] == '#' || line.Text[0] == ';' || !l.checkTrailingComment(line) {
			continue
		}
		if raw, found := firstNonASCII(line); found && !readsUTF8(line.Text) {
			hint := "write the bytes that you mean: in UTF-8, it is " + spell(raw.Text)
			if file.Transcoded {
				l.fail(raw, hint, "a non-ASCII character in a UTF-16 file does not say which bytes to match")
				continue
			}
			if !warnedOfText {
				l.warn(raw, hint, "non-ASCII characters in this file match their UTF-8 bytes, and are several bytes to a class or a repeat")
				warnedOfText = true
			}
		}
		n := len(l.Patterns)
		if l.Add(line); len(l.Patterns) > n && !goOn(l.Patterns[n], line) {
			break
		}
	}
	return l
}

// Add reads one pattern.
func (l *List) Add(line source.Snippet) {
	pattern, warnings, err := regex.ParseLine(line.Text)
	for _, warning := range warnings {
		l.Warnings.Add(line.Warn(warning))
	}
	if fault, failed := errors.AsType[*source.Fault](err); failed {
		l.Mistakes = append(l.Mistakes, line.Diagnose(fault))
		return
	}
	l.Patterns, l.Lines = append(l.Patterns, pattern), append(l.Lines, line)
}

// numberByLine gives each pattern that has no id the number of its line.
func (l *List) numberByLine() {
	taken := map[uint32]bool{}
	for _, pattern := range l.Patterns {
		taken[pattern.ID] = taken[pattern.ID] || pattern.HasID
	}
	for i, line := range l.Lines {
		if pattern := &l.Patterns[i]; !pattern.HasID {
			if pattern.ID, pattern.HasID = uint32(line.Position().Line), true; taken[pattern.ID] {
				l.warn(line, "give it an id of its own, as in 101:/regex/",
					fmt.Sprintf("a pattern with no id is reported by its line number, and another pattern has the id %d", pattern.ID))
			}
		}
	}
}

// Compile plans the scan. An error joins *source.Diagnostic values.
func (l *List) Compile() (*regex.Database, error) {
	if len(l.Mistakes) > 0 {
		errs := make([]error, len(l.Mistakes))
		for i, mistake := range l.Mistakes {
			errs[i] = mistake
		}
		return nil, errors.Join(errs...)
	}
	db, err := regex.Compile(l.Patterns)
	if bad, failed := errors.AsType[*regex.PatternError](err); failed {
		return nil, l.Lines[bad.Index].Diagnose(bad.Fault)
	}
	return db, err
}

// firstNonASCII finds such a character in a line that is text. A line in another encoding means its bytes.
func firstNonASCII(line source.Snippet) (source.Snippet, bool) {
	at := strings.IndexFunc(line.Text, func(r rune) bool { return r >= utf8.RuneSelf })
	if at < 0 || !utf8.ValidString(line.Text) {
		return source.Snippet{}, false
	}
	_, size := utf8.DecodeRuneInString(line.Text[at:])
	return line.Slice(source.Span{Start: at, End: at + size}), true
}

func readsUTF8(line string) bool {
	pattern, _, err := regex.ParseLine(line)
	return err == nil && pattern.UTF8()
}

func spell(text string) (escapes string) {
	for _, c := range []byte(text) {
		escapes += fmt.Sprintf(`\x%02x`, c)
	}
	return escapes
}

// trailingComment matches a whole pattern and then a comment. Its group is the comment.
var trailingComment = regexp.MustCompile(`^(?:\d+:)?/.*?[^\\]/[a-zA-Z8]*(?:\{[^}]*\})?\s+(#.*)$`)

// checkTrailingComment looks for a comment after a pattern. A pattern runs to the last slash of its line,
// so a comment that holds one would silently become part of it.
func (l *List) checkTrailingComment(line source.Snippet) bool {
	const hint = "put a comment on a line of its own, or write a # of the regex as \\x23"
	if !strings.Contains(line.Text, "#") {
		return true
	}
	found := trailingComment.FindStringSubmatchIndex(line.Text)
	if found == nil {
		return true
	}
	comment := line.Slice(source.Span{Start: found[2], End: found[3]})
	if _, _, err := regex.ParseLine(line.Text); err == nil {
		l.warn(comment, hint, "this looks like a comment, but is read as part of the regex")
	} else if _, _, err := regex.ParseLine(strings.TrimSpace(line.Text[:found[2]])); err == nil {
		l.fail(comment, hint, "a comment cannot follow a pattern")
		return false
	}
	return true
}

func (l *List) fail(at source.Snippet, hint, message string) {
	l.Mistakes = append(l.Mistakes, at.Diagnose(&source.Fault{Span: at.Span(), Message: message, Hint: hint}))
}

func (l *List) warn(at source.Snippet, hint, message string) {
	l.Warnings.Add(at.Warn(&source.Fault{Span: at.Span(), Message: message, Hint: hint}))
}
