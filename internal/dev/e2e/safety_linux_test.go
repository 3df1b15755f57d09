package e2e

import (
	"io"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/baleen-xdp/baleen/internal/cli"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

// applyApart runs in a session that then ends, like that of a terminal that is gone.
func (l lab) applyApart(policy, wait string) {
	l.Helper()
	command := l.command("apply", policy, "-i", eth0, "--confirm", wait)
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	l.Server.Do(func() {
		if output, err := command.CombinedOutput(); err != nil || !strings.Contains(string(output), "baleen confirm") {
			l.Fatalf("%v\n%s", err, output)
		}
	})
}

func (l lab) awaitDecision() {
	l.eventually("nothing waits", func() bool { return !strings.Contains(l.read(l.record()), "pending") })
}

func (l lab) record() string {
	l.Helper()
	records, _ := filepath.Glob(l.path("state/format-1/*/record.json"))
	if len(records) != 1 {
		l.Fatalf("records: %v", records)
	}
	return records[0]
}

func TestConfirm(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"alone", "daemon"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			l := newLab(t)
			if mode == "daemon" {
				l.serve()
			}
			l.applyApart(l.write("a.yaml", dropPort(1)), "1s")
			l.awaitDecision()
			l.blocks(0)
			l.run(1, "confirm").says("no policy waits")

			l.applyApart(l.write("a.yaml", dropPort(2)), "1h")
			l.blocks(2)
			if status := l.run(0, "status").stdout; !strings.Contains(status, "eth0: taken back in") {
				t.Errorf("status:\n%s", status)
			}
			l.run(0, "confirm").prints("eth0: confirmed\n")

			l.applyApart(l.write("a.yaml", dropPort(3)), "1h")
			l.applyApart(l.write("a.yaml", dropPort(4)), "1s")
			l.awaitDecision()
			l.blocks(2)
		})
	}
	newShell(t).run(2, "apply", "a.yaml", "-i", eth0, "--confirm", "0s").says("from 1s to 24h")
}

func TestRebootTakesBackWhatWasNotConfirmed(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	policy := l.write("a.yaml", dropPort(1))
	l.serve(policy, "-i", eth0).kill()
	l.applyApart(l.write("a.yaml", dropPort(2)), "1h")
	l.reboot()
	earlierBoot := regexp.MustCompile(`"boot": "[^"]*"`).ReplaceAllString(l.read(l.record()), `"boot": "earlier"`)
	l.ok(os.Rename(l.write("record", earlierBoot), l.record()))
	s := l.serve(policy, "-i", eth0)
	l.blocks(1) // though the daemon's own file holds the other
	s.reload()
	l.blocks(2)
}

func TestMonitorOnly(t *testing.T) {
	l := newLab(t)
	policy := l.write("a.yaml", "version: 1\ndefault: drop\nrules:\n"+
		"  - {name: ssh, match: tcp dst port 22, action: pass}\n"+
		"  - {name: syn, match: tcp dst port 80, action: syncookie}\n"+
		"  - {name: one, match: udp dst port 1, action: drop, ban: {for: 1h, scope: source}}\n")
	l.run(0, "apply", policy, "-i", eth0, "--monitor").prints("eth0: attached (xdp), to monitor only\n")
	frames := testbed.Layers{}
	for _, frame := range [][]byte{frames.TCP(22, 2, nil), frames.UDP(2, nil), frames.UDP(2, nil)[:20], frames.UDP(1, nil)} {
		if l.drops(eth0, frame, 1) {
			t.Errorf("dropped %x", frame)
		}
	}
	status := strings.Join(strings.Fields(l.run(0, "status").stdout), " ")
	for _, want := range []string{"(monitor only)", "ssh pass 1", "syn would-syncookie", "one would-drop 1", "default would-drop 1",
		"malformed would-drop 1", "(monitor) pass 3", "passed, 0 dropped"} {
		if !strings.Contains(status, want) {
			t.Errorf("want %q in: %s", want, status)
		}
	}
	l.run(0, "apply", policy, "-i", eth0, "--monitor")
	l.run(0, "apply", policy, "-i", eth0)
	if l.drops(eth0, frames.TCP(22, 2, nil), 1) {
		t.Error("a ban from the trial came into force")
	}
	l.run(0, "apply", l.write("b.yaml", dropPort(1)), "-i", eth0)
	l.run(1, "apply", policy, "-i", eth0, "--monitor").says("add --force")
	l.blocks(1)
	l.run(0, "apply", policy, "-i", eth0, "--monitor", "--force")
	l.blocks(0)
}

