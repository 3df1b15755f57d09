package pindir

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

const lockPoll = 2 * time.Millisecond

// Lock waits until no other command is in the way. Closing the file gives up the lock. Call Mount before Creating.
func (d Dir) Lock(ctx context.Context, how Access) (*os.File, error) {
	kind := unix.LOCK_EX
	if how == Reading {
		kind = unix.LOCK_SH
	}
	for {
		if how == Creating {
			if err := os.MkdirAll(d.Path, 0o700); err != nil {
				return nil, err
			}
		}
		held, err := lock(ctx, d.Path, kind)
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

// lock waits for a lock on a folder, which closing the file or the end of the process gives up.
// It polls, since nothing interrupts a blocked flock(2).
func lock(ctx context.Context, dir string, how int) (*os.File, error) {
	file, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	for {
		err = unix.Flock(int(file.Fd()), how|unix.LOCK_NB)
		if !errors.Is(err, unix.EWOULDBLOCK) {
			break
		}
		if ctx.Err() != nil {
			err = fmt.Errorf("another process of Baleen holds the lock: %w", ctx.Err())
			break
		}
		time.Sleep(lockPoll)
	}
	if err != nil {
		release(file)
		return nil, fmt.Errorf("locking %s: %w", dir, err)
	}
	return file, nil
}

func stillThere(file *os.File) bool {
	opened, openedErr := file.Stat()
	named, namedErr := os.Stat(file.Name())
	return openedErr == nil && namedErr == nil && os.SameFile(opened, named)
}

// release closes a folder, which has nothing buffered, so that an error could not matter.
func release(folder *os.File) { _ = folder.Close() }
