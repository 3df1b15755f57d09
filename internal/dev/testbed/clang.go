package testbed

import (
	"os/exec"
	"path/filepath"
	"testing"
)

// CompileBPF builds a C file for eBPF with clang. A warning is an error.
func CompileBPF(t testing.TB, source, object string, flags ...string) {
	t.Helper()
	args := []string{"-O2", "-g", "-target", "bpf", "-Wall", "-Wextra", "-Werror", "-c", source, "-o", object}
	// Debian keeps asm/types.h in a folder for each machine, in which clang does not look for this target.
	folders, _ := filepath.Glob("/usr/include/*-linux-gnu*")
	for _, folder := range folders {
		args = append(args, "-idirafter", folder)
	}
	if output, err := exec.Command(NeedTool(t, "clang"), append(args, flags...)...).CombinedOutput(); err != nil {
		t.Fatalf("clang: %v\n%s", err, output)
	}
}
