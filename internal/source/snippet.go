package source

import (
	"fmt"
	"strings"
	"unicode"
)

// A Snippet is a piece of text that knows where in its file it came from.
// Making one costs nothing: the place is worked out only for a diagnostic. The zero Snippet has no place.
type Snippet struct {
	Text string

	file    *File
	start   int // of Text, or of the scalar that spells it
	skipped int // bytes of the scalar's value that come before Text
	quoting Quoting
}

// Inline returns text that comes from no file, such as an argument. The name stands for the file in diagnostics.
func Inline(name, text string) Snippet {
	return Snippet{Text: text, file: &File{Name: name, Text: text}}
}

// Span is the whole of s.Text.
func (s Snippet) Span() Span { return Span{0, len(s.Text)} }

// Slice returns a part of s.
func (s Snippet) Slice(at Span) Snippet {
	s.Text = s.Text[at.Start:at.End]
	s.skipped += at.Start
	return s
}

// Trim returns s without the white space around it.
func (s Snippet) Trim() Snippet {
	start := len(s.Text) - len(strings.TrimLeftFunc(s.Text, isBlank))
	return s.Slice(Span{start, start + len(strings.TrimRightFunc(s.Text[start:], isBlank))})
}

// isBlank includes the invisible characters that come along with text copied from a web page.
func isBlank(r rune) bool { return unicode.IsSpace(r) || r == '\u200b' || r == '\ufeff' }

// Renamed returns other text that stands at the same place as s.
func (s Snippet) Renamed(text string) Snippet {
	s.Text = text
	return s
}

// Extent is the span of the file's text that spells s.
func (s Snippet) Extent() Span { return s.inFile(s.Span()) }

// File is the one that holds s.
func (s Snippet) File() *File { return s.file }

// Written is s as its file spells it, with any escapes and line breaks.
func (s Snippet) Written() Snippet { return s.file.Slice(s.Extent()) }

// Place says on which line s is, for a message about another snippet. It names the file only if that differs.
func (s Snippet) Place(from Snippet) string {
	at := s.Position()
	if s.file == from.file {
		return fmt.Sprint("line ", at.Line)
	}
	return fmt.Sprint("line ", at.Line, " of ", at.File)
}

// Position is where s starts.
func (s Snippet) Position() Position {
	if s.file == nil {
		return Position{}
	}
	return s.file.locate(s.inFile(Span{}).Start)
}

// Diagnose places a fault whose span is in s.Text.
func (s Snippet) Diagnose(fault *Fault) *Diagnostic {
	if s.file == nil {
		return &Diagnostic{Message: fault.Message, Hint: fault.Hint}
	}
	placed := *fault
	placed.Span = s.inFile(fault.Span)
	return s.file.Diagnose(&placed)
}

// Warn is Diagnose for a fault that does not stop the work.
func (s Snippet) Warn(fault *Fault) *Diagnostic {
	diagnostic := s.Diagnose(fault)
	diagnostic.Warning = true
	return diagnostic
}

func (s Snippet) inFile(at Span) Span {
	start := s.skipped + min(max(at.Start, 0), len(s.Text))
	end := max(s.skipped+min(at.End, len(s.Text)), start)
	if s.quoting == verbatim {
		return Span{s.start + start, s.start + end}
	}
	return s.file.spelling(s.quoting, s.start, Span{start, end})
}
