package rexdb

import (
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

// fallsIntoLoop returns an instruction, other than a jump, that closes a loop. Linux 6.1 refuses that,
// and clang lays out some loops so. The search goes in the verifier's order.
func fallsIntoLoop(program asm.Instructions) (fault *asm.Instruction) {
	at, starts := map[int]*asm.Instruction{}, []int{}
	for it := program.Iterate(); it.Next(); {
		if at[int(it.Offset)] = it.Ins; it.Ins.Symbol() != "" {
			starts = append(starts, int(it.Offset))
		}
	}
	open, done := map[int]bool{}, map[int]bool{}
	var visit func(offset int)
	visit = func(offset int) {
		if open[offset] || done[offset] {
			return
		}
		open[offset] = true
		ins := at[offset]
		next := offset + int(ins.Size()/asm.InstructionSize)
		switch ins.OpCode.JumpOp() {
		case asm.Exit:
		case asm.Ja:
			visit(next + int(ins.Offset))
		case asm.InvalidJumpOp, asm.Call:
			if visit(next); open[next] {
				fault = ins
			}
		default:
			visit(next)
			visit(next + int(ins.Offset))
		}
		open[offset], done[offset] = false, true
	}
	for _, start := range starts {
		visit(start)
	}
	return fault
}

// TestNewerInstructionSet has 32-bit operations, with which clang lays the code out anew.
func TestNewerInstructionSet(t *testing.T) {
	spec, err := ebpf.LoadCollectionSpec(compileCaller(t, t.TempDir(), Header(), "-mcpu=v3"))
	ok(t, err)
	if fault := fallsIntoLoop(spec.Programs["asked"].Instructions); fault != nil {
		t.Errorf("a loop is closed by %v, near %v", fault, fault.Source())
	}
	everyEngine(newCaller(t, spec, "asked"), testbed.Rand(t))
}
