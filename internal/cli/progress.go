package cli

import (
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/baleen-xdp/baleen/internal/escape"
)

const (
	progressDelay    = 500 * time.Millisecond
	progressInterval = 200 * time.Millisecond
	eraseLine        = "\r\x1b[K"
)

// progress keeps one line on a terminal while work takes long. Elsewhere it prints nothing.
type progress struct {
	terminal io.Writer // nil if there is none

	mu    sync.Mutex
	text  string
	timer *time.Timer // nil between pieces of work
	shown bool
}

func newProgress(stderr io.Writer) *progress {
	if !isTerminal(stderr) {
		return &progress{}
	}
	return &progress{terminal: stderr}
}

// show says what is going on. A total of 0 or less is unknown.
func (p *progress) show(what string, done, total int64) {
	if p.terminal == nil {
		return
	}
	const longest = 70 // a line that wraps cannot be erased
	text := fmt.Sprintf("%.*s", longest, escape.Line(what))
	if total > 0 {
		text += fmt.Sprintf(" %d%%", min(100, 100*done/total))
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.text = text
	if p.timer == nil {
		p.timer = time.AfterFunc(progressDelay, p.draw)
	}
}

func (p *progress) draw() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.timer != nil {
		_, _ = io.WriteString(p.terminal, eraseLine+p.text)
		p.shown = true
		p.timer.Reset(progressInterval)
	}
}

// clear makes way for other output.
func (p *progress) clear() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.timer != nil {
		p.timer.Stop()
	}
	if p.shown {
		_, _ = io.WriteString(p.terminal, eraseLine)
	}
	p.timer, p.shown = nil, false
}
