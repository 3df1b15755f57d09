//go:build !linux

package testrun

import (
	"errors"

	"github.com/cilium/ebpf"

	"github.com/baleen-xdp/baleen/internal/verdict"
)

var errNotLinux = errors.New("eBPF filters run only on Linux")

// A Program needs Linux.
type Program struct{}

// Load needs Linux.
func Load(*ebpf.CollectionSpec) (*Program, error) { return nil, errNotLinux }

// LoadOutbound needs Linux.
func (*Program) LoadOutbound(*ebpf.CollectionSpec) error { return errNotLinux }

// Observe needs Linux.
func (*Program) Observe([]byte) error { return errNotLinux }

// Words needs Linux.
func (*Program) Words(string) []uint64 { return nil }

// SetTime needs Linux.
func (*Program) SetTime(uint64) {}

// Fits needs Linux.
func (*Program) Fits([]byte) bool { return false }

// Run needs Linux.
func (*Program) Run([]byte) (uint32, error) { return 0, errNotLinux }

// Tallies needs Linux.
func (*Program) Tallies() ([]verdict.Tally, error) { return nil, errNotLinux }

// Close needs Linux.
func (*Program) Close() {}
