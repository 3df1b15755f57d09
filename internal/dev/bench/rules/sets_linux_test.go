package rules

import (
	"fmt"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/dev/bench/stream"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/dev/testbed/sets"
)

const blockRule = "{name: blocked, match: src net @blocked, action: drop}"

// oneMiss is the yardstick for a large set: it reads one byte of a table of 16 MiB, at the hash of the source, and counts.
func oneMiss(tb testing.TB, ip6 bool) stream.Program {
	const tableBits = 24
	sourceAt, words := int16(26), int16(1)
	if ip6 {
		sourceAt, words = 22, 4
	}
	code := asm.Instructions{
		asm.LoadMem(asm.R2, asm.R1, 0, asm.Word), asm.LoadMem(asm.R3, asm.R1, 4, asm.Word), // the start and the end of the packet
		asm.Mov.Reg(asm.R0, asm.R2), asm.Add.Imm(asm.R0, int32(sourceAt+4*words)), asm.JGT.Reg(asm.R0, asm.R3, "pass"),
		asm.Mov.Imm(asm.R0, 0),
	}
	for i := range words {
		code = append(code, asm.LoadMem(asm.R1, asm.R2, sourceAt+4*i, asm.Word), asm.Xor.Reg32(asm.R0, asm.R1))
	}
	code = append(code,
		asm.Mul.Imm32(asm.R0, 0x2545f491), asm.RSh.Imm32(asm.R0, 32-tableBits),
		asm.LoadMapValue(asm.R1, 0, 0).WithReference("table"), asm.Add.Reg(asm.R1, asm.R0), asm.LoadMem(asm.R0, asm.R1, 0, asm.Byte),
		asm.StoreMem(asm.RFP, -4, asm.R0, asm.Word),
		asm.LoadMapPtr(asm.R1, 0).WithReference("counters"), asm.Mov.Reg(asm.R2, asm.RFP), asm.Add.Imm(asm.R2, -4),
		asm.FnMapLookupElem.Call(), asm.JEq.Imm(asm.R0, 0, "pass"),
		asm.LoadMem(asm.R1, asm.R0, 0, asm.DWord), asm.Add.Imm(asm.R1, 1), asm.StoreMem(asm.R0, 0, asm.R1, asm.DWord),
		asm.Mov.Imm(asm.R0, xdpPass).WithSymbol("pass"), asm.Return(),
	)
	return stream.Load(tb, &ebpf.CollectionSpec{
		Maps: map[string]*ebpf.MapSpec{
			"table":    {Type: ebpf.Array, KeySize: 4, ValueSize: 1 << tableBits, MaxEntries: 1},
			"counters": {Type: ebpf.PerCPUArray, KeySize: 4, ValueSize: 8, MaxEntries: 1},
		},
		Programs: map[string]*ebpf.ProgramSpec{"miss": {Type: ebpf.XDP, License: bpfasm.License, Instructions: code}},
	}, "miss")
}

// BenchmarkSets gives the cost of a policy that drops the sources in a list, beside that of one cache miss.
func BenchmarkSets(b *testing.B) {
	const frames, checked = 400_000, 1000
	for _, count := range []int{1_000_000, 1000} {
		for _, list := range sets.Lists() {
			b.Run(fmt.Sprintf("%d/%s", count, list.Name), func(b *testing.B) {
				rng := testbed.Rand(b)
				drawn := list.Draw(rng, count)
				set, spec := sets.Union(drawn), compile(b, "rules: ["+blockRule+"]", drawn)
				program, yardstick := stream.Load(b, spec, bpfasm.ProgramName), oneMiss(b, drawn[0].Addr().Is6())
				for _, flood := range []struct {
					name string
					bits int
				}{{"forged", list.ForgedBits}, {"near", list.NearBits}, {"listed", 128}} {
					b.Run(flood.name, func(b *testing.B) {
						sources := sets.Sources(rng, drawn, flood.bits, frames)
						s := stream.New(b, from(sources))
						for i, source := range sources[:checked] {
							if drops(b, program, s.Frames[i]) != set.Contains(source) {
								b.Fatalf("wrong verdict for %v", source)
							}
						}
						costs := s.Costs(program, yardstick)
						costs[0].Report(b)
						b.ReportMetric(costs[1].Nanoseconds, "one-miss-ns/op")
						b.ReportMetric(costs[0].Nanoseconds/costs[1].Nanoseconds, "ratio")
						b.ReportMetric(float64(spec.Maps["baleen_tables"].ValueSize)/1e6, "MB")
					})
				}
			})
		}
	}
}
