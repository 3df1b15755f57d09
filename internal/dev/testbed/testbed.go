// Package testbed gives tests frames, private networks and an old kernel. It imports no other package of Baleen.
package testbed

import (
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
)

const defaultSeed = 1

// Missing skips a test whose needs are not met. Under CI=true it fails the test, since a skip there goes unseen.
func Missing(t testing.TB, format string, args ...any) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf(format, args...)
	}
	t.Skipf(format, args...)
}

// NeedRoot ends a test that does not run as root.
func NeedRoot(t testing.TB) {
	t.Helper()
	if os.Geteuid() != 0 {
		Missing(t, "this test needs root")
	}
}

// NeedTool returns the path of a program, and ends the test if it is not installed.
func NeedTool(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, "this test needs %s, which scripts/test installs", name)
	}
	return path
}

// Root returns the absolute path of a file or folder of the repository.
func Root(t testing.TB, path string) string {
	t.Helper()
	dir, err := os.Getwd()
	if err != nil {
		t.Fatal(err)
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return filepath.Join(dir, path)
		}
	}
	t.Fatal("no go.mod above the working directory")
	return ""
}

// Shared returns the absolute path of public test data, which lives in the folder "shared" beside the repository.
func Shared(t testing.TB, path string) string {
	t.Helper()
	full := Root(t, filepath.Join("..", "shared", path))
	if _, err := os.Stat(full); err != nil {
		Missing(t, "this test needs public data: %v", err)
	}
	return full
}

// Rand returns a generator with a fixed seed, or that of BALEEN_SEED, and logs the seed.
func Rand(t testing.TB) *rand.Rand {
	t.Helper()
	seed := uint64(defaultSeed)
	if text := os.Getenv("BALEEN_SEED"); text != "" {
		var err error
		if seed, err = strconv.ParseUint(text, 10, 64); err != nil {
			t.Fatalf("BALEEN_SEED: %v", err)
		}
	}
	t.Logf("BALEEN_SEED=%d", seed)
	return rand.New(rand.NewPCG(seed, 0))
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
