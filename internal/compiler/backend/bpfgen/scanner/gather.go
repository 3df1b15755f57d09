package scanner

import (
	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
)

const (
	gatheredMap = "baleen_gathered"
	// gatherLimit is the furthest offset at which a gathered payload may end. It is past the usual jumbo frames.
	gatherLimit = 16 << 10
)

// gatheredCost is the most that the gathered reader's stages take. Tuned code makes room for them.
var gatheredCost = allowance{functions: 9, verified: 55_000}

// gathering generates the stage (), which copies the frame up to the payload's end for the gathered reader.
// It returns 0 if it cannot.
func (g *generator) gathering() *bpfasm.Func {
	g.builder.AddMap(&ebpf.MapSpec{Name: gatheredMap, Type: ebpf.PerCPUArray, KeySize: 4, ValueSize: gatherLimit, MaxEntries: 1})
	f := g.stage("gather", 0)
	f.findPerCPU(gatheredMap)
	f.Emit(
		scanEnd.Load(r4, scan), asm.JGT.Imm(r4, gatherLimit, f.No), asm.JLT.Imm(r4, 1, f.No),
		asm.Mov.Reg(r1, ctx), asm.Mov.Imm(r2, 0), asm.Mov.Reg(r3, r0), asm.FnXdpLoadBytes.Call(), asm.JEq.Imm32(r0, 0, f.Yes()),
	)
	return f.Finish()
}

func openGathered(f *function, live []asm.Register) {
	var kept []bpfasm.Field
	for _, r := range live {
		kept = append(kept, f.Keep(r))
	}
	f.frameCopy = f.findPerCPU(gatheredMap)
	f.Emit(f.frameCopy.Store(stack, r0))
	for i, r := range live {
		f.Emit(kept[i].Load(r, stack))
	}
}

func readGathered(f *function, at asm.Register, size asm.Size, fail string) {
	f.Emit(
		asm.JGT.Imm(at, gatherLimit-int32(size.Sizeof()), fail),
		f.frameCopy.Load(r0, stack), asm.Add.Reg(r0, at), asm.LoadMem(r0, r0, 0, size),
	)
}
