package compiler

import (
	"context"
	"slices"

	"github.com/cilium/ebpf"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/compiler/backend/bpfgen"
	"github.com/baleen-xdp/baleen/internal/compiler/lower"
	"github.com/baleen-xdp/baleen/internal/compiler/opt"
	"github.com/baleen-xdp/baleen/internal/compiler/verify"
	"github.com/baleen-xdp/baleen/internal/memory"
	"github.com/baleen-xdp/baleen/internal/service"
	"github.com/baleen-xdp/baleen/internal/service/known"
)

func (p *Program) compileOutbound(ctx context.Context, options opt.Options, atTC bool) (verify.Safe, error) {
	lowered, err := lower.Outbound(ctx, p.policy, atTC)
	if err != nil {
		return verify.Safe{}, err
	}
	result, err := optimize(ctx, lowered, options)
	if p.Fallback == nil {
		p.Fallback = result.Fallback
	}
	return result.Code, err
}

// OutboundEBPF returns the program for the packets that leave, or nil if the policy has no outbound rules. A Live one is for TC,
// and the other for XDP. It must be loaded with the counters and the lasting maps of the program for the packets that come in.
func (p *Program) OutboundEBPF(ctx context.Context, mode Mode) (*ebpf.CollectionSpec, error) {
	if p.outbound == nil {
		return nil, nil
	}
	return memory.Guard(ctx, func(ctx context.Context) (_ *ebpf.CollectionSpec, err error) {
		code, hook := *p.outbound, bpfasm.XDP
		if mode == Live {
			hook = bpfasm.TC
		}
		if atTC := hook == bpfasm.TC; atTC != p.outboundAtTC {
			if code, err = p.compileOutbound(ctx, opt.Options{}, atTC); err != nil {
				return nil, err
			}
		}
		cpus, _ := ebpf.PossibleCPU() // as in EBPF
		options := optionsFor(hook, mode, p.target(mode, service.NewSecret()), cpus)
		options.CountMatches = false
		return bpfgen.Generate(code, options)
	})
}

// outboundMaps are those that only the outbound rules use.
func (p *Program) outboundMaps() []*service.Map {
	if p.outbound == nil {
		return nil
	}
	inbound := service.MapsOf(p.code.Func())
	return slices.DeleteFunc(service.MapsOf(p.outbound.Func()), func(m *service.Map) bool { return slices.Contains(inbound, m) })
}

// Observe shows the outbound rules a frame that leaves.
func (j *Judge) Observe(frame []byte) {
	if j.outbound != nil {
		j.outbound.Run(frame, uint32(len(frame)))
	}
}

// Known returns the sources that the judge trusts, and the time on their clock.
func (j *Judge) Known() (known.Table, known.Tick) {
	return known.TableOf(j.state), known.TickAt(j.state.Now)
}

// HasOutbound reports whether the policy has rules for the packets that leave.
func (p *Program) HasOutbound() bool { return p.outbound != nil }
