package testbed

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// A recorder notes how a test would have ended first, and lets it go on.
type recorder struct {
	testing.TB
	ending string
}

func (r *recorder) end(how, format string, args ...any) {
	if r.ending == "" {
		r.ending = how + ": " + fmt.Sprintf(format, args...)
	}
}

func (r *recorder) Skipf(format string, args ...any)  { r.end("skip", format, args...) }
func (r *recorder) Fatalf(format string, args ...any) { r.end("fail", format, args...) }

func TestOnlyStrictModeFailsForAMissingTool(t *testing.T) {
	t.Setenv("CI", "true")
	for strict, want := range map[string]string{"": "skip", "0": "skip", "1": "fail"} {
		t.Setenv(StrictVariable, strict)
		r := &recorder{TB: t}
		NeedTool(r, "no-such-tool")
		if r.ending != want+": needs the program no-such-tool on the PATH" {
			t.Errorf("%s=%s: %s", StrictVariable, strict, r.ending)
		}
	}
}

func TestDataIsWhereTheVariableSays(t *testing.T) {
	folder := t.TempDir()
	must(t, os.Mkdir(filepath.Join(folder, "captures"), 0o700))
	t.Setenv(StrictVariable, "")
	t.Setenv(dataVariable, folder)
	r := &recorder{TB: t}
	if got := Data(r, "captures"); got != filepath.Join(folder, "captures") || r.ending != "" {
		t.Errorf("got %s; %s", got, r.ending)
	}
	if absent := Data(r, "regex"); !strings.HasPrefix(r.ending, "skip: needs the public test data in "+absent) {
		t.Errorf("the skip does not say where it looked: %q", r.ending)
	}

	t.Setenv(dataVariable, "examples")
	if got := Data(t, "c"); got != Root(t, "examples/c") {
		t.Errorf("a relative folder led to %s", got)
	}
}
