package compiler

import (
	"testing"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/compiler/lower"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
)

// InstructionsOf returns the estimate of a policy's eBPF, and its real length, each less that of an empty policy.
func InstructionsOf(t *testing.T, p *policy.Policy) (estimate, actual int) {
	for sign, p := range map[int]*policy.Policy{1: p, -1: {}} {
		lowered, _, err := lower.Policy(t.Context(), p)
		if err != nil {
			t.Fatal(err)
		}
		program, err := Policy(t.Context(), p)
		if err != nil {
			t.Fatal(err)
		}
		spec, err := program.XDP(t.Context(), Live)
		if err != nil {
			t.Fatal(err)
		}
		estimate, actual = estimate+sign*leastInstructions(lowered), actual+sign*len(spec.Programs[bpfasm.ProgramName].Instructions)
	}
	t.Logf("estimated %d of %d", estimate, actual)
	return estimate, actual
}
