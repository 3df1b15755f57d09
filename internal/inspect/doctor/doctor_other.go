//go:build !linux

package doctor

import (
	"context"
	"errors"

	"github.com/baleen-xdp/baleen/internal/control"
)

// Examine needs Linux.
func Examine(context.Context, *control.Controller, Request) (Report, error) {
	return Report{}, errors.New("eBPF filters run only on Linux")
}
