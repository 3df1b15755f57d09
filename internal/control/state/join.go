package state

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/baleen-xdp/baleen/internal/lang/bundle"
)

// joinPatience bounds the wait for a change that is under way. The next process tries again.
const joinPatience = 2 * time.Second

// join takes in what the namespace stored under its former name, and leaves a link there. It returns the folder to use,
// which is the former one if only that has a record, and it cannot be moved.
func (f *Folder) join(former *Folder) *Folder {
	if info, err := os.Lstat(former.home); err != nil || !info.IsDir() || f.checkFormat() != nil {
		return f
	}
	if f.takeIn(former) != nil && f.recordTime().IsZero() {
		return former
	}
	return f
}

func (f *Folder) takeIn(former *Folder) error {
	ctx, cancel := context.WithTimeout(context.Background(), joinPatience)
	defer cancel()
	unlock, err := former.Lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	if sameFile(f.home, former.home) { // another process was first
		return nil
	}
	if _, err = os.Stat(f.home); errors.Is(err, fs.ErrNotExist) {
		err = os.Rename(former.home, f.home)
	} else {
		err = f.merge(ctx, former)
	}
	if err != nil {
		return err
	}
	_ = os.Symlink(filepath.Base(f.home), former.home) // only for those who still use the former name
	_ = syncFolder(filepath.Dir(f.home))
	return nil
}

// merge removes the former folder once this one has all of its state. It can be repeated after any failure.
func (f *Folder) merge(ctx context.Context, former *Folder) error {
	daemon := flock.New(former.Path(DaemonLockName))
	defer func() { _ = daemon.Close() }()
	if stopped, _ := daemon.TryLock(); !stopped {
		return errors.New("a daemon still uses it")
	}
	unlock, err := f.Lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	older, newer := former, f
	if former.recordTime().After(f.recordTime()) {
		older, newer = f, former
	}
	if err := errors.Join(f.mergeRecords(older, newer), f.mergeAdded(older, newer)); err != nil {
		return err
	}
	// The record goes first, so that it never outlasts its contents.
	_ = os.Remove(former.Path(recordName))
	return os.RemoveAll(former.home)
}

// recordTime is zero if there is no record.
func (f *Folder) recordTime() time.Time {
	info, err := os.Stat(f.Path(recordName))
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

// mergeRecords takes the newer record's word on an interface that both have.
func (f *Folder) mergeRecords(older, newer *Folder) error {
	merged, contents := Record{Interfaces: map[string]Interface{}}, Contents{}
	for _, from := range []*Folder{older, newer} {
		record, err := from.readDisk()
		if err != nil {
			return err
		}
		maps.Copy(merged.Interfaces, record.Interfaces)
		merged.Fleet = cmp.Or(record.Fleet, merged.Fleet)
		if record.Etcd != nil {
			merged.Etcd = record.Etcd
		}
		for digest := range record.digests() {
			content, err := os.ReadFile(from.contentPath(digest))
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			} else if bundle.DigestOf(content) == digest {
				contents[digest] = content
			}
		}
	}
	return f.Save(merged, contents)
}

func (f *Folder) mergeAdded(older, newer *Folder) error {
	first, firstErr := older.Added().Read()
	second, secondErr := newer.Added().Read()
	merged, err := first.With(second...)
	if err := errors.Join(firstErr, secondErr, err); err != nil {
		return err
	}
	return f.SaveAdded(merged)
}
