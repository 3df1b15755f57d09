package bpfgen

import (
	"math/rand/v2"
	"net/netip"
	"testing"

	"github.com/cilium/ebpf"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/compiler/backend/interp"
	"github.com/baleen-xdp/baleen/internal/compiler/opt"
	"github.com/baleen-xdp/baleen/internal/compiler/verify/verifytest"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/dev/testbed/sets"
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/ir/irtest"
	"github.com/baleen-xdp/baleen/internal/ir/table"
)

func TestOnOldKernel(t *testing.T) { testbed.OnOldKernel(t, "^TestKernel") }

func agree(t *testing.T, f *ir.Func, hook bpfasm.Hook, packets [][]byte) {
	t.Helper()
	spec, err := Generate(verifytest.Prove(t, f), Options{Hook: hook})
	if err != nil {
		t.Fatalf("%v\n%s", err, f)
	}
	collection, err := ebpf.NewCollection(spec)
	if err != nil {
		t.Fatalf("%-30v\n%s", err, f)
	}
	defer collection.Close()
	machine := interp.New(f)
	for _, packet := range packets {
		got, err := collection.Programs[bpfasm.ProgramName].Run(&ebpf.RunOptions{Data: packet})
		if want := machine.Run(packet, uint32(len(packet))); err != nil || got != want {
			t.Fatalf("packet %x gives %d (%v), want %d\n%s\n%v", packet, got, err, want, f, spec.Programs[bpfasm.ProgramName].Instructions)
		}
	}
}

func rounds(onHost, inVM int) int {
	if testbed.InVM() {
		return inVM
	}
	return onHost
}

func TestKernelRunsRandomFunctions(t *testing.T) {
	testbed.NeedRoot(t)
	rng := testbed.Rand(t)
	for round := range rounds(300, 40) {
		f := irtest.Func(rng, 1+rng.IntN(20))
		if round%2 == 0 {
			f = opt.Optimize(f, opt.Options{})
		}
		packets := make([][]byte, 60)
		for i := range packets {
			packets[i] = irtest.Packet(rng)
		}
		agree(t, f, bpfasm.Hook(round%3), packets)
	}
}

// lookUp returns a function that looks up the address at an offset that is fixed, or given by the first byte.
func lookUp(set *table.Prefixes, fixed bool) *ir.Func {
	b := ir.NewBuilder(&ir.Data{Sets: []*table.Prefixes{set}})
	var short ir.Label
	b.Branch(ir.IfGreater, b.Length(), b.Const(300), nil, &short)
	at := b.Const(1)
	if !fixed {
		at = b.Value(ir.Load8, 0, b.Const(0))
	}
	if set.Wide {
		b.Return(b.Value(ir.InSet128, 0, at))
	} else {
		b.Return(b.Value(ir.InSet32, 0, b.Value(ir.Load32, 0, at)))
	}
	b.Bind(&short)
	b.Return(b.Const(2))
	return b.Finish()
}

func addressPackets(rng *rand.Rand, addresses []netip.Addr) [][]byte {
	packets := make([][]byte, min(len(addresses), 300))
	for i, pick := range rng.Perm(len(addresses))[:len(packets)] {
		packets[i] = append(append([]byte{1}, addresses[pick].AsSlice()...), make([]byte, 300)...)
	}
	return packets
}

func TestKernelLooksUpPrefixes(t *testing.T) {
	testbed.NeedRoot(t)
	rng := testbed.Rand(t)
	for round := range rounds(60, 12) {
		set, probes := sets.Random(rng, round%2 == 0, 1<<(round%13))
		agree(t, lookUp(table.NewPrefixes(set.Prefixes()), round%4 < 2), bpfasm.Hook(round%3), addressPackets(rng, probes))
	}
	for _, ip6 := range []bool{false, true} {
		set, probes := sets.Large(rng, ip6)
		prefixes := table.NewPrefixes(set.Prefixes())
		for round := range 6 {
			agree(t, lookUp(prefixes, round < 3), bpfasm.Hook(round%3), addressPackets(rng, probes))
		}
	}
}
