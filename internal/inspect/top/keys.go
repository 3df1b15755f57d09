package top

import (
	"slices"
	"time"
	"unicode/utf8"

	tea "charm.land/bubbletea/v2"

	"github.com/baleen-xdp/baleen/internal/verdict"
)

func (m *model) press(key tea.KeyPressMsg) tea.Cmd {
	m.notice = ""
	switch name := key.String(); {
	case name == "ctrl+c", name == "ctrl+d", !m.typing && (name == "q" || name == "Q"):
		return tea.Quit
	case m.typing:
		m.editFilter(key)
	default:
		m.command(name)
	}
	return nil
}

func (m *model) command(key string) {
	rules := m.board.listed(m.focus, true)
	row, page := m.cursorRow(rules), max(m.height/2, 1)
	moveTo := func(row int) {
		if len(rules) > 0 {
			m.cursor = rules[max(min(row, len(rules)-1), 0)].Label
		}
	}
	switch key {
	case "up", "k":
		moveTo(row - 1)
	case "down", "j":
		moveTo(row + 1)
	case "pgup":
		moveTo(row - page)
	case "pgdown":
		moveTo(row + page)
	case "home":
		moveTo(0)
	case "end":
		moveTo(len(rules))
	case "s":
		m.order, m.cursor = (m.order+1)%orders, verdict.Label{}
	case "r":
		m.reversed, m.cursor = !m.reversed, verdict.Label{}
	case "/":
		m.typing = true
	case "enter":
		if len(rules) == 0 || rules[row].Route == "" {
			m.notice = "Select a rule that has a route."
			return
		}
		moveTo(row)
		m.open(rules[row].Route)
	case "esc":
		if m.filter != "" {
			m.filter = ""
		} else {
			m.open("")
		}
	}
}

// open drops the filter, which may have served to find the route, and would hide its sources.
func (m *model) open(route string) {
	m.route, m.filter = route, ""
	m.board.sampleRoute(route, time.Now())
}

func (m *model) editFilter(key tea.KeyPressMsg) {
	switch key.String() {
	case "enter":
		m.typing = false
	case "esc":
		m.typing, m.filter = false, ""
	case "backspace", "ctrl+h":
		_, size := utf8.DecodeLastRuneInString(m.filter)
		m.filter = m.filter[:len(m.filter)-size]
	case "ctrl+u":
		m.filter = ""
	default:
		m.filter += key.Text
	}
}

// keyLine shows the keys that work now.
func (m *model) keyLine() line {
	hint := func(key, deed string) line { return line{whole(key, bold), whole(" "+deed+"  ", faint)} }
	switch {
	case !m.hasKeyboard:
		return hint("ctrl-c", "quit")
	case m.notice != "":
		return line{whole(m.notice, yellow)}
	case m.typing:
		return slices.Concat(line{whole("/"+m.filter, plain), whole(" ", inverse), whole("  ", plain)}, hint("enter", "keep"), hint("esc", "clear"))
	}
	keys := hint("q", "quit")
	if m.filter != "" {
		keys = append(keys, hint("esc", "clear")...)
	} else if m.route != "" {
		keys = append(keys, hint("esc", "back")...)
	}
	keys = slices.Concat(keys, hint("/", "filter"), hint("s", "sort"), hint("r", "reverse"), hint("↑↓", "select"))
	if m.route == "" {
		keys = append(keys, hint("enter", "open route")...)
	}
	return keys
}
