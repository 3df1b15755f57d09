package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

// Package control has the many cases of these promises, on a model of the kernel. Here each meets the real one.

func (l lab) rename(from, to string) {
	l.Helper()
	link := l.Server.Link(from)
	l.ok(l.Server.Netlink.LinkSetDown(link))
	l.ok(l.Server.Netlink.LinkSetName(link, to))
	l.ok(l.Server.Netlink.LinkSetUp(link))
}

// awaitUpkeep returns once the daemon has looked at the interfaces again.
func (s served) awaitUpkeep() {
	s.Helper()
	s.reload()
	if got := s.health(); got != "200 ok" {
		s.Fatalf("health: %s", got)
	}
}

func TestAltNameMeansTheSameInterface(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	l.ok(l.Server.Netlink.LinkAddAltName(l.Server.Link(eth0), "uplink"))
	policy := l.write("a.yaml", dropPort(1))
	s := l.serve(policy, "-i", eth0)
	l.run(1, "apply", policy, "-i", "uplink", "--monitor").says("add --force")
	l.blocks(1)
	l.run(0, "detach", "-i", "uplink").prints("uplink: detached\n")
	s.awaitUpkeep()
	l.blocks(0)
}

func TestUnconfirmedPolicyGoesBackAfterARename(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	l.run(0, "apply", l.write("a.yaml", dropPort(1)), "-i", eth0)
	l.applyApart(l.write("a.yaml", dropPort(2)), "2s")
	l.rename(eth0, "wan")
	l.awaitDecision()
	l.rename("wan", eth0)
	l.blocks(1)
}

func TestUnconfirmedPolicyGoesBackWhileTheDaemonHangs(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	s := l.serve(l.write("a.yaml", dropPort(1)), "-i", eth0)
	l.applyApart(l.write("b.yaml", dropPort(2)), "2s")
	l.ok(s.process.Process.Signal(syscall.SIGSTOP))
	probe := testbed.Layers{}.UDP(1, nil)
	unconfirmed := l.programID(eth0)
	l.eventually("the old policy is back", func() bool { return l.programID(eth0) != unconfirmed || l.drops(eth0, probe, 1) })
	l.blocks(1)
	l.ok(s.process.Process.Signal(syscall.SIGCONT))
	l.awaitDecision()
	s.awaitUpkeep()
	l.blocks(1)
}

func TestCommandsGoOnWhileAReloadHangs(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	l.write("list", "0.0.0.0/0\n")
	s := l.serve(l.write("a.yaml", fmt.Sprintf(listPolicy, "list", 1)), "-i", eth0)
	l.ok(os.Remove(l.path("list")))
	l.ok(syscall.Mkfifo(l.path("list"), 0o600))
	l.ok(s.process.Process.Signal(syscall.SIGHUP))
	l.receive(s.notices, "RELOADING=1")
	l.run(0, "apply", l.write("b.yaml", dropPort(2)), "-i", eth0).says()
	s.logs(`"cause":"command"`)
	l.blocks(2)
}

func TestUnrecordedDetachIsNotUndone(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	l.useSmallDisk()
	l.run(0, "apply", l.write("a.yaml", dropPort(1)), "-i", eth0)
	if os.WriteFile(l.path("state/ballast"), make([]byte, 1<<20), 0o600) == nil {
		t.Fatal("the disk is not full")
	}
	l.run(0, "detach", "-i", eth0).says("not recorded")
	l.serve().awaitUpkeep()
	l.blocks(0)
}

func TestServeWithAMistypedPolicyLeavesADetachedOneOff(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	l.run(0, "apply", l.write("a.yaml", dropPort(1)), "-i", eth0)
	l.run(0, "detach", "-i", eth0)
	l.run(1, "serve", l.path("b.yaml"), "-i", eth0, "--listen", "off")
	l.run(2, "serve", l.write("b.yaml", "rules: ["), "-i", eth0, "--listen", "off")
	l.blocks(0)
}

func TestServeLeavesAnUnchangedFilterAlone(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	policy := l.write("a.yaml", dropPort(1))
	l.run(0, "apply", policy, "-i", eth0)
	first := l.programID(eth0)
	for _, args := range [][]string{nil, {policy, "-i", eth0}, {policy, "-i", eth0}} {
		l.serve(args...).kill()
		if got := l.programID(eth0); got != first {
			t.Errorf("serve %q replaced program %d with %d", args, first, got)
		}
	}
}

func TestWatchedChangeHasAWayBack(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	policy := l.write("a.yaml", dropPort(1))
	s := l.serve(policy, "-i", eth0, "--watch")
	l.write("a.yaml", dropPort(2))
	s.logs(`"applied"`)
	l.Server.Do(func() {
		output, err := l.command("apply", policy, "-i", eth0, "--confirm", "1h").CombinedOutput()
		if err == nil || !strings.Contains(string(output), "no way back") {
			t.Errorf("%v\n%s", err, output)
		}
	})
	s.kill()

	s = l.serve(policy, "-i", eth0, "--watch", "--confirm", "1")
	l.write("a.yaml", dropPort(3))
	s.logs(`"applied"`)
	l.awaitDecision()
	l.blocks(2)
}

func TestSetAddWarnsOfWhatItCutsOff(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	l.run(0, "apply", l.setsPolicy("src net @blocked"), "-i", eth0)
	l.run(0, "set", "add", "blocked", "198.51.100.200").says()
	l.run(0, "set", "add", "blocked", "0.0.0.0/0").says("every IPv4 address", "203.0.113.0/24")
}

func TestCrashAndBadPolicyEndDifferently(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	l.run(2, "serve", l.write("a.yaml", "rules: ["), "-i", eth0, "--listen", "off")
	s := l.serve()
	go func() {
		for range s.log { //nolint:revive // the stacks must not fill the pipe
		}
	}()
	l.ok(s.process.Process.Signal(syscall.SIGQUIT)) // Go ends as it does after a panic
	var exit *exec.ExitError
	if err := s.process.Wait(); !errors.As(err, &exit) || exit.ExitCode() != -1 {
		t.Errorf("the crash ended with %v, want a signal", err)
	}
}

// BenchmarkIdleDaemon reports the share of a core that `serve` takes beside a policy of 10,000 rules.
func BenchmarkIdleDaemon(b *testing.B) {
	l := newLab(b)
	rules := make([]string, 10_000)
	for i := range rules {
		rules[i] = fmt.Sprintf("name: r%d, match: src host 10.0.%d.%d and udp dst port %d, action: drop", i, i/256, i%256, 1+i)
	}
	s := l.serve(l.policy(rules...), "-i", eth0, "--watch")
	before := s.busy()
	for b.Loop() {
		time.Sleep(time.Second)
	}
	b.ReportMetric(100*float64(s.busy()-before)/float64(b.Elapsed()), "%core")
}

func (s served) busy() time.Duration {
	var now unix.Timespec
	s.ok(unix.ClockGettime(processClock(s.process.Process.Pid), &now))
	return time.Duration(now.Nano())
}

// processClock is the clock of a process's time on the processors, as clock_getcpuclockid(3) gives it.
func processClock(pid int) int32 {
	const scheduled = 2
	return int32(^pid<<3 | scheduled)
}
