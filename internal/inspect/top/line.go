package top

import (
	"strings"

	"github.com/charmbracelet/x/ansi"

	"github.com/baleen-xdp/baleen/internal/escape"
)

var (
	plain   ansi.Style
	bold    = plain.Bold()
	faint   = plain.Faint()
	inverse = plain.Reverse(true)
	red     = plain.ForegroundColor(ansi.Red)
	green   = plain.ForegroundColor(ansi.Green)
	yellow  = plain.ForegroundColor(ansi.Yellow)
	cyan    = plain.ForegroundColor(ansi.Cyan)
)

// A span is text that is safe for a terminal.
type span struct {
	text  string
	style ansi.Style
}

type line []span

// cells is the width of text once it is safe.
func cells(text string) int { return ansi.StringWidthWc(escape.Masked(text)) }

// fit makes text safe for a terminal, cuts it if it is too wide, and returns the spaces that would fill the room.
func fit(text string, room int) (fitted, padding string) {
	if room < 1 {
		return "", ""
	}
	fitted = ansi.TruncateWc(escape.Masked(text), room, "…")
	return fitted, strings.Repeat(" ", max(room-cells(fitted), 0))
}

func left(text string, room int, s ansi.Style) span {
	text, padding := fit(text, room)
	return span{text + padding, s}
}

func right(text string, room int, s ansi.Style) span {
	text, padding := fit(text, room)
	return span{padding + text, s}
}

func whole(text string, s ansi.Style) span { return span{escape.Masked(text), s} }

func (l line) width() (n int) {
	for _, s := range l {
		n += cells(s.text)
	}
	return n
}

func (l line) render(room int, styled bool) string {
	var b strings.Builder
	for _, s := range l {
		if styled && s.style != nil {
			s.text = s.style.Styled(s.text)
		}
		b.WriteString(s.text)
	}
	return strings.TrimRight(ansi.TruncateWc(b.String(), room, ""), " ")
}
