package compiler

import (
	"context"

	"github.com/cilium/ebpf"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/service"
)

// ForCPUs is EBPF for a machine with so many CPUs.
func (p *Program) ForCPUs(ctx context.Context, hook bpfasm.Hook, cpus int) (*ebpf.CollectionSpec, error) {
	code, err := p.codeFor(ctx, hook)
	if err != nil {
		return nil, err
	}
	return generate(code, hook, Live, p.target(Live, service.Secret{}), cpus)
}
