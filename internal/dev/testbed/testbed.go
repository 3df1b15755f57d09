// Package testbed gives tests frames, private networks and an old kernel. It imports no other package of Baleen.
package testbed

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"testing"
)

const defaultSeed = 1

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
