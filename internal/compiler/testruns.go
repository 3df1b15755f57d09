package compiler

import (
	"github.com/cilium/ebpf"

	"github.com/baleen-xdp/baleen/internal/compiler/backend/bpfgen"
	"github.com/baleen-xdp/baleen/internal/compiler/backend/bpfgen/scanner"
	"github.com/baleen-xdp/baleen/internal/compiler/tcpdump"
	"github.com/baleen-xdp/baleen/internal/regex"
)

// FilterXDP returns a program for test runs, which returns the filter's result.
func FilterXDP(filter tcpdump.Program) (*ebpf.CollectionSpec, error) {
	return bpfgen.Generate(filter.Code, bpfgen.Options{})
}

// A ScannerTestRun lists the matches of a database with the eBPF scanner, which it loads but attaches to nothing.
type ScannerTestRun = scanner.TestRun

// MaxScannerTestRun is the most bytes that a ScannerTestRun takes.
const MaxScannerTestRun = scanner.MaxTestRun

// NewScannerTestRun loads the scanner for a database.
func NewScannerTestRun(db *regex.Database) (*ScannerTestRun, error) { return scanner.NewTestRun(db) }
