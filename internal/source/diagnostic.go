package source

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/baleen-xdp/baleen/internal/escape"
)

// A Position is a place in a file. Lines and columns count from 1, and a column is a character.
type Position struct {
	File         string
	Line, Column int
}

func (p Position) String() string { return fmt.Sprintf("%s:%d:%d", p.File, p.Line, p.Column) }

// A Diagnostic is a mistake in the user's input, with its place.
type Diagnostic struct {
	Position
	Warning bool
	Message string
	Hint    string

	line   string
	marked Span // in line
	// standsFor is the number of later warnings that were left out.
	standsFor int
}

// A long line is shown as a window of this many characters before, of and after the marked text.
const (
	windowBefore = 60
	windowMarked = 50
	windowAfter  = 30
	ellipsis     = "..."
)

// Error returns the place and the message, the line with carets under the mistake, and the hint.
// It is safe to send to a terminal, whatever the input held.
func (d *Diagnostic) Error() string {
	var out strings.Builder
	if d.Line > 0 {
		out.WriteString(escape.Source(d.Position.String()) + ": ")
	}
	if d.Warning {
		out.WriteString("warning: ")
	}
	out.WriteString(escape.Source(d.Message))
	if strings.TrimSpace(d.line) != "" {
		before := escape.Source(lastRunes(d.line[:d.marked.Start], windowBefore))
		marked, after := d.line[d.marked.Start:d.marked.End], firstRunes(d.line[d.marked.End:], windowAfter)
		if short := firstRunes(marked, windowMarked); short != marked {
			marked, after = short, ""
		}
		marked = escape.Source(marked)
		number := strconv.Itoa(d.Line)
		fmt.Fprintf(&out, "\n  %s | %s", number, strings.TrimRight(before+marked+escape.Source(after), " "))
		fmt.Fprintf(&out, "\n  %*s | %*s%s", len(number), "", escape.Width(before), "", strings.Repeat("^", max(escape.Width(marked), 1)))
	}
	if d.Hint != "" {
		out.WriteString("\n  hint: " + escape.Source(d.Hint))
	}
	return out.String()
}

// String is Error. Without it, the embedded Position's method would print only the place.
func (d *Diagnostic) String() string { return d.Error() }

func firstRunes(text string, count int) string {
	for at := range text {
		count--
		if count < 0 {
			return text[:at] + ellipsis
		}
	}
	return text
}

func lastRunes(text string, count int) string {
	at := len(text)
	for ; at > 0 && count > 0; count-- {
		_, size := utf8.DecodeLastRuneInString(text[:at])
		at -= size
	}
	if at > 0 {
		return ellipsis + text[at:]
	}
	return text
}

// Abbreviate shortens text that a message quotes.
func Abbreviate(text string) string { return firstRunes(text, windowMarked) }
