package top

import (
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"

	"golang.org/x/term"
)

const (
	// These switch to the alternate screen, with no cursor and no wrapping, and back.
	enterScreen = "\x1b[?1049h\x1b[?25l\x1b[?7l"
	leaveScreen = "\x1b[?7h\x1b[?25h\x1b[?1049l"
	// quitKeys has Ctrl-C and Ctrl-D, which a raw terminal does not act on.
	quitKeys = "qQ\x03\x04"
)

// A Terminal is a screen that is taken over until Close.
type Terminal struct {
	Quit    chan struct{}
	Resized chan os.Signal

	out     io.Writer
	restore func()
}

func descriptor(stream any) int {
	if file, ok := stream.(*os.File); ok {
		return int(file.Fd())
	}
	return -1
}

// OpenTerminal reads keys only if in is a terminal too.
func OpenTerminal(in io.Reader, out io.Writer) (*Terminal, error) {
	t := &Terminal{Quit: make(chan struct{}), Resized: make(chan os.Signal, 1), out: out, restore: func() {}}
	if keyboard := descriptor(in); term.IsTerminal(keyboard) {
		state, err := term.MakeRaw(keyboard)
		if err != nil {
			return nil, fmt.Errorf("setting up the terminal: %w", err)
		}
		t.restore = func() { _ = term.Restore(keyboard, state) }
		go t.awaitQuit(in)
	}
	notifyOfResize(t.Resized)
	_, _ = io.WriteString(out, enterScreen) // Draw meets the same error
	return t, nil
}

func (t *Terminal) awaitQuit(in io.Reader) {
	defer close(t.Quit)
	keys := make([]byte, 64)
	for {
		if n, err := in.Read(keys); err != nil || strings.ContainsAny(string(keys[:n]), quitKeys) {
			return
		}
	}
}

// Size is 80 by 24 for a terminal that does not know its own, as on a serial line.
func (t *Terminal) Size() (width, height int) {
	if width, height, err := term.GetSize(descriptor(t.out)); err == nil && width > 0 && height > 0 {
		return width, height
	}
	return 80, 24
}

// Draw replaces the screen in one write. It erases before each line, since erasing after a full one takes its last cell.
func (t *Terminal) Draw(lines []string) error {
	_, height := t.Size()
	var frame strings.Builder
	for row := range height {
		fmt.Fprintf(&frame, "\x1b[%d;1H\x1b[K", row+1)
		if row < len(lines) {
			frame.WriteString(lines[row])
		}
	}
	_, err := io.WriteString(t.out, frame.String())
	return err
}

// Close leaves the terminal as it was found.
func (t *Terminal) Close() {
	signal.Stop(t.Resized)
	_, _ = io.WriteString(t.out, leaveScreen) // nothing is left to do for a terminal that is gone
	t.restore()
}
