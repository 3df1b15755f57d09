package export

import (
	"slices"
	"testing"

	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/kernel/testrun"
	"github.com/baleen-xdp/baleen/internal/service"
)

func TestKernelExportsAsTheModelDoes(t *testing.T) {
	testbed.NeedRoot(t)
	s, want := Service{First: 1, Count: 2}, []uint64{0, 7, 1<<32 - 1, 0}
	var state service.State
	state.Serve(s, []uint32{7, 1<<32 - 1}, nil)

	b := bpfasm.New()
	b.Main().Emit(asm.Mov.Imm(asm.R2, 7), asm.Mov.Imm(asm.R3, -1), service.NewTestRunTarget(nil).Provide(b, s).Call(), asm.Return())
	spec, err := b.Build()
	if err != nil {
		t.Fatal(err)
	}
	loaded, err := testrun.Load(spec)
	if err != nil {
		t.Fatal(err)
	}
	defer loaded.Close()
	if _, err := loaded.Run(make([]byte, 60)); err != nil {
		t.Fatal(err)
	}
	for name, words := range map[string][]uint64{"model": state.Words(ValuesMap), "kernel": loaded.Words(ValuesMap.Name())} {
		if got := words[:len(want)]; !slices.Equal(got, want) {
			t.Errorf("the %s exported %d, want %d", name, got, want)
		}
	}
}
