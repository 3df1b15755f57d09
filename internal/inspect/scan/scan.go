// Package scan lists every match of a list of patterns, in user space or in the kernel.
package scan

import (
	"errors"
	"runtime"
	"slices"
	"syscall"

	"github.com/baleen-xdp/baleen/internal/compiler"
	"github.com/baleen-xdp/baleen/internal/regex"
)

// MaxInKernel is the most bytes that the kernel can be given at once. Longer data is scanned in user space.
const MaxInKernel = compiler.MaxScannerTestRun

// A Scanner serves one goroutine at a time.
type Scanner struct {
	// TooLong counts the scans that were meant for the kernel, but had more than MaxInKernel bytes.
	TooLong int

	user   *regex.Matcher
	kernel *compiler.ScannerTestRun // nil if all scans are in user space
}

// InUserSpace returns a scanner that needs no privilege.
func InUserSpace(db *regex.Database) *Scanner { return &Scanner{user: db.NewMatcher()} }

// InKernel returns a scanner that runs eBPF. It needs root, and attaches nothing.
func InKernel(db *regex.Database) (*Scanner, error) {
	if runtime.GOOS != "linux" {
		return nil, errors.New("--engine kernel needs Linux")
	}
	kernel, err := compiler.NewScannerTestRun(db)
	if errors.Is(err, syscall.EPERM) {
		return nil, errors.New("loading eBPF is not permitted: run as root (sudo), or use --engine user")
	}
	if err != nil {
		return nil, err
	}
	return &Scanner{user: db.NewMatcher(), kernel: kernel}, nil
}

// Each hands every match in data to yield, until that returns false.
func (s *Scanner) Each(data []byte, yield func(regex.Event) bool) error {
	if s.kernel == nil || len(data) > MaxInKernel {
		if s.kernel != nil {
			s.TooLong++
		}
		s.user.Each(data, yield)
		return nil
	}
	events, err := s.kernel.Scan(data)
	slices.Values(events)(yield)
	return err
}

// Close unloads the scanner's eBPF, if it has any.
func (s *Scanner) Close() {
	if s.kernel != nil {
		_ = s.kernel.Close() // it only closes descriptors
	}
}
