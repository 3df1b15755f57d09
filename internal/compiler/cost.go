package compiler

import (
	"context"

	"github.com/cilium/ebpf"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/compiler/backend/bpfgen"
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/memory"
	"github.com/baleen-xdp/baleen/internal/service"
	"github.com/baleen-xdp/baleen/internal/service/challenge"
	"github.com/baleen-xdp/baleen/internal/service/cookie"
	"github.com/baleen-xdp/baleen/internal/service/limit"
	"github.com/baleen-xdp/baleen/internal/service/overlay"
	"github.com/baleen-xdp/baleen/internal/service/sample"
)

// A Cost bounds the instructions that a program executes for one frame.
type Cost = bpfgen.Cost

// CostFrame is the length of the longest frame that a Cost covers.
const CostFrame = bpfgen.CostFrame

// Cost bounds the Live program for XDP, whatever its Host, while nobody samples its packets.
func (p *Program) Cost(ctx context.Context) (Cost, error) {
	if err := ctx.Err(); err != nil {
		return Cost{}, err
	}
	if err := memory.Room(memoryForBlocks(p.code.Func()) + memoryForTables(p.code.Func())); err != nil {
		return Cost{}, err
	}
	cpus, _ := ebpf.PossibleCPU() // as in EBPF
	host := cookie.CostliestHost()
	target := service.NewTarget(p.Labels, service.Secret{}, host, &host.Host)
	return bpfgen.Bound(p.code, optionsFor(bpfasm.XDP, Live, target, cpus), kindOfService)
}

func kindOfService(s ir.Service) bpfgen.PartKind {
	switch s.(type) {
	case sample.Service:
		return bpfgen.Idle
	case overlay.Service:
		return bpfgen.InSets
	case limit.Service:
		return bpfgen.InLimits
	case challenge.Service, challenge.Answerable, challenge.Reply, challenge.RemoveCookie:
		return bpfgen.InChallenges
	case cookie.Offer, cookie.Reply, cookie.Lookup:
		return bpfgen.InSockets
	}
	return bpfgen.InRules
}
