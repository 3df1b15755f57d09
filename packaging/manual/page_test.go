package main

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/baleen-xdp/baleen/internal/cli"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

// render fails on any warning of groff.
func render(t *testing.T, page string) string {
	t.Helper()
	var warnings strings.Builder
	groff := exec.Command(testbed.NeedTool(t, "groff"), "-man", "-ww", "-k", "-Tutf8", "-P-cbou", "-rLL=1000n")
	groff.Stdin, groff.Stderr = strings.NewReader(page), &warnings
	text, err := groff.Output()
	if err != nil || warnings.Len() > 0 {
		t.Fatalf("groff: %v\n%s", err, &warnings)
	}
	return string(text)
}

func TestPageHasEveryCommandAndFlag(t *testing.T) {
	text := render(t, manual(cli.Commands()))
	for queue := cli.Commands().Commands(); len(queue) > 0; queue = queue[1:] {
		command := queue[0]
		if !command.IsAvailableCommand() {
			continue
		}
		queue = append(queue, command.Commands()...)
		_, section, found := strings.Cut(text, "\n   "+command.CommandPath())
		if !found {
			t.Errorf("no section for %s", command.CommandPath())
		}
		section, _, _ = strings.Cut(section, "\n   baleen ")
		command.Flags().VisitAll(func(flag *pflag.Flag) {
			if !flag.Hidden && !strings.Contains(section, "--"+flag.Name) {
				t.Errorf("%s lacks --%s", command.CommandPath(), flag.Name)
			}
		})
	}
}

func TestPunctuationStaysText(t *testing.T) {
	lines := []string{`.so 'a' "b"`, `'/^\xff-~/'`, ".SH `c`."}
	root := &cobra.Command{Use: "baleen", Short: "Root"}
	root.AddCommand(&cobra.Command{Use: "odd", Long: strings.Join(lines, "\n"), Run: func(*cobra.Command, []string) {}})
	text := render(t, manual(root))
	for _, line := range lines {
		if !strings.Contains(text, line) {
			t.Errorf("%s is not in:\n%s", line, text)
		}
	}
}

func TestBashTakesItsCompletion(t *testing.T) {
	dir := t.TempDir()
	if err := write(dir); err != nil {
		t.Fatal(err)
	}
	out, err := exec.Command(testbed.NeedTool(t, "bash"), "-c", `. "$0" && complete -p baleen`, filepath.Join(dir, "baleen.bash")).CombinedOutput()
	if err != nil || !strings.Contains(string(out), "-F __start_baleen") {
		t.Errorf("%v: %s", err, out)
	}
}
