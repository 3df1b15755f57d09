//go:build !linux

package cli

import (
	"errors"

	"github.com/baleen-xdp/baleen/internal/regex"
)

func newKernelScanner(*regex.Database) (kernelScanner, error) {
	return nil, errors.New("--engine kernel needs Linux")
}
