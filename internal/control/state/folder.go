// Package state keeps on disk what each interface is meant to run, so that it can be restored with no other file and no DNS.
//
//	format-1/
//	  NAMESPACE/           a network namespace, under a name that outlasts a reboot if it has one
//	    record.json        the Record
//	    contents/DIGEST    the policies and files of its bundles
//	    lock               held during a change
//
// Contents are durable before the record that names them replaces the old one, so the power may fail at any point.
// A record that the disk refuses goes to a Fallback, so that no process acts on the outdated one.
package state

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/natefinch/atomic"

	"github.com/baleen-xdp/baleen/internal/lang/bundle"
)

// Default is the folder unless the operator says otherwise.
const Default = "/var/lib/baleen"

// The names of the layout, which later releases must be able to open.
const (
	formatPrefix = "format-"
	format       = formatPrefix + "1"
	recordName   = "record.json"
	contentsName = "contents"
	lockName     = "lock"
	// DaemonLockName is locked while a daemon runs.
	DaemonLockName = "daemon.lock"
)

// Named returns the folder that the environment asks for.
func Named(getenv func(string) string) string { return cmp.Or(getenv("BALEEN_STATE_DIR"), Default) }

// A Folder is one network namespace's part of the state folder. Any goroutine may use it.
type Folder struct {
	// Write replaces a private file in one step, and returns when that is on the disk. Tests make it fail.
	Write func(path string, content []byte) error

	root, home string
	fallback   Fallback
}

// Open finds the part for the calling thread's network namespace. It creates nothing, but joins a part that has two names.
func Open(root string, fallback Fallback) *Folder {
	part := func(name string) *Folder {
		return &Folder{writeFile, root, filepath.Join(root, format, name), fallback}
	}
	name, former := namespaceName()
	if former == "" {
		return part(name)
	}
	return part(name).join(part(former))
}

// Path returns the place for another file of the namespace.
func (f *Folder) Path(name string) string { return filepath.Join(f.home, name) }

func (f *Folder) checkFormat() error {
	entries, _ := os.ReadDir(f.root) // whoever goes on to use the folder meets the same error
	for _, entry := range entries {
		if name := entry.Name(); strings.HasPrefix(name, formatPrefix) && name != format {
			return fmt.Errorf("%s holds state in %s, and this release of Baleen knows only %s", f.root, name, format)
		}
	}
	return nil
}

// Lock waits until nobody else changes the folder. Take it before the lock of the pin folder.
func (f *Folder) Lock(ctx context.Context) (unlock func(), err error) {
	const poll = 2 * time.Millisecond
	lock := flock.New(f.Path(lockName))
	if _, err := lock.TryLockContext(ctx, poll); err != nil {
		return nil, err
	}
	return func() { _ = lock.Close() }, nil
}

// Create makes the folder, unless it is there.
func (f *Folder) Create() error {
	if err := f.checkFormat(); err != nil {
		return err
	}
	contents := f.Path(contentsName)
	if _, err := os.Stat(contents); err == nil {
		return nil
	}
	if err := os.MkdirAll(contents, 0o700); err != nil {
		return err
	}
	return errors.Join(syncFolder(f.home), syncFolder(filepath.Dir(f.home)), syncFolder(f.root))
}

// Read needs no lock. The record is empty if there is none, and also beside an error.
func (f *Folder) Read() (Record, error) {
	if record, found := f.readFallback(); found {
		return record, nil
	}
	return f.readDisk()
}

func (f *Folder) readDisk() (Record, error) {
	empty := Record{Interfaces: map[string]Interface{}}
	if err := f.checkFormat(); err != nil {
		return empty, err
	}
	text, err := os.ReadFile(f.Path(recordName))
	if errors.Is(err, fs.ErrNotExist) {
		return empty, nil
	} else if err != nil {
		return empty, err
	}
	var record Record
	if err := json.Unmarshal(text, &record); err != nil || record.Interfaces == nil {
		return empty, fmt.Errorf("%s is damaged: the next apply replaces it", f.Path(recordName))
	}
	return record, nil
}

// Bundle returns a stored bundle, checked against its digests. Without the lock, a change may remove it meanwhile.
func (f *Folder) Bundle(m bundle.Manifest) (*bundle.Bundle, error) {
	return bundle.Assemble(m, func(digest bundle.Digest) ([]byte, error) {
		if content, err := f.fallback.Read(string(digest)); err == nil {
			return content, nil
		}
		return os.ReadFile(f.contentPath(digest))
	})
}

// Contents are the policies and files that a record may name, by digest.
type Contents = map[bundle.Digest][]byte

// Save puts a record on the disk, with those of its contents that are new. It needs the lock.
// It keeps the contents of the record before it, so that this one can still be undone.
func (f *Folder) Save(record Record, contents Contents) error {
	if err := f.Create(); err != nil {
		return err
	}
	for digest := range record.digests() {
		if err := f.saveContent(digest, contents); err != nil {
			return err
		}
	}
	text, err := json.MarshalIndent(record, "", "  ")
	if err != nil {
		return err
	}
	if err := f.writeIfDifferent(f.Path(recordName), append(text, '\n')); err != nil {
		return err
	}
	f.fallback.Keep()
	return nil
}

func (f *Folder) saveContent(digest bundle.Digest, contents Contents) error {
	content, isNew := contents[digest]
	if !isNew {
		var err error
		if content, err = f.fallback.Read(string(digest)); err != nil {
			return nil // it is on the disk already
		}
	}
	return f.writeIfDifferent(f.contentPath(digest), content)
}

func (f *Folder) writeIfDifferent(path string, content []byte) error {
	if holds(path, content) {
		return nil
	}
	return f.Write(path, content)
}

func holds(path string, content []byte) bool {
	present, err := os.ReadFile(path)
	return err == nil && bytes.Equal(present, content)
}

func (f *Folder) contentPath(digest bundle.Digest) string {
	return filepath.Join(f.home, contentsName, string(digest))
}

// Sweep removes the contents that the saved record does not name, and the temporary files of a killed command.
// What it cannot remove waits for the next call.
func (f *Folder) Sweep(saved Record) {
	named := saved.digests()
	entries, _ := os.ReadDir(f.Path(contentsName))
	for _, entry := range entries {
		if digest := bundle.Digest(entry.Name()); !named[digest] {
			_ = os.Remove(f.contentPath(digest))
		}
	}
	entries, _ = os.ReadDir(f.home)
	for _, entry := range entries {
		if name := entry.Name(); name != recordName && strings.HasPrefix(name, recordName) {
			_ = os.Remove(f.Path(name))
		}
	}
}

func writeFile(path string, content []byte) error {
	if err := atomic.WriteFile(path, bytes.NewReader(content)); err != nil {
		return err
	}
	return syncFolder(filepath.Dir(path))
}

func syncFolder(path string) error {
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
