package main

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
)

func TestReport(t *testing.T) {
	const a, b = module + "a", module + "b"
	var events bytes.Buffer
	for _, e := range []event{
		{"build-output", "", "", "c/c.go:1:1: syntax error\n"},
		{"output", a, "TestPasses", "=== RUN   TestPasses\n"},
		{"output", a, "TestPasses", "    a_test.go:5: chatter\n"},
		{"output", b, "TestFails", "=== RUN   TestFails\n"},
		{"output", b, "TestFails", "    b_test.go:5: got 1\n"},
		{"pass", a, "TestPasses", ""},
		{"output", a, "TestKernel/xdp", "    a_test.go:8: BALEEN_SEED=1\n"},
		{"output", a, "TestKernel/xdp", "    a_test.go:9: needs root\n"},
		{"output", a, "TestKernel/xdp", "--- SKIP: TestKernel/xdp (0.00s)\n"},
		{"skip", a, "TestKernel/xdp", ""},
		{"skip", a, "TestSilent", ""},
		{"output", a, "", "PASS\n"},
		{"output", a, "", "ok  \ta\t0.1s\n"},
		{"pass", a, "", ""},
		{"output", b, "TestFails", "--- FAIL: TestFails (0.00s)\n"},
		{"fail", b, "TestFails", ""},
		{"output", b, "TestAttach", "    b_test.go:9: needs root\n"},
		{"skip", b, "TestAttach", ""},
		{"output", b, "TestHangs", "panic: test timed out\n"},
		{"output", b, "", "FAIL\tb\t9.0s\n"},
		{"fail", b, "", ""},
		{"output", "d", "", "?   \td\t[no test files]\n"},
		{"skip", "d", "", ""},
	} {
		if err := json.NewEncoder(&events).Encode(e); err != nil {
			t.Fatal(err)
		}
	}

	var out strings.Builder
	skipped, err := report(&events, &out)
	if err != nil {
		t.Fatal(err)
	}
	wantOut := "c/c.go:1:1: syntax error\nok  \ta\t0.1s\n" +
		"    b_test.go:5: got 1\n--- FAIL: TestFails (0.00s)\npanic: test timed out\nFAIL\tb\t9.0s\n?   \td\t[no test files]\n"
	if out.String() != wantOut {
		t.Errorf("printed:\n%s\nwant:\n%s", &out, wantOut)
	}
	wantSkips := "gives no reason\n    a: TestSilent\nneeds root\n    a: TestKernel/xdp\n    b: TestAttach\n"
	if skipped.String() != wantSkips {
		t.Errorf("skipped:\n%s\nwant:\n%s", skipped, wantSkips)
	}
}
