package cli

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/baleen-xdp/baleen/internal/testbed"
)

// The tutorial runs with a network, mounts and processes of its own, which all end with its shell.
func TestTutorial(t *testing.T) {
	s, pins := newShell(t), testbed.MountBPF(t)
	for _, tool := range []string{"ip", "nsenter", "python3"} {
		testbed.NeedTool(t, tool)
	}
	self, err := os.Executable()
	s.ok(err)
	s.ok(os.Symlink(self, s.path("baleen")))

	script := "mount -t tmpfs tmpfs /run\n"
	for _, section := range strings.Split(s.read(testbed.Root(t, "docs/tutorial.md")), "\n## ")[1:] {
		heading, _, _ := strings.Cut(section, "\n")
		script += fmt.Sprintf("echo '## %s'\n", heading)
		for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(section, -1) {
			script += block[1]
		}
	}
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	bash := exec.CommandContext(ctx, testbed.NeedTool(t, "unshare"), "--net", "--mount", "--pid", "--mount-proc", "--kill-child", "bash", "-euo", "pipefail", "-c", script)
	bash.Dir = testbed.Root(t, ".")
	bash.Env = append(os.Environ(), asCommand+"=1", "PATH="+s.dir+":"+os.Getenv("PATH"), "TMPDIR="+s.dir,
		"BALEEN_PIN_DIR="+filepath.Join(pins, "baleen"), "BALEEN_STATE_DIR="+s.path("state"))
	output, err := bash.CombinedOutput()
	t.Logf("%s", output)
	s.ok(err)

	for _, want := range []string{
		`## Learn\n.*KRILL.*## Diff`,
		`## Diff\n2000 packets: none changed\n.*pass > drop.*\^\^ \^\^.*## Monitor`,
		`## Monitor\n.* would-drop +[1-9].* passed, 0 dropped\n## Enforce`,
		`## Enforce\n.*500 packets: 500 passed, 0 dropped\n.* passed, [1-9]\d* dropped\n## Clean up`,
	} {
		if !regexp.MustCompile("(?s)" + want).Match(output) {
			t.Errorf("the output does not match %s", want)
		}
	}
}
