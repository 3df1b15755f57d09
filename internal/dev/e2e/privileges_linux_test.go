package e2e

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

const nobody = 65534

// asNobody returns a function that runs a command line as that user, with some capabilities.
func (l lab) asNobody() func(line string, capabilities ...uintptr) (output string, err error) {
	binary := l.write("baleen", l.read(l.command().Path))
	l.ok(errors.Join(os.Chmod(binary, 0o755), os.Chmod(filepath.Dir(l.dir), 0o755)))
	names := strings.NewReplacer("POLICY", l.policy(dropBad), "CAPTURE", l.capture(dns))
	return func(line string, capabilities ...uintptr) (output string, err error) {
		command := l.command(strings.Fields(names.Replace(line))...)
		command.Path = binary
		command.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}, AmbientCaps: capabilities}
		l.Server.Do(func() {
			var raw []byte
			raw, err = command.CombinedOutput()
			output = string(raw)
		})
		return output, err
	}
}

func TestLiveWithoutRoot(t *testing.T) {
	l := newLab(t)
	l.run(0, "apply", l.policy(dropBad), "-i", eth0)
	run := l.asNobody()
	for line, needsRoot := range map[string]bool{
		"check POLICY": false, "replay POLICY CAPTURE": false,
		"replay POLICY CAPTURE --engine kernel": true, "apply POLICY -i eth0": true, "status": true, "detach -i eth0": true,
		"serve POLICY -i eth0": true, "confirm": true,
	} {
		if output, err := run(line); (err != nil) != needsRoot || strings.Contains(output, "run as root") != needsRoot {
			t.Errorf("%s: %v\n%s", line, err, output)
		}
	}
}

func TestLiveWithThreeCapabilities(t *testing.T) {
	l := newLab(t)
	run, pins, state := l.asNobody(), filepath.Dir(l.pinDir), l.path("state")
	l.ok(errors.Join(os.Mkdir(state, 0o700), os.Chown(state, nobody, nobody), os.Chown(pins, nobody, nobody), os.Chmod(filepath.Dir(pins), 0o755)))
	if output, err := run("apply POLICY -i eth0", unix.CAP_BPF, unix.CAP_NET_ADMIN); err == nil || !strings.Contains(output, "with CAP_PERFMON\n") {
		t.Errorf("without CAP_PERFMON: %v\n%s", err, output)
	}
	for _, step := range [][2]string{
		{"apply POLICY -i eth0", "attached"}, {"apply POLICY -i eth0", "replaced"}, {"status", "eth0"}, {"top", "eth0"},
		{"capture --duration 1ms udp", "0 packets written"}, {"detach -i eth0", "detached"},
	} {
		if output, err := run(step[0], unix.CAP_BPF, unix.CAP_PERFMON, unix.CAP_NET_ADMIN); err != nil || !strings.Contains(output, step[1]) {
			t.Fatalf("%s: %v\n%s", step[0], err, output)
		}
	}
}
