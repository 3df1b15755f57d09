// Package pcapfilter matches the packets of a capture against a tcpdump filter, on an engine of the user's choice.
package pcapfilter

import (
	"fmt"

	"github.com/baleen-xdp/baleen/internal/capture"
	"github.com/baleen-xdp/baleen/internal/compiler"
	"github.com/baleen-xdp/baleen/internal/compiler/tcpdump"
	"github.com/baleen-xdp/baleen/internal/kernel/testrun"
)

// An Engine is what runs a filter.
type Engine string

// The engines. Kernel needs root, and attaches nothing.
const (
	JIT         Engine = "jit"
	Interpreter Engine = "interp"
	Kernel      Engine = "kernel"
)

// A Matcher runs a filter that was compiled for one link type.
type Matcher struct {
	// Unfit counts the packets that were meant for the kernel, but that a test run could not take.
	// The interpreter has matched them.
	Unfit int64

	user   tcpdump.Runner
	kernel *testrun.Program // nil with the other engines
}

// New returns a matcher, which must be closed.
func New(program tcpdump.Program, engine Engine) (*Matcher, error) {
	switch engine {
	case JIT:
		return &Matcher{user: program.Native()}, nil
	case Interpreter:
		return &Matcher{user: program.Interpreted()}, nil
	}
	spec, err := compiler.FilterXDP(program)
	if err != nil {
		return nil, err
	}
	kernel, err := testrun.Load(spec)
	if err != nil {
		return nil, err
	}
	return &Matcher{user: program.Interpreted(), kernel: kernel}, nil
}

// Skim is the reader's Skim with this filter. With the Kernel engine it passes over nothing.
func (m *Matcher) Skim(reader *capture.Reader, onlyCounting bool) (matched int64) {
	if m.kernel != nil {
		return 0
	}
	return reader.Skim(m.user, onlyCounting)
}

// Match reports whether a packet matches.
func (m *Matcher) Match(p capture.Packet) (bool, error) {
	if m.kernel != nil {
		if p.WireLength == len(p.Data) && m.kernel.Fits(p.Data) {
			result, err := m.kernel.Run(p.Data)
			if err != nil {
				return false, fmt.Errorf("running the filter in the kernel: %w", err)
			}
			return result != 0, nil
		}
		m.Unfit++
	}
	return m.user(p.Data, uint32(p.WireLength)) != 0, nil
}

// Close unloads the matcher's eBPF, if it has any.
func (m *Matcher) Close() {
	if m.kernel != nil {
		m.kernel.Close()
	}
}
