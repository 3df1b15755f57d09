package top

import (
	"cmp"
	"context"
	"io"
	"os"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/colorprofile"
)

// A Terminal is where a board is shown.
type Terminal struct {
	// Keyboard is nil if there is none.
	Keyboard io.Reader
	Display  *os.File
	Color    bool
}

// Show takes over a terminal, and updates the board at each tick, until the user quits, or the terminal or the context ends.
func (b *Board) Show(ctx context.Context, t Terminal, ticks <-chan time.Time, read func() (State, error)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	m := &model{board: b, hasKeyboard: t.Keyboard != nil, next: func() tea.Msg {
		select {
		case <-ctx.Done():
			return tea.Quit()
		case <-ticks:
		}
		state, err := read()
		if err != nil {
			return readFailure{err}
		}
		return state
	}}
	// Left to detect the profile, the library would run tmux, as root.
	profile := colorprofile.ASCII
	if t.Color {
		profile = colorprofile.ANSI
	}
	_, err := tea.NewProgram(m, tea.WithInput(t.Keyboard), tea.WithOutput(display{t.Display, cancel}), tea.WithColorProfile(profile), tea.WithoutSignalHandler()).Run()
	if ctx.Err() != nil { // after a hangup, there is no terminal to restore
		return nil
	}
	return cmp.Or(m.err, err)
}

// A display tells when the terminal is gone. The library would draw on, and SIGHUP does not reach every process.
type display struct {
	*os.File
	gone func()
}

func (d display) Write(p []byte) (int, error) {
	n, err := d.File.Write(p)
	if err != nil {
		d.gone()
	}
	return n, err
}

type readFailure struct{ error }

// A model is a board on a terminal.
type model struct {
	board       *Board
	next        tea.Cmd // waits for the next State
	hasKeyboard bool

	width, height int
	focus
	typing bool   // into the filter
	notice string // shown until the next key
	err    error
}

func (m *model) Init() tea.Cmd { return m.next }

func (m *model) Update(message tea.Msg) (tea.Model, tea.Cmd) {
	switch message := message.(type) {
	case State:
		m.board.Update(message)
		return m, m.next
	case readFailure:
		m.err = message.error
		return m, tea.Quit
	case tea.WindowSizeMsg:
		m.width, m.height = message.Width, message.Height
	case tea.PasteMsg:
		if m.typing {
			m.filter += strings.TrimSpace(message.Content)
		}
	case tea.KeyPressMsg:
		return m, m.press(message)
	}
	return m, nil
}

func (m *model) View() tea.View {
	var lines []string
	for _, l := range m.board.layOut(screen{m.width, m.height, m.focus, m.keyLine()}) {
		lines = append(lines, l.render(m.width, true))
	}
	view := tea.NewView(strings.Join(lines, "\n"))
	view.AltScreen = true
	return view
}
