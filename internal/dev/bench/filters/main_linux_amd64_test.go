package main

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

func TestAllEnginesAgree(t *testing.T) {
	testbed.NeedRoot(t)
	testbed.NeedTool(t, "gcc")
	rows, err := plan{hosts: []int{paperSize}, fields: []int{len(fieldTests)}, frames: 500, rounds: 1, kernelFrames: 1}.run(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	for _, r := range rows {
		if slices.Min(r.want) != 0 || slices.Max(r.want) == 0 {
			t.Errorf("%s: the frames do not both hit and miss", r)
		}
	}
	if report := markdown(rows); !strings.Contains(report, "| libpcap / JIT |") || strings.Contains(report, "| |") {
		t.Errorf("the report has gaps:\n%s", report)
	}
	dir := t.TempDir()
	if err := draw(rows, dir); err != nil {
		t.Fatal(err)
	}
	if files, err := os.ReadDir(dir); err != nil || len(files) != len(figures) {
		t.Errorf("drew %v (%v)", files, err)
	}
}
