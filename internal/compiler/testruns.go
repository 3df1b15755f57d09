package compiler

import (
	"github.com/cilium/ebpf"

	"github.com/baleen-xdp/baleen/internal/compiler/backend/bpfgen"
	"github.com/baleen-xdp/baleen/internal/compiler/tcpdump"
)

// FilterXDP returns a program for test runs, which returns the filter's result.
func FilterXDP(filter tcpdump.Program) (*ebpf.CollectionSpec, error) {
	return bpfgen.Generate(filter.Code, bpfgen.Options{})
}
