//go:build unix

package cli

import (
	"errors"
	"math"
	"os"

	"golang.org/x/sys/unix"
)

func mapFile(file *os.File, size int64) (data []byte, unmap func(), err error) {
	if size > math.MaxInt {
		return nil, nil, errors.ErrUnsupported
	}
	data, err = unix.Mmap(int(file.Fd()), 0, int(size), unix.PROT_READ, unix.MAP_SHARED)
	return data, func() { _ = unix.Munmap(data) }, err
}
