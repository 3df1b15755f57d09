package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

// fenced returns the blocks of code in a language.
func fenced(language, markdown string) (blocks []string) {
	for _, block := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(markdown, -1) {
		blocks = append(blocks, block[1])
	}
	return blocks
}

// runApart gives a script a network, mounts and processes of its own, which all end with its shell.
func (s *shell) runApart(script string, tools ...string) string {
	pins := testbed.MountBPF(s.TB)
	for _, tool := range tools {
		testbed.NeedTool(s.TB, tool)
	}
	self, err := os.Executable()
	s.ok(err)
	s.ok(os.Symlink(self, s.path("baleen")))
	ctx, cancel := context.WithTimeout(s.Context(), patience)
	defer cancel()
	bash := exec.CommandContext(ctx, testbed.NeedTool(s.TB, "unshare"), "--net", "--mount", "--pid", "--mount-proc", "--kill-child",
		"bash", "-euo", "pipefail", "-c", "mount -t tmpfs tmpfs /run\n"+script)
	bash.Dir = testbed.Root(s.TB, ".")
	bash.Env = append(os.Environ(), asCommand+"=1", "PATH="+s.dir+":"+os.Getenv("PATH"), "TMPDIR="+s.dir,
		"BALEEN_PIN_DIR="+filepath.Join(pins, "baleen"), "BALEEN_STATE_DIR="+s.path("state"))
	output, err := bash.CombinedOutput()
	s.Logf("%s", output)
	s.ok(err)
	return string(output)
}

func TestTutorial(t *testing.T) {
	s, script := newShell(t), ""
	for _, section := range strings.Split(s.read(testbed.Root(t, "docs/tutorial.md")), "\n## ")[1:] {
		heading, _, _ := strings.Cut(section, "\n")
		script += fmt.Sprintf("echo '## %s'\n", heading) + strings.Join(fenced("sh", section), "")
	}
	output := s.runApart(script, "ip", "nsenter", "python3")
	for _, want := range []string{
		`## Replay a flood\n.* passed, [1-9]\d* dropped\n.*UDP flood.*KRILL.*## Build`,
		`## Learn\n.*KRILL.*## Diff`,
		`## Diff\n2000 packets: none changed\n.*pass > drop.*\^\^ \^\^.*## Monitor`,
		`## Monitor\n.* would-drop +[1-9].* passed, 0 dropped\n## Enforce`,
		`## Enforce\n.*500 packets: 500 passed, 0 dropped\n.* passed, [1-9]\d* dropped\n## Let the guard`,
		`## Let the guard do it\n.* guard .*attack .*## Clean up`,
	} {
		if !regexp.MustCompile("(?s)" + want).MatchString(output) {
			t.Errorf("the output does not match %s", want)
		}
	}
}
