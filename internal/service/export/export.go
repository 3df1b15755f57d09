// Package export lets a function hand more numbers to its caller than the one that it returns.
package export

import (
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/service"
)

// MaxValues is the number of words in ValuesMap.
const MaxValues = 32

// ValuesMap holds the numbers that were last exported, one in each word.
var ValuesMap = &service.Map{Spec: service.Array("baleen_export", MaxValues), Lifetime: service.PerProgram}

// A Service stores its Count arguments in ValuesMap, from word First on, and answers 0.
type Service struct{ First, Count int }

func (Service) String() string { return "export" }

// Effects implements service.Service.
func (Service) Effects() ir.Effects { return ir.Reports }

// Maps implements service.Service.
func (Service) Maps() []*service.Map { return []*service.Map{ValuesMap} }

// Generate implements service.Service.
func (s Service) Generate(t *service.Target) *bpfasm.Func {
	e := t.Begin(s.String(), s.Count)
	e.Emit(ValuesMap.Address(asm.R1, int32(8*s.First)))
	for i := range s.Count {
		e.Emit(asm.Mov.Reg32(asm.R0, asm.R2+asm.Register(i)), asm.StoreMem(asm.R1, int16(8*i), asm.R0, asm.DWord))
	}
	return e.Finish()
}

// Model implements service.Service.
func (s Service) Model(state *service.State, args []uint32, _ []byte) uint32 {
	values := state.Words(ValuesMap)[s.First:]
	for i, arg := range args {
		values[i] = uint64(arg)
	}
	return 0
}
