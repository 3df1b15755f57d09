// Package hooks holds no Go code: it tests the example hooks.
package hooks

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"testing"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/guard/attack"
)

// Baleen tries again after the second of these.
const exitFinal, exitForNow = 65, 75

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func encode(t *testing.T, value any) []byte {
	t.Helper()
	data, err := json.Marshal(value)
	must(t, err)
	return data
}

func event(t *testing.T, kind attack.EventKind, a attack.Attack) []byte {
	return encode(t, map[string]any{"version": 1, "event": kind, "host": "edge-1", "attack": a})
}

// run returns what the hook printed.
func run(t *testing.T, hook string, input []byte, wantStatus int, env ...string) string {
	t.Helper()
	testbed.NeedTool(t, "/usr/bin/python3")
	command := exec.Command(hook)
	command.Stdin, command.Env = bytes.NewReader(input), append([]string{"PATH=" + os.Getenv("PATH")}, env...)
	output, err := command.CombinedOutput()
	if command.ProcessState.ExitCode() != wantStatus {
		t.Fatalf("%s: %v, want status %d\n%s", hook, err, wantStatus, output)
	}
	return string(output)
}
