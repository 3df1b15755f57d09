package compiler

import (
	"crypto/rand"
	"fmt"
	"maps"
	"slices"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/compiler/backend/bpfgen"
	"github.com/baleen-xdp/baleen/internal/compiler/lower"
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/service/cookie"
	"github.com/baleen-xdp/baleen/internal/service/limit"
	"github.com/baleen-xdp/baleen/internal/service/overlay"
	"github.com/baleen-xdp/baleen/internal/service/sample"
)

// kernelServices provides the services of one eBPF program.
type kernelServices struct {
	program *Program
	mode    Mode
	limits  limit.Generator
}

// newKernelServices gives a program for test runs the secret of a Judge, so that the two agree on every packet.
func (p *Program) newKernelServices(mode Mode) *kernelServices {
	s := &kernelServices{program: p, mode: mode, limits: limit.Generator{MapClock: mode == Report}}
	if mode == Live {
		_, _ = rand.Read(s.limits.Secret[:]) // never fails
	}
	return s
}

func (s *kernelServices) provide(b *bpfasm.Builder, service ir.Service) *bpfasm.Func {
	switch service := service.(type) {
	case cookie.Service:
		if s.mode == Report {
			return service.Generate(b, nil)
		}
		return service.Generate(b, &s.program.Host)
	case limit.Service:
		return s.limits.Provide(b, service)
	case overlay.Service:
		return service.Generate(b)
	case sample.Service:
		return sample.Generate(b, s.program.Labels, bpfasm.FlagsMap)
	case lower.OuterTag:
		return bpfgen.StrippedTag(b)
	default:
		panic(unknownService(service))
	}
}

// hostState is what the services of a Judge keep.
type hostState struct {
	now     uint64
	limiter limit.Limiter
}

func (j *Judge) serve(service ir.Service, args []uint32, packet []byte) uint32 {
	switch service := service.(type) {
	case cookie.Service:
		return service.Model(args, packet)
	case limit.Service:
		return j.limiter.Serve(service, args, packet, j.now)
	default:
		panic(unknownService(service))
	}
}

func unknownService(service ir.Service) string {
	return fmt.Sprintf("compile: nothing provides the service %s", service)
}

// SetTime sets the clock of limits and bans, in nanoseconds. It starts at 0, and must not go back.
func (j *Judge) SetTime(nanoseconds uint64) { j.now = nanoseconds }

// ShareState makes the judge keep its buckets and bans in the maps of a loaded program, whose words it gets by name.
func (j *Judge) ShareState(words func(name string) []uint64) {
	j.limiter = limit.Limiter{Buckets: words(limit.BucketsMap), Bans: words(limit.BansMap)}
}

// SetNames lists the sets of the policy.
func (p *Program) SetNames() []string { return slices.Sorted(maps.Keys(p.policy.Sets)) }

// Banners lists the rules that can ban.
func (p *Program) Banners() []limit.Banner {
	for _, service := range p.code.Func().Services {
		if service, ok := service.(limit.Service); ok {
			return service.Rules.Banners
		}
	}
	return nil
}
