package e2e

import (
	"fmt"
	"os"
	"regexp"
	"testing"
	"time"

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

func TestTop(t *testing.T) {
	l := newLab(t)
	l.run(1, "top").says("no filter is attached")
	l.run(2, "top", "--interval", time.Millisecond.String()).says("at least 100ms")
	l.run(0, "apply", l.policy(dropBad), "-i", eth0)
	outside, inside := l.openTerminal()
	settings := func() unix.Termios {
		termios, err := unix.IoctlGetTermios(int(inside.Fd()), unix.TCGETS)
		l.ok(err)
		return *termios
	}
	before, top := settings(), l.command("top", "--interval", "100ms")
	top.Stdin, top.Stdout, top.Env = inside, inside, append(top.Env, "TERM=xterm", "NO_COLOR=1")
	l.Server.Do(func() { l.ok(top.Start()) })
	l.Cleanup(func() { _ = top.Process.Kill() })
	var shown []byte
	await := func(pattern string) {
		for buffer := make([]byte, 4096); !regexp.MustCompile(pattern).Match(shown); {
			size, err := outside.Read(buffer)
			if shown = append(shown, buffer[:size]...); err != nil {
				t.Fatalf("no %s (%v) in %q", pattern, err, shown[max(0, len(shown)-2000):])
			}
		}
	}
	await(`baleen on eth0 \(xdp\)`)
	beside := l.startCapture("--rule", "bad", "-c", "1")
	frame := udpTo(udpPort, "bad")
	l.drops(eth0, frame, 25)
	beside.want(frame, len(frame), "verdict=drop rule=bad")
	beside.ends(0, "1 packet written")
	await(`bad +drop +\S+ +\S+ +25 `)
	await(testbed.Client4.String() + ` +\S+ +100% `)
	await(`udp/9 `)
	_, err := outside.WriteString("q")
	l.ok(err)
	await(`\x1b\[\?1049l`)
	if l.ok(top.Wait()); settings() != before || l.sampling() {
		t.Error("the terminal or the sampler is not as it was")
	}

	var text []byte
	l.Server.Do(func() { text, err = l.command("top", "--interval", "100ms").Output() })
	if err != nil || !regexp.MustCompile(`^[^\x1b]*bad +drop +0 +0 +25\n[^\x1b]*$`).Match(text) {
		t.Errorf("off a terminal (%v):\n%s", err, text)
	}
}
