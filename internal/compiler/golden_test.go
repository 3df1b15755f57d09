package compiler_test

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/compiler"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
)

var update = flag.Bool("update", false, "rewrite the golden files")

// shownLines is the most that a golden file shows of the IR, or of one function. Both start with the path of the
// commonest frames. The rest is mostly the general dissector, which a size and a checksum cover.
const shownLines = 120

// TestGolden makes every change in generated code show as a change in testdata/golden.
func TestGolden(t *testing.T) {
	for _, c := range []struct {
		name string
		hook compiler.HookName
		// shown lists the functions to show besides the main one, by the start of their names.
		shown []string
	}{
		{"sets", compiler.AtXDP, []string{"added", "sample"}},
		{"classifier", compiler.AtXDPFrags, []string{"classify"}},
		{"regex", compiler.AtXDP, []string{"tuned", "direct_database"}},
		{"limit", compiler.AtTC, []string{"banned", "exceeds", "impose"}},
		{"cookies", compiler.AtXDP, []string{"cookie_offer4", "cookie_reply4"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			path := filepath.Join("testdata", "golden", c.name)
			got := fmt.Sprintf("An excerpt of: baleen compile --policy %s.yaml --hook %s\n\n", c.name, c.hook) +
				excerpt("IR", listed(t, path+".yaml", c.hook, compiler.IR), shownLines) + "\n" +
				excerptEBPF(listed(t, path+".yaml", c.hook, compiler.EBPF), append(c.shown, bpfasm.ProgramName))
			matchesGolden(t, path+".txt", got)
		})
	}
}

func listed(t *testing.T, path string, hook compiler.HookName, form compiler.Form) []string {
	t.Helper()
	p, err := policy.Load(t.Context(), path, policy.Options{})
	if err != nil {
		t.Fatal(err)
	}
	listing, err := compiler.ListPolicy(t.Context(), p, hook, compiler.View{Forms: []compiler.Form{form}})
	if err != nil {
		t.Fatal(err)
	}
	return slices.Collect(strings.Lines(listing.Text))
}

func excerpt(title string, lines []string, shown int) string {
	sum := sha256.Sum256([]byte(strings.Join(lines, "")))
	text := fmt.Sprintf("%s: %d lines, checksum %x\n", title, len(lines), sum[:8]) + strings.Join(lines[:min(shown, len(lines))], "")
	if 0 < shown && shown < len(lines) {
		text += "\t...\n"
	}
	return text
}

var instructionNumber = regexp.MustCompile(`^\s*\d+: `)

// excerptEBPF leaves out the numbers of instructions, so that one more instruction does not change every later line.
func excerptEBPF(lines, shown []string) (text string) {
	for len(lines) > 0 {
		name, isFunction := strings.CutSuffix(lines[0], ":\n")
		if !isFunction {
			text, lines = text+lines[0], lines[1:]
			continue
		}
		var body []string
		for lines = lines[1:]; len(lines) > 0 && instructionNumber.MatchString(lines[0]); lines = lines[1:] {
			body = append(body, "\t"+strings.TrimSpace(instructionNumber.ReplaceAllString(lines[0], ""))+"\n")
		}
		count := 0
		if slices.ContainsFunc(shown, func(start string) bool { return strings.HasPrefix(name, start) }) {
			count = shownLines
		}
		text += excerpt(name, body, count)
	}
	return text
}

func matchesGolden(t *testing.T, path, got string) {
	t.Helper()
	if *update {
		if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if got != string(want) {
		t.Errorf("the generated code differs from %s. To see how, run `go test ./internal/compiler -run Golden -update`, and then `git diff`", path)
	}
}
