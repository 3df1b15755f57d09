package e2e

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"testing"
	"time"

	"github.com/charmbracelet/x/vt"
	"golang.org/x/sys/unix"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

func (l lab) openTerminal() (outside, inside *os.File) {
	outside, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	l.ok(err)
	l.keep(outside)
	raw, err := outside.SyscallConn()
	l.ok(err)
	l.ok(raw.Control(func(fd uintptr) {
		l.ok(unix.IoctlSetPointerInt(int(fd), unix.TIOCSPTLCK, 0))
		number, err := unix.IoctlGetInt(int(fd), unix.TIOCGPTN)
		l.ok(err)
		inside, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
		l.ok(err)
	}))
	l.Cleanup(func() { _ = inside.Close() })
	return outside, inside
}

// A topSession is top on a terminal, whose screen is emulated.
type topSession struct {
	lab
	process         *exec.Cmd
	outside, inside *os.File
	screen          *vt.Emulator
	found           unix.Termios
}

func (l lab) startTop() topSession {
	const width, height = 100, 30
	s := topSession{lab: l, process: l.command("top", "--interval", "100ms"), screen: vt.NewEmulator(width, height)}
	s.outside, s.inside = l.openTerminal()
	l.ok(unix.IoctlSetWinsize(int(s.inside.Fd()), unix.TIOCSWINSZ, &unix.Winsize{Col: width, Row: height}))
	s.found = s.settings()
	// The answers to queries are left out, as one that a loaded machine delays would be echoed.
	go func() { _, _ = io.Copy(io.Discard, s.screen) }()
	l.Cleanup(func() { _ = s.screen.InputPipe().(io.Closer).Close() })
	s.process.Stdin, s.process.Stdout, s.process.Env = s.inside, s.inside, append(s.process.Env, "TERM=xterm")
	l.Server.Do(func() { l.ok(s.process.Start()) })
	l.Cleanup(func() { _ = s.process.Process.Kill() })
	s.shows(`baleen on eth0 \(xdp\)(?s:.*)q quit`)
	return s
}

func (s topSession) settings() unix.Termios {
	termios, err := unix.IoctlGetTermios(int(s.inside.Fd()), unix.TCGETS)
	s.ok(err)
	return *termios
}

func (s topSession) await(what string, holds func() bool) {
	s.Helper()
	// Small reads miss nothing that is shown only for a few updates.
	for buffer := make([]byte, 32); !holds(); {
		size, err := s.outside.Read(buffer)
		if err != nil {
			s.Fatalf("no %s (%v) on\n%s", what, err, s.screen.String())
		}
		_, err = s.screen.Write(buffer[:size])
		s.ok(err)
	}
}

func (s topSession) shows(pattern string) {
	s.Helper()
	wanted := regexp.MustCompile(pattern)
	s.await(pattern, func() bool { return wanted.MatchString(s.screen.String()) })
}

func (s topSession) press(keys string) {
	_, err := s.outside.WriteString(keys)
	s.ok(err)
}

func (s topSession) endsCleanly() {
	s.Helper()
	s.await("return to the main screen", func() bool { return !s.screen.IsAltScreen() })
	if s.ok(s.process.Wait()); s.settings() != s.found || s.sampling() {
		s.Error("the terminal or the sampler is not as it was")
	}
}

func TestTop(t *testing.T) {
	l := newLab(t)
	l.run(1, "top").says("no filter is attached")
	l.run(2, "top", "--interval", time.Millisecond.String()).says("at least 100ms")
	l.run(0, "apply", l.policy(dropBad), "-i", eth0)
	top := l.startTop()
	beside := l.startCapture("--rule", "bad", "-c", "1")
	frame := udpTo(udpPort, "bad")
	l.drops(eth0, frame, 25)
	beside.want(frame, len(frame), "verdict=drop rule=bad")
	beside.ends(0, "1 packet written")
	top.shows(testbed.Client4.String() + ` +\S+ +100% +udp/9 `)
	top.shows(`bad +drop +\S+ +\S+ +25\b`)
	l.run(0, "rule", "add", "extra", "udp dst port 77")
	top.shows(`added/extra +drop .* udp dst port 77`)
	top.press("/nothing\r")
	top.shows("no rule fits the filter")
	top.press("q")
	top.endsCleanly()

	top = l.startTop()
	top.press("\x03")
	top.endsCleanly()

	top = l.startTop()
	l.ok(top.process.Process.Signal(unix.SIGTERM))
	top.endsCleanly()

	top = l.startTop()
	l.ok(top.outside.Close()) // a hangup, of which no signal tells a process in another session
	l.ok(top.process.Wait())

	var text []byte
	var err error
	l.Server.Do(func() { text, err = l.command("top", "--interval", "100ms").Output() })
	if err != nil || !regexp.MustCompile(`^[^\x1b]*bad +drop +0 +0 +25\n[^\x1b]*$`).Match(text) {
		t.Errorf("off a terminal (%v):\n%s", err, text)
	}
}
