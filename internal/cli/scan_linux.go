package cli

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/baleen-xdp/baleen/internal/compiler/backend/bpfgen/scanner"
	"github.com/baleen-xdp/baleen/internal/regex"
)

func newKernelScanner(db *regex.Database) (kernelScanner, error) {
	trial, err := scanner.NewTrial(db)
	if errors.Is(err, unix.EPERM) {
		return nil, errors.New("loading eBPF is not permitted: run as root (sudo), or use --engine user")
	}
	return trial, err
}
