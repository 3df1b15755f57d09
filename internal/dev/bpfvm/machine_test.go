package bpfvm

import (
	"testing"

	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
)

// The tests of package compiler compare the machine's verdicts with those of the IR.
func TestRunCountsInstructionsAndCharges(t *testing.T) {
	b := bpfasm.New()
	e := b.Function("third_byte", bpfasm.Context)
	e.Loop(asm.R6, 10, func(string) { e.Emit(asm.LoadImm(asm.R2, 2, asm.DWord)) })
	e.CopyToStack(-16, asm.R2, 9, e.No)
	e.Emit(asm.LoadMem(asm.R0, asm.RFP, -16, asm.Byte), asm.Return())
	b.Main().Emit(e.Finish().Call(), asm.Return())
	spec, err := b.Build()
	if err != nil {
		t.Fatal(err)
	}
	const inMain, looping, copying, charge, returning = 2, 1 + 10*3, 6, 20 + 2, 2
	if result, cost := New(spec).Run([]byte("abcdefghijk")); result != 'c' || cost != inMain+looping+copying+charge+returning {
		t.Errorf("got %d at a cost of %d", result, cost)
	}
}
