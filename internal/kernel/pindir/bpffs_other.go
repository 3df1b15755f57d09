//go:build !linux

package pindir

import (
	"context"
	"errors"

	"github.com/baleen-xdp/baleen/internal/warning"
)

// Mount fails, since only Linux has a BPF file system.
func (Dir) Mount(context.Context) (warning.List, error) { return nil, errors.ErrUnsupported }
