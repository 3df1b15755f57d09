package pindir

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// Lock waits until no other command is in the way. Closing the file gives up the lock.
func (d Dir) Lock(how Access) (*os.File, error) {
	kind := unix.LOCK_EX
	if how == Reading {
		kind = unix.LOCK_SH
	}
	for {
		if how == Creating {
			if err := d.ensureBPFFS(); err != nil {
				return nil, err
			}
			if err := os.MkdirAll(d.Path, 0o700); err != nil {
				return nil, err
			}
		}
		held, err := lock(d.Path, kind)
		switch {
		case errors.Is(err, fs.ErrNotExist) && how == Creating:
			continue
		case errors.Is(err, fs.ErrNotExist):
			return nil, ErrMissing
		case err != nil:
			return nil, err
		case !stillThere(held):
			release(held) // the last holder of the lock removed the folder
		case !OnBPFFS(d.Path):
			release(held)
			return nil, ErrMissing
		default:
			return held, nil
		}
	}
}

func stillThere(file *os.File) bool {
	opened, openedErr := file.Stat()
	named, namedErr := os.Stat(file.Name())
	return openedErr == nil && namedErr == nil && os.SameFile(opened, named)
}

// release closes a folder, which has nothing buffered, so that an error could not matter.
func release(folder *os.File) { _ = folder.Close() }
