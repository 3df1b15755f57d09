// Package outertag gives a filter at TC the outer VLAN tag, which the kernel has by then taken off the frame.
package outertag

import (
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/service"
)

// Service takes no arguments, and answers with the four bytes of the tag.
type Service struct{}

func (Service) String() string { return "outer tag" }

// Effects implements service.Service.
func (Service) Effects() ir.Effects { return ir.Pure }

// Maps implements service.Service.
func (Service) Maps() []*service.Map { return nil }

// Generate implements service.Service.
func (Service) Generate(t *service.Target) *bpfasm.Func {
	e := t.Begin("tag", 0)
	e.Emit(
		bpfasm.SKBTagType.Load(asm.R0, asm.R1),
		asm.HostTo(asm.BE, asm.R0, asm.Half),
		asm.LSh.Imm32(asm.R0, 16),
		bpfasm.SKBTag.Load(asm.R1, asm.R1),
		asm.Or.Reg32(asm.R0, asm.R1),
		asm.Return(),
	)
	return e.Func
}

// Model answers 0, for a frame in user space keeps all its tags.
func (Service) Model(*service.State, []uint32, []byte) uint32 { return 0 }
