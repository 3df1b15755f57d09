package testbed

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
)

const (
	// StrictVariable is set to 1 to turn every skip for a missing prerequisite into a failure.
	StrictVariable = "BALEEN_STRICT"
	// dataVariable names the folder of the public test data.
	dataVariable = "BALEEN_TEST_DATA"

	// shortDivisor is how many times fewer rounds a property test does under -short.
	shortDivisor = 10
)

// slowTools take seconds to start or to run, so the tests that use them are left out under -short.
var slowTools = []string{"chromium", "clang", "etcd", "etcdctl", "gcc", "go", "prometheus", "promtool", "qemu-system-x86_64"}

// Strict reports whether a skipped test counts as a failure.
func Strict() bool { return os.Getenv(StrictVariable) == "1" }

// Missing ends a test that lacks a prerequisite, which the arguments name. The test skips, or fails in strict mode.
func Missing(t testing.TB, format string, args ...any) {
	t.Helper()
	if Strict() {
		t.Fatalf("needs "+format, args...)
	}
	t.Skipf("needs "+format, args...)
}

// Slow skips a test under -short. That is no failure in strict mode, since the caller asked for it.
func Slow(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("needs a run without -short")
	}
}

// Rounds returns how many rounds a property test should do: all of them, or a fraction under -short and under emulation.
func Rounds(all int) int {
	if testing.Short() || InVM() {
		return max(all/shortDivisor, 1)
	}
	return all
}

// NeedRoot ends a test that does not run as root. Under -short it skips the test for root too.
func NeedRoot(t testing.TB) {
	t.Helper()
	Slow(t)
	if os.Geteuid() != 0 {
		Missing(t, "root")
	}
}

// NeedTool returns the path of a program. It ends the test if the program is not installed, or is too slow for -short.
func NeedTool(t testing.TB, name string) string {
	t.Helper()
	if slices.Contains(slowTools, name) {
		Slow(t)
	}
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, "the program %s on the PATH", name)
	}
	return path
}

// Data returns the absolute path of a file or folder of the public test data, and ends the test if it is not there.
// CONTRIBUTING.md lists the data sets. A relative BALEEN_TEST_DATA starts at the top of the repository.
func Data(t testing.TB, path string) string {
	t.Helper()
	folder := cmp.Or(os.Getenv(dataVariable), filepath.Join("..", "shared", "data"))
	if !filepath.IsAbs(folder) {
		folder = Root(t, folder)
	}
	full := filepath.Join(folder, path)
	if _, err := os.Stat(full); err != nil {
		Missing(t, "the public test data in %s (%s names its folder; see CONTRIBUTING.md)", full, dataVariable)
	}
	return full
}
