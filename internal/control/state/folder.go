// Package state keeps on disk what each interface is meant to run, so that it can be restored with no other file and no DNS.
//
//	format-1/
//	  NAMESPACE/           a network namespace, under a name that outlasts a reboot if it has one
//	    record.json        the Record
//	    contents/DIGEST    the policies and files of its bundles
//	    lock               held during a change
//
// Contents are durable before the record that names them replaces the old one, so the power may fail at any point.
package state

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"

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
)

// Named returns the folder that the environment asks for.
func Named(getenv func(string) string) string { return cmp.Or(getenv("BALEEN_STATE_DIR"), Default) }

// A Folder is one network namespace's part of the state folder, for one goroutine at a time.
// What it fails to save it remembers, so that a daemon on a full disk still knows what is in force.
type Folder struct {
	root, home string
	unsaved    *Record
	contents   map[bundle.Digest][]byte // not on disk yet
}

// Open finds the part for the calling thread's network namespace. It creates nothing.
func Open(root string) *Folder {
	return &Folder{root: root, home: filepath.Join(root, format, namespaceName()), contents: map[bundle.Digest][]byte{}}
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

// Lock creates the folder, and waits until nobody else changes it. Take it before the lock of the pin folder.
func (f *Folder) Lock() (unlock func(), err error) {
	if err := f.create(); err != nil {
		return nil, err
	}
	lock := flock.New(f.Path(lockName))
	if err := lock.Lock(); err != nil {
		return nil, err
	}
	return func() { _ = lock.Close() }, nil
}

func (f *Folder) create() error {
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
	if f.unsaved != nil {
		return f.unsaved.Clone(), nil
	}
	empty := Record{map[string]Interface{}, &Fleet{}}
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
	return record.Clone(), nil
}

// Bundle returns a stored bundle, checked against its digests. Without the lock, a change may remove it meanwhile.
func (f *Folder) Bundle(m bundle.Manifest) (*bundle.Bundle, error) {
	return bundle.Assemble(m, func(digest bundle.Digest) ([]byte, error) {
		if content, found := f.contents[digest]; found {
			return content, nil
		}
		return os.ReadFile(f.contentPath(digest))
	})
}

func (f *Folder) contentPath(digest bundle.Digest) string {
	return filepath.Join(f.home, contentsName, string(digest))
}

// Add supplies the contents of a bundle that the next record to be saved will name.
func (f *Folder) Add(b *bundle.Bundle) { maps.Copy(f.contents, b.Contents) }

// Unsaved reports whether the last Save failed.
func (f *Folder) Unsaved() bool { return f.unsaved != nil }

// Save replaces the record, and removes the contents that it does not name. It needs the lock.
func (f *Folder) Save(record Record) error {
	kept := record.Clone()
	named := kept.digests()
	f.unsaved = &kept
	maps.DeleteFunc(f.contents, func(digest bundle.Digest, _ []byte) bool { return !named[digest] })
	if err := f.create(); err != nil {
		return err
	}
	for digest, content := range f.contents {
		if present, err := os.ReadFile(f.contentPath(digest)); err == nil && bytes.Equal(present, content) {
			continue
		}
		if err := WriteFile(f.contentPath(digest), content); err != nil {
			return err
		}
	}
	text, err := json.MarshalIndent(record, "", "  ")
	if err != nil {
		return err
	}
	if err := WriteFile(f.Path(recordName), append(text, '\n')); err != nil {
		return err
	}
	f.unsaved = nil
	clear(f.contents)
	f.sweep(named)
	return nil
}

func (r Record) digests() map[bundle.Digest]bool {
	manifests := []*bundle.Manifest{r.Fleet.Good, r.Fleet.Next}
	for _, iface := range r.Interfaces {
		for _, applied := range []*Applied{iface.InForce, iface.Confirmed} {
			if applied != nil {
				manifests = append(manifests, &applied.Manifest)
			}
		}
	}
	named := map[bundle.Digest]bool{}
	for _, m := range manifests {
		if m == nil {
			continue
		}
		named[m.Policy] = true
		for _, digest := range m.Files {
			named[digest] = true
		}
	}
	return named
}

// sweep also removes the temporary files of a killed command. What it cannot remove waits for the next.
func (f *Folder) sweep(named map[bundle.Digest]bool) {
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

// WriteFile replaces a private file in one step, and returns when that is on the disk.
func WriteFile(path string, content []byte) error {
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
