package compiler

import (
	"slices"
	"testing"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
)

// An ordinary frame can have a tag at TC and not at XDP, so the two meet these lists in different orders.
func TestListsHaveOneOrderOnEveryHook(t *testing.T) {
	p, err := policy.Parse(t.Context(), "p.yaml", []byte(`version: 1
patterns: {tagged: ['1:/aaaa/', '2:/bbbb/']}
rules:
  - {name: a, match: vlan and payload ~ @tagged, action: drop}
  - {name: b, match: payload ~ /cccc/, action: drop}
`), policy.Options{})
	if err != nil {
		t.Fatal(err)
	}
	program, err := Policy(t.Context(), p)
	if err != nil {
		t.Fatal(err)
	}
	code, err := program.codeFor(t.Context(), bpfasm.TC)
	if err != nil {
		t.Fatal(err)
	}
	if want := program.code.Func().DatabaseNames; len(want) != 2 || !slices.Equal(code.Func().DatabaseNames, want) {
		t.Errorf("TC has %q, and XDP %q", code.Func().DatabaseNames, want)
	}
}
