package filter_test

import (
	"os/exec"
	"strings"
	"testing"
)

// TestReachesNoHeavyLibrary keeps a program that only matches packets from linking the machinery of policies.
func TestReachesNoHeavyLibrary(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()
	if err != nil {
		t.Fatal(err)
	}
	for path := range strings.FieldsSeq(string(out)) {
		if strings.Contains(path, "yaml") || strings.HasPrefix(path, "github.com/cilium/") {
			t.Errorf("package filter reaches %s", path)
		}
	}
}