func TestApplyWarnsOfItsOwnSSH(t *testing.T) {
	const cut, noNew = "cuts off the SSH connection", "cannot make another"
	l := newLab(t)
	l.Connect(eth1)
	connection := func(client, server netip.Addr) string { return client.String() + " 50000 " + server.String() + " 2222" }
	v4, v6 := connection(testbed.Client4, testbed.Server4), connection(testbed.Client6, testbed.Server6)
	for _, c := range []struct{ connection, match, iface, want string }{
		{v4, "src host " + testbed.Client4.String(), eth0, cut},
		{v6, "ip6 and tcp dst port 2222", eth0, cut},
		{v4, "tcp dst port 2222 and tcp[tcpflags] = tcp-syn", eth0, noNew},
		{v4, "ip6 or tcp dst port 2223", eth0, ""},
		{v4, "tcp dst port 2222", eth1, ""},
		{"not an address 1", "tcp dst port 2222", eth0, ""},
	} {
		var stderr strings.Builder
		env := l.env(io.Discard, &stderr)
		getenv := env.Getenv
		env.Getenv = func(name string) string {
			return getenv(name) + map[string]string{"SSH_CONNECTION": c.connection}[name]
		}
		l.Server.Do(func() {
			code := cli.Run(env, []string{"apply", l.policy("name: r, action: drop, match: '" + c.match + "'"), "-i", c.iface})
			if got := stderr.String(); code != 0 || !strings.Contains(got, c.want) || c.want == "" && strings.Contains(got, "SSH connection") {
				t.Errorf("%+v: exit %d\n%s", c, code, got)
			}
		})
	}

	// As under sudo, only the parent has the variable.
	apply := l.command("apply", l.policy("name: r, action: drop, match: tcp"), "-i", eth0)
	parent := exec.Command("sh", append([]string{"-c", `env -u SSH_CONNECTION SUDO_USER=someone "$@"; exit $?`, "sh"}, apply.Args...)...)
	parent.Env = append(apply.Environ(), "SSH_CONNECTION="+v4)
	l.Server.Do(func() {
		if output, err := parent.CombinedOutput(); err != nil || !strings.Contains(string(output), cut) {
			t.Errorf("%v\n%s", err, output)
		}
	})
}

// useSmallDisk puts the state folder in memory.
func (l lab) useSmallDisk() {
	l.ok(os.Mkdir(l.path("state"), 0o700))
	l.ok(unix.Mount("tmpfs", l.path("state"), "tmpfs", 0, "size=64k"))
	l.Cleanup(func() { l.ok(unix.Unmount(l.path("state"), unix.MNT_DETACH)) })
}

func TestFullDisk(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	l.useSmallDisk()
	l.run(0, "apply", l.write("a.yaml", dropPort(1)), "-i", eth0).says()
	if os.WriteFile(l.path("state/ballast"), make([]byte, 1<<20), 0o600) == nil {
		t.Fatal("the disk is not full")
	}
	l.run(0, "apply", l.write("a.yaml", dropPort(2)), "-i", eth0).says("in force but not recorded", "no space left")
	l.blocks(2)

	s := l.serve()
	l.blocks(2) // which is newer than the record
	l.run(0, "apply", l.write("a.yaml", dropPort(3)), "-i", eth0).says("not recorded")
	guarded := l.command("apply", l.write("a.yaml", dropPort(4)), "-i", eth0, "--confirm", "1h")
	l.Server.Do(func() {
		if output, err := guarded.CombinedOutput(); err == nil || !strings.Contains(string(output), "nothing was changed") {
			t.Errorf("%v\n%s", err, output)
		}
	})
	l.ok(os.Remove(l.path("state/ballast")))
	s.logs("up to date again")
	s.kill()
	l.reboot()
	l.serve()
	l.blocks(3)
}

func TestDamagedOrLaterStateStopsNoApply(t *testing.T) {
	l := newLab(t)
	policy := l.write("a.yaml", dropPort(1))
	l.run(0, "apply", policy, "-i", eth0)
	l.ok(filepath.Walk(l.path("state"), func(path string, info os.FileInfo, err error) error {
		if err == nil && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		return err
	}))
	l.ok(os.Truncate(l.record(), 10))
	l.run(0, "apply", policy, "-i", eth0).says("is damaged")
	l.run(0, "apply", policy, "-i", eth0).says()
	l.ok(os.Mkdir(l.path("state/format-2"), 0o700))
	l.run(0, "apply", l.write("a.yaml", dropPort(2)), "-i", eth0).says("format-2")
	l.blocks(2)
}
