package top

import (
	"strings"

	"github.com/baleen-xdp/baleen/internal/escape"
)

// A style is the parameter of a terminal's SGR sequence.
type style string

const (
	plain   style = ""
	bold    style = "1"
	faint   style = "2"
	inverse style = "7"
	red     style = "31"
	green   style = "32"
	yellow  style = "33"
	cyan    style = "36"
)

// A span is text that is safe for a terminal.
type span struct {
	text  string
	style style
}

type line []span

// fit makes text safe for a terminal, and cuts it if it is too wide.
func fit(text string, room int) string {
	text = escape.Masked(text)
	if escape.Width(text) <= room {
		return text
	}
	if room < 1 {
		return ""
	}
	return clip(text, room-1) + "…"
}

func clip(text string, room int) string {
	for at, r := range text {
		room -= escape.RuneWidth(r)
		if room < 0 {
			return text[:at]
		}
	}
	return text
}

func padding(text string, room int) string {
	return strings.Repeat(" ", max(room-escape.Width(text), 0))
}

func left(text string, room int, s style) span {
	text = fit(text, room)
	return span{text + padding(text, room), s}
}

func right(text string, room int, s style) span {
	text = fit(text, room)
	return span{padding(text, room) + text, s}
}

func (l line) width() (n int) {
	for _, s := range l {
		n += escape.Width(s.text)
	}
	return n
}

func (l line) render(room int, color bool) string {
	var b strings.Builder
	for _, s := range l {
		text := clip(s.text, room)
		room -= escape.Width(s.text)
		if color && s.style != plain {
			text = "\x1b[" + string(s.style) + "m" + text + "\x1b[m"
		}
		b.WriteString(text)
	}
	return strings.TrimRight(b.String(), " ")
}
