// Package source reads text files as people save them, and points at the place of a mistake in them.
package source

import "fmt"

// A Span is a half-open range of byte offsets in some text.
type Span struct{ Start, End int }

// Where returns the span itself, so that a type which embeds one can say where it stands.
func (s Span) Where() Span { return s }

// A Fault is a mistake in a piece of text whose place in a file is not known to the code that found it.
// A Snippet turns it into a Diagnostic.
type Fault struct {
	Span
	Message string
	Hint    string
}

// Faultf returns a Fault with no hint.
func Faultf(at Span, format string, args ...any) *Fault {
	return &Fault{Span: at, Message: fmt.Sprintf(format, args...)}
}

// WithHint adds how to fix it, and returns f.
func (f *Fault) WithHint(format string, args ...any) *Fault {
	f.Hint = fmt.Sprintf(format, args...)
	return f
}

func (f *Fault) Error() string { return f.Message }
